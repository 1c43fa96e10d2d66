"""Resolve a spreadsheet's missing or ambiguous dates from the dates of each subject's laps."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path

from telemetry.errors import InputError
from telemetry.laps.lapfile import read_lap_header
from telemetry.study import StudyStore
from telemetry.tabular.dates import DateOrder, ParsedDateTime, find_date_orders, get_time_zone, to_timestamp_s

DAY = timedelta(days=1)
MAX_VISIT_GAP = timedelta(hours=8)  # laps and readings this close belong to one visit, even across midnight


class DateResolver:
    def __init__(self, study: StudyStore, timezone: str | None) -> None:
        self._study, self._zone = study, get_time_zone(timezone or study.get_setting("timezone"))
        if timezone and not self._zone:
            raise InputError(f"{timezone!r} is not a time zone. Use one such as Europe/Paris.")
        self._get_lap_starts = cache(self._read_lap_starts)

    def _read_lap_starts(self, subject: str) -> list[datetime]:
        """Return the sorted start times of `subject`'s laps, as naive local times."""
        starts = []
        for path in self._study.list_lap_paths(subject):
            with suppress(KeyError, ValueError):
                starts.append(datetime.fromisoformat(read_lap_header(path)["started"]))
        return sorted(start.astimezone(self._zone).replace(tzinfo=None) for start in starts)

    def get_lap_starts_s(self, subject: str) -> list[float]:
        return [start.replace(tzinfo=self._zone).timestamp() for start in self._get_lap_starts(subject)]

    def infer_date_order(self, times: Sequence[tuple[str, ParsedDateTime]], path: Path) -> DateOrder:
        """Return the day and month order that fits `times`, which are (subject, parsed time) pairs."""
        orders = find_date_orders(parsed_time for _, parsed_time in times)
        if not orders:
            raise InputError(f"{path} puts the day first in some dates and the month first in others.")
        if len(orders) > 1:
            dated = [
                (self._get_lap_starts(subject), parsed_time.dates)
                for subject, parsed_time in times
                if parsed_time.dates
            ]
            dated_with_laps = [(starts, days) for starts, days in dated if starts]
            orders = [
                order
                for order in orders
                if dated_with_laps
                and all(
                    any(abs(days[order] - start.date()) <= DAY for start in starts)
                    for starts, days in dated_with_laps
                )
            ]
        if len(orders) != 1:
            raise InputError(
                f"{path} has dates that could be day first or month first. Pass --dates dmy or mdy."
            )
        return orders[0]

    def resolve_time_s(self, subject: str, parsed_time: ParsedDateTime, order: DateOrder) -> float:
        if parsed_time.dates and order not in parsed_time.dates:
            raise ValueError(f"this is not a date in the order {order}.")
        day = (
            parsed_time.dates[order]
            if parsed_time.dates
            else self._find_time_nearest_laps(subject, parsed_time).date()
        )
        return to_timestamp_s(day, parsed_time.time_of_day, self._zone)

    def _find_time_nearest_laps(self, subject: str, parsed_time: ParsedDateTime) -> datetime:
        starts = self._get_lap_starts(subject)
        if not starts or (
            starts[0].date() != starts[-1].date() and starts[-1] - starts[0] > 2 * MAX_VISIT_GAP
        ):
            raise ValueError(
                f"it has no date, and {subject} did not drive on just one day. Add a date column."
            )

        def compute_distance(moment: datetime) -> timedelta:
            return max(starts[0] - moment, moment - starts[-1])

        same_day = datetime.combine(starts[0].date(), parsed_time.time_of_day.replace(tzinfo=None))
        nearest = min((same_day - DAY, same_day, same_day + DAY), key=compute_distance)
        return (
            nearest
            if compute_distance(nearest) <= MAX_VISIT_GAP or nearest.date() == starts[-1].date()
            else same_day
        )
