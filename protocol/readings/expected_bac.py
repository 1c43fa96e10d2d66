"""Predict BAC from the drinks served. A prediction can flag a reading, but never replaces one.

The model has first-order absorption and zero-order elimination.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from protocol.design.dosing import BLOOD_WATER_FRACTION, Body
from telemetry.laps.lap import Floats
from telemetry.study.readings import BreathTest, Drink


class Kinetics(NamedTuple):
    """Pharmacokinetic parameters: scalars for one person, or arrays for a population."""

    bac_factor: Any  # multiplies the BAC that Watson's body water gives
    absorbed_per_h: Any
    eliminated_g_per_l_h: Any


TYPICAL_KINETICS = Kinetics(1.0, 2.8, 0.16)
LOWER_BOUND_KINETICS = Kinetics(0.72, 1.5, 0.22)
UPPER_BOUND_KINETICS = Kinetics(1.35, 8.0, 0.10)
KINETICS_LOG_SD = Kinetics(0.2, 0.4, 0.2)  # between-person standard deviation, on a log scale
POPULATION_SIZE = 2000
RESIDUAL_SD_G_PER_L, OUTLIER_THRESHOLD_G_PER_L = 0.025, 0.1
CORRECT_SCALE, HALF_SCALE, DOUBLE_SCALE = 1.0, 0.5, 2.0  # reading / true BAC, in the nearest wrong units too
# A fraction of the total dose's BAC. A reading below it depends more on timing than on the breathalyser.
NEAR_PEAK_FRACTION = 0.4
MIN_TRUSTED_FRACTION = 0.8  # observed BAC / typical BAC
MIN_WRONG_UNIT_ODDS = 0.2  # likelihood of a halving unit / likelihood of the correct unit


@cache
def _draw_population() -> Kinetics:
    draws = np.random.default_rng(0).normal(np.log(TYPICAL_KINETICS), KINETICS_LOG_SD, (POPULATION_SIZE, 3))
    return Kinetics(*np.exp(draws).T)


@dataclass(frozen=True)
class ExpectedBac:
    drinks: tuple[Drink, ...]
    body: Body

    def compute_instant_g_per_l(self, drink: Drink) -> float:
        """Return the BAC that `drink` would give if it were absorbed instantly."""
        return (drink.ethanol_g or 0.0) * BLOOD_WATER_FRACTION / self.body.water_l

    @property
    def total_g_per_l(self) -> float:
        return sum(map(self.compute_instant_g_per_l, self.drinks))

    def predict_g_per_l(self, time_s: float, kinetics: Kinetics = TYPICAL_KINETICS) -> Any:
        """Return the predicted BAC at `time_s`.

        Drinks are accumulated in reverse order, since an early one may be eliminated before the next.
        """
        absorbed = level = 0.0
        for drink in reversed(self.drinks):
            hours = (time_s - (drink.first_sip_s + (drink.last_sip_s or drink.first_sip_s)) / 2) / 3600
            if hours > 0:
                absorbed += (
                    kinetics.bac_factor
                    * self.compute_instant_g_per_l(drink)
                    * -np.expm1(-kinetics.absorbed_per_h * hours)
                )
                level = np.maximum(level, absorbed - kinetics.eliminated_g_per_l_h * hours)
        return level

    def estimate_scale(self, tests: Sequence[BreathTest]) -> float:
        """Return the likeliest of the correct, half and double scales, or 1 with no test near the peak."""
        if not self._select_near_peak(tests):
            return CORRECT_SCALE
        log_likelihoods = _compute_scale_log_likelihoods(self, tuple(tests))
        return max(log_likelihoods, key=log_likelihoods.__getitem__)

    def estimate_min_scale(self, tests: Sequence[BreathTest]) -> float:
        """Return a conservative estimate of reading / true BAC, at most 1.

        If a wrong unit is plausible, assume the highest BAC that the drinks can give, since an unusually high
        BAC is what hides a wrong unit. Otherwise assume a typical BAC, if the readings are well below it.
        """
        if not (peak_tests := self._select_near_peak(tests)):
            return CORRECT_SCALE
        log_likelihoods = _compute_scale_log_likelihoods(self, tuple(tests))
        if log_likelihoods[HALF_SCALE] - log_likelihoods[CORRECT_SCALE] >= np.log(MIN_WRONG_UNIT_ODDS):
            return min(self._compute_observed_fraction(peak_tests, UPPER_BOUND_KINETICS), HALF_SCALE)
        fraction = self._compute_observed_fraction(peak_tests, TYPICAL_KINETICS)
        return fraction if fraction < MIN_TRUSTED_FRACTION else CORRECT_SCALE

    def find_outliers(self, tests: Sequence[BreathTest]) -> list[BreathTest]:
        """Return the `tests` that no plausible kinetics explain together with the other tests."""
        tests, observed_g_per_l, predicted_g_per_l = self.predict_for_population(tests)
        residuals = observed_g_per_l - predicted_g_per_l
        costs = _compute_costs(residuals)
        outlying_tests = []
        for test, residual, cost in zip(tests, residuals, costs, strict=True):
            other_costs = costs.sum(0) - cost
            if (
                abs(np.average(residual, weights=np.exp(other_costs.min() - other_costs)))
                > OUTLIER_THRESHOLD_G_PER_L
            ):
                outlying_tests.append(test)
        return outlying_tests

    def predict_for_population(self, tests: Sequence[BreathTest]) -> tuple[list[BreathTest], Floats, Floats]:
        """Return the `tests` after the first sip, a column of their readings, and rows of predictions."""
        tests = [test for test in tests if test.time_s > self.drinks[0].first_sip_s]
        predicted_g_per_l = np.empty((len(tests), POPULATION_SIZE))
        for row, test in zip(predicted_g_per_l, tests, strict=True):
            row[:] = self.predict_g_per_l(test.time_s, _draw_population())
        return tests, np.reshape([test.g_per_l for test in tests], (-1, 1)), predicted_g_per_l

    def _select_near_peak(self, tests: Sequence[BreathTest]) -> list[BreathTest]:
        min_g_per_l = NEAR_PEAK_FRACTION * self.total_g_per_l
        return [test for test in tests if self.predict_g_per_l(test.time_s) > min_g_per_l]

    def _compute_observed_fraction(self, tests: Sequence[BreathTest], kinetics: Kinetics) -> float:
        predicted_g_per_l = sum(self.predict_g_per_l(test.time_s, kinetics) for test in tests)
        return float(sum(test.g_per_l for test in tests) / predicted_g_per_l)


@lru_cache(maxsize=64)  # the console evaluates the safety rules at every refresh
def _compute_scale_log_likelihoods(
    expected: ExpectedBac, tests: tuple[BreathTest, ...]
) -> dict[float, float]:
    """Return each scale's log likelihood, marginalised over plausible kinetics.

    The peak alone cannot distinguish a wrong unit from unusual kinetics, but the rate of decline can.
    """
    _, observed_g_per_l, predicted_g_per_l = expected.predict_for_population(tests)
    return {
        scale: np.logaddexp.reduce(-_compute_costs(observed_g_per_l - scale * predicted_g_per_l).sum(0))
        for scale in (CORRECT_SCALE, HALF_SCALE, DOUBLE_SCALE)
    }


def _compute_costs(residuals_g_per_l: Floats) -> Floats:
    """Return the negative log likelihood of each residual."""
    return (residuals_g_per_l / RESIDUAL_SD_G_PER_L) ** 2 / 2
