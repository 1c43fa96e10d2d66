"""Permitted and typical ranges for a protocol with a drink. An atypical value needs a `[reasons]` entry.

These are not validators of `ProtocolDefinition`, because a stored protocol must load whatever its values.
"""

from collections.abc import Iterator
from typing import NamedTuple

from protocol.design.dosing import Body, compute_dose, compute_spirit_ml
from protocol.design.schema import ProtocolDefinition
from protocol.design.steps import DrinkStep
from tracks.errors import DefinitionError


class Limit(NamedTuple):
    permitted: tuple[float, float]
    typical: tuple[float, float]
    hint: str = ""


PERCENT_HINT = "The unit is g/l: 0.08% is 0.8."
LIMITS = {
    "target_g_per_l": Limit((0.1, 1.5), (0.2, 1.2), PERCENT_HINT),
    "drink_minutes": Limit((1, 120), (3, 60)),
    "peak_after_min": Limit((10, 180), (20, 90)),
    "elimination_g_per_l_h": Limit((0.05, 0.3), (0.1, 0.2)),
    "spirit_percent": Limit((3, 96), (35, 96), "It is alcohol by volume, as on the bottle."),
    "drink_ml": Limit((30, 3000), (100, 1000)),
    "max_dose_g": Limit((5, 150), (20, 100)),
    "max_dose_g_per_kg": Limit((0.1, 1.5), (0.3, 1.0)),
    "stop_g_per_l": Limit((0.15, 1.8), (0.3, 1.2), PERCENT_HINT),
    "release_g_per_l": Limit((0, 0.4), (0, 0.2)),
    "release_gap_min": Limit((5, 120), (10, 60)),
    "min_age": Limit((18, 99), (18, 65)),
    "mouth_alcohol_min": Limit((5, 60), (15, 30)),
    "agree_within_g_per_l": Limit((0.01, 0.2), (0.01, 0.1)),
}
HOLD_SETTING = "hold_min"
MIN_TYPICAL_HOLD_FRACTION = 0.5  # of the time that the highest target takes to fall to the release level
LARGE_BODY = Body("male", 25, 190, 100)


class Violation(NamedTuple):
    setting: str
    message: str


def validate_limits(plan: ProtocolDefinition, origin: str) -> None:
    """Raise DefinitionError for a forbidden value, or for an unusual value that has no reason."""
    known_settings = [*LIMITS, HOLD_SETTING]
    if unknown := sorted(plan.reasons.keys() - known_settings):
        raise DefinitionError(
            f"{origin}: reasons: there is no setting {unknown[0]!r:.60}. Use {', '.join(known_settings)}."
        )
    messages = [violation.message for violation in find_violations(plan)] or [
        f'{message} If that is intended, add {setting} = "the reason" to a [reasons] table.'
        for setting, message in find_unusual_values(plan)
        if setting not in plan.reasons
    ]
    if messages:
        raise DefinitionError("\n".join(f"{origin}: {message}" for message in messages))


def find_violations(plan: ProtocolDefinition) -> list[Violation]:
    """Return the values outside their permitted range or, if there are none, the contradictory values."""
    violations = [
        Violation(setting, _format_range_message(setting, value, "permitted", LIMITS[setting].permitted))
        for setting, value in _iter_values(plan)
        if not _is_in_range(value, LIMITS[setting].permitted)
    ]
    return violations or list(_iter_contradictions(plan))


def find_unusual_values(plan: ProtocolDefinition) -> list[Violation]:
    """Return the permitted values outside their typical range, whether or not they have a reason."""
    unusual = [
        Violation(setting, _format_range_message(setting, value, "typical", LIMITS[setting].typical))
        for setting, value in _iter_values(plan)
        if _is_in_range(value, LIMITS[setting].permitted) and not _is_in_range(value, LIMITS[setting].typical)
    ]
    excess_g_per_l = max(plan.targets_g_per_l, default=0) - plan.safety.release_g_per_l
    elimination_min = 60 * excess_g_per_l / plan.dosing.elimination_g_per_l_h
    if 0 < plan.blinding.hold_min < MIN_TYPICAL_HOLD_FRACTION * elimination_min:
        message = (
            f"hold_min = {plan.blinding.hold_min:g} will not hide the treatment, since the highest target "
            f"takes about {elimination_min:.0f} min to fall to release_g_per_l."
        )
        unusual.append(Violation(HOLD_SETTING, message))
    return unusual


def _iter_values(plan: ProtocolDefinition) -> Iterator[tuple[str, float]]:
    if not (drink_minutes := {step.minutes for step in plan.iter_steps() if isinstance(step, DrinkStep)}):
        return
    yield from (("target_g_per_l", target) for target in sorted(set(plan.targets_g_per_l)) if target)
    yield from (("drink_minutes", minutes) for minutes in sorted(drink_minutes))
    for table in (plan.dosing, plan.safety, plan.breath):
        yield from ((setting, value) for setting, value in table if setting in LIMITS)


def _iter_contradictions(plan: ProtocolDefinition) -> Iterator[Violation]:
    dosing, safety = plan.dosing, plan.safety
    if not (dose_fractions := [step.share for step in plan.iter_steps() if isinstance(step, DrinkStep)]):
        return
    if safety.release_g_per_l >= safety.stop_g_per_l:
        yield Violation(
            "release_g_per_l",
            f"release_g_per_l = {safety.release_g_per_l:g} must be below "
            f"stop_g_per_l = {safety.stop_g_per_l:g}.",
        )
    dose = compute_dose(LARGE_BODY, max(plan.targets_g_per_l), dosing, safety)
    if (spirit_ml := compute_spirit_ml(dose.ethanol_g * max(dose_fractions), dosing)) > dosing.drink_ml:
        yield Violation(
            "drink_ml",
            f"at spirit_percent = {dosing.spirit_percent:g}, the highest dose for someone of "
            f"{LARGE_BODY.weight_kg:g} kg takes {spirit_ml:,.0f} ml, which exceeds "
            f"drink_ml = {dosing.drink_ml:g}.",
        )


def _is_in_range(value: float, bounds: tuple[float, float]) -> bool:
    return bounds[0] <= value <= bounds[1]


def _format_range_message(setting: str, value: float, range_name: str, bounds: tuple[float, float]) -> str:
    message = f"{setting} = {value:g} is outside the {range_name} range, {bounds[0]:g} to {bounds[1]:g}."
    return f"{message} {LIMITS[setting].hint}".strip()
