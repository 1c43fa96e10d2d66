"""Report elements and inputs. Text is unescaped: the HTML writer escapes it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from textwrap import fill
from typing import Any, NamedTuple, Self

from matplotlib.figure import Figure

from models.effects.measurements import Site
from models.evaluation.bootstrap import BootstrapInterval
from telemetry.text import remove_control_characters

# The Okabe-Ito palette, which is distinguishable with every common colour vision deficiency.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
GREY = "#6b7280"
AXIS_LABEL_WIDTH = 32


class Percentage(float):
    """A fraction from 0 to 1 that is displayed as a percentage."""


# A float is shown to three decimals, and None and NaN are left blank. An interval is three columns of CSV.
Cell = str | int | float | BootstrapInterval | None


@dataclass(frozen=True)
class ReportTable:
    name: str  # of its CSV file, without the suffix; unique in the report
    caption: str
    header: Sequence[str]  # adjacent columns named "group: a" and "group: b" share a group heading
    rows: Sequence[Sequence[Cell]]
    folded: bool = False  # collapsed until clicked, for long tables
    note: str = ""  # a footnote below the table
    unrounded_rows: Sequence[Mapping[str, Cell]] = ()  # for the CSV file, if `rows` are rounded

    def drop_empty_columns(self) -> Self:
        column_indices = [
            index
            for index in range(len(self.header))
            if any(row[index] not in (None, "") for row in self.rows)
        ]
        return replace(
            self,
            header=[self.header[index] for index in column_indices],
            rows=[[row[index] for index in column_indices] for row in self.rows],
        )


@dataclass(frozen=True)
class Chart:
    name: str  # of its SVG file, without the suffix; unique in the report
    caption: str
    figure: Figure


@dataclass(frozen=True)
class Attachment:
    """A text file beside the page, which links to it."""

    filename: str
    caption: str
    content: str


class Gap(str):
    """A marked paragraph that names something which only the lab knows."""


Block = str | ReportTable | Chart | Attachment  # a str is a paragraph


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


def create_figure(panel_count: int = 1, height_in: float = 3.4) -> tuple[Figure, list[Any]]:
    """Return a page-width figure and its row of axes. Pass user text through `escape_plot_text`."""
    figure = Figure(figsize=(9 if panel_count > 1 else 6.5, height_in), layout="constrained")
    axes = list(figure.subplots(1, panel_count, squeeze=False)[0])
    for panel in axes:
        panel.set_prop_cycle(color=COLOURS)
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes


def format_axis_label(text: str) -> str:
    """Wrap and escape `text`, so that it fits along a figure's height."""
    return escape_plot_text(fill(text, AXIS_LABEL_WIDTH, break_on_hyphens=False))


def escape_plot_text(text: str) -> str:
    """Escape `text` for Matplotlib, which parses `$...$` as mathtext and omits legend labels starting `_`."""
    return (
        remove_control_characters(text).replace("$", r"\$")
        if text[:1] != "_"
        else escape_plot_text(f" {text}")
    )


@dataclass(frozen=True)
class ProtocolSummary:
    """Protocol details for the report, passed in by the caller because models/ cannot import protocol/.

    Every field is empty for a study with no protocol, such as an imported one.
    """

    methods: Sequence[str] = ()  # paragraphs
    deviations: Sequence[tuple[str, str, str]] | None = None  # (subject, kind, text) from racer check
    scores: Mapping[str, str] = field(default_factory=dict)  # score descriptions, by outcome name
    guesses: Sequence[str] = ()  # the options for the treatment guess, in the order of their codes
    sample_size: str = ""  # how it was chosen
    washout_days: int | None = None


class ReportedSite(NamedTuple):
    site: Site
    protocol: ProtocolSummary
