"""Breathalyser unit conversion, and plausibility checks on readings."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from protocol.design.dosing import Body
from protocol.design.schema import BreathRules
from protocol.readings.expected_bac import LOWER_BOUND_KINETICS, UPPER_BOUND_KINETICS, ExpectedBac
from telemetry.errors import InputError
from telemetry.study import StudyStore
from telemetry.study.readings import EPSILON_G_PER_L, METER_ERROR_G_PER_L, BreathTest, Drink
from telemetry.tabular.number_parsing import parse_number

# Conversion factors to grams per litre of blood, or of breath.
BLOOD_UNITS = {"g/l": 1.0, "%": 10.0, "g/dl": 10.0, "mg/100ml": 0.01, "mg/ml": 1.0, "promille": 1.055}
BREATH_UNITS = {"mg/l": 1e-3, "ug/100ml": 1e-5, "ug/l": 1e-6, "g/210l": 1 / 210}
UNITS = [*BLOOD_UNITS, *BREATH_UNITS]
SPELLINGS = {
    **dict.fromkeys(["percent", "%bac", "bac%"], "%"),
    **dict.fromkeys(["‰", "permille", "g/kg"], "promille"),
    **dict.fromkeys(["mg/dl", "mg%"], "mg/100ml"),
    **dict.fromkeys(["mcg/100ml", "ug/dl", "ug%"], "ug/100ml"),
    "g/100ml": "g/dl",
    "mcg/l": "ug/l",
}
MIN_RATIO, MAX_RATIO = 1500, 3000

IMPOSSIBLE_G_PER_L = 6.0
UNLIKELY_G_PER_L = 2.0
# The maximum rates of change of BAC, and the difference between two tests that measurement error explains.
MAX_RISE_G_PER_L_H, MAX_FALL_G_PER_L_H, TOLERANCE_G_PER_L = 1.5, 0.4, 0.15
RECHECK_ADVICE = "Is it the right person, and is the display in the unit asked for?"


def parse_unit(text: str) -> str:
    normalised = "".join(unicodedata.normalize("NFKC", text).lower().split()).replace(
        "\N{GREEK SMALL LETTER MU}", "u"
    )
    unit = SPELLINGS.get(normalised, normalised.removeprefix("breath").removesuffix("breath"))
    if unit not in UNITS:
        error_message = (
            f"{text!r:.40} is not a unit that racer knows" if normalised else "The unit is missing"
        )
        raise InputError(f"{error_message}. Use {', '.join(UNITS)}.")
    return unit


def split_unit(text: str) -> tuple[str, str]:
    """Split `text`, such as "0,25 mg/l", into its number and its unit, which may be empty."""
    match = re.fullmatch(r"([-+]?[\d.,]++(?:[eE][-+]?\d+)?+)\s*+([^\d.,\s].*)", text.strip())
    return (match[1], match[2]) if match else (text.strip(), "")


def parse_ratio(text: str) -> float:
    """Parse a blood-to-breath ratio written as 2100, 2,100, 2100:1 or 1:2100.

    No ratio is near 2, so a comma or period after the first digit is a thousands separator.
    """
    normalised = re.sub(r"^1[:/]|[:/]1$", "", "".join(text.split()))
    try:
        ratio = parse_number(re.sub(r"^(\d)[.,](?=\d{3}$)", r"\1", normalised))
    except ValueError:
        ratio = None
    if ratio is None or not MIN_RATIO <= ratio <= MAX_RATIO:
        raise InputError(f"a ratio must be from {MIN_RATIO} to {MAX_RATIO}, such as 2100, not {text!r:.40}.")
    return ratio


def parse_reading(text: str) -> float:
    try:
        value = parse_number(split_unit(text)[0].replace(",", "."))  # no reading is in the thousands
    except ValueError:
        value = None
    if value is None:
        raise InputError(f"{text!r:.40} is not a number. Type the reading as the breathalyser shows it.")
    return value


@dataclass(frozen=True)
class Breathalyser:
    unit: str
    ratio: float | None = None  # blood-to-breath ratio
    device: str = ""  # make, serial number and calibration date

    def __post_init__(self) -> None:
        if self.unit in BREATH_UNITS and not MIN_RATIO <= (self.ratio or 0) <= MAX_RATIO:
            raise InputError(
                f"{self.unit} measures breath, so it needs the ratio of blood to breath, {MIN_RATIO} to "
                f"{MAX_RATIO}: 2000 in France, 2100 in the US, Canada and Germany, 2300 in the UK."
            )

    @property
    def g_per_l_per_unit(self) -> float:
        return BLOOD_UNITS.get(self.unit) or BREATH_UNITS[self.unit] * (self.ratio or 0)

    def parse_g_per_l(self, text: str) -> float:
        number, unit = split_unit(text)
        if unit and parse_unit(unit) != self.unit:
            raise InputError(f"{text!r:.40} is not in {self.unit}, which is the unit for these readings.")
        if self.unit == "ug/l" and re.fullmatch(r"[1-9][.,]\d{3}", number):
            raise InputError(f"{number} ug/l is ambiguous. Type it with no separator between thousands.")
        g_per_l = round(parse_reading(text) * self.g_per_l_per_unit, 6)
        if not 0 <= g_per_l < IMPOSSIBLE_G_PER_L:
            raise InputError(
                f"{number} {self.unit} would be {g_per_l:g} g/l, outside the possible range of 0 to "
                f"{IMPOSSIBLE_G_PER_L:g} g/l. Check the unit too."
            )
        return abs(g_per_l)

    def format_reading(self, g_per_l: float) -> str:
        """Format `g_per_l` in the device's unit, without the unit's name."""
        return f"{round(g_per_l / self.g_per_l_per_unit, 1 if self.g_per_l_per_unit < 0.1 else 3):g}"


def read_breathalyser(study: StudyStore) -> Breathalyser | None:
    setting = study.get_setting("breathalyser")
    return Breathalyser(**setting) if setting else None


def is_complete(test: BreathTest, rules: BreathRules) -> bool:
    """Return whether `test` has `rules.blows` samples that agree, or a third after two that did not."""
    samples_g_per_l = test.samples_g_per_l
    is_in_agreement = (
        max(samples_g_per_l) - min(samples_g_per_l) <= rules.agree_within_g_per_l + EPSILON_G_PER_L
    )
    return len(samples_g_per_l) >= 3 or (len(samples_g_per_l) >= rules.blows and is_in_agreement)


class PlausibilityWarning(NamedTuple):
    text: str
    suggests_wrong_unit: bool = False


def get_plausibility_warnings(
    g_per_l: float,
    time_s: float,
    earlier_tests: Sequence[BreathTest],
    drinks: Sequence[Drink],
    rules: BreathRules,
    body: Body | None = None,
) -> list[PlausibilityWarning]:
    """Return the warnings to confirm before a sample of `g_per_l` at `time_s` is stored."""
    warnings = []
    if g_per_l > UNLIKELY_G_PER_L:
        warnings.append(
            PlausibilityWarning(
                f"{g_per_l:g} g/l is far above any planned level. Is the decimal point in its place?"
            )
        )
    if any(drink.has_mouth_alcohol_at(time_s, rules.mouth_alcohol_min) for drink in drinks):
        warnings.append(
            PlausibilityWarning(
                f"It is under {rules.mouth_alcohol_min:g} min since the last sip, "
                "so this may be mouth alcohol. "
                "It will label no lap and release nobody."
            )
        )
        return warnings
    started_drinks = [drink for drink in drinks if drink.first_sip_s <= time_s]
    if body and started_drinks and all(drink.ethanol_g is not None for drink in started_drinks):
        expected = ExpectedBac(tuple(started_drinks), body)
        if g_per_l > expected.predict_g_per_l(time_s, UPPER_BOUND_KINETICS) + METER_ERROR_G_PER_L:
            warnings.append(
                PlausibilityWarning(
                    f"It is more than their drink can explain. {RECHECK_ADVICE}", suggests_wrong_unit=True
                )
            )
        elif g_per_l < expected.predict_g_per_l(time_s, LOWER_BOUND_KINETICS) - METER_ERROR_G_PER_L:
            warnings.append(
                PlausibilityWarning(
                    f"It is too low for the drink that they had. {RECHECK_ADVICE}", suggests_wrong_unit=True
                )
            )
    elif (
        body
        and not started_drinks
        and g_per_l > TOLERANCE_G_PER_L
        and any(test.g_per_l == 0 for test in earlier_tests)
    ):
        warnings.append(
            PlausibilityWarning(
                f"They blew zero earlier, and have been served nothing. {RECHECK_ADVICE}",
                suggests_wrong_unit=True,
            )
        )
    if earlier_tests and not any(
        drink.first_sip_s > earlier_tests[-1].time_s
        or drink.has_mouth_alcohol_at(earlier_tests[-1].time_s, rules.mouth_alcohol_min)
        for drink in drinks
        if drink.first_sip_s <= time_s
    ):
        hours = (time_s - earlier_tests[-1].time_s) / 3600
        change_g_per_l = g_per_l - earlier_tests[-1].g_per_l
        if abs(change_g_per_l) > TOLERANCE_G_PER_L + hours * (
            MAX_RISE_G_PER_L_H if change_g_per_l > 0 else MAX_FALL_G_PER_L_H
        ):
            warnings.append(
                PlausibilityWarning(
                    f"A change of {change_g_per_l:+.2f} g/l in {60 * hours:.0f} min "
                    "is faster than a body manages."
                )
            )
    return warnings
