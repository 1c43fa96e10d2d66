"""Reject a sheet's times that are probably wrong by 12 or 24 hours."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from telemetry.tabular.dates import ParsedDateTime
from telemetry.tabular.spreadsheet import Row

HOUR_S = 3600
SAME_VISIT_TOLERANCE_S = 4 * HOUR_S  # times this close belong to one visit
FIRST_MORNING_HOUR = 6
UNPADDED_NIGHT_HOUR = re.compile(r"(?<![\d:./-])[1-5]\s?[:h.]\s?\d\d(:\d\d)?$")
AFTERNOON_ADVICE = "it may be on a 12-hour clock. Write it as 14:05 or 2:05 pm, or else as 2:05 am."
NEXT_DAY_ADVICE = (
    "it seems to be after midnight, but has the previous day's date. Correct the date or, if the date is "
    "right, add the time's offset, as in 00:10+01:00."
)


class TimedRow(NamedTuple):
    row: Row
    parsed_time: ParsedDateTime
    time_s: float


def validate_times(rows: Sequence[TimedRow], lap_starts_s: Sequence[float]) -> None:
    """Raise InputError for a time that fits better when shifted. `rows` are one subject's, in sheet order."""

    def is_near_lap(time_s: float) -> bool:
        return any(abs(time_s - start_s) <= SAME_VISIT_TOLERANCE_S for start_s in lap_starts_s)

    intervals_s = [later.time_s - earlier.time_s for earlier, later in pairwise(rows)]
    if sum(interval_s < 0 for interval_s in intervals_s) > max(
        1, sum(interval_s > 0 for interval_s in intervals_s)
    ):
        rows = rows[::-1]  # newest first
    for index, (row, parsed_time, time_s) in enumerate(rows):
        previous_s = rows[index - 1].time_s if index else -math.inf
        if is_near_lap(time_s) or abs(time_s - previous_s) <= SAME_VISIT_TOLERANCE_S:
            continue
        for shifted_s, advice in _iter_alternatives(parsed_time, time_s):
            restores_order = 0 <= shifted_s - previous_s < previous_s - time_s
            # A morning reading is in order if the evening's are listed after it.
            is_morning = parsed_time.time_of_day.hour >= FIRST_MORNING_HOUR and any(
                time_s < later.time_s < shifted_s and is_near_lap(later.time_s) for later in rows[index + 1 :]
            )
            if restores_order or (is_near_lap(shifted_s) and not is_morning):
                raise row.make_error(advice, "time")
        if parsed_time.may_be_12_hour and not lap_starts_s and UNPADDED_NIGHT_HOUR.search(row["time"]):
            raise row.make_error(AFTERNOON_ADVICE, "time")


def _iter_alternatives(parsed_time: ParsedDateTime, time_s: float) -> Iterator[tuple[float, str]]:
    if parsed_time.may_be_12_hour:
        yield time_s + 12 * HOUR_S, AFTERNOON_ADVICE
        if not parsed_time.dates:  # the date was inferred from the laps
            yield time_s - 12 * HOUR_S, AFTERNOON_ADVICE
    if (
        parsed_time.dates
        and parsed_time.time_of_day.hour < FIRST_MORNING_HOUR
        and not parsed_time.time_of_day.tzinfo
    ):
        yield time_s + 24 * HOUR_S, NEXT_DAY_ADVICE
