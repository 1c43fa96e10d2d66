"""Normalise each supported sheet layout to one row for each breath sample or sip."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from protocol.readings import breathalyser
from telemetry.errors import InputError
from telemetry.status_output import print_status
from telemetry.tabular.number_parsing import MISSING_VALUES, is_number
from telemetry.tabular.spreadsheet import MissingColumnError, Row, Sheet, read_sheet

# Keys of derived cells that are added to a row. They cannot collide with a column's key.
HEADING, HEADING_UNIT, MINUTES = "its heading", "unit in heading", "minutes from zero"
OFFSET_SECONDS, EXPORTED_BAC = "seconds later", "exported bac"

VALUE_TITLES = ("value", "reading", "bac", "brac", "result", "alcohol", "blow")
VALUE_HEADING = re.compile(
    rf"(?:{'|'.join(VALUE_TITLES)})"
    r"(?:(?:-|[ _.]*t?)(?P<number>[+-]?\d+)[ _]*(?P<min>min(?:ute)?s?)?)?(?P<unit>.*)"
)
MAX_SAMPLES_PER_TEST = 3
ALIASES = {
    "subject": ["participant", "subject id", "participant id", "id", "pseudonym"],
    "time": ["timestamp", "datetime", "date time", "clock time"],
    "minutes": ["minute", "min", "mins", "time min", "time minutes", "elapsed min", "elapsed minutes"],
    "minute_zero": ["minute 0"],
    "unit": ["units"],
    "value": [
        f"{title}{first} {unit}"
        for title in VALUE_TITLES
        for first in ("", "1", " 1")
        for unit in (
            "",
            "µg/l",
            "µg/100 ml",
            "µg/100ml",
            *breathalyser.UNITS,
            *breathalyser.SPELLINGS,
            "mg/100 ml",
            "g/210 l",
        )
    ],
}
READING_KEY_PATTERN = re.compile(r"(^|_)(bac|brac|blow|baseline|pre|post)\d*(_|$)")


class _ValueColumn(NamedTuple):
    key: str
    title: str
    number: int | None  # a sample number, a time point number or a count of minutes
    has_minutes_suffix: bool
    unit: str


def read_entries(path: Path) -> tuple[list[Row], int]:
    """Return rows with a `value` cell and a `time` or MINUTES cell, and the sheet's row count."""
    try:
        sheet = read_sheet(path, ["subject", "time", "value"], ALIASES)
    except MissingColumnError as original_error:
        try:
            sheet = read_sheet(path, ["subject"], ALIASES)
        except MissingColumnError:
            raise original_error from None
        if "drinking_s" in sheet.titles:
            return [sip for row in sheet.rows for sip in _convert_exported_drink(row)], len(sheet.rows)
        columns = _find_value_columns(sheet)
        if not columns or not (
            "minutes" in sheet.titles or any(column.number is not None for column in columns)
        ):
            raise
    if sheet.titles.keys() & {"typed", "test_bac"}:
        return list(map(_convert_exported_sample, sheet.rows)), len(sheet.rows)
    return list(_iter_sample_rows(sheet, path)), len(sheet.rows)


def _update_cells(row: Row, cells: dict[str, str]) -> Row:
    return replace(row, cells={**row.cells, **cells})


def _convert_exported_sample(row: Row) -> Row:
    """Convert a row of an exported readings.csv, where `unit` applies to `typed` and `bac` is in g/l."""
    if row["typed"] and row["unit"]:
        return _update_cells(row, {"value": row["typed"], EXPORTED_BAC: row["value"]})
    return _update_cells(row, {"unit": "g/l"})


def _convert_exported_drink(row: Row) -> list[Row]:
    if (drinking_s := row.get_number("drinking_s")) is None:
        return [_update_cells(row, {"value": "drink"})]
    if drinking_s < 0:
        raise row.make_error("it is negative.", "drinking_s")
    return [
        _update_cells(row, {"value": "first sip"}),
        _update_cells(row, {"value": "last sip", OFFSET_SECONDS: repr(drinking_s)}),
    ]


def _find_value_columns(sheet: Sheet) -> list[_ValueColumn]:
    columns = []
    for key, title in sheet.titles.items():
        if match := VALUE_HEADING.fullmatch(unicodedata.normalize("NFKC", title).lower()):
            unit = re.sub(r"[][()]", "", match["unit"]).strip(" _,").replace("_", "/", 1).replace("_", "")
            number = int(match["number"][:9]) if match["number"] else None
            column = _ValueColumn(key, title, number, bool(match["min"]), unit)
            if key == "value" or (number is not None and _is_unit(unit)):
                columns.append(column)
    return columns


def _is_unit(text: str) -> bool:
    with suppress(InputError):
        return not text or bool(breathalyser.parse_unit(text))
    return False


def _iter_sample_rows(sheet: Sheet, path: Path) -> Iterator[Row]:
    columns = _find_value_columns(sheet) or [_ValueColumn("value", sheet.titles["value"], None, False, "")]
    numbers = sorted(column.number for column in columns if column.number is not None)
    is_sequential = all(0 <= number <= len(columns) + 1 for number in numbers)
    time_keys = {column.key: _find_time_column(column, sheet) for column in columns}
    is_in_minutes = not all(time_keys.values()) and (
        not is_sequential or any(column.has_minutes_suffix for column in columns)
    )
    if not is_in_minutes and not all(time_keys.values()):
        _require_single_test(columns, sheet, path)
    if is_in_minutes:
        columns = [column for column in columns if column.number is not None]
    _warn_of_unread_columns(sheet, columns, path)

    shared_unit = next((column.unit for column in columns if column.unit), "")
    for row in sheet.rows:
        for column in columns:
            cells = {
                "value": row[column.key],
                HEADING: column.title,
                HEADING_UNIT: column.unit or shared_unit,
            }
            if is_in_minutes:
                cells[MINUTES] = str(column.number)
            elif time_key := time_keys[column.key]:
                cells["time"] = row[time_key]
            elif "time" not in sheet.titles:
                cells[MINUTES] = row["minutes"]
            yield _update_cells(row, cells)


def _find_time_column(column: _ValueColumn, sheet: Sheet) -> str | None:
    """Return the key of `column`'s time column, such as Time2 or BAC2 time for BAC2, or None."""
    pattern = re.compile(rf"time_?{column.number}|({'|'.join(VALUE_TITLES)})_?{column.number}_time")
    return next(filter(pattern.fullmatch, sheet.titles), None)


def _require_single_test(columns: list[_ValueColumn], sheet: Sheet, path: Path) -> None:
    are_samples = all(
        column.number is None or 1 <= column.number <= MAX_SAMPLES_PER_TEST for column in columns
    )
    if not are_samples or not sheet.titles.keys() & {"time", "minutes"}:
        raise InputError(f"{path}: {format_untimed_columns_error([column.title for column in columns])}")


def format_untimed_columns_error(titles: list[str]) -> str:
    return (
        f"{', '.join(titles):.200} look like readings at different times, and nothing gives those times. "
        "Give each its own column, such as Time2, or put the minutes in its heading, as in BAC_30. "
        "If they are blows of one test, call them Blow 1 to Blow 3."
    )


def _warn_of_unread_columns(sheet: Sheet, columns: list[_ValueColumn], path: Path) -> None:
    read_keys = {column.key for column in columns}
    for key, title in sheet.titles.items():
        cells = [row[key] for row in sheet.rows if row[key].lower() not in MISSING_VALUES]
        is_reading_column = key == "value" or (READING_KEY_PATTERN.search(key) and not key.endswith("time"))
        if key not in read_keys and is_reading_column and cells and all(map(is_number, cells)):
            print_status(
                f"{path}: column {title!r} was left out. If it holds readings, give them rows and times."
            )
