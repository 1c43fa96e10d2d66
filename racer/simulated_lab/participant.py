"""One simulated participant: pharmacokinetics, driver parameters, and answers to forms.

Questionnaire answers are synthetic and not fitted to data. They give a dry run something to analyse.
"""

from functools import lru_cache

import numpy as np

from protocol.design.dosing import BLOOD_WATER_FRACTION, Body
from protocol.design.questionnaires import Questionnaire
from protocol.design.schema import ProtocolDefinition
from protocol.design.steps import AskStep
from protocol.readings.breathalyser import Breathalyser
from protocol.session.forms import Form
from protocol.session.visit_state import VisitState
from racer.drivers.driver_model import DriverParameters
from racer.drivers.population import TYPICAL_PARAMETERS, Conditions, SimulatedPerson
from racer.simulated_lab import pharmacokinetics
from racer.simulated_lab.pharmacokinetics import Metabolism
from telemetry.laps.lap import Floats
from telemetry.study.readings import Drink

FULL_SCALE_G_PER_L = 1.5
SYMPTOM_PROBABILITY = 0.08


def simulate_answers(
    scale: Questionnaire, step: AskStep, perceived_g_per_l: float, hours: float, rng: np.random.Generator
) -> list[int]:
    """Every item rises with alcohol, and sleepiness also with `hours`. No answer triggers a stop rule."""
    item_count, intoxication = len(scale.items), perceived_g_per_l / FULL_SCALE_G_PER_L
    fractions = {
        "sleepiness": 0.25 + 0.05 * hours + 0.4 * intoxication + rng.normal(0, 0.12, item_count),
        "sickness": (rng.random(item_count) < SYMPTOM_PROBABILITY + 0.1 * intoxication) / 3,
    }.get(step.questionnaire.lower(), intoxication * rng.lognormal(0, 0.25, item_count))
    values: list[int] = (
        (scale.lowest + fractions.clip(0, 1) * (scale.highest - scale.lowest)).round().astype(int).tolist()
    )
    triggers_stop = (
        step.stop_above is not None
        and scale.compute_scores(values, needs_total=True)["total"] > step.stop_above
    )
    return [scale.lowest] * item_count if triggers_stop else values


def guess_treatment(plan: ProtocolDefinition, perceived_g_per_l: float) -> int:
    """Return the 1-based number of the treatment or arm whose target is nearest `perceived_g_per_l`."""
    targets = [treatment.target_g_per_l for treatment in plan.treatments] or [
        max(arm.targets_g_per_l, default=0) for arm in plan.arms
    ]
    return 1 + int(np.abs(np.subtract(targets, perceived_g_per_l)).argmin())


SIMULATED_BREATHALYSER = Breathalyser("g/l", device="simulated")
EXPECTANCY_G_PER_L = 0.1  # the perceived effect of any drink, including a placebo
SAMPLE_SEEDS_PER_VISIT = 1000  # exceeds any sample count, so that no two visits share a seed
METABOLISM_LOG_SD = Metabolism(volume_l=0.10, emptying_per_h=0.25, capacity_g_per_l_h=0.15)


class SimulatedParticipant:
    """Derived entirely from `seed` and `position`, so that a dry run can be closed and resumed."""

    def __init__(
        self, seed: int, position: int, conditions: Conditions, typical: DriverParameters = TYPICAL_PARAMETERS
    ) -> None:
        rng = np.random.default_rng([seed, 3, position])
        self._driver = SimulatedPerson(int(rng.integers(2**32)), conditions, typical)
        is_male = rng.random() < 0.5
        height_cm = round(rng.normal(178 if is_male else 165, 6))
        weight_kg = round(min(max(rng.normal(24, 2.5), 19), 31) * (height_cm / 100) ** 2)
        self._body = Body("male" if is_male else "female", int(rng.integers(21, 56)), height_cm, weight_kg)
        expected = Metabolism(volume_l=self._body.water_l / BLOOD_WATER_FRACTION)
        self._metabolism = Metabolism(*(expected * rng.lognormal(0, METABOLISM_LOG_SD)).tolist())
        self._breath_bias = pharmacokinetics.BREATH_RATIO_SD * rng.standard_normal()

    def get_bac_g_per_l(self, visit: VisitState, offset_s: float = 0.0) -> float:
        if not visit.drinks:
            return 0.0
        curve = _compute_cached_curve(self._metabolism, tuple(visit.drinks))
        minutes = (visit.now_s + offset_s - visit.drinks[0].first_sip_s) / 60
        return float(np.interp(minutes, np.arange(len(curve)), curve))

    def get_driver_parameters(
        self, visit: VisitState, bac_g_per_l: float, lap_number: int
    ) -> DriverParameters:
        return self._driver.get_parameters(
            bac_g_per_l, lap_number - 1, _get_elapsed_hours(visit), _count_started_visits(visit)
        )

    def get_responses(self, visit: VisitState) -> list[int]:
        """Return the responses to the questionnaire or guess that is due."""
        rng = np.random.default_rng([self._driver.seed, 4, len(visit.earlier_entries) + len(visit.entries)])
        step, perceived_g_per_l = visit.task.step if visit.task else None, self.get_bac_g_per_l(visit)
        perceived_g_per_l = (
            max(0.0, perceived_g_per_l + rng.normal(EXPECTANCY_G_PER_L, EXPECTANCY_G_PER_L))
            if visit.drinks
            else 0.0
        )
        if not isinstance(step, AskStep):
            return [guess_treatment(visit.plan, perceived_g_per_l)]
        return simulate_answers(
            visit.plan.get_questionnaire(step.questionnaire),
            step,
            perceived_g_per_l,
            _get_elapsed_hours(visit),
            rng,
        )

    def fill_form(
        self, form: Form, visit: VisitState, breathalyser: Breathalyser = SIMULATED_BREATHALYSER
    ) -> dict[str, str]:
        match form.topic:
            case "gate":
                return {"passed": "yes"}
            case "record":
                return {"is_missing": "no", "last_sip": ""}
            case "body":
                sex, age, height, weight = map(str, self._body)
                return {
                    "sex": sex,
                    "age": str(max(int(age), visit.safety.min_age)),
                    "height": height,
                    "weight": weight,
                }
            case "blow":
                rng = np.random.default_rng(
                    [
                        self._driver.seed,
                        2,
                        sum(len(test.samples_g_per_l) for test in visit.tests)
                        + SAMPLE_SEEDS_PER_VISIT * _count_started_visits(visit),
                    ]
                )
                return {
                    "value": breathalyser.format_reading(
                        pharmacokinetics.simulate_breath_sample(
                            self.get_bac_g_per_l(visit), self._breath_bias, rng
                        )
                    )
                }
            case "questionnaire":
                return {
                    field.name: str(value)
                    for field, value in zip(form.fields, self.get_responses(visit), strict=True)
                }
            case "guess":  # the experimenter's value, one past the last treatment, means unknown
                guesses = {
                    "participant": self.get_responses(visit)[0],
                    "experimenter": len(visit.plan.treatment_names) + 1,
                }
                return {field.name: str(guesses[field.name]) for field in form.fields}
            case "outside":
                return {field.name: "0" for field in form.fields}
        return {field.name: field.value for field in form.fields}


def _get_elapsed_hours(visit: VisitState) -> float:
    return (visit.now_s - visit.entries[0].time_s) / 3600


def _count_started_visits(visit: VisitState) -> int:
    return sum(entry.kind == "visit started" for entry in visit.earlier_entries + visit.entries)


@lru_cache(maxsize=16)
def _compute_cached_curve(metabolism: Metabolism, drinks: tuple[Drink, ...]) -> Floats:
    """Treat each drink as one dose, midway between its first and last sip."""
    midpoints_s = [(drink.first_sip_s + (drink.last_sip_s or drink.first_sip_s)) / 2 for drink in drinks]
    doses_g = {
        round((midpoint_s - drinks[0].first_sip_s) / 60): drink.ethanol_g or 0.0
        for midpoint_s, drink in zip(midpoints_s, drinks, strict=True)
    }
    return pharmacokinetics.compute_bac_curve(metabolism, doses_g)
