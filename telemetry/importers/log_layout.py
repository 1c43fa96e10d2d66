"""Detect a log's layout: its first data row, its separator and the position of each column."""

import csv
import io
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO

from telemetry.errors import InputError
from telemetry.files import read_limited
from telemetry.tabular import spreadsheet, workbook
from telemetry.tabular.number_parsing import detect_decimal_marks, is_number

ColumnName = str | int  # a heading, or a position from 1

MAX_ROWS = 10_000_000  # 23 hours at 120 Hz
MAX_ROW_BYTES = 1_000_000
HEAD_BYTES = 2**18
SAMPLED_ROWS = 200
MAX_PREAMBLE_ROWS = 2_000
SEPARATOR_PLACEHOLDER = "\x1f"  # replaces a multi-byte separator, since the parsers split on one byte
BARE_CARRIAGE_RETURN = re.compile(r"\r[^\r\n]")
COMMENT_PREFIXES = ("#", "%", "//")


@dataclass(frozen=True)
class LogLayout:
    source: Path | bytes
    encoding: str | None  # None where the bytes can be parsed as they are
    separator: str  # a space stands for any run of spaces and tabs
    replaced_separator: str | None  # the separator that SEPARATOR_PLACEHOLDER replaces
    preamble_row_count: int
    header_width: int | None  # the header's cell count, or None if columns are selected by position
    positions: dict[ColumnName, int]  # 0-based
    decimal_marks: frozenset[str]
    row_bytes: int  # the mean row length in the first HEAD_BYTES

    @property
    def size_bytes(self) -> int:
        return len(self.source) if isinstance(self.source, bytes) else self.source.stat().st_size

    def open(self) -> IO[bytes]:
        return io.BytesIO(self.source) if isinstance(self.source, bytes) else self.source.open("rb")


def format_column_name(name: ColumnName) -> str:
    return name if isinstance(name, str) else f"column {name}"


def find_layout(
    path: Path,
    numeric_columns: Sequence[ColumnName],
    text_columns: Sequence[ColumnName],
    separator: str | None,
) -> LogLayout:
    names = [*numeric_columns, *text_columns]
    headings = [name for name in names if isinstance(name, str)]
    source, head = _read_source_and_head(path, headings)
    encoding = spreadsheet.detect_encoding(head, path)
    text = head.decode(encoding, "replace")
    replaced_separator = separator if separator and len(separator.encode()) > 1 else None
    if replaced_separator:
        text, separator = text.replace(replaced_separator, SEPARATOR_PLACEHOLDER), SEPARATOR_PLACEHOLDER
    separators = "".join(dict.fromkeys(f"{separator or ''}{spreadsheet.SEPARATORS} "))

    if headings:
        header = _find_header(text, headings, separators, path)
        separator, preamble_row_count, header_width = header.source, header.row_number, len(header.keys)
        positions = {name: _find_column_index(name, header, path) for name in names}
    else:
        positions, header_width = {name: int(name) - 1 for name in names}, None
        numeric_indices = [positions[name] for name in numeric_columns]
        separator, preamble_row_count = _find_first_row(
            text, numeric_indices, max(positions.values()), separators, path
        )

    marks: frozenset[str] = frozenset()
    if ('"' if separator == "," else ",") in text:  # otherwise no cell contains a comma
        sample = islice(
            spreadsheet.split_text(text, separator, path),
            preamble_row_count,
            preamble_row_count + SAMPLED_ROWS,
        )
        cells = {
            row[index] for row in sample for name in numeric_columns if (index := positions[name]) < len(row)
        }
        marks = detect_decimal_marks(cells) if any("," in cell for cell in cells) else marks
    is_plain = (
        encoding == "utf_8"
        and not replaced_separator
        and not ("\r" in text and BARE_CARRIAGE_RETURN.search(text))
    )
    row_bytes = len(head) // (1 + text.count("\n")) + 1
    source_encoding = None if is_plain else encoding
    return LogLayout(
        source,
        source_encoding,
        separator,
        replaced_separator,
        preamble_row_count,
        header_width,
        positions,
        marks,
        row_bytes,
    )


def _read_source_and_head(path: Path, headings: Sequence[str]) -> tuple[Path | bytes, bytes]:
    source: Path | bytes = path
    with path.open("rb") as file:
        head = file.read(HEAD_BYTES)
        if workbook.is_workbook(head):
            source = _convert_workbook_to_csv(path, headings)
            head = source[:HEAD_BYTES]
        elif path.stat().st_size > 2 * MAX_ROWS:
            _check_log_size(file, path)
    if len(head) == HEAD_BYTES:
        head = head[: head.rfind(b"\n") // 2 * 2] if b"\0" in head[:4] else head[: head.rfind(b"\n")]
    return source, head


def _check_log_size(file: IO[bytes], path: Path) -> None:
    """Enforce MAX_ROWS and MAX_ROW_BYTES by counting line ends, which is fast and keeps no row in memory."""
    row_count = 0
    file.seek(0)
    while block := file.read(MAX_ROW_BYTES):
        line_end_count = block.count(b"\n") or block.count(b"\r")
        if not line_end_count and len(block) == MAX_ROW_BYTES:
            raise InputError(f"{path} has a row longer than the limit of {MAX_ROW_BYTES / 1e6:.0f} MB.")
        if (row_count := row_count + line_end_count) > MAX_ROWS:
            raise InputError(f"{path} has more than the limit of {MAX_ROWS:,} rows. Split it.")


def _convert_workbook_to_csv(path: Path, headings: Sequence[str]) -> bytes:
    worksheets = workbook.read_worksheets(read_limited(path, spreadsheet.MAX_BYTES, "workbook"), path)
    text = io.StringIO()
    csv.writer(text).writerows(worksheets[spreadsheet.find_header(worksheets, headings, path).source])
    return text.getvalue().encode()


def _find_header(text: str, headings: Sequence[str], separators: str, path: Path) -> spreadsheet.Header:
    def search_header(text: str) -> spreadsheet.Header:
        header = spreadsheet.find_text_header(text, headings, path, separators=separators)
        if header.source == " " and header.titles[0] in COMMENT_PREFIXES:
            return header._replace(titles=header.titles[1:], keys=header.keys[1:])
        return header

    # Most logs begin with their header, and searching further with every separator is slow.
    with suppress(InputError):
        header = search_header(first_lines := "\n".join(text.split("\n", 2)[:2]))
        if [len(row) for row in spreadsheet.split_text(first_lines, header.source, path)] == [
            len(header.keys)
        ] * 2:
            return header
    try:
        return search_header(text)
    except spreadsheet.MissingColumnError as error:
        raise InputError(
            f'{error} If that is not how its columns divide, name the separator, as in separator = "#", '
            "or give positions, as in column = 3."
        ) from error


def _find_column_index(name: ColumnName, header: spreadsheet.Header, path: Path) -> int:
    """Return the 0-based index of column `name`. An exact match wins, since a log may have both v and V."""
    if isinstance(name, int):
        if name > len(header.keys):
            raise InputError(f"{path} has no column {name}: row {header.row_number} has {len(header.keys)}.")
        return name - 1
    if header.titles.count(name) == 1:
        return header.titles.index(name)
    spreadsheet.require_unique_columns(header, [spreadsheet.normalise_column_name(name)], path)
    return header.keys.index(spreadsheet.normalise_column_name(name))


def _find_first_row(
    text: str, numeric_indices: list[int], max_index: int, separators: str, path: Path
) -> tuple[str, int]:
    """Return the separator and the count of preamble rows of a log with no header.

    The separator is the one that gives the most numeric cells at `numeric_indices`.
    """
    scores = {}
    for separator in sorted(separators, key=lambda mark: mark == ","):  # a comma may be a decimal mark
        rows = islice(spreadsheet.split_text(text, separator, path), MAX_PREAMBLE_ROWS)
        counts = (
            (row_index, sum(is_number(row[index]) for index in numeric_indices))
            for row_index, row in enumerate(rows)
            if len(row) > max_index
        )
        numeric_rows = list(
            islice(((row_index, count) for row_index, count in counts if count), SAMPLED_ROWS)
        )
        if numeric_rows:
            # A title that contains a number is not the first data row.
            first_row_index = next(
                (row_index for row_index, count in numeric_rows if count == len(numeric_indices)),
                numeric_rows[0][0],
            )
            scores[separator, first_row_index] = sum(count for _, count in numeric_rows)
    if not scores:
        lines = [line for line in text.splitlines()[:MAX_PREAMBLE_ROWS] if line.strip()]
        if not lines:
            raise InputError(f"{path} is empty.")
        raise InputError(
            f"{path} has no rows of numbers that reach column {max_index + 1}. It has rows such as "
            f'{lines[len(lines) // 2]!r:.200}. Count from 1, and name an odd separator with separator = "#".'
        )
    return max(scores, key=scores.__getitem__)
