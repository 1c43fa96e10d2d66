"""Serialize an `EffectAnalysis` to dicts and lists, for JSON and DataFrames."""

import math
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from models.effects.analysis import Contrast, EffectAnalysis
from models.effects.comparison import TreatmentComparison
from models.effects.exposure_response import ExposureResponse
from models.effects.inference import CoefficientEstimate
from models.effects.measurements import SEGMENT_S
from models.effects.model_text import describe_model, iter_design_caveats
from models.effects.sensitivity_text import describe_losses, describe_outliers, list_outlier_names
from models.effects.summary_text import describe_missing_contrasts
from models.effects.time_course import TREND_INTERVAL_S, TimeCourse

JsonObject = dict[str, Any]


def serialize_analysis(analysis: EffectAnalysis) -> JsonObject:
    results, outcome = analysis.main, {"outcome": analysis.main_outcome.name}
    comparison = analysis.comparisons.get(analysis.main_outcome)
    return {
        "subjects": len(analysis.subjects),
        "simulated": analysis.measurements.simulated,
        "design": analysis.design.kind if analysis.contrasts else None,
        "model": describe_model(analysis) if analysis.contrasts else None,
        "primary_outcome": analysis.primary_outcome and analysis.primary_outcome.name,
        "notes": [*describe_outliers(analysis), *describe_losses(analysis), *iter_design_caveats(analysis)]
        if analysis.contrasts
        else [describe_missing_contrasts(analysis)],
        "contrasts": serialize_contrasts(analysis),
        "terms": list(_iter_terms(analysis)),
        **_serialize_further_contrasts(comparison, outcome),
        "drives": [{"treatment": name, **asdict(counts)} for name, counts in results.drive_counts.items()],
        "sensitivity": [outcome | row for row in _iter_sensitivity_results(analysis)],
        "bac": results.exposure and outcome | _serialize_exposure_response(results.exposure),
        "course": results.time_course and _serialize_time_course(results.time_course),
        "non_inferiority": [
            outcome | asdict(test) | {"shown": test.is_shown, "promised": results.is_margin_prespecified}
            for test in results.non_inferiority_tests
        ],
        "reliability": serialize_reliabilities(analysis),
    }


def serialize_reliabilities(analysis: EffectAnalysis) -> list[JsonObject]:
    return [
        asdict(reliability) | {"outcome": reliability.outcome.quantity, "track": reliability.outcome.track}
        for reliability in analysis.reliabilities
    ]


def _serialize_estimate(name: str, estimate: CoefficientEstimate) -> JsonObject:
    return {name: estimate.value, **estimate.get_statistics()}


def serialize_contrasts(analysis: EffectAnalysis) -> list[JsonObject]:
    subject_counts = {
        outcome: comparison.model.table.rows.groupby("treatment").subject.nunique().to_dict()
        | comparison.model.table.rows.groupby(["treatment", "level"]).subject.nunique().to_dict()
        for outcome, comparison in analysis.comparisons.items()
    }
    return [
        _serialize_contrast(contrast, analysis, subject_counts[contrast.outcome])
        for contrast in analysis.contrasts
    ]


def _serialize_contrast(
    contrast: Contrast, analysis: EffectAnalysis, subject_counts: dict[Any, int]
) -> JsonObject:
    comparison, reference = analysis.comparisons[contrast.outcome], analysis.design.reference
    logarithms = (contrast.difference.value, *contrast.difference.compute_interval())
    return {
        "outcome": contrast.outcome.name,
        "treatment": contrast.treatment,
        "reference": reference,
        "level": contrast.level,
        **_serialize_estimate("difference", contrast.difference),
        "p_holm": contrast.p_holm,
        "standardised": comparison.standardise(contrast.difference.value),
        "exploratory": not contrast.is_primary,
        "unit": "log ratio" if comparison.is_ratio else contrast.outcome.unit,
        **{
            name: math.exp(min(value, 700)) if comparison.is_ratio else None
            for name, value in zip(("ratio", "ratio_low", "ratio_high"), logarithms, strict=True)
        },
        **{
            f"{role}_subjects": subject_counts.get((name, contrast.level), subject_counts[name])
            for role, name in (("treatment", contrast.treatment), ("reference", reference))
        },
    }


def _iter_terms(analysis: EffectAnalysis) -> Iterator[JsonObject]:
    for outcome, comparison in analysis.comparisons.items():
        for name, test, estimate, _ in comparison.term_tests:
            low, high = estimate.compute_interval() if estimate else (None, None)
            size = {"difference": estimate and estimate.value, "low": low, "high": high}
            yield {"outcome": outcome.name, "term": name, **asdict(test), "p": test.p, **size}


def _serialize_further_contrasts(comparison: TreatmentComparison | None, outcome: JsonObject) -> JsonObject:
    if comparison is None:
        return {"pairs": [], "level_changes": [], "periods": [], "dose_trend": None}
    trend = comparison.dose_trend
    return {
        "pairs": [
            outcome
            | {"treatment": treatment, "reference": reference}
            | _serialize_estimate("difference", estimate)
            for (treatment, reference), estimate in comparison.pair_differences.items()
        ],
        "level_changes": [
            outcome
            | cell._asdict()
            | {"first_level": first_level}
            | _serialize_estimate("difference", estimate)
            for (cell, first_level), estimate in comparison.level_changes.items()
        ],
        "periods": [
            outcome | {"period": period} | _serialize_estimate("difference", estimate)
            for period, estimate in comparison.period_differences.items()
        ],
        "dose_trend": trend
        and outcome | {"dose": comparison.design.dose_name} | _serialize_estimate("slope", trend),
    }


def _iter_sensitivity_results(analysis: EffectAnalysis) -> Iterator[JsonObject]:
    for name, loss in analysis.main.losses.items():
        for kind, estimate, details in (
            ("lost drives higher", loss.if_higher, {"shift": loss.shift}),
            ("lost drives lower", loss.if_lower, {"shift": -loss.shift}),
            ("with aborted drives", loss.with_aborted, {}),
        ):
            if estimate:
                yield (
                    {"analysis": kind, "treatment": name}
                    | _serialize_estimate("difference", estimate)
                    | details
                )
    if outliers := analysis.main.outliers:
        for name, estimate in outliers.differences.items():
            yield {
                "analysis": "without outliers",
                "treatment": name,
                **_serialize_estimate("difference", estimate),
                "drives": list_outlier_names(analysis),
                "rank_p": outliers.rank_p_values[name],
            }


def _serialize_exposure_response(exposure: ExposureResponse) -> JsonObject:
    limbs = {limb: _serialize_estimate("slope", slope) for limb, slope in exposure.limb_slopes.items()}
    if exposure.limb_difference:
        earliest_limb, slope_difference = exposure.limb_difference
        limbs[f"falling_less_{earliest_limb}"] = _serialize_estimate("slope", slope_difference)
    return {
        **_serialize_estimate("slope", exposure.slope),
        "allows_for_order": exposure.is_order_adjusted,
        "limbs": limbs,
    }


def _serialize_time_course(course: TimeCourse) -> JsonObject:
    return {
        "outcome": course.outcome.name,
        "stretches": [
            {"treatment": treatment, "start_s": index * SEGMENT_S, "end_s": (index + 1) * SEGMENT_S}
            | _serialize_estimate("difference", difference)
            for index, segment in enumerate(course.segments)
            for treatment, difference in segment.differences.items()
        ],
        "growth": [
            {"treatment": treatment, "per_s": TREND_INTERVAL_S, **_serialize_estimate("difference", growth)}
            for treatment, growth in course.growth.items()
        ],
    }
