"""Describe lost drives and outliers, and what they could do to the main result."""

from collections.abc import Iterator

from models.effects.analysis import EffectAnalysis
from models.effects.sensitivity import DriveCounts
from models.effects.text_format import format_list, format_p_value
from telemetry.laps.lap import format_lap_name

MAX_DURATION_RATIO = 1.2  # between treatments, beyond which a measure that grows with time could be biased


def describe_losses(analysis: EffectAnalysis) -> Iterator[str]:
    counts_by_treatment, style = analysis.main.drive_counts, analysis.main_format
    if analysis.main.losses:
        losses = (f"{_format_counts(counts)} with {name}" for name, counts in counts_by_treatment.items())
        yield f"Drives lost: {format_list(losses)}."
    for name, loss in analysis.main.losses.items():
        is_ratio = analysis.comparisons[analysis.main_outcome].is_ratio
        if loss.if_higher != loss.if_lower:
            size = style.format_effect(loss.shift, loss.if_higher, is_ratio).lstrip("+")
            shift = f"a factor of {size}" if is_ratio else f"{size} {style.unit}".rstrip()
            yield (
                f"Had each been higher than the model predicts by {shift} (2 SD), "
                f"the effect of {name} would be "
                f"{style.format_estimate(loss.if_higher, is_ratio)}; had each been as much lower, "
                f"{style.format_estimate(loss.if_lower, is_ratio)}."
            )
        else:
            yield (
                f"As many were lost with {name} as with the reference, so shifting them all changes nothing."
            )
        if loss.with_aborted:
            yield (
                f"With aborted drives measured as far as they went, the effect of {name} is "
                f"{style.format_estimate(loss.with_aborted, is_ratio)}."
            )
    minutes = [counts.mean_minutes for counts in counts_by_treatment.values()]
    if minutes and max(minutes) > MAX_DURATION_RATIO * min(minutes) and not analysis.main_outcome.is_count:
        durations = (
            f"{counts.mean_minutes:.3g} min with {name}" for name, counts in counts_by_treatment.items()
        )
        yield f"Drives lasted {format_list(durations)}, which matters if {style.title} changes over a drive."


def _format_counts(counts: DriveCounts) -> str:
    causes = [
        f"{count} {cause}"
        for cause, count in (("aborted", counts.aborted), ("driven again", counts.repeated))
        if count
    ]
    return f"{counts.lost} of {counts.analysed + counts.missing}" + (
        f" ({', '.join(causes)})" if causes else ""
    )


def list_outlier_names(analysis: EffectAnalysis) -> list[str]:
    outliers = analysis.main.outliers
    return [
        format_lap_name(subject, lap) if lap else f"{subject} in period {period}"
        for subject, lap, period in (
            outliers.drives[["subject", "lap", "period"]].to_numpy() if outliers else ()
        )
    ]


def describe_outliers(analysis: EffectAnalysis) -> Iterator[str]:
    if not (outliers := analysis.main.outliers):
        return
    names, is_ratio = list_outlier_names(analysis), analysis.comparisons[analysis.main_outcome].is_ratio
    yield (
        f"This result depends on {format_list(names)}, "
        f"which {'are outliers' if len(names) > 1 else 'is an outlier'}."
    )
    for name, difference in outliers.differences.items():
        yield (
            f"Without {'them' if len(names) > 1 else 'it'}, the effect of {name} is "
            f"{analysis.main_format.format_estimate(difference, is_ratio)}, and a rank test on all the data "
            f"gives {format_p_value(outliers.rank_p_values[name])}."
        )
