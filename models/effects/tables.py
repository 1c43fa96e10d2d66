"""Format an `EffectAnalysis` as text tables for the CLI and the report. The first row is the header."""

from collections.abc import Callable, Collection, Iterable
from statistics import fmean, stdev

from models.effects.analysis import EffectAnalysis
from models.effects.inference import CoefficientEstimate
from models.effects.outcomes import OutcomeVariable
from models.effects.reliability import Reliability
from models.effects.text_format import OutcomeFormat, format_df, get_decimal_places

TextRows = list[list[str]]
type FormatLookup = Callable[[OutcomeVariable], OutcomeFormat]

ESTIMATE_HEADER = ["estimate", "95% CI", "df", "p"]


def format_contrast_rows(analysis: EffectAnalysis, get_format: FormatLookup) -> TextRows:
    by = analysis.design.settings.by
    rows = [["outcome", "treatment", *([by] if by else []), *ESTIMATE_HEADER, "Holm's p", "d"]]
    for contrast in analysis.contrasts:
        comparison, style = analysis.comparisons[contrast.outcome], get_format(contrast.outcome)
        rows.append(
            [
                style.name_estimate(comparison.is_ratio) + ", primary" * contrast.is_primary,
                contrast.treatment,
                *([contrast.level or "all"] if by else []),
                *_format_estimate_cells(contrast.difference, style, comparison.is_ratio),
                _format_p_cell(contrast.p_holm),
                f"{comparison.standardise(contrast.difference.value):+z.2f}",
            ]
        )
    return rows


def format_main_rows(analysis: EffectAnalysis, style: OutcomeFormat, with_reference: bool = True) -> TextRows:
    """The main outcome's contrasts: between all pairs of treatments, at each level, and between periods."""
    comparison = analysis.comparisons[analysis.main_outcome]
    separator, reference = "over" if comparison.is_ratio else "minus", analysis.design.reference

    def name_level(level: str) -> str:
        return f"{analysis.design.settings.by} {level}" if level[0].isdigit() else level

    estimates = {
        f" {separator} ".join(pair): estimate
        for pair, estimate in comparison.pair_differences.items()
        if with_reference or reference not in pair
    }
    for (treatment, level), estimate in comparison.level_differences.items() if with_reference else ():
        estimates[f"{treatment} {separator} {reference}, {name_level(level)}"] = estimate
    for ((treatment, level), first_level), estimate in comparison.level_changes.items():
        estimates[f"effect of {treatment}, {name_level(level)} {separator} {name_level(first_level)}"] = (
            estimate
        )
    for period, estimate in comparison.period_differences.items():
        estimates[f"period {period} {separator} the first"] = estimate
    rows = (
        [name, *_format_estimate_cells(estimate, style, comparison.is_ratio)]
        for name, estimate in estimates.items()
    )
    return [["contrast", *ESTIMATE_HEADER], *rows]


def _format_estimate_cells(estimate: CoefficientEstimate, style: OutcomeFormat, is_ratio: bool) -> list[str]:
    return [
        style.format_effect(estimate.value, estimate, is_ratio),
        style.format_limits(estimate, is_ratio),
        format_df(estimate.df),
        _format_p_cell(estimate.p),
    ]


def _format_p_cell(p: float) -> str:
    return f"{p:.3f}" if p >= 0.001 else "<0.001"


def format_reliability_rows(reliabilities: Iterable[Reliability], get_format: FormatLookup) -> TextRows:
    """Format `reliabilities`, sorted by track and then by descending ICC."""
    rows = [["measure", "track", "repeats", "people", "ICC", "95% CI", "mean", "within SD", "drift"]]
    for result in sorted(reliabilities, key=lambda result: (result.outcome.track, -result.icc)):
        style = get_format(OutcomeVariable(result.outcome.quantity))
        rows.append(
            [
                style.label,
                str(result.outcome.track),
                f"{result.repeats} days" if result.is_between_days else f"{result.repeats} in a day",
                *(str(result.people), f"{result.icc:z.2f}", f"{result.low:z.2f} to {result.high:z.2f}"),
                style.format_number(result.mean, result.within_sd),
                style.format_number(result.within_sd, result.within_sd),
                style.format_number(result.drift, result.within_sd, "+"),
            ]
        )
    return rows


def format_mean_rows(analysis: EffectAnalysis) -> TextRows:
    names = [analysis.design.reference, *analysis.design.treatments]
    rows = [["outcome", *names]]
    for outcome, comparison in analysis.comparisons.items():
        style, values = analysis.get_format(outcome), comparison.to_wide_table().reindex(columns=names)
        cells = (format_sample(values[name].dropna(), style, comparison.pooled_sd) for name in names)
        rows.append([style.label, *cells])
    return rows


def format_sample(values: Collection[float], style: OutcomeFormat, sd: float) -> str:
    """Return "mean (SD), count", as precisely as `sd` is shown, or nothing if `values` is empty."""
    scaled = [style.factor * value for value in values]
    return (
        f"{format_mean_and_sd(scaled, get_decimal_places(style.factor * sd))}, {len(scaled)}"
        if scaled
        else ""
    )


def format_mean_and_sd(values: Collection[float], decimal_places: int) -> str:
    if len(values) < 2:
        return "".join(f"{value:z.{decimal_places}f}" for value in values)
    return f"{fmean(values):z.{decimal_places}f} ({stdev(values):.{decimal_places}f})"
