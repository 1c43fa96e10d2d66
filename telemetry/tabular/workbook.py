"""Read the cells of an Excel workbook as text."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, time
from pathlib import Path
from typing import Any
from xml.parsers import expat

from telemetry.errors import InputError

MAX_UNPACKED_BYTES = 100_000_000
MAX_COMPRESSION_RATIO = 100  # real worksheets compress by a factor of up to about 30
RATIO_EXEMPT_BYTES = 1_000_000
MAX_SHEET_ROWS = 2**20  # as in Excel
MAX_CELLS = 5_000_000


def is_workbook(content: bytes) -> bool:
    return content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0"))


def read_worksheets(content: bytes, path: Path) -> dict[str, list[list[str]]]:
    """Return the rows of each visible worksheet, by worksheet name."""
    import openpyxl  # slow to import, and seldom needed

    try:
        _check_archive(content, path)
        with warnings.catch_warnings(action="ignore"):  # about styles, which do not matter here
            workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            return dict(_read_sheets(workbook, path))
    except InputError:
        raise
    except Exception as error:  # zipfile and openpyxl raise many exception types on a corrupt file
        raise InputError(f"{path} is not a workbook that racer reads. Save it as .xlsx or CSV.") from error


def _check_archive(content: bytes, path: Path) -> None:
    archive = zipfile.ZipFile(io.BytesIO(content))
    allowed_bytes = min(MAX_UNPACKED_BYTES, max(RATIO_EXEMPT_BYTES, MAX_COMPRESSION_RATIO * len(content)))
    if sum(part.file_size for part in archive.filelist) > allowed_bytes:
        raise InputError(
            f"{path} unpacks to more than the limit of {MAX_UNPACKED_BYTES / 1e6:.0f} MB, "
            f"or of {MAX_COMPRESSION_RATIO} times its size. Save it as CSV."
        )
    for part in archive.filelist:
        _reject_entities(archive.read(part), path)


def _reject_entities(part: bytes, path: Path) -> None:
    """Raise InputError if `part` declares XML entities, which openpyxl would expand."""

    def raise_entity_error(*_: object) -> None:
        raise InputError(f"{path} declares XML entities, which racer never expands. Save it as CSV.")

    parser = expat.ParserCreate()
    parser.EntityDeclHandler = raise_entity_error
    with suppress(expat.ExpatError):  # a part may be an image
        parser.Parse(part, True)


def _read_sheets(workbook: Any, path: Path) -> Iterator[tuple[str, list[list[str]]]]:
    cell_count = 0
    for sheet in workbook.worksheets:
        if sheet.sheet_state != "visible":
            continue
        sheet.reset_dimensions()  # some programs declare dimensions that would truncate the rows
        records = []
        for row in sheet.rows:
            records.append(list(map(_format_cell, row)))
            cell_count += len(row) or 1
            check_table_size(len(records), cell_count, path)
        yield sheet.title, records


def check_table_size(row_count: int, cell_count: int, path: Path) -> None:
    """Raise InputError if `row_count` or `cell_count`, which include empty ones, exceeds its limit."""
    if row_count > MAX_SHEET_ROWS or cell_count > MAX_CELLS:
        raise InputError(f"{path} has more than the limit of {MAX_SHEET_ROWS:,} rows or {MAX_CELLS:,} cells.")


def _format_cell(cell: Any) -> str:
    if (value := cell.value) is None:
        return ""
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, int | float) and "%" in cell.number_format:
        return f"{value * 100:.12g}%"  # as displayed: the workbook stores the fraction
    return str(value).strip()
