"""Parse RUNS.csv, which lists recordings in driving order with their subjects and labels."""

import os
import re
import unicodedata
from collections import defaultdict
from dataclasses import replace
from datetime import datetime
from itertools import combinations
from pathlib import Path
from typing import get_args

from telemetry.errors import InputError
from telemetry.importers.labels import get_bac_unit_factor, normalise_label_name, parse_label_value
from telemetry.importers.recording import RecordingSpec
from telemetry.laps.lap import Role
from telemetry.study import SUBJECT_ID
from telemetry.study.visits import TREATMENT_CONDITION
from telemetry.tabular.dates import find_date_orders, parse_date_time
from telemetry.tabular.number_parsing import MISSING_VALUES
from telemetry.tabular.spreadsheet import Row, Sheet, normalise_column_name, read_sheet
from telemetry.text import remove_control_characters

ROLES: dict[str, Role] = {role: role for role in get_args(Role)}
METADATA_COLUMNS = ("file", "subject", "track", "role", "visit", "treatment", "started", "step")
ALIASES = {
    "file": ["filename", "file name", "path"],
    "subject": ["subject id", "participant", "participant id"],
}
MAX_BAC_PERCENT = 0.2  # no study's highest BAC is above this in percent, or below it in g/l
NO_TREATMENT = MISSING_VALUES - {"none"}  # "none" is a valid treatment name
VISIT_PATTERN = re.compile(r"(?:v|visit)? ?0*([1-9]\d{0,2})(?:[.,]0+)?", re.IGNORECASE)


def read_run_list(path: Path) -> list[RecordingSpec]:
    sheet = read_sheet(path, ["file", "subject"], ALIASES)
    titles, starts = _find_label_titles(sheet), _parse_start_times(sheet.rows)
    condition_columns = [column for column in _list_extra_columns(sheet) if column not in titles]
    has_visits = any(row["visit"] for row in sheet.rows)
    spellings: dict[tuple[str, str], str] = {}  # "Highway" and "highway" would otherwise be two tracks

    def parse_level(row: Row, column: str) -> str:
        is_note = column not in METADATA_COLUMNS  # free text may hold anything
        name = (
            " ".join(remove_control_characters(row[column]).split()) if is_note else _parse_name(row, column)
        )
        key = normalise_treatment(name)
        return "" if key in NO_TREATMENT else spellings.setdefault((column, key), name)

    runs_by_path: dict[Path, tuple[RecordingSpec, Row]] = {}
    for row in sheet.rows:
        track = spellings.setdefault(
            ("track", normalise_column_name(row["track"])), _parse_name(row, "track")
        )
        fields = (
            _parse_path(row),
            _parse_subject(row),
            _parse_role(row),
            track or None,
            _parse_labels(row, titles),
        )
        visit, treatment = _parse_visit(row) if has_visits else None, parse_level(row, "treatment") or None
        step = parse_level(row, "step") if "step" in sheet.titles else None
        conditions = {column: parse_level(row, column) for column in condition_columns}
        try:
            run = RecordingSpec(*fields, visit, treatment, starts.get(row.row_number), step, conditions)
        except InputError as error:
            raise row.make_error(str(error)) from error
        first_run, first_row = runs_by_path.setdefault(run.path.resolve(), (run, row))
        if first_run != run:
            raise row.make_error(
                f"{row['file']} is also on row {first_row.row_number}. List each recording once."
            )
    runs = [run for run, _ in runs_by_path.values()]
    _validate_bac_unit(runs, titles, path)
    _validate_visit_order(list(runs_by_path.values()))
    if not _has_treatments_within_visits(runs):
        _require_one_treatment_per_visit(list(runs_by_path.values()))
        return runs
    return [
        replace(run, treatment=None, conditions={**run.conditions, TREATMENT_CONDITION: run.treatment or ""})
        for run in runs
    ]


def normalise_treatment(name: str) -> str:
    """Return a key that is equal for "0.5 g/l" and "0,5g/L". Signs stay, since "THC+" and "THC-" differ."""
    normalised = "".join(unicodedata.normalize("NFKC", name).casefold().split())
    return re.sub(r"(?<=\d),(?=\d)", ".", normalised)


def _parse_name(row: Row, column: str) -> str:
    """Return the cell as one line of text.

    A control character is rejected, since a terminal would interpret it and it makes a chart's SVG invalid.
    """
    name = " ".join(row[column].split())
    if any(unicodedata.category(character) == "Cc" for character in name):
        raise row.make_error(f"{name!r:.60} holds a control code. Type the name again.", column)
    return name


def _parse_path(row: Row) -> Path:
    path = row.path.parent / row["file"].replace("\\", "/")
    if not row["file"]:
        raise row.make_error("it is empty. Each row under the header names one recording.", "file")
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on a name that is too long)
        raise row.make_error(
            f"there is no file at {str(path)!r:.300}. Paths are relative to the run list.", "file"
        )
    return path


def _parse_subject(row: Row) -> str:
    if not SUBJECT_ID.fullmatch(row["subject"]):
        raise row.make_error(
            f"{row['subject']!r} cannot be a subject ID. Use up to 32 letters, digits, - and _, such as P01.",
            "subject",
        )
    return row["subject"]


def _parse_role(row: Row) -> Role:
    role = ROLES.get(row["role"].lower() or "test")
    if role is None:
        raise row.make_error(f"{row['role']!r} is not one of {', '.join(ROLES)}.", "role")
    return role


def _parse_visit(row: Row) -> int:
    if not (match := VISIT_PATTERN.fullmatch(row["visit"])):
        raise row.make_error(
            f"{row['visit']!r:.40} is not a visit. Give every row its number, from 1.", "visit"
        )
    return int(match[1])


def _parse_start_times(rows: list[Row]) -> dict[int, datetime]:
    """Return the start times by row number."""
    parsed_by_row = {}
    for row in (row for row in rows if row["started"].lower() not in MISSING_VALUES):
        try:
            parsed_by_row[row.row_number] = parse_date_time(row["date"], row["started"])
        except ValueError as error:
            raise row.make_error(str(error), "started") from error
        if not parsed_by_row[row.row_number].dates:
            raise row.make_error("it has no date. Write it like 2027-03-14 15:05.", "started")
    orders = find_date_orders(parsed_by_row.values())
    if len(orders) != 1:
        raise InputError(
            f"{rows[0].path}: the dates under started could be day first or month first. "
            "Write them like 2027-03-14 15:05."
        )
    return {
        row_number: datetime.combine(dates[orders[0]], time_of_day)
        for row_number, (dates, time_of_day, _) in parsed_by_row.items()
    }


def _list_extra_columns(sheet: Sheet) -> list[str]:
    return [
        column
        for column in sheet.titles
        if column not in METADATA_COLUMNS and not (column == "date" and "started" in sheet.titles)
    ]


def _find_label_titles(sheet: Sheet) -> dict[str, str]:
    """Return the heading of each label column, by column key."""
    path = sheet.rows[0].path
    titles = {
        column: sheet.titles[column]
        for column in _list_extra_columns(sheet)
        if normalise_label_name(sheet.titles[column]) == "bac" or _is_label_column(sheet.rows, column)
    }
    if len(bac_titles := [title for title in titles.values() if normalise_label_name(title) == "bac"]) > 1:
        raise InputError(f"{path} gives the BAC twice, as {bac_titles[0]!r} and {bac_titles[1]!r}. Keep one.")
    return titles


def _parse_labels(row: Row, titles: dict[str, str]) -> dict[str, float]:
    values = {
        normalise_label_name(title): _parse_label_cell(row, column, title) for column, title in titles.items()
    }
    return {name: value for name, value in values.items() if value is not None}


def _parse_label_cell(row: Row, column: str, title: str) -> float | None:
    try:
        return parse_label_value(title, row[column], row.decimal_marks)
    except ValueError as error:
        raise row.make_error(str(error), column) from error


def _is_label_column(rows: list[Row], column: str) -> bool:
    """Return whether at least half of the non-empty cells of `column` are numeric.

    This excludes a column of notes, and includes a numeric column with a typo, so that the typo is reported.
    """
    number_count = text_count = 0
    for row in rows:
        try:
            number_count += _parse_label_cell(row, column, column) is not None
        except InputError:
            is_malformed_number = not row[column].strip("0123456789+-.,%")
            number_count = number_count + is_malformed_number
            text_count = text_count + (not is_malformed_number)
    return number_count >= max(text_count, 1)


def _validate_bac_unit(runs: list[RecordingSpec], titles: dict[str, str], path: Path) -> None:
    max_bac = max(run.labels.get("bac", 0) for run in runs)
    if 0 < max_bac < MAX_BAC_PERCENT and not any(map(get_bac_unit_factor, titles.values())):
        raise InputError(
            f"{path}: the highest BAC is {max_bac:g}, which looks like percent and not g/l. "
            "Put the unit in the heading: BAC (%) or BAC (g/l)."
        )


def _has_treatments_within_visits(runs: list[RecordingSpec]) -> bool:
    """Return whether most subjects have several treatments in a visit. In a few, it is a typing error."""
    treatments = defaultdict(set)
    for run in runs:
        if run.treatment:
            treatments[run.subject, run.visit].add(run.treatment)
    mixed_subjects = {subject for (subject, _), names in treatments.items() if len(names) > 1}
    return len(mixed_subjects) > max(1, len({subject for subject, _ in treatments}) / 2)


def _require_one_treatment_per_visit(runs_and_rows: list[tuple[RecordingSpec, Row]]) -> None:
    first_by_visit: dict[tuple[str, int | None], tuple[RecordingSpec, Row]] = {}
    for run, row in runs_and_rows:
        if run.treatment:
            first_run, first_row = first_by_visit.setdefault((run.subject, run.visit), (run, row))
            if first_run.treatment != run.treatment:
                raise row.make_error(
                    f"{run.subject} has {run.treatment!r} here and {first_run.treatment!r} on row "
                    f"{first_row.row_number}. Unless most subjects' visits have several, a visit has one "
                    "treatment, "
                    f"so {'correct the treatment or the visit' if run.visit else 'add a visit column'}."
                )


def _validate_visit_order(runs_and_rows: list[tuple[RecordingSpec, Row]]) -> None:
    starts: dict[str, dict[int, list[tuple[float, int]]]] = {}
    for run, row in runs_and_rows:
        if run.started and run.visit:
            visits = starts.setdefault(run.subject, {})
            visits.setdefault(run.visit, []).append((run.started.timestamp(), row.row_number))
    for subject, visits in starts.items():
        for earlier_visit, later_visit in combinations(sorted(visits), 2):
            last_start, next_start = max(visits[earlier_visit]), min(visits[later_visit])
            if next_start[0] < last_start[0]:
                raise InputError(
                    f"{runs_and_rows[0][1].path}, rows {last_start[1]} and {next_start[1]}: "
                    f"{subject} drives on visit {later_visit} before visit {earlier_visit} is over. "
                    "Number the visits in order, or correct started."
                )
