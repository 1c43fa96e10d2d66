"""Map a network's score to a posterior over the label, fitted on out-of-fold scores.

The model is score = intercept + slope * truth + noise. The noise has a persistent per-subject component, and
an independent per-window component that averages out. Bayes' rule weights each training label by the
likelihood of the score.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from telemetry.laps.lap import Floats

MAX_LEVELS = 200
MAX_LAG = 12  # a subject's noise autocovariance up to this lag counts as persistent


def fit_line(truth: Floats, scores: Floats, min_slope: float = -np.inf) -> tuple[float, float]:
    """Return the least-squares intercept and slope of `scores` on `truth`."""
    centred = truth - truth.mean()
    slope = max(min_slope, float(centred @ scores / (centred @ centred or 1)))
    return float(scores.mean() - slope * truth.mean()), slope


class Posterior(NamedTuple):
    """`weights` has one row per score, with the probability of each of `levels`."""

    levels: Floats
    weights: Floats

    def compute_median(self) -> Floats:
        """The estimate that minimises the mean absolute error."""
        medians: Floats = self.levels[(self.weights.cumsum(1) < 0.5).sum(1)]
        return medians

    def compute_mean(self) -> Floats:
        return self.weights @ self.levels


@dataclass(frozen=True)
class PosteriorCalibration:
    levels: list[float]  # evenly spaced quantiles of the training labels
    intercept: float
    slope: float
    persistent_variance: float
    window_variance: float

    @classmethod
    def fit(cls, scores: Floats, truth: Floats, subjects: NDArray[np.intp]) -> Self:
        """Rows must be in chronological order, and `scores` must be out-of-fold by subject."""
        intercept, slope = fit_line(truth, scores, min_slope=0.0)
        residuals = scores - intercept - slope * truth
        variance, product_sum, pair_count = float(residuals.var()) + 1e-12, 0.0, 0
        for lag in range(1, MAX_LAG + 1):
            is_same_subject = subjects[lag:] == subjects[:-lag]
            product_sum = product_sum + float((residuals[lag:] * residuals[:-lag]) @ is_same_subject)
            pair_count = pair_count + int(is_same_subject.sum())
        persistent = min(max(product_sum / max(pair_count, 1), 0.0), variance)
        level_count = min(len(truth), MAX_LEVELS)
        levels = np.sort(truth)[((np.arange(level_count) + 0.5) * len(truth) / level_count).astype(int)]
        return cls(levels.tolist(), intercept, slope, persistent, variance - persistent)

    def compute_posterior(self, scores: Floats) -> Posterior:
        """Each of `scores` comes from one window."""
        levels = np.array(self.levels)
        variance = self.persistent_variance + self.window_variance
        negative_log_likelihood = (scores[:, None] - self.intercept - self.slope * levels) ** 2 / (
            2 * variance
        )
        weights = np.exp(negative_log_likelihood.min(1, keepdims=True) - negative_log_likelihood)
        return Posterior(levels, weights / weights.sum(1, keepdims=True))
