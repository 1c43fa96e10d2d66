"""95% confidence intervals from a bootstrap over subjects, since a subject's laps are not independent."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, stdtrit

from models.evaluation.metrics import count_outranked
from telemetry.laps.lap import Floats

RESAMPLE_COUNT = 2000
CONFIDENCE = 0.95


class BootstrapInterval(NamedTuple):
    value: float
    low: float
    high: float


class SubjectBootstrap:
    """Compute each statistic as an array: index 0 for the original sample, then one value per resample.

    All statistics share the same resamples, so the difference of two arrays is a paired comparison.
    """

    def __init__(self, subjects: NDArray[np.str_], seed: int) -> None:
        names, self._subject_indices = np.unique(subjects, return_inverse=True)
        self._subject_count = subject_count = len(names)
        draw_counts = np.random.default_rng(seed).multinomial(
            subject_count, np.full(subject_count, 1 / subject_count), RESAMPLE_COUNT
        )
        self._draw_counts = np.vstack([np.ones(subject_count), draw_counts])

    def compute_mean(self, values: Floats | NDArray[np.bool_]) -> Floats:
        return _divide_or_nan(self._sum_resamples(values), self._sum_resamples(np.ones(len(values))))

    def compute_auroc(self, truth: Floats, predicted: Floats) -> Floats:
        is_positive = truth == 1
        positives, positive_subjects = predicted[is_positive], self._subject_indices[is_positive]
        wins = [
            np.bincount(
                positive_subjects,
                count_outranked(positives, predicted[~is_positive & is_subject]),
                self._subject_count,
            )
            for is_subject in (self._subject_indices == subject for subject in range(self._subject_count))
        ]
        total_wins = (self._draw_counts @ np.array(wins) * self._draw_counts).sum(1)
        return _divide_or_nan(
            total_wins, self._sum_resamples(is_positive) * self._sum_resamples(~is_positive)
        )

    def compute_primary_metric(self, truth: Floats, predicted: Floats, classifies: bool) -> Floats:
        return (
            self.compute_auroc(truth, predicted)
            if classifies
            else self.compute_mean(np.abs(predicted - truth))
        )

    def compute_interval(self, statistic: Floats) -> BootstrapInterval:
        """Return the percentile interval, widened by Student's t: it is otherwise too narrow for small n."""
        resampled = statistic[1:][np.isfinite(statistic[1:])]
        if self._subject_count < 2 or not len(resampled):
            return BootstrapInterval(float(statistic[0]), math.nan, math.nan)
        degrees_of_freedom = self._subject_count - 1
        tail = ndtr(
            math.sqrt(self._subject_count / degrees_of_freedom)
            * stdtrit(degrees_of_freedom, (1 - CONFIDENCE) / 2)
        )
        return BootstrapInterval(float(statistic[0]), *np.quantile(resampled, [tail, 1 - tail]).tolist())

    def _sum_resamples(self, values: Floats | NDArray[np.bool_]) -> Floats:
        sums: Floats = self._draw_counts @ np.bincount(self._subject_indices, values, self._subject_count)
        return sums


def _divide_or_nan(numerator: Floats, denominator: Floats) -> Floats:
    return numerator / np.where(denominator > 0, denominator, np.nan)
