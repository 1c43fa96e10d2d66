"""Write a report as one self-contained HTML page, with its tables as CSV and its charts as SVG."""

import base64
import itertools
import math
import os
import re
from dataclasses import replace
from pathlib import Path

import jinja2
import matplotlib

from models.evaluation.bootstrap import BootstrapInterval
from models.report.build import StudyReport
from models.report.elements import GREY, Attachment, Cell, Chart, Gap, Percentage, ReportTable
from telemetry.errors import InputError
from telemetry.files import PRIVATE_DIRECTORY_MODE, create_staging_directory, move_privately, write_atomically
from telemetry.status_output import track_progress
from telemetry.tabular.writer import Column, open_table_writer
from telemetry.text import remove_control_characters

PAGE_FILENAME, FILES_DIRECTORY = "report.html", "report-files"
MAX_DISPLAYED_ROWS = 1000
# Matches a number, an interval, or a mean with its SD.
NUMERIC_CELL_PATTERN = re.compile(r"[-+<]?[\d.]+(e[-+]?\d+)?%?( to [-+]?[\d.]+| \([\d.]+\)(, \d+)?)?")


def validate_output_directory(output_directory: Path, overwrite: bool) -> None:
    """Raise InputError if `output_directory` is unwritable, or holds a report and `overwrite` is false.

    Call this before building the report, which takes about a minute.
    """
    existing_path = next(
        path for path in (output_directory, *output_directory.absolute().parents) if path.exists()
    )
    if not existing_path.is_dir():
        raise InputError(
            f"Invalid --out {output_directory}: {existing_path} is a file, expected a directory."
        )
    if not os.access(existing_path, os.W_OK):
        raise InputError(
            f"Invalid --out {output_directory}: {existing_path} is not writable. Choose another directory."
        )
    if not overwrite and any((output_directory / name).exists() for name in (PAGE_FILENAME, FILES_DIRECTORY)):
        raise InputError(
            f"--out {output_directory} already contains a report. "
            "Choose another directory, or add --overwrite."
        )


def write_report(report: StudyReport, output_directory: Path, overwrite: bool = False) -> Path:
    validate_output_directory(output_directory, overwrite)
    blocks = [block for section in report.sections for block in section.blocks]
    output_directory.mkdir(PRIVATE_DIRECTORY_MODE, parents=True, exist_ok=True)
    with create_staging_directory(output_directory) as staging_directory:
        staged_files = staging_directory / FILES_DIRECTORY
        staged_files.mkdir()
        for block in track_progress(blocks, "Drawing"):
            if isinstance(block, Chart):
                _save_svg(block, staged_files / f"{block.name}.svg", report.simulated)
            elif isinstance(block, ReportTable):
                _save_csv(block, staged_files / f"{block.name}.csv", report.simulated)
            elif isinstance(block, Attachment):
                (staged_files / block.filename).write_text(block.content, "utf-8")
        write_atomically(
            staging_directory / PAGE_FILENAME,
            remove_control_characters(_render_html(report, staged_files)).encode(),
        )
        # Remove the page first, so that it never coexists with another report's files.
        for name in (PAGE_FILENAME, FILES_DIRECTORY):
            if (output_directory / name).exists():
                (output_directory / name).rename(staging_directory / f"replaced-{name}")
        move_privately(staged_files, output_directory / FILES_DIRECTORY)
        move_privately(staging_directory / PAGE_FILENAME, output_directory / PAGE_FILENAME)
    return output_directory / PAGE_FILENAME


def _render_html(report: StudyReport, files_directory: Path) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "shown": _format_cell,
        "embedded": lambda name: base64.b64encode((files_directory / name).read_bytes()).decode(),
    }
    environment.tests |= {
        "table": lambda block: isinstance(block, ReportTable),
        "gap": lambda block: isinstance(block, Gap),
        "attachment": lambda block: isinstance(block, Attachment),
        "interval": lambda cell: isinstance(cell, BootstrapInterval),
    }
    return environment.get_template("page.html").render(
        report=report,
        folder=FILES_DIRECTORY,
        most_rows=MAX_DISPLAYED_ROWS,
        text_columns=_detect_text_columns,
        groups=_get_header_groups,
    )


def _format_cell(cell: str | float | None) -> str:
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, Percentage):
        return f"{cell:.1%}"
    return f"{cell:z.3f}" if isinstance(cell, float) else str(cell)


def _detect_text_columns(table: ReportTable) -> list[bool]:
    return [
        any(
            isinstance(row[column], str)
            and row[column]
            and not NUMERIC_CELL_PATTERN.fullmatch(str(row[column]))
            for row in table.rows
        )
        for column in range(len(table.header))
    ]


def _get_header_groups(table: ReportTable) -> list[tuple[str, int]]:
    """Return the upper header row, as (group name, column span) pairs."""
    names = (name.rpartition(": ")[0] for name in table.header)
    return [(name, len(list(columns))) for name, columns in itertools.groupby(names)]


def _save_svg(chart: Chart, path: Path, simulated: bool) -> None:
    if simulated:  # the SVG may be shared without the page
        chart.figure.suptitle("simulated drivers", x=0.005, ha="left", fontsize="small", color=GREY)
    with matplotlib.rc_context({"svg.hashsalt": chart.name}):  # makes the SVG's IDs deterministic
        chart.figure.savefig(path, dpi=150, metadata={"Date": None})


def _save_csv(table: ReportTable, path: Path, simulated: bool) -> None:
    if table.unrounded_rows:
        table = replace(
            table,
            header=list(table.unrounded_rows[0]),
            rows=[list(row.values()) for row in table.unrounded_rows],
        )
    has_interval = [
        any(isinstance(row[i], BootstrapInterval) for row in table.rows) for i in range(len(table.header))
    ]
    header = [
        f"{name}{suffix}"
        for name, is_interval in zip(table.header, has_interval, strict=True)
        for suffix in (("", ": low", ": high") if is_interval else ("",))
    ]
    with open_table_writer(
        path, [Column(name, "") for name in header + (["source"] if simulated else [])]
    ) as write_row:
        for row in table.rows:
            cells: list[Cell] = []
            for cell, is_interval in zip(row, has_interval, strict=True):
                if isinstance(cell, BootstrapInterval):
                    cells += cell
                else:
                    cells += [cell, None, None] if is_interval else [cell]
            write_row([*map(_parse_signed_number, cells), *(["simulated"] if simulated else [])])


def _parse_signed_number(cell: Cell) -> Cell:
    """Convert a signed number in a string to float, or the CSV writer would escape it as a formula."""
    return float(cell) if isinstance(cell, str) and re.fullmatch(r"[-+]\d+(\.\d+)?", cell) else cell
