"""Write tables that R, pandas and spreadsheet programs all parse identically."""

import csv
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, TextIO

from telemetry.text import remove_control_characters

FORMULA_PREFIXES = ("=", "+", "-", "@")

Cells = Sequence[object]


class Column(NamedTuple):
    name: str
    description: str = ""
    unit: str = ""


def make_row_writer(file: TextIO, header: Iterable[str], separator: str = ",") -> Callable[[Cells], object]:
    """Write `header` and return a function that writes one row.

    With a tab `separator`, a missing value is written as n/a, as BIDS requires.
    """
    writer = csv.writer(file, delimiter=separator, lineterminator="\n")
    missing = "n/a" if separator == "\t" else ""
    writer.writerow(map(_format_cell, header))
    return lambda cells: writer.writerow(_format_cell(cell) or missing for cell in cells)


@contextmanager
def open_table_writer(path: Path, columns: Sequence[Column]) -> Iterator[Callable[[Cells], object]]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        yield make_row_writer(
            file, [column.name for column in columns], "\t" if path.suffix == ".tsv" else ","
        )


def write_table(path: Path, columns: Sequence[Column], rows: Iterable[Cells]) -> None:
    with open_table_writer(path, columns) as write_row:
        for row in rows:
            write_row(row)


def _format_cell(cell: object) -> str:
    match cell:
        case None:
            return ""
        case bool():
            return str(int(cell))
        case float():
            return "" if math.isnan(cell) else f"{cell:.10g}"
        case datetime():
            return cell.isoformat(timespec="milliseconds")
        case str():
            # A tab or line break starts a new cell in some readers, and a leading = starts a formula.
            text = remove_control_characters(" ".join(cell.split())).strip()
            return f"'{text}" if text.startswith(FORMULA_PREFIXES) else text
    return str(cell)
