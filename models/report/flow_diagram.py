"""The CONSORT flow diagram: one column for each sequence or arm."""

from itertools import pairwise
from textwrap import fill
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from models.report.elements import GREY, Chart, escape_plot_text

MAX_COLUMNS = 8  # with more groups, one column shows their total
WIDTH_IN, LINE_HEIGHT_IN, GAP_IN = 9.0, 0.16, 0.22
CHARACTERS_PER_INCH = 13


class FlowGroup(NamedTuple):
    name: str  # a sequence is its treatments, joined by " > "
    allocated: int
    period_counts: list[int]  # subjects who drove in each period of a crossover
    dropped_out: int | None  # None if the study does not record it
    analysed: int


def draw_flow_diagram(groups: list[FlowGroup], total: FlowGroup, erased_count: int) -> Chart:
    columns = groups if len(groups) <= MAX_COLUMNS else [total]
    column_width_in = min(WIDTH_IN / len(columns), 3.0)
    enrolled = f"Enrolled: {total.allocated + erased_count}"
    rows = [
        ["Assessed for eligibility: [to add]"],
        [enrolled + f"\nWithdrew, with data erased: {erased_count}" * bool(erased_count)],
    ]
    for texts in zip(*map(_list_box_texts, columns), strict=True):
        line_width = int(CHARACTERS_PER_INCH * column_width_in)
        rows.append(["\n".join(fill(line, line_width) for line in text.split("\n")) for text in texts])
    heights_in = [LINE_HEIGHT_IN * (max(text.count("\n") for text in row) + 1.8) for row in rows]
    width_in, height_in = max(column_width_in * len(columns), 4), sum(heights_in) + GAP_IN * (len(rows) + 1)
    figure = Figure(figsize=(width_in, height_in))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(0, width_in), ylim=(height_in, 0))
    axes.set_axis_off()
    top_in, anchors = GAP_IN * 1.3, []
    for row, box_height_in in zip(rows, heights_in, strict=True):
        centres_in = [(index + 0.5) * width_in / len(row) for index in range(len(row))]
        box_width_in = (column_width_in if len(row) > 1 else 3.0) - 0.1
        for centre_in, text in zip(centres_in, row, strict=True):
            axes.bar(
                centre_in,
                box_height_in,
                box_width_in,
                top_in,
                color="white",
                edgecolor="black",
                linewidth=0.8,
            )
            axes.text(
                centre_in,
                top_in + box_height_in / 2,
                escape_plot_text(text),
                ha="center",
                va="center",
                fontsize=8.5,
            )
        anchors.append((centres_in, top_in, top_in + box_height_in))
        top_in += box_height_in + GAP_IN
    for (sources_in, _, bottom_in), (targets_in, top_in, _) in pairwise(anchors):
        _connect_rows(axes, sources_in, bottom_in, targets_in, top_in)
    return Chart("flow-diagram", "Flow of participants.", figure)


def _list_box_texts(group: FlowGroup) -> list[str]:
    treatments = group.name.split(" > ")
    texts = [f"Allocated: {group.allocated}" + ("" if group.period_counts else f"\n{group.name}")]
    for index, count in enumerate(group.period_counts):
        treatment = f"\n{treatments[index]}" if len(treatments) == len(group.period_counts) else ""
        absent = f"\nDid not: {group.allocated - count}" if count < group.allocated else ""
        texts.append(f"Period {index + 1}{treatment}\nDrove: {count}{absent}")
    dropouts = f"Dropped out: {group.dropped_out}\n" if group.dropped_out else ""
    return [*texts, f"{dropouts}Analysed: {group.analysed}"]


def _connect_rows(
    axes: Any, sources_in: list[float], bottom_in: float, targets_in: list[float], top_in: float
) -> None:
    if len(sources_in) < len(targets_in):
        middle_in = (bottom_in + top_in) / 2 - 0.03
        axes.plot(sources_in * 2, [bottom_in, middle_in], color=GREY, linewidth=0.8)
        axes.plot([targets_in[0], targets_in[-1]], [middle_in] * 2, color=GREY, linewidth=0.8)
        bottom_in = middle_in
    arrow = {"arrowstyle": "-|>", "color": GREY, "linewidth": 0.8, "shrinkA": 0, "shrinkB": 0}
    for target_in in targets_in:
        axes.annotate("", (target_in, top_in), (target_in, bottom_in), arrowprops=arrow)
