"""Print driving style results as text and CSV."""

from models.style.agreement import STYLES, UNCLASSIFIED
from models.style.classification import Classification
from models.style.summary import StyleSummary
from models.style.tables import build_overview_table, build_tables
from racer.cli.output import SIMULATED_NOTICE, format_table, print_csv


def print_driver_styles(summary: StyleSummary) -> None:
    table = build_overview_table(summary)
    _print_heading(summary)
    print("", format_table([table.header, *table.rows], text_columns=2), "", sep="\n")
    print(
        *table.remarks,
        *summary.notes,
        "--tables adds the clusters, the paper's tables and practice.",
        sep="\n",
    )


def print_tables(summary: StyleSummary) -> None:
    _print_heading(summary)
    for table in build_tables(summary):
        print("", table.title, format_table([table.header, *table.rows]), *table.remarks, sep="\n")
    print("", *summary.notes, sep="\n")


def _print_heading(summary: StyleSummary) -> None:
    if summary.simulated:
        print(SIMULATED_NOTICE)
    sources = "; ".join(summary.sources)
    print(
        f"Drivers: {summary.subjects}. Laps: {summary.laps:,}. Bends: {summary.clips:,}. Source: {sources}."
    )


def print_bends(classification: Classification) -> None:
    bends = classification.bends
    columns = {
        "subject": bends.subjects,
        "lap": bends.laps,
        "source": bends.sources,
        "start_s": bends.starts_s,
        "end_s": bends.ends_s,
        "N": bends.operations,
        **bends.motion._asdict(),
        "speed_mps": bends.speed_mps,
        "acceleration_mps2": bends.acceleration_mps2,
        "sideways_mps2": bends.sideways_mps2,
        "jitter_deg": bends.jitter_deg,
    }
    styles = ["" if index == UNCLASSIFIED else STYLES[index] for index in classification.styles]
    print_csv(
        [*columns, "style"], zip(*(column.tolist() for column in columns.values()), styles, strict=True)
    )
