"""Read numeric columns from a log that may have millions of rows."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from telemetry.errors import InputError
from telemetry.importers.cell_parsing import match_cells, parse_numbers, parse_timestamps_s
from telemetry.importers.columns import ColumnMap
from telemetry.importers.csv_blocks import iter_csv_blocks
from telemetry.importers.log_layout import ColumnName, LogLayout, find_layout, format_column_name
from telemetry.importers.recording import BoolArray, ImportDiagnostics, IntArray
from telemetry.laps.lap import Floats

MAX_LISTED_VALUES = 10


class LogTable(NamedTuple):
    """A log's parsed columns. Each array has one entry per row."""

    rows: IntArray  # row numbers, as a spreadsheet program shows them
    ordinals: IntArray  # indices among the non-empty rows, before filtering by `where`
    clips: IntArray  # one ID per distinct value of the `split_on` column, and -1 for an empty cell
    is_too_wide: BoolArray
    is_too_short: BoolArray
    columns: dict[ColumnName, Floats]
    is_unreadable: dict[ColumnName, BoolArray]

    def select_rows(self, selection: IntArray | BoolArray | slice) -> Self:
        return self._combine_tables([self], lambda parts: parts[0][selection])

    @classmethod
    def concatenate_tables(cls, tables: list[Self]) -> Self:
        return cls._combine_tables(tables, np.concatenate)

    @classmethod
    def _combine_tables(cls, tables: list[Self], combine: Callable[[Any], Any]) -> Self:
        def combine_field(parts: tuple[Any, ...]) -> Any:
            if isinstance(parts[0], dict):
                return {name: combine([part[name] for part in parts]) for name in parts[0]}
            return combine(parts)

        return cls(*map(combine_field, zip(*tables, strict=True)))


class ParsedLog(NamedTuple):
    table: LogTable
    first_time: tuple[str, float] | None  # the first timestamp, as text and in seconds


def read_log(columns: ColumnMap, path: Path) -> ParsedLog:
    """Read the non-empty rows that match `columns.where`."""
    reader = _LogReader(columns, path)
    parts = [reader.build_table(rows, frame) for rows, frame in reader.iter_frames()]
    if not reader.non_empty_row_count:
        raise InputError(f"{path} has no rows below its header.")
    if not any(len(part.rows) for part in parts):
        observed = "; ".join(
            f"{format_column_name(name)} has {sorted(values)}"
            for name, values in reader.observed_values.items()
        )
        raise InputError(f"{path} has no row with the values that where asks for: {observed:.300}.")
    return ParsedLog(LogTable.concatenate_tables(parts), reader.first_time)


def report_malformed_rows(table: LogTable, columns: ColumnMap, diagnostics: ImportDiagnostics) -> None:
    """Report malformed rows and unparseable cells, or raise InputError if the table is unusable.

    `table` must hold only the drive's rows, since a summary below them may have any shape.
    """
    if table.is_too_wide.any():
        raise InputError(
            f"{diagnostics.path}, row {table.rows[table.is_too_wide][0]}: more cells than headings. Are its "
            "decimals written with the separator? If a heading covers several cells, give every column by "
            "its position, as in column = 3."
        )
    if table.is_too_short.mean() > 0.5:
        raise InputError(
            f"{diagnostics.path}, row {table.rows[table.is_too_short][0]}: fewer cells than headings. "
            "If a heading has a space in it, give every column by its position, as in column = 3."
        )
    diagnostics.report_rows(
        table.rows[table.is_too_short], "too few cells to tell which is which, treated as missing"
    )
    for name, is_unreadable in table.is_unreadable.items():
        expected = "a number"
        if columns.time and name == columns.timestamp_column:
            expected = f"a time like {columns.time.format or '2024-03-05 10:20:30.25 or 10:20:30.25'}"
        if is_unreadable.mean() > 0.5:
            advice = (
                ' Set its format, as in format = "%Y%m%d %H:%M:%S:%f".'
                if name == columns.timestamp_column
                else ""
            )
            raise InputError(
                f"{diagnostics.path}: {format_column_name(name)!r} is mostly not {expected}, "
                f"from row {table.rows[is_unreadable][0]}.{advice}"
            )
        diagnostics.report_rows(
            table.rows[is_unreadable], f"{format_column_name(name)} is not {expected}, treated as missing"
        )


class _LogReader:
    def __init__(self, columns: ColumnMap, path: Path) -> None:
        self._columns, self._path = columns, path
        self._numeric_columns = [name for name in columns.mapped_columns if name != columns.timestamp_column]
        self._text_columns = [
            name for name in (columns.timestamp_column, *columns.row_filters, columns.split_on) if name
        ]
        self._layout = find_layout(path, self._numeric_columns, self._text_columns, columns.separator)
        self._clip_ids: dict[str, int] = {}
        self.non_empty_row_count = 0
        self.observed_values: dict[ColumnName, set[str]] = {name: set() for name in columns.row_filters}
        self.first_time: tuple[str, float] | None = None

    def iter_frames(self) -> Iterator[tuple[IntArray, pl.DataFrame]]:
        """Yield each block's row numbers and DataFrame, whose columns are named by position."""
        layout, row = self._layout, self._layout.preamble_row_count + 1
        text_indices = {layout.positions[name] for name in self._text_columns}
        numeric_indices = {layout.positions[name] for name in self._numeric_columns} - text_indices
        if layout.header_width:  # the last column and one extra reveal rows whose cells have shifted
            text_indices |= {layout.header_width - 1, layout.header_width} - numeric_indices
        for block in iter_csv_blocks(layout, self._path):
            frame = (
                None
                if layout.decimal_marks
                else _parse_numeric_block(block, layout, numeric_indices, text_indices)
            )
            if frame is None:
                frame = _parse_text_block(block, layout, {0, *numeric_indices, *text_indices}, self._path)
                is_filled = frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series().to_numpy()
                yield np.flatnonzero(is_filled) + row, frame.filter(is_filled)
            else:
                yield np.arange(row, row + len(frame)), frame
            row += len(frame)

    def build_table(self, rows: IntArray, frame: pl.DataFrame) -> LogTable:
        columns, layout = self._columns, self._layout
        ordinals = np.arange(self.non_empty_row_count, self.non_empty_row_count + len(rows))
        self.non_empty_row_count += len(rows)
        for name, accepted_values in columns.row_filters.items():
            cells = self._get_text_cells(frame, name)
            if len(self.observed_values[name]) < MAX_LISTED_VALUES:
                self.observed_values[name].update(
                    cells.drop_nulls().unique(maintain_order=True).head(MAX_LISTED_VALUES)
                )
            is_selected = match_cells(cells, accepted_values)
            rows, ordinals, frame = rows[is_selected], ordinals[is_selected], frame.filter(is_selected)

        is_too_wide = is_too_short = np.zeros(len(rows), bool)
        if layout.header_width:
            is_too_wide = frame[str(layout.header_width)].is_not_null().to_numpy()
            if layout.separator == " ":
                is_too_short = frame[str(layout.header_width - 1)].is_null().to_numpy()
        values, is_unreadable = {}, {}
        for name in columns.mapped_columns:
            values[name], is_unreadable[name] = self._parse_column(frame, name, rows)
            if is_too_short.any() and layout.positions[name] > 0:
                values[name] = np.where(is_too_short, np.nan, values[name])
        return LogTable(
            rows, ordinals, self._assign_clip_ids(frame), is_too_wide, is_too_short, values, is_unreadable
        )

    def _get_text_cells(self, frame: pl.DataFrame, name: ColumnName) -> pl.Series:
        return frame[str(self._layout.positions[name])].str.strip_chars()

    def _parse_column(
        self, frame: pl.DataFrame, name: ColumnName, rows: IntArray
    ) -> tuple[Floats, BoolArray]:
        time = self._columns.time
        if not time or name != self._columns.timestamp_column:
            cells = frame[str(self._layout.positions[name])]
            return parse_numbers(cells, self._layout.decimal_marks, rows, self._path)
        cells = self._get_text_cells(frame, name)
        seconds, is_unreadable = parse_timestamps_s(cells, time.format)
        if not self.first_time and len(valid_indices := np.flatnonzero(np.isfinite(seconds))):
            self.first_time = cells[int(valid_indices[0])], float(seconds[valid_indices[0]])
        return seconds, is_unreadable

    def _assign_clip_ids(self, frame: pl.DataFrame) -> IntArray:
        if not self._columns.split_on:
            return np.zeros(len(frame), np.int64)
        cells = self._get_text_cells(frame, self._columns.split_on)
        for text in cells.drop_nulls().unique():
            self._clip_ids.setdefault(text, len(self._clip_ids))
        return cells.replace_strict(self._clip_ids, default=-1, return_dtype=pl.Int64).to_numpy()


def _parse_numeric_block(
    block: bytes, layout: LogLayout, numeric_indices: set[int], text_indices: set[int]
) -> pl.DataFrame | None:
    """Parse `block` on the fast path, or return None if it has an empty row or text in a numeric column."""
    with suppress(pl.exceptions.PolarsError):
        frame = _parse_block(block, layout, numeric_indices, text_indices)
        if any(not column.has_nulls() for column in frame):
            return frame
    return None


def _parse_text_block(block: bytes, layout: LogLayout, text_indices: set[int], path: Path) -> pl.DataFrame:
    try:
        frame = _parse_block(block.decode(errors="replace").encode(), layout, set(), text_indices)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{path} is not a table: {error!s:.200}") from error
    return frame.select(pl.all().str.strip_chars().replace("", None))


def _parse_block(
    block: bytes, layout: LogLayout, numeric_indices: set[int], text_indices: set[int]
) -> pl.DataFrame:
    names = [str(position) for position in range(max(numeric_indices | text_indices) + 1)]
    return pl.read_csv(
        block,
        has_header=False,
        separator=layout.separator,
        columns=sorted(numeric_indices | text_indices),
        schema={name: pl.Float64 if int(name) in numeric_indices else pl.String for name in names},
        truncate_ragged_lines=True,
        missing_columns="insert",
        extra_columns="ignore",
        raise_if_empty=False,
    )
