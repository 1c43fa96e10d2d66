"""Parse body measurements and compute alcohol doses.

A dose is a planning aid: the predicted BAC errs by 20% or more, so only breath readings are authoritative.
"""

import re
from typing import Literal, NamedTuple

from protocol.design.schema import DosingSettings, SafetyLimits
from telemetry.errors import InputError

CM_PER_UNIT = {"": 1.0, "cm": 1.0, "m": 100.0, "ft": 30.48, "in": 2.54}
KG_PER_UNIT = {"": 1.0, "kg": 1.0, "lb": 0.45359237, "st": 6.35029318}
UNIT_ALIASES = {
    **dict.fromkeys(["feet", "foot", "'"], "ft"),
    **dict.fromkeys(["inch", "inches", '"'], "in"),
    **dict.fromkeys(["lbs", "pound", "pounds"], "lb"),
    **dict.fromkeys(["stone", "stones"], "st"),
    **dict.fromkeys(["kgs", "kilo", "kilos"], "kg"),
}
SUBUNITS = {"ft": "in", "st": "lb", "m": "cm"}  # the default unit of a second number, as in 5'11
QUANTITY_PATTERN = r"(\d+(?:[.,]\d+)?)\s*([a-z]+|['\"])?\s*"


class Body(NamedTuple):
    sex: Literal["male", "female"]
    age: float
    height_cm: float
    weight_kg: float

    @property
    def water_l(self) -> float:
        """Total body water, from Watson, Watson and Batt (1980)."""
        if self.sex == "male":
            return 2.447 - 0.09516 * self.age + 0.1074 * self.height_cm + 0.3362 * self.weight_kg
        return -2.097 + 0.1069 * self.height_cm + 0.2466 * self.weight_kg

    @property
    def mass_index(self) -> float:
        return self.weight_kg / (self.height_cm / 100) ** 2

    def __str__(self) -> str:
        return f"{self.sex}, {self.age:g} years, {self.height_cm:.0f} cm, {self.weight_kg:g} kg"


def parse_height_cm(text: str) -> float:
    return _parse_quantity(
        text, CM_PER_UNIT, (120, 230), "type 120 to 230, or name the unit, as in 5 ft 4 in."
    )


def parse_weight_kg(text: str) -> float:
    return _parse_quantity(
        text, KG_PER_UNIT, (35, 200), "type 35 to 200, or name the unit, as in 115 lb or 8 st 3 lb."
    )


def _parse_quantity(
    text: str, factors: dict[str, float], limits: tuple[float, float], error_message: str
) -> float:
    if not (
        match := re.fullmatch(f"{QUANTITY_PATTERN}(?:(?<=\\D){QUANTITY_PATTERN})?", text.strip().lower())
    ):
        raise InputError(error_message)
    first, unit, second, second_unit = (UNIT_ALIASES.get(part, part) for part in match.groups(""))
    amounts = {unit: first}
    if second:
        if unit not in SUBUNITS or second_unit not in ("", SUBUNITS[unit]):
            raise InputError(error_message)
        amounts[SUBUNITS[unit]] = second
    if not amounts.keys() <= factors.keys():
        raise InputError(error_message)
    total = sum(float(number.replace(",", ".")) * factors[name] for name, number in amounts.items())
    if not limits[0] <= total <= limits[1]:
        raise InputError(error_message)
    return round(total, 1)


BLOOD_WATER_FRACTION = 0.80
ETHANOL_G_PER_ML = 0.79


class Dose(NamedTuple):
    ethanol_g: float
    is_capped: bool


def compute_dose(body: Body, target_g_per_l: float, dosing: DosingSettings, safety: SafetyLimits) -> Dose:
    if not target_g_per_l:
        return Dose(0.0, False)
    eliminated_g_per_l = dosing.elimination_g_per_l_h * dosing.peak_after_min / 60
    required_g = (target_g_per_l + eliminated_g_per_l) * body.water_l / BLOOD_WATER_FRACTION
    cap_g = min(safety.max_dose_g, safety.max_dose_g_per_kg * body.weight_kg)
    return Dose(min(required_g, cap_g), required_g > cap_g)


def compute_spirit_ml(ethanol_g: float, dosing: DosingSettings) -> float:
    return ethanol_g / ETHANOL_G_PER_ML / (dosing.spirit_percent / 100)


def format_drink_instructions(ethanol_g: float, dosing: DosingSettings) -> str:
    if not ethanol_g:
        return f"no alcohol: {dosing.drink_ml:.0f} ml of mixer, served as the other drinks are"
    spirit_ml = compute_spirit_ml(ethanol_g, dosing)
    mixer = f", topped up with mixer to {dosing.drink_ml:.0f} ml" if spirit_ml < dosing.drink_ml else ""
    return f"{ethanol_g:.1f} g of ethanol: {spirit_ml:.0f} ml at {dosing.spirit_percent:g}%{mixer}"
