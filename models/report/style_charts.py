"""The style charts of the HTML report."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from models.report.elements import COLOURS, GREY, create_figure, escape_plot_text
from models.style.agreement import STYLES, UNCLASSIFIED
from models.style.classification import Classification
from models.style.trends import LapPeriod, LapStyle, compute_practice_curves

STYLE_COLOURS = dict(zip(STYLES, (COLOURS[0], COLOURS[2], COLOURS[1]), strict=True))
MAX_POINTS = 900  # limits the page size
AXIS_TITLES = {
    "log_sideways": "Sideways acceleration, log",
    "log_speed": "Speed, log",
    "log_jitter": "Steering jitter, log",
    "acceleration": "Acceleration",
}
TOP_LEGEND_OPTIONS = {
    "loc": "lower left",
    "bbox_to_anchor": (0, 1),
    "ncols": 3,
    "fontsize": "small",
    "frameon": False,
}
OPERATIONS_AXIS_TITLE = "N, wheel operations a bend"


def plot_clusters(classification: Classification) -> Figure:
    """Plot the first feature against each of the others."""
    titles = [f"{AXIS_TITLES.get(name, name)} (SD)" for name in classification.model.features]
    figure, panels = create_figure(len(titles) - 1)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(classification.styles != UNCLASSIFIED))[
        :MAX_POINTS
    ]
    points = classification.model.standardise_features(classification.bends)[rows]
    styles = classification.styles[rows]
    for column, panel in enumerate(panels, 1):
        for index, (style, colour) in enumerate(STYLE_COLOURS.items()):
            members, centre = points[styles == index], classification.model.centres[style]
            panel.plot(members[:, 0], members[:, column], ".", color=colour, alpha=0.45, markeredgewidth=0)
            panel.plot(
                centre[0], centre[column], "X", color=colour, ms=11, mec="black", zorder=3, label=style
            )
        panel.set(xlabel=titles[0], ylabel=titles[column])
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper", frameon=False)
    return figure


def plot_practice_curves(
    laps: Sequence[LapStyle], periods: Mapping[str, tuple[LapPeriod, LapPeriod]]
) -> Figure:
    figure, (by_lap, by_period) = create_figure(2)
    by_lap.plot([lap.number for lap in laps], [lap.operations for lap in laps], ".", color=GREY, alpha=0.25)
    for track, curve in compute_practice_curves(laps).items():
        by_lap.plot(
            list(curve), list(curve.values()), "o-", markersize=4, label=escape_plot_text(f"Mean, {track}")
        )
    by_lap.set(xlabel="Lap", ylabel=OPERATIONS_AXIS_TITLE)
    by_lap.xaxis.set_major_locator(MaxNLocator(integer=True))
    by_lap.legend(**TOP_LEGEND_OPTIONS)
    operations = np.array([[period.operations for period in pair] for pair in periods.values()])
    by_period.plot(["Novice", "Veteran"], operations.T, ".-", color=GREY, alpha=0.45)
    by_period.plot(["Novice", "Veteran"], operations.mean(axis=0), "o-", linewidth=2.5, color=COLOURS[0])
    by_period.set(ylabel=OPERATIONS_AXIS_TITLE, xlim=(-0.3, 1.3))
    return figure


def plot_style_by_bac(laps: Sequence[LapStyle]) -> Figure:
    """Plot style against BAC. Each of `laps` needs a classified bend, and their BACs must vary."""
    figure, (count_axes, fraction_axes) = create_figure(2)
    for track in sorted({lap.track for lap in laps}):
        points = [(lap.bac_g_per_l, lap.operations) for lap in laps if lap.track == track]
        count_axes.plot(*zip(*points, strict=True), ".", alpha=0.7, label=escape_plot_text(track))
    count_axes.set(xlabel="BAC (g/l)", ylabel=OPERATIONS_AXIS_TITLE)
    count_axes.legend(**TOP_LEGEND_OPTIONS)
    bac_g_per_l = np.array([lap.bac_g_per_l for lap in laps])
    counts = np.array([lap.style_counts for lap in laps])
    edges_g_per_l = [0, *np.quantile(bac_g_per_l[bac_g_per_l > bac_g_per_l.min()], [1 / 3, 2 / 3])]
    bins = np.searchsorted(edges_g_per_l, bac_g_per_l)  # the sober laps, then terciles of the rest
    bin_means = [bac_g_per_l[bins == bin_index].mean() for bin_index in np.unique(bins)]
    fractions = np.array(
        [counts[bins == bin_index].sum(0) / counts[bins == bin_index].sum() for bin_index in np.unique(bins)]
    )
    for (style, colour), fraction in zip(STYLE_COLOURS.items(), fractions.T, strict=True):
        fraction_axes.plot(bin_means, fraction, "o-", color=colour, label=style)
    fraction_axes.set(xlabel="BAC (g/l), mean of each band of laps", ylabel="Share of bends", ylim=(0, 1))
    fraction_axes.yaxis.set_major_formatter(PercentFormatter(1))
    fraction_axes.legend(**TOP_LEGEND_OPTIONS)
    return figure
