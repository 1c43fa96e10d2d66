"""Charts of treatment effects."""

from itertools import cycle
from typing import Any

import numpy as np

from models.effects.analysis import EffectAnalysis
from models.effects.comparison import TreatmentComparison
from models.effects.design import BASELINE, TreatmentDesign
from models.effects.exposure_response import LIMBS, ExposureResponse
from models.effects.inference import ALPHA, CoefficientEstimate
from models.effects.measurements import SEGMENT_S
from models.effects.text_format import OutcomeFormat, capitalise
from models.effects.time_course import TimeCourse
from models.report.elements import COLOURS, GREY, Chart, create_figure, escape_plot_text, format_axis_label

MARKERS = "osD^v"  # distinguish treatments in greyscale print


def get_treatment_styles(design: TreatmentDesign) -> dict[str, dict[str, str]]:
    """Return each treatment's colour and marker, which are the same on every chart."""
    combinations = zip(design.treatments, cycle(COLOURS), cycle(MARKERS))
    return {design.reference: {"color": GREY, "marker": "x"}} | {
        name: {"color": colour, "marker": marker} for name, colour, marker in combinations
    }


def plot_subject_values(
    comparison: TreatmentComparison, outcome_format: OutcomeFormat, design: TreatmentDesign
) -> Chart:
    values, plot_styles = outcome_format.factor * comparison.to_wide_table(), get_treatment_styles(design)
    names = [name for name in plot_styles if name in values]
    if design.kind == "parallel" and not comparison.uses_baseline:
        figure, (axes,) = create_figure()
        _plot_strips(axes, {name: values[name] for name in names}, plot_styles)
        axes.set_ylabel(format_axis_label(capitalise(outcome_format.label)))
        return Chart("values", "Each person's value. Bars are means.", figure)
    figure, (level_axes, difference_axes) = create_figure(2)
    if design.kind == "parallel":
        scaled = outcome_format.factor * comparison.values[[BASELINE, "value"]]
        arms = {name: scaled[comparison.values.treatment == name] for name in names}
        for index, (name, arm) in enumerate(arms.items()):
            _plot_paired_values(
                level_axes,
                [index - 0.25, index + 0.25],
                arm[[BASELINE, "value"]].to_numpy(),
                plot_styles[name]["color"],
            )
        differences, reference = {name: arm.value - arm.baseline for name, arm in arms.items()}, BASELINE
        caption = "Each person at baseline and on the test drives, and their change."
    else:
        _plot_paired_values(level_axes, list(range(len(names))), values[names].to_numpy(), GREY)
        differences = {name: values[name] - values[design.reference] for name in names[1:]}
        reference = design.reference
        caption = f"Each person's paired values, and their difference from {design.reference}."
    level_axes.set_xticks(range(len(names)), map(escape_plot_text, names))
    level_axes.set(ylabel=format_axis_label(capitalise(outcome_format.label)), xlim=(-0.5, len(names) - 0.5))
    _plot_strips(difference_axes, differences, plot_styles)
    difference_axes.axhline(0, color=GREY, linewidth=0.8)
    difference_axes.set_ylabel(_format_difference_label(outcome_format, reference, False))
    return Chart("values", f"{caption} Heavy lines are means.", figure)


def _plot_paired_values(axes: Any, positions: list[Any], subject_values: Any, colour: str) -> None:
    for values in subject_values:
        is_finite = np.isfinite(values)
        axes.plot(
            np.array(positions)[is_finite], values[is_finite], ".-", color=colour, alpha=0.45, linewidth=0.8
        )
    if np.isfinite(subject_values).any(0).all():
        axes.plot(positions, np.nanmean(subject_values, 0), "o-", color="black", linewidth=2.2)


def _plot_strips(axes: Any, groups: dict[str, Any], plot_styles: dict[str, dict[str, str]]) -> None:
    for index, (name, values) in enumerate(groups.items()):
        valid_values = values.dropna()
        axes.plot(
            index + np.linspace(-0.15, 0.15, len(valid_values)),
            valid_values,
            linestyle="",
            alpha=0.7,
            ms=4,
            **plot_styles[name],
        )
        axes.plot([index - 0.25, index + 0.25], [valid_values.mean()] * 2, color="black", linewidth=2.2)
    axes.set_xticks(range(len(groups)), map(escape_plot_text, groups))
    axes.set_xlim(-0.5, len(groups) - 0.5)


def _format_difference_label(outcome_format: OutcomeFormat, reference: str, is_ratio: bool) -> str:
    unit = f" ({outcome_format.unit})" if outcome_format.unit else ""
    return format_axis_label(f"Ratio to {reference}" if is_ratio else f"Difference from {reference}{unit}")


def _plot_estimate(
    axes: Any,
    position: float,
    estimate: CoefficientEstimate,
    outcome_format: OutcomeFormat,
    is_ratio: bool,
    style: dict[str, str],
) -> None:
    limits = np.array([estimate.value, *estimate.compute_interval()])
    value, low, high = np.exp(limits) if is_ratio else outcome_format.factor * limits
    axes.errorbar(position, value, [[value - low], [high - value]], **style)


def plot_level_differences(comparison: TreatmentComparison, outcome_format: OutcomeFormat) -> Chart:
    design, plot_styles = comparison.design, get_treatment_styles(comparison.design)
    levels = list(dict.fromkeys(cell.level for cell in comparison.level_differences))
    figure, (axes,) = create_figure()
    for (name, level), estimate in comparison.level_differences.items():
        offset = 0.4 * ((design.treatments.index(name) + 0.5) / len(design.treatments) - 0.5)
        _plot_estimate(
            axes,
            levels.index(level) + offset,
            estimate,
            outcome_format,
            comparison.is_ratio,
            plot_styles[name],
        )
    axes.axhline(comparison.is_ratio, color=GREY, linewidth=0.8)
    axes.set_xticks(range(len(levels)), map(escape_plot_text, levels), rotation=30 * (len(levels) > 4))
    axes.set(
        xlim=(-0.5, len(levels) - 0.5),
        xlabel=escape_plot_text(capitalise(design.settings.by or "")),
        ylabel=_format_difference_label(outcome_format, design.reference, comparison.is_ratio),
    )
    handles = [axes.plot([], [], **plot_styles[name])[0] for name in design.treatments]
    figure.legend(
        handles, map(escape_plot_text, design.treatments), loc="outside right center", frameon=False
    )
    caption = (
        f"The effect on {outcome_format.title} at each {design.settings.by}, with 95% confidence intervals."
    )
    return Chart("levels", caption, figure)


def plot_contrasts(analysis: EffectAnalysis) -> Chart:
    design, outcomes = analysis.design, list(analysis.comparisons)
    treatment_count, plot_styles = len(design.treatments), get_treatment_styles(design)
    figure, (axes,) = create_figure(height_in=1.3 + len(outcomes) * (0.12 + 0.08 * treatment_count))
    for contrast in analysis.contrasts:
        if contrast.level is not None:
            continue
        standardise = analysis.comparisons[contrast.outcome].standardise
        offset = 0.7 * ((design.treatments.index(contrast.treatment) + 0.5) / treatment_count - 0.5)
        y, style = outcomes.index(contrast.outcome) + offset, plot_styles[contrast.treatment]
        axes.plot(
            list(map(standardise, contrast.difference.compute_interval())),
            [y, y],
            color=style["color"],
            linewidth=1.2,
        )
        face_colour = style["color"] if contrast.p_holm < ALPHA else "white"
        axes.plot(
            standardise(contrast.difference.value), y, markerfacecolor=face_colour, markersize=4.5, **style
        )
    for y in range(0, len(outcomes), 2):
        axes.axhspan(y - 0.5, y + 0.5, color="#f3f4f6", zorder=0)
    axes.axvline(0, color=GREY, linewidth=0.8, zorder=1)
    axes.set_yticks(
        range(len(outcomes)),
        [escape_plot_text(analysis.get_format(outcome).title) for outcome in outcomes],
        fontsize="small",
    )
    if analysis.primary_outcome in outcomes:
        axes.get_yticklabels()[outcomes.index(analysis.primary_outcome)].set_fontweight("bold")
    axes.set(
        ylim=(len(outcomes) - 0.5, -0.5),
        xlabel=escape_plot_text(f"Difference from {design.reference}, in SDs between people"),
    )
    handles = [axes.plot([], [], **plot_styles[name])[0] for name in design.treatments]
    figure.legend(
        handles, map(escape_plot_text, design.treatments), loc="outside lower right", ncols=4, frameon=False
    )
    primary_note = " The primary outcome is in bold." if analysis.primary_outcome in outcomes else ""
    caption = (
        f"Standardised differences, with 95% confidence intervals. Filled marks are significant after Holm's "
        f"correction.{primary_note}"
    )
    return Chart("forest", caption, figure)


def plot_exposure_response(exposure: ExposureResponse, outcome_format: OutcomeFormat) -> Chart:
    figure, (axes,) = create_figure()
    drives = exposure.drives
    groups = drives.groupby(["subject", "track"])
    adjusted_values = outcome_format.factor * (
        drives.value - groups.value.transform("mean") + exposure.slope.value * groups.bac.transform("mean")
    )
    limbs = drives.limb.where(drives.bac > 0, "sober")
    plot_styles = {"sober": (GREY, "x"), "": (COLOURS[3], "o")} | dict(
        zip(LIMBS, zip(COLOURS, "^ov", strict=False), strict=True)
    )
    for limb, (colour, marker) in plot_styles.items():
        if (limb_mask := limbs == limb).any():
            label = limb or "limb not known"
            axes.plot(
                drives.bac[limb_mask],
                adjusted_values[limb_mask],
                marker,
                color=colour,
                alpha=0.6,
                ms=4,
                label=label,
            )
    bac_range = np.array([0, drives.bac.max()])
    axes.plot(
        bac_range,
        outcome_format.factor * exposure.slope.value * bac_range,
        color="black",
        label="fitted slope",
    )
    axes.set(
        xlabel="Measured BAC (g/l)",
        ylabel=format_axis_label(f"{capitalise(outcome_format.label)}, minus own sober level"),
    )
    figure.legend(loc="outside right center", frameon=False)
    return Chart("bac-slope", "Each drive, minus that person's fitted sober level on its track.", figure)


def plot_time_course(course: TimeCourse, outcome_format: OutcomeFormat, design: TreatmentDesign) -> Chart:
    figure, (level_axes, difference_axes) = create_figure(2)
    is_ratio = course.segments[0].is_ratio
    minutes = (np.arange(len(course.segments)) + 0.5) * SEGMENT_S / 60
    for index, (name, style) in enumerate(get_treatment_styles(design).items()):
        means = [segment.values[segment.values.treatment == name].value.mean() for segment in course.segments]
        level_axes.plot(
            minutes, outcome_format.factor * np.array(means), label=escape_plot_text(name), **style
        )
        for time_min, segment in zip(minutes + 0.2 * (index - 1), course.segments, strict=True):
            if difference := segment.differences.get(name):
                _plot_estimate(difference_axes, time_min, difference, outcome_format, is_ratio, style)
    difference_axes.axhline(is_ratio, color=GREY, linewidth=0.8)
    level_axes.set_ylabel(format_axis_label(capitalise(outcome_format.label)))
    difference_axes.set_ylabel(_format_difference_label(outcome_format, design.reference, is_ratio))
    for axes in (level_axes, difference_axes):
        axes.set(xlabel="Minutes into the drive", xlim=(0, len(minutes) * SEGMENT_S / 60))
    figure.legend(loc="outside right center", frameon=False)
    caption = f"Means for each {SEGMENT_S / 60:g} min, and their contrasts with 95% confidence intervals."
    return Chart("course", caption, figure)
