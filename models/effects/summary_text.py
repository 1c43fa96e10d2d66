"""Format an `EffectAnalysis` as sentences for the CLI and the report."""

from collections.abc import Iterator

from models.effects.analysis import Contrast, EffectAnalysis
from models.effects.inference import ALPHA
from models.effects.model_text import CONFOUNDING_CLAUSE, iter_design_caveats
from models.effects.sensitivity_text import describe_losses, describe_outliers
from models.effects.text_format import capitalise, format_df, format_list, format_p_value
from models.effects.time_course import TREND_INTERVAL_S

LIMB_PHRASES = {"rising": "on the rising limb", "peak": "at the peak", "falling": "on the falling limb"}
SAME_DAY_NOTE = (
    "Repeats on one day leave out the change in form between days, so a crossover will be noisier."
)


def format_summary(analysis: EffectAnalysis) -> list[str]:
    """Return the summary paragraphs, main result first, or an empty list if there are no contrasts."""
    if not analysis.contrasts:
        return []
    result = " ".join(
        _describe_contrast(contrast, analysis) for contrast in _list_main_contrasts(analysis)
    ) or (
        f"The primary outcome, {analysis.main_format.title}, cannot be compared: too few drives measured it."
    )
    paragraphs = (
        [result],
        [*describe_outliers(analysis), *describe_losses(analysis)],
        [*_describe_primary_status(analysis), *iter_design_caveats(analysis)],
    )
    return [" ".join(sentences) for sentences in paragraphs if sentences]


def describe_missing_contrasts(analysis: EffectAnalysis) -> str:
    if analysis.pooling_error:
        return analysis.pooling_error
    if analysis.measurements.is_pilot:
        return "Nobody was given alcohol, so there is no treatment to compare."
    if analysis.design.kind != "before and after":
        return "No treatment can be compared yet: too few people have driven under both it and the reference."
    names = sorted(analysis.measurements.condition_names)
    return (
        "There is no treatment to compare: that takes two treatments, or baseline and test drives of one "
        "track, from at least two people."
    ) + (
        f" To compare the values of a column, name it in --factors: {', '.join(names):.200}." if names else ""
    )


def _list_main_contrasts(analysis: EffectAnalysis) -> list[Contrast]:
    return [
        contrast
        for contrast in analysis.contrasts
        if contrast.outcome == analysis.main_outcome and contrast.level is None
    ]


def _describe_contrast(contrast: Contrast, analysis: EffectAnalysis) -> str:
    difference, style = contrast.difference, analysis.main_format
    is_ratio = analysis.comparisons[contrast.outcome].is_ratio
    opening = f"{capitalise(_format_condition(contrast.treatment, analysis))}, {style.title}"
    reference = _format_condition(analysis.design.reference, analysis)
    if not difference.p < ALPHA:
        return (
            f"{opening} did not differ significantly from that {reference}: "
            f"{style.format_estimate(difference, is_ratio)}."
        )
    inference = style.format_inference(difference, is_ratio)
    if is_ratio:
        return (
            f"{opening} was {style.format_effect(difference.value, difference, True)} "
            f"times that {reference} ({inference})."
        )
    size = style.format_quantity(abs(difference.value), difference.standard_error or difference.value, "")
    return (
        f"{opening} was {size} {'higher' if difference.value > 0 else 'lower'} "
        f"than {reference} ({inference})."
    )


def _describe_primary_status(analysis: EffectAnalysis) -> Iterator[str]:
    if analysis.primary_outcome is None:
        yield "No primary outcome was named before the first participant, so every result is exploratory."
    elif analysis.main_outcome != analysis.primary_outcome:
        yield (
            "This is exploratory: the primary outcome is "
            f"{analysis.get_format(analysis.primary_outcome).title}."
        )
    elif analysis.is_model_prespecified:
        yield "This is the primary outcome, named before the first participant."
    else:
        yield (
            "This is exploratory: the outcome is the primary one, "
            "but its model or reference was chosen afterwards."
        )
    for contrast in _list_main_contrasts(analysis):
        if contrast.difference.p < ALPHA <= contrast.p_holm:
            yield (
                f"The difference {_format_condition(contrast.treatment, analysis)} is not significant "
                f"after Holm's correction ({format_p_value(contrast.p_holm)})."
            )
    exploratory = [contrast for contrast in analysis.contrasts if not contrast.is_primary]
    if len(exploratory) > 1:
        count = sum(contrast.p_holm < ALPHA for contrast in exploratory)
        yield (
            f"Of {len(exploratory)} exploratory comparisons, {count or 'none'} "
            f"{'are' if count > 1 else 'is'} significant after Holm's correction."
        )


def describe_means(analysis: EffectAnalysis) -> Iterator[str]:
    style, comparison = analysis.main_format, analysis.comparisons[analysis.main_outcome]
    values, names = comparison.to_wide_table(), (analysis.design.reference, *comparison.differences)
    levels = (
        (
            f"{style.format_quantity(values[name].mean(), comparison.pooled_sd, '')} "
            f"{_format_condition(name, analysis)}"
        )
        for name in names
    )
    yield f"On average, {style.title} was {format_list(levels)}."
    baseline_means = comparison.values.groupby("treatment").baseline.mean()[list(names)]
    if comparison.uses_baseline and baseline_means.notna().all():
        baselines = (style.format_quantity(mean, comparison.pooled_sd, "") for mean in baseline_means)
        yield f"At baseline, for which the model adjusts, it was {format_list(baselines)}."
    for name in comparison.differences:
        if len(changes := (values[name] - values[analysis.design.reference]).dropna()):
            yield (
                f"It was higher {_format_condition(name, analysis)} in "
                f"{(changes > 0).sum()} of {len(changes)} people."
            )


def describe_pooling(analysis: EffectAnalysis) -> Iterator[str]:
    main = analysis.main_outcome
    tracks = [
        outcome.track
        for outcome in analysis.comparisons
        if outcome.quantity == main.quantity and outcome.track
    ]
    if len(tracks) > 1 and not main.track:
        yield f"This is the effect over drives of {format_list(tracks)}. The table has each apart."


def describe_term_tests(analysis: EffectAnalysis) -> Iterator[str]:
    """Describe the F-tests that are not just the main contrast, and the dose trend."""
    if not (comparison := analysis.comparisons.get(analysis.main_outcome)):
        return
    style = analysis.main_format
    for name, test, estimate, _ in comparison.term_tests:
        if (name == "treatment" and test.numerator_df == 1) or analysis.design.settings.factors == (name,):
            continue
        subject = (
            f"The interaction of {format_list(name.split(':'))}"
            if ":" in name
            else f"The {'overall' if name == 'treatment' else 'main'} effect of {name}"
        )
        size = f" was {style.format_estimate(estimate, comparison.is_ratio)}" if estimate else ""
        p_text = "" if estimate else f", {format_p_value(test.p)}"
        yield f"{subject}{size}: F({test.numerator_df}, {format_df(test.df)}) = {test.f:.2f}{p_text}."
    if trend := comparison.dose_trend:
        yield (
            f"The linear trend was {style.format_estimate(trend, comparison.is_ratio)} "
            f"for each unit of {analysis.design.dose_name}."
        )


def _format_condition(treatment: str, analysis: EffectAnalysis) -> str:
    if analysis.design.kind != "before and after":
        return f"with {treatment}"
    return "at baseline" if treatment == analysis.design.reference else "on the test drives"


def describe_reliability(analysis: EffectAnalysis) -> Iterator[str]:
    for reliability in analysis.reliabilities:
        if reliability.outcome.quantity == analysis.main_outcome.quantity:
            period = "on different days" if reliability.is_between_days else "within a day"
            yield (
                f"{capitalise(analysis.get_format(reliability.outcome).title)} "
                f"had an ICC of {reliability.icc:z.2f} "
                f"({reliability.low:z.2f} to {reliability.high:z.2f}), "
                f"over {reliability.repeats} sober drives {period} by {reliability.people} people."
            )


def describe_non_inferiority(analysis: EffectAnalysis) -> Iterator[str]:
    style = analysis.main_format
    for test in analysis.main.non_inferiority_tests:
        comparison = analysis.comparisons[analysis.main_outcome]
        low, high, margin, bound = (
            style.format_effect(value, comparison.differences[test.treatment], comparison.is_ratio)
            + (f" {style.unit}".rstrip() if not comparison.is_ratio else "")
            for value in (test.low, test.high, test.margin, test.bound_with_losses)
        )
        source = (
            "the protocol's margin"
            if analysis.main.is_margin_prespecified
            else "a margin, chosen afterwards,"
        )
        yield (
            f"Non-inferiority of {test.treatment} is {'shown' if test.is_shown else 'not shown'}: the 90% "
            f"confidence interval is {low} to {high}, against {source} of {margin}."
        )
        if test.is_shown != test.is_shown_without_losses:
            yield f"It reaches {bound} in the sensitivity analysis for lost drives."
        if symmetry := test.symmetry:
            yield (
                f"Of {symmetry.people} people, {symmetry.worse} did worse by more than the margin and "
                f"{symmetry.better} better (McNemar's exact test, {format_p_value(symmetry.p)})."
            )


def describe_exposure_response(analysis: EffectAnalysis) -> Iterator[str]:
    style = analysis.main_format
    if not (exposure := analysis.main.exposure):
        if analysis.contrasts and analysis.main_outcome.quantity != "bac" and (analysis.table.bac > 0).any():
            yield (
                f"No slope of {style.title} on BAC is given: that takes three people whose BAC differs "
                "between drives, and not only with the track."
            )
        return
    yield f"For each 1 g/l of measured BAC, {style.title} changed by {style.format_estimate(exposure.slope)}."
    if exposure.limb_difference:
        earliest_limb, slope_difference = exposure.limb_difference
        slopes = (
            f"{style.format_quantity(slope.value, slope_difference.standard_error)} {LIMB_PHRASES[limb]}"
            for limb, slope in exposure.limb_slopes.items()
        )
        yield (
            f"The slope was {format_list(slopes)}: "
            f"falling minus {earliest_limb} is {style.format_estimate(slope_difference)}."
        )
    else:
        yield "Too few drives fall on each side of the peak to compare the rising limb with the falling."
    if not exposure.is_order_adjusted:
        yield f"BAC went with the order of the drives, {CONFOUNDING_CLAUSE} here."


def describe_time_course(analysis: EffectAnalysis) -> Iterator[str]:
    if course := analysis.main.time_course:
        for treatment, growth in course.growth.items():
            yield (
                f"For each {TREND_INTERVAL_S / 60:g} min on {course.outcome.track}, the difference between "
                f"{treatment} and {analysis.design.reference} changed by "
                f"{analysis.main_format.format_estimate(growth)}."
            )
