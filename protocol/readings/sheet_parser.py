"""Parse the breath readings in a user's spreadsheet."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

from protocol.readings import breathalyser
from protocol.readings.breathalyser import Breathalyser
from protocol.readings.sheet_dates import DateResolver
from protocol.readings.sheet_layouts import (
    EXPORTED_BAC,
    HEADING,
    HEADING_UNIT,
    MAX_SAMPLES_PER_TEST,
    MINUTES,
    OFFSET_SECONDS,
    format_untimed_columns_error,
    read_entries,
)
from protocol.readings.sheet_times import TimedRow, validate_times
from telemetry.errors import InputError
from telemetry.study import StudyStore
from telemetry.tabular.dates import DateOrder, NotATimeError, ParsedDateTime, parse_date_time
from telemetry.tabular.number_parsing import MISSING_VALUES, is_number, parse_number
from telemetry.tabular.spreadsheet import Row

SIPS = ("drink", "first sip", "last sip")
MAX_OFFSET_MIN = 24 * 60
MAX_TEST_RANGE_G_PER_L = 0.15
ROUNDING_TOLERANCE_G_PER_L = 0.005
MINUTE_ZERO_ADVICE = (
    'pass the time of minute 0, as in --minute-zero "2027-03-14 14:30", or add a minute_zero column.'
)


@dataclass(frozen=True)
class ImportOptions:
    """Settings that the file itself may not specify."""

    unit: str | None = None
    ratio: float | None = None
    timezone: str | None = None
    dates: DateOrder | None = None
    unknown_subjects: Literal["refuse", "add", "skip"] = "refuse"
    minute_zero: str | None = None  # the default origin for rows whose time is in minutes


class ReadingRow(NamedTuple):
    row: Row
    subject: str
    time_s: float
    breathalyser: Breathalyser | None  # None on a row that marks a sip
    ethanol_g: float | None = None  # the drink's ethanol, on a row that marks a sip


def parse_sheet(path: Path, study: StudyStore, options: ImportOptions) -> tuple[list[ReadingRow], int]:
    """Return the readings and sips in `path`, and the number of rows that hold neither."""
    entries, row_count = read_entries(path)
    existing_subjects = {subject.lower(): subject for subject in study.list_subjects()}
    timed_rows: list[tuple[Row, str, ParsedDateTime, float]] = []
    for row in entries:
        if row["value"].lower() not in MISSING_VALUES and (
            subject := _resolve_subject(row, study, existing_subjects, options)
        ):
            with _wrap_cell_errors(row, "time"):
                timed_rows.append((row, subject, *_parse_time(row, options)))

    date_resolver = DateResolver(study, options.timezone)
    default_device = breathalyser.read_breathalyser(study)
    order = options.dates or date_resolver.infer_date_order([entry[1:3] for entry in timed_rows], path)
    reading_rows, rows_by_subject = [], defaultdict(list)
    for row, subject, parsed_time, offset_s in timed_rows:
        with _wrap_cell_errors(row, "time"):
            time_s = date_resolver.resolve_time_s(subject, parsed_time, order) + offset_s
        rows_by_subject[subject].append(TimedRow(row, parsed_time, time_s))
        if row["value"].lower() in SIPS:
            reading_rows.append(ReadingRow(row, subject, time_s, None, row.get_number("ethanol_g")))
        else:
            with _wrap_cell_errors(row, "value"):
                reading_rows.append(
                    ReadingRow(row, subject, time_s, _resolve_breathalyser(row, options, default_device))
                )
    _validate_sample_ranges(reading_rows)
    for subject, rows in rows_by_subject.items():
        validate_times(rows, date_resolver.get_lap_starts_s(subject))
    return _add_order_remarks(reading_rows), row_count - len(
        {reading.row.row_number for reading in reading_rows}
    )


def _resolve_subject(
    row: Row, study: StudyStore, existing_subjects: dict[str, str], options: ImportOptions
) -> str | None:
    """Return the row's subject as the study spells it, or None for an unknown subject that is skipped."""
    if not row["subject"]:
        raise row.make_error(
            "it is empty. Unmerge any merged cells, and give each row its subject.", "subject"
        )
    if (subject := existing_subjects.get(row["subject"].lower())) or options.unknown_subjects == "skip":
        return subject
    with _wrap_cell_errors(row, "subject"):
        if existing_subjects and options.unknown_subjects == "refuse":
            raise ValueError(
                f"the study has nobody called {row['subject']!r:.40}. "
                "Correct the cell, or pass --unknown-subjects skip or add."
            )
        study.add_subject(row["subject"])
    return row["subject"]


def _parse_time(row: Row, options: ImportOptions) -> tuple[ParsedDateTime, float]:
    """Return the row's clock time, and its offset from that time in seconds."""
    minute_zero = row["minute_zero"] or options.minute_zero
    if MINUTES not in row.cells and not (minute_zero and is_number(row["time"])):
        try:
            return parse_date_time(row["date"], row["time"]), float(row[OFFSET_SECONDS] or 0)
        except NotATimeError as error:
            if is_number(row["time"]):
                raise ValueError(f"{error} If it counts minutes, {MINUTE_ZERO_ADVICE}") from error
            raise
    if not minute_zero:
        raise ValueError(f"it counts minutes, so {MINUTE_ZERO_ADVICE}")
    minutes = parse_number(row.cells.get(MINUTES, row["time"]), row.decimal_marks)
    if minutes is None or abs(minutes) > MAX_OFFSET_MIN:
        raise ValueError(f"it must be a number of minutes, up to {MAX_OFFSET_MIN:,}.")
    return parse_date_time(row["date"], minute_zero), 60 * minutes


def _validate_sample_ranges(reading_rows: list[ReadingRow]) -> None:
    """Raise InputError if one row's samples differ so much that they are probably separate time points.

    Two samples that disagree raise a warning later. Three would pass, since a third completes a test.
    """
    tests = defaultdict(list)
    for row, _, time_s, device, _ in reading_rows:
        if device and not row[HEADING].lower().startswith("blow"):
            tests[row.row_number, time_s].append((device.parse_g_per_l(row["value"]), row))
    for samples in tests.values():
        values = [value for value, _ in samples]
        if len(values) >= MAX_SAMPLES_PER_TEST and max(values) - min(values) > MAX_TEST_RANGE_G_PER_L:
            raise samples[0][1].make_error(format_untimed_columns_error([row[HEADING] for _, row in samples]))


def _add_order_remarks(reading_rows: list[ReadingRow]) -> list[ReadingRow]:
    """Add a remark that names any out-of-order rows to each of that subject's rows.

    A mistyped time puts a reading among others, and the warning may then fall on one of those instead.
    """
    by_subject = defaultdict(list)
    for reading in reading_rows:
        if reading.breathalyser:
            by_subject[reading.subject].append(reading)
    remarks = {}
    for subject, subject_rows in by_subject.items():
        row_numbers = sorted({reading.row.row_number for reading in _find_out_of_order_rows(subject_rows)})
        if 0 < len(row_numbers) <= min(len(subject_rows) / 3, 3):
            row_list = " and ".join(f"row {number}" for number in row_numbers)
            remarks[subject] = f"The time on {row_list} is out of order. Is it mistyped?"
    return [
        reading._replace(row=replace(reading.row, remark=remarks.get(reading.subject, "")))
        for reading in reading_rows
    ]


def _find_out_of_order_rows(reading_rows: list[ReadingRow]) -> list[ReadingRow]:
    """Return the rows that some longest non-decreasing subsequence of times omits: both of a swapped pair."""

    def compute_subsequence_lengths(times_s: list[float]) -> list[int]:
        ends_s, lengths = list[float](), []
        for time_s in times_s:
            lengths.append(length := bisect_right(ends_s, time_s) + 1)
            ends_s[length - 1 : length] = [time_s]
        return lengths

    prefix_lengths = compute_subsequence_lengths([reading.time_s for reading in reading_rows])
    suffix_lengths = compute_subsequence_lengths([-reading.time_s for reading in reversed(reading_rows)])[
        ::-1
    ]
    max_length = max(prefix_lengths)
    positions = [
        position if position + suffix_length - 1 == max_length else 0
        for position, suffix_length in zip(prefix_lengths, suffix_lengths, strict=True)
    ]
    counts = Counter(positions)
    return [
        reading
        for reading, position in zip(reading_rows, positions, strict=True)
        if not position or counts[position] > 1
    ]


@contextmanager
def _wrap_cell_errors(row: Row, column: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, InputError) as error:
        raise row.make_error(str(error), column) from error


def _resolve_breathalyser(
    row: Row, options: ImportOptions, default_device: Breathalyser | None
) -> Breathalyser:
    breathalyser.parse_reading(row["value"])
    file_units = (breathalyser.split_unit(row["value"])[1], row["unit"], row[HEADING_UNIT])
    stated_units = {breathalyser.parse_unit(unit) for unit in file_units if unit}
    if options.unit and not row["unit"]:
        stated_units.add(breathalyser.parse_unit(options.unit))
    if len(stated_units) > 1:
        raise ValueError(f"its unit is given as both {' and '.join(sorted(stated_units))}.")
    if not stated_units and default_device is None:
        raise ValueError(
            f"nothing gives its unit, and racer never guesses one. Add a unit column, or pass --unit "
            f"with one of {', '.join(breathalyser.UNITS)}."
        )
    unit = default_device.unit if default_device and not stated_units else stated_units.pop()
    ratio = options.ratio or (default_device.ratio if default_device else None)
    if unit in breathalyser.BREATH_UNITS and row["ratio"].lower() not in MISSING_VALUES:
        ratio = breathalyser.parse_ratio(row["ratio"])
    if unit in breathalyser.BREATH_UNITS and ratio is None:
        raise ValueError(f"{unit} measures breath. Pass the ratio of blood to breath, as in --ratio 2100.")
    device = Breathalyser(unit, ratio if unit in breathalyser.BREATH_UNITS else None, row["device"])
    g_per_l = device.parse_g_per_l(row["value"])
    if (
        row[EXPORTED_BAC]
        and abs(g_per_l - breathalyser.parse_reading(row[EXPORTED_BAC])) > ROUNDING_TOLERANCE_G_PER_L
    ):
        raise ValueError(
            f"the typed column comes to {g_per_l:g} g/l, and bac has {row[EXPORTED_BAC]}. Correct both."
        )
    return device
