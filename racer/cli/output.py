"""Format and print results. Results go to stdout, and status messages to stderr."""

import sys
from collections.abc import Iterable, Sequence
from textwrap import fill

import orjson

from telemetry.tabular.writer import Cells, make_row_writer

SIMULATED_NOTICE = (
    "SIMULATED drivers: this shows that the machinery works, not that the method works on people."
)
LINE_WIDTH = 110
UNLIMITED_WIDTH = 10_000


def wrap_paragraph(paragraph: str, indent: str = "") -> str:
    """Wrap `paragraph` without breaking at hyphens, so that a name such as road-tracking can be copied."""
    return fill(
        paragraph, LINE_WIDTH, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
    )


def print_json(result: object) -> None:
    print(orjson.dumps(result, option=orjson.OPT_INDENT_2 | orjson.OPT_SERIALIZE_NUMPY).decode())


def print_csv(header: Sequence[str], rows: Iterable[Cells]) -> None:
    write_row = make_row_writer(sys.stdout, header)
    for row in rows:
        write_row(row)


def format_table(rows: Sequence[Sequence[object]], text_columns: int = 1) -> str:
    """Format `rows` with the first `text_columns` columns left-aligned and the rest right-aligned."""
    from rich.console import Console
    from rich.table import Table

    table = Table.grid(padding=(0, 0, 0, 2), pad_edge=True)
    for column in range(len(rows[0]) if rows else 0):
        table.add_column(justify="left" if column < text_columns else "right")
    for row in rows:
        table.add_row(*map(str, row))
    console = Console(width=UNLIMITED_WIDTH, markup=False, emoji=False, highlight=False)
    return "\n".join(
        "".join(segment.text for segment in line).rstrip() for line in console.render_lines(table, pad=False)
    )
