"""Stream a log as blocks of normalised UTF-8 CSV, so that memory does not grow with its unused columns."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path
from typing import IO, AnyStr

import numpy as np
from numpy.typing import NDArray

from telemetry.errors import InputError
from telemetry.importers.log_layout import MAX_ROW_BYTES, SEPARATOR_PLACEHOLDER, LogLayout
from telemetry.tabular.spreadsheet import split_text

BLOCK_BYTES, BLOCK_ROWS = 2**24, 200_000
CHUNK_BYTES = 2**18
SPACE, QUOTE = b' "'


def iter_csv_blocks(layout: LogLayout, path: Path) -> Iterator[bytes]:
    """Yield blocks of whole rows, starting at the first row below the header."""
    # Capping the read size at the file size lets the allocator reuse the same memory.
    block_size = min(BLOCK_BYTES, BLOCK_ROWS * layout.row_bytes, layout.size_bytes)
    with layout.open() as file:
        blocks: Iterator[bytes]
        if layout.encoding:
            text = io.TextIOWrapper(file, layout.encoding, "replace")
            blocks = (
                block.encode() for block in _read_row_blocks(text, '"', layout.preamble_row_count, block_size)
            )
        else:
            blocks = _read_row_blocks(file, b'"', layout.preamble_row_count, block_size)
        for block in blocks:
            yield _normalise_block(block, layout, path)


def _read_row_blocks[AnyStr: (bytes, str)](
    file: IO[AnyStr], quote: AnyStr, preamble_row_count: int, block_size: int
) -> Iterator[AnyStr]:
    for _ in range(preamble_row_count):
        file.readline()
    while block := file.read(block_size):
        if not (row_remainder := file.readline()):
            yield block
            return
        lines = [block, row_remainder]
        quote_count = block.count(quote) + row_remainder.count(quote)
        remaining_bytes = MAX_ROW_BYTES
        while (
            quote_count % 2 and remaining_bytes > 0 and (line := file.readline())
        ):  # a quoted cell may span lines
            lines.append(line)
            quote_count, remaining_bytes = quote_count + line.count(quote), remaining_bytes - len(line)
        yield block[:0].join(lines)


def _normalise_block(block: bytes, layout: LogLayout, path: Path) -> bytes:
    block = block.removeprefix("\ufeff".encode())
    if b"\0" in block:  # left by a logger that was killed
        block = block.replace(b"\0", b"")
    if layout.replaced_separator:
        block = block.replace(layout.replaced_separator.encode(), SEPARATOR_PLACEHOLDER.encode())
    if layout.separator == " ":
        block = _collapse_whitespace(block)
    if b'"' in block and not _has_regular_quoting(block, layout.separator):
        block = _requote_block(block, layout.separator, path)
    return block


def _collapse_whitespace(block: bytes) -> bytes:
    if b"\t" in block:
        block = block.replace(b"\t", b" ")
    codes = np.frombuffer(block, np.uint8)
    chunks = (codes[start : start + CHUNK_BYTES + 1] for start in range(0, len(codes), CHUNK_BYTES))
    if any(_is_padding(chunk).any() for chunk in chunks):
        block = block[:1] + codes[1:][~_is_padding(codes)].tobytes()
    return block.removeprefix(b" ")


def _is_padding(codes: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """For each byte after the first, return whether it is a space that follows a space or begins a row."""
    return np.asarray((codes[1:] == SPACE) & (codes[:-1] <= SPACE))


def _has_regular_quoting(block: bytes, separator: str) -> bool:
    """Return whether every quote in `block` encloses a whole cell.

    Polars parses any other quote, such as an inch mark or one after a space, differently from a spreadsheet.
    """
    codes = np.frombuffer(b"\n" + block + b"\n", np.uint8)
    quotes = np.flatnonzero(codes == QUOTE)
    adjacent_codes = np.append(codes[quotes[::2] - 1], codes[quotes[1::2] + 1])
    return len(quotes) % 2 == 0 and bool(np.isin(adjacent_codes, list(f'{separator}\r\n"'.encode())).all())


def _requote_block(block: bytes, separator: str, path: Path) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator="\n")
    for cells in split_text(block.decode(errors="replace"), separator, path):
        if multiline_cell := next((cell for cell in cells if "\n" in cell), None):
            raise InputError(f"{path} has an unclosed quote, before {multiline_cell!r:.40}.")
        writer.writerow(cells)
    return text.getvalue().encode()
