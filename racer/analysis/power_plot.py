"""A plot of power against the number of subjects."""

from collections.abc import Callable
from io import BytesIO

from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from racer.analysis.power_simulation import PowerCurve


def render_power_plot(
    curves: list[PowerCurve],
    title: str,
    format_label: Callable[[PowerCurve], str],
    target_power: float,
    file_type: str,
) -> bytes:
    """Return an image file with a panel for each treatment, and confidence intervals as bands."""
    treatments = list(dict.fromkeys(curve.treatment for curve in curves))
    figure = Figure((2 + 5 * len(treatments), 4.4), layout="constrained")
    figure.suptitle(title, parse_math=False, fontsize="medium")
    panels = figure.subplots(1, len(treatments), sharey=True, squeeze=False)[0]
    for axes, treatment in zip(panels, treatments, strict=True):
        for curve in (curve for curve in curves if curve.treatment == treatment):
            values, lows, highs = zip(*curve.estimates, strict=True)
            (line,) = axes.plot(curve.subjects, values, "o-", label=format_label(curve))
            axes.fill_between(curve.subjects, lows, highs, color=line.get_color(), alpha=0.15, linewidth=0)
        axes.axhline(target_power, color="grey", linestyle=":")
        axes.set_title(treatment, parse_math=False)
        axes.set(xlabel="Subjects who finish", xticks=curves[0].subjects, ylim=(-0.03, 1.03))
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.15), ncols=2, frameon=False)
    panels[0].set_ylabel("Power")
    panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    buffer = BytesIO()
    figure.savefig(buffer, format=file_type, dpi=110)
    return buffer.getvalue()
