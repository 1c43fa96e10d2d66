"""On-screen text for an estimate, as complete phrases. None may suggest that someone is fit to drive."""

import math

from models.data.target import Target
from models.live.estimator import LiveEstimate
from models.live.interval_calibration import CONFIDENCE
from models.live.model import TrainedModel
from protocol.design.translation import format_phrase

NO_ESTIMATE_REASONS = {
    "waiting": format_phrase("Too little driving so far"),
    "no_skill": format_phrase("This model has shown no skill on new people"),
    "parked": format_phrase("The vehicle is not moving"),
    "unfamiliar": format_phrase("This driving is unlike the training data"),
    "other_device": format_phrase("The model learnt from another kind of device"),
    "no_baseline": format_phrase("This driver has no sober baseline lap yet"),
}
NO_ESTIMATE_HEADLINES = {"waiting": format_phrase("Waiting"), "no_skill": format_phrase("No skill shown")}
BARE_OUTPUT_NOTE = format_phrase("Bare output, which may be far from the truth")
TRUE_VALUE_LABEL = "true"


def format_title(target: Target, is_bare: bool) -> str:
    if target.kind == "over_limit":
        limit = _format_quantity(target.limit or 0.0, target)
        if is_bare:
            return format_phrase("Bare output: {what} over {limit}", what=target.title, limit=limit)
        return format_phrase("Chance of {what} over {limit}", what=target.title, limit=limit)
    if is_bare:
        return format_phrase("Bare output for {what}", what=target.title)
    if target.classifies:
        return format_phrase("Chance of {what}", what=target.title)
    return format_phrase("Estimated {what}", what=target.title)


def format_value(estimate: LiveEstimate, target: Target) -> str:
    """Return the panel's headline text."""
    if estimate.status in NO_ESTIMATE_REASONS:
        return NO_ESTIMATE_HEADLINES.get(estimate.status) or format_phrase("No estimate")
    if math.isnan(estimate.estimate):
        return _format_interval(estimate, target)
    if target.classifies:
        return f"{min(max(estimate.estimate, 0.01), 0.99):.0%}"  # no model justifies 0% or 100%
    quantity = _format_quantity(estimate.estimate, target)
    return quantity if estimate.status == "bare" else format_phrase("About {amount}", amount=quantity)


def format_state(estimate: LiveEstimate, target: Target) -> str:
    if estimate.status == "no_skill":
        return format_phrase("So there is no estimate")
    if estimate.status == "bare":
        return format_phrase("Not a measurement")
    if estimate.status != "ok" or target.limit is None:
        return ""
    if target.kind == "yes_or_no":
        decision_texts = {1.0: format_phrase("Detected"), 0.0: format_phrase("Not detected")}
        return decision_texts.get(estimate.over_threshold) or format_phrase("Undecided")
    limit = _format_quantity(target.limit, target)
    decision_texts = {
        1.0: format_phrase("Over {limit}", limit=limit),
        0.0: format_phrase("Under {limit}", limit=limit),
    }
    return decision_texts.get(estimate.over_threshold) or format_phrase(
        "Undecided: over or under {limit}", limit=limit
    )


def format_notes(estimate: LiveEstimate, model: TrainedModel) -> list[str]:
    """Return the notes shown below the value."""
    target, seconds = model.metadata.target, f"{estimate.evidence_s:.0f}"
    if estimate.status == "no_skill" and model.metadata.skill_test is None:
        return [
            format_phrase(
                "An earlier racer trained this model, without today's test for skill. Train it again"
            )
        ]
    if estimate.status in NO_ESTIMATE_REASONS:
        return [NO_ESTIMATE_REASONS[estimate.status]]
    if estimate.status == "bare":
        return (
            [BARE_OUTPUT_NOTE]
            if model.metadata.has_skill
            else [BARE_OUTPUT_NOTE, NO_ESTIMATE_REASONS["no_skill"]]
        )
    if target.classifies:
        return [format_phrase("From even odds and {seconds} s of driving", seconds=seconds)]
    confidence = f"{CONFIDENCE:.0%}"
    if math.isnan(estimate.estimate):
        return [
            format_phrase("{share} range, from {seconds} s of driving", share=confidence, seconds=seconds)
        ]
    low, high = format_scale_label(estimate.low, target), format_scale_label(estimate.high, target)
    return [
        format_phrase(
            "{share} range {low} to {high}, from {seconds} s",
            share=confidence,
            low=low,
            high=high,
            seconds=seconds,
        )
    ]


def format_true_bac(bac_g_per_l: float) -> str:
    return format_phrase("True BAC (simulated): {amount}", amount=f"{bac_g_per_l:.2f} g/l")


def get_model_warnings(model: TrainedModel) -> list[str]:
    disclaimer = format_phrase("Research only, no guide to driving")
    return (
        [format_phrase("Model trained on simulated drivers"), disclaimer]
        if model.metadata.simulated
        else [disclaimer]
    )


def format_scale_label(value: float, target: Target) -> str:
    """Format `value` as a label on the scale."""
    return f"{value:.0%}" if target.classifies else _format_number(value, target)


def _format_interval(estimate: LiveEstimate, target: Target) -> str:
    has_low, has_high = estimate.low > target.minimum, not math.isnan(estimate.high)
    if has_low and has_high:
        low, high = _format_number(estimate.low, target), _format_quantity(estimate.high, target)
        return format_phrase("{low} to {high}", low=low, high=high)
    if has_low:
        return format_phrase("At least {amount}", amount=_format_quantity(estimate.low, target))
    if has_high:
        return format_phrase("At most {amount}", amount=_format_quantity(estimate.high, target))
    return format_phrase("Cannot tell yet")


def _format_quantity(value: float, target: Target) -> str:
    return target.append_unit(_format_number(value, target))


def _format_number(value: float, target: Target) -> str:
    if target.is_bac:
        return f"{value:.2f}"
    return f"{value:.0f}" if abs(value) >= 100 else f"{value:.1f}" if abs(value) >= 1 else f"{value:.2g}"
