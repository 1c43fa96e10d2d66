"""A quasi-Poisson mixed model of event rates, by penalised quasi-likelihood (Breslow and Clayton 1993)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from models.effects.inference import CoefficientEstimate, FTest
from models.effects.mixed_model import MixedModel, VarianceLevel
from telemetry.laps.lap import Floats

# Spread over the drives by their duration, so that a treatment or period with no event has a finite log rate.
PRIOR_EVENTS = 1.0
MAX_ITERATIONS, TOLERANCE = 50, 1e-4


class CountModel(MixedModel):
    """Coefficients are log rates. No result is more precise than independent Poisson counts would give."""

    def __init__(
        self, rates: Floats, exposures: Floats, columns: Floats, levels: Sequence[VarianceLevel]
    ) -> None:
        rates = rates + PRIOR_EVENTS / exposures.sum()
        log_rates = np.log((rates + np.average(rates, weights=exposures)) / 2)
        for _ in range(MAX_ITERATIONS):
            expected_counts = exposures * np.exp(log_rates)
            working_values = log_rates + rates / np.exp(log_rates) - 1
            super().__init__(working_values, columns, levels, np.zeros(len(rates), int), expected_counts)
            previous, log_rates = log_rates, sum(self.predict_intercepts(), columns @ self.coefficients)
            if np.abs(log_rates - previous).max() < TOLERANCE:
                break
        self._poisson_covariance = np.linalg.inv(columns.T * expected_counts @ columns)

    def estimate_contrast(self, weights: Floats) -> CoefficientEstimate:
        estimate = super().estimate_contrast(weights)
        poisson_error = float(np.sqrt(weights @ self._poisson_covariance @ weights))
        return replace(estimate, standard_error=max(estimate.standard_error, poisson_error))

    def test_contrasts(self, weights: Floats) -> FTest:
        test, values = super().test_contrasts(weights), weights @ self.coefficients
        poisson_f = (
            values @ np.linalg.solve(weights @ self._poisson_covariance @ weights.T, values) / len(values)
        )
        return replace(test, f=min(test.f, float(poisson_f)))
