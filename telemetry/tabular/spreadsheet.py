"""Read a small user-edited table from a CSV file or an Excel workbook."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

import charset_normalizer

from telemetry.errors import InputError
from telemetry.files import read_limited
from telemetry.tabular.number_parsing import detect_decimal_marks, parse_number
from telemetry.tabular.workbook import check_table_size, is_workbook, read_worksheets

MAX_BYTES = 20_000_000
MAX_ROWS = 200_000
MAX_COLUMNS = 5_000
MAX_ROWS_ABOVE_HEADER = 100
SEPARATORS = ",;\t|"
ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]  # Excel's encodings, then one that accepts any byte

Aliases = Mapping[str, Sequence[str]]


class MissingColumnError(InputError):
    """No row contains every required heading."""


def normalise_column_name(title: str) -> str:
    """Return a key that is equal for "Lane Position", "lane_position" and "LANE.POSITION "."""
    return "_".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", title).casefold()))


@dataclass(frozen=True)
class Row:
    path: Path
    row_number: int  # as a spreadsheet program shows it
    cells: Mapping[str, str]  # keyed by `normalise_column_name`; a workbook's dates are in ISO 8601
    decimal_marks: frozenset[str]  # detected over the whole table
    remark: str = ""  # appended to every error message

    def __getitem__(self, column: str) -> str:
        """Return the cell's text, or "" if the table has no such `column`."""
        return self.cells.get(column, "")

    def get_number(self, column: str) -> float | None:
        """Parse the cell in `column`, or return None if it is empty or "n/a"."""
        try:
            return parse_number(self[column], self.decimal_marks)
        except ValueError as error:
            raise self.make_error(str(error), column) from error

    def make_error(self, reason: str, column: str | None = None) -> InputError:
        """Return an InputError that prefixes `reason` with the path, the row number and `column`."""
        location = f"{self.path}, row {self.row_number}{f', {column}' if column else ''}"
        return InputError(f"{location}: {reason} {self.remark}".rstrip())


class Sheet(NamedTuple):
    titles: dict[str, str]  # the original heading, by column key
    rows: list[Row]  # at least one, and none empty


class Header(NamedTuple):
    source: str  # the separator or worksheet name with which the header was found
    row_number: int
    titles: list[str]
    keys: list[str]


def read_sheet(path: Path, required: Sequence[str], aliases: Aliases | None = None) -> Sheet:
    """Read the table below the first row that names every `required` column.

    `aliases` gives other headings for a column, as in {"subject": ["participant"]}.
    """
    content = read_limited(path, MAX_BYTES, "table")
    if is_workbook(content):
        worksheets = read_worksheets(content, path)
        header = find_header(worksheets, required, path, aliases)
        records: Iterable[list[str]] = worksheets.pop(header.source)
        _require_single_table(worksheets, header, path)
    else:
        text = decode_text(content, path)
        header = find_text_header(text, required, path, aliases)
        records = split_text(text, header.source, path)
    require_unique_columns(header, header.keys, path)

    body = list(_iter_data_rows(records, header, path))
    if not body:
        raise InputError(f"{path} has no rows below its header.")
    marks = detect_decimal_marks({cell for _, cells in body for cell in cells})
    return Sheet(
        {key: title for key, title in zip(header.keys, header.titles, strict=True) if key},
        [
            Row(
                path,
                row_number,
                {key: cell for key, cell in zip(header.keys, cells, strict=False) if key},
                marks,
            )
            for row_number, cells in body
        ],
    )


def detect_encoding(content: bytes, path: Path) -> str:
    if content.isascii():
        return "utf_8"
    matches = charset_normalizer.from_bytes(
        content, cp_isolation=ENCODINGS, threshold=100, preemptive_behaviour=False
    )
    # Prefer UTF-8 whenever it decodes, regardless of charset_normalizer's language score.
    encodings = {name for match in matches for name in match.could_be_from_charset}
    if not encodings:
        raise InputError(f"{path} is not text in an encoding that racer reads. Save it as CSV UTF-8.")
    return min(encodings, key=ENCODINGS.index)


def decode_text(content: bytes, path: Path) -> str:
    return content.decode(detect_encoding(content, path), "replace").removeprefix("\ufeff")


def split_lines(text: str, max_lines: int, path: Path) -> list[str]:
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if text.count("\n") > max_lines:
        raise InputError(f"{path} has more than the limit of {max_lines:,} rows.")
    return text.split("\n")


def split_text(text: str, separator: str, path: Path) -> Iterator[list[str]]:
    lines: Iterable[str] = io.StringIO(text.removeprefix("\ufeff").replace("\0", ""), newline=None)
    if separator == " ":  # any run of spaces and tabs
        lines = (" ".join(line.split()) + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
    try:
        for cells in reader:
            yield [cell.strip() for cell in cells]
    except csv.Error as error:
        raise InputError(f"{path}, row {reader.line_num}: this is not a table ({error}).") from error


def find_text_header(
    text: str,
    required: Sequence[str],
    path: Path,
    aliases: Aliases | None = None,
    separators: str = SEPARATORS,
) -> Header:
    """Find the header in `text`, using the first of `separators` that yields every `required` column."""
    return find_header(
        {separator: split_text(text, separator, path) for separator in separators}, required, path, aliases
    )


def find_header(
    candidates: Mapping[str, Iterable[list[str]]],
    required: Sequence[str],
    path: Path,
    aliases: Aliases | None = None,
) -> Header:
    keys_by_alias = {
        normalise_column_name(alias): key
        for key, alias_names in (aliases or {}).items()
        for alias in alias_names
    }
    required_by_key = {normalise_column_name(name): name for name in required}
    headers = []
    for source, records in candidates.items():
        for row_number, titles in enumerate(islice(records, MAX_ROWS_ABOVE_HEADER), 1):
            if len(titles) > MAX_COLUMNS:
                raise InputError(f"{path} has more than the limit of {MAX_COLUMNS:,} columns.")
            keys = [normalise_column_name(title) for title in titles]
            keys = [
                keys_by_alias[key] if key in keys_by_alias and keys_by_alias[key] not in keys else key
                for key in keys
            ]
            if required_by_key.keys() <= set(keys):
                return Header(source, row_number, titles, keys)
            if any(keys):
                headers.append(Header(source, row_number, titles, keys))
    if not headers:
        raise InputError(f"{path} is empty.")
    best = max(
        headers,
        key=lambda header: (
            len(required_by_key.keys() & header.keys),
            sum(key[:1].isalpha() for key in header.keys),
        ),
    )
    missing = " or ".join(repr(name) for key, name in required_by_key.items() if key not in best.keys)
    found_titles = ", ".join(repr(title) for title in best.titles if title)
    raise MissingColumnError(
        f"{path} has no column called {missing}. Row {best.row_number} has {found_titles:.300}."
    )


def require_unique_columns(header: Header, used_keys: Iterable[str], path: Path) -> None:
    for key in filter(None, used_keys):
        if header.keys.count(key) > 1:
            raise InputError(f"{path}, row {header.row_number}: two columns are called {key}. Rename one.")


def _require_single_table(
    other_worksheets: Mapping[str, list[list[str]]], header: Header, path: Path
) -> None:
    for name, records in other_worksheets.items():
        if header.titles in records[:MAX_ROWS_ABOVE_HEADER][:-1]:
            raise InputError(
                f"{path} has this table on two worksheets, {header.source!r} and {name!r}. "
                "Put the rows on one, or save each as its own file."
            )


def _iter_data_rows(
    records: Iterable[list[str]], header: Header, path: Path
) -> Iterator[tuple[int, list[str]]]:
    width, row_count, cell_count = len(header.keys), 0, 0
    for row_number, cells in islice(enumerate(records, 1), header.row_number, None):
        check_table_size(row_number, cell_count := cell_count + len(cells), path)
        if not any(cells) or cells == header.titles:
            continue
        if (row_count := row_count + 1) > MAX_ROWS:
            raise InputError(f"{path} has more than the limit of {MAX_ROWS:,} rows.")
        if header.source in SEPARATORS and len(cells) > width:
            may_be_split = header.source == "," and any(
                left[-1:].isdigit() and right.isdigit() for left, right in pairwise(cells)
            )
            if any(cells[width:]) or may_be_split:
                raise InputError(
                    f"{path}, row {row_number}: {len(cells)} cells under {width} headings. "
                    f"Quote any cell that contains {header.source!r}, or write decimals with a point."
                )
        yield row_number, cells
