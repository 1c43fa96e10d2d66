"""Classical (inverse) calibration: map a score to the interval of labels that are consistent with it.

On held-out subjects, score = intercept + slope * label + noise. The noise has a persistent per-subject
component, which grows with the label because sensitivity to a dose varies, and an independent per-window
component, which averages out. The interval contains every label that the score does not reject. So it does
not depend on the study's label distribution, and it widens as the slope approaches zero.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, stdtr, stdtrit

from models.data.dataset import Dataset, Indices, compute_group_indices
from models.data.target import DECISION_THRESHOLD, Target
from models.learners.posterior_calibration import fit_line
from telemetry.laps.lap import Floats

CONFIDENCE = 0.8  # of the interval
MAX_FALSE_ALARM_RATE = 0.05  # for any interval width
GRID_STEPS = 400  # across the training range
MAX_LAG = 15  # noise autocovariance up to this lag, within a visit and track, counts as persistent
MAX_QUADRATIC_FRACTION = 0.75  # of persistent variance, so a few stable sober subjects cannot zero it
MAX_BOUND_DISTANCE = 0.3  # from a displayed estimate, as a fraction of the training range


class IntervalEstimate(NamedTuple):
    """NaN marks an estimate that is too uncertain, or a bound outside the training range."""

    estimate: float
    low: float
    high: float
    probability_over: float
    over_threshold: float


@dataclass(frozen=True)
class IntervalCalibration:
    """The line and the variances are functions of the offset, `label - lowest`."""

    lowest: float
    highest: float
    intercept: float
    slope: float
    lasting_variance: tuple[float, float, float]  # quadratic in the offset; includes the fit's error
    window_variance: float
    degrees_of_freedom: int

    @classmethod
    def fit(cls, scores: Floats, dataset: Dataset, target: Target) -> Self:
        """`scores` must be out-of-fold by subject."""
        truth, subjects = target.get_truth(dataset.labels), dataset.subject_indices
        lowest = target.minimum if math.isfinite(target.minimum) else float(truth.min())
        offsets = truth - lowest
        intercept, slope = fit_line(offsets, scores)
        covariance = _estimate_line_covariance(offsets, scores, subjects)
        residuals = scores - intercept - slope * offsets
        constant_variance, quadratic_variance = _estimate_persistent_variance(
            residuals, offsets, compute_group_indices(dataset.visit_indices, dataset.tracks)
        )
        window_variance = max(
            float(residuals.var() - constant_variance - quadratic_variance * np.mean(offsets**2)), 1e-12
        )
        (intercept_variance, cross_covariance), (_, slope_variance) = covariance.tolist()
        persistent_variance = (
            constant_variance + intercept_variance,
            2 * cross_covariance,
            quadratic_variance + slope_variance,
        )
        degrees_of_freedom = max(int(subjects.max()) - 1, 1)
        return cls(
            lowest,
            float(truth.max()),
            intercept,
            slope,
            persistent_variance,
            window_variance,
            degrees_of_freedom,
        )

    def __post_init__(self) -> None:
        if not (self.highest > self.lowest and self.window_variance >= 0 and self.degrees_of_freedom > 0):
            raise ValueError(
                "Expected highest > lowest, window_variance >= 0 and degrees_of_freedom > 0, "
                f"got highest={self.highest}, lowest={self.lowest}, "
                f"window_variance={self.window_variance}, degrees_of_freedom={self.degrees_of_freedom}."
            )

    def estimate_interval(self, score: float, window_count: float, target: Target) -> IntervalEstimate:
        """`score` is averaged over `window_count` effective windows."""
        if self.slope <= 0:
            low = self.lowest if self._has_lower_bound(target) else math.nan
            return IntervalEstimate(math.nan, low, math.nan, math.nan, math.nan)
        if target.classifies:
            return self._classify_score(score, window_count)
        if self._has_lower_bound(target):
            score = max(score, self.intercept)  # a score below the sober mean must not narrow the interval
        low, high = self._compute_bounds(score, window_count)
        if math.isnan(low) and self._has_lower_bound(target):
            low = self.lowest
        point_estimate = min(max(self.lowest + (score - self.intercept) / self.slope, low), high)
        # Check each bound separately, since truncation at zero makes an interval misleadingly narrow.
        max_distance = MAX_BOUND_DISTANCE * (self.highest - self.lowest)
        estimate = (
            point_estimate
            if high - point_estimate <= max_distance and point_estimate - low <= max_distance
            else math.nan
        )
        if target.limit is None:
            return IntervalEstimate(estimate, low, high, math.nan, math.nan)
        confidence = stdtr(
            self.degrees_of_freedom, self._compute_z_scores(score, target.limit - self.lowest, window_count)
        )
        is_over = (
            low > target.limit
            and self._compute_z_scores(score, 0.0, window_count) > self._alarm_critical_value
        )
        return IntervalEstimate(
            estimate, low, high, float(confidence), _encode_decision(bool(is_over), high < target.limit)
        )

    def _compute_bounds(self, score: float, window_count: float) -> tuple[float, float]:
        z_scores = self._compute_z_scores(score, self._offset_grid, window_count)
        labels = self._offset_grid + self.lowest
        (above_low,), (below_high,) = (
            np.nonzero(z_scores <= self._critical_value),
            np.nonzero(z_scores >= -self._critical_value),
        )
        first, last = above_low.min(initial=GRID_STEPS), below_high.max(initial=0)
        low = float(labels[min(first, last)]) if first > 0 else math.nan
        return low, float(labels[max(first, last)]) if last < GRID_STEPS else math.nan

    def _classify_score(self, score: float, window_count: float) -> IntervalEstimate:
        """The probability uses a prior of 0.5, not the study's class frequency."""
        negative_z, positive_z = self._compute_z_scores(score, np.array([0.0, 1.0]), window_count)
        probability = float(
            expit(
                self.slope
                * (score - self.intercept - self.slope / 2)
                / self._compute_variance(DECISION_THRESHOLD, window_count)
            )
        )
        critical_value = self._alarm_critical_value
        decision = _encode_decision(
            probability > DECISION_THRESHOLD and negative_z > critical_value,
            probability < DECISION_THRESHOLD and positive_z < -critical_value,
        )
        return IntervalEstimate(probability, math.nan, math.nan, probability, decision)

    def _compute_z_scores(self, score: float, offsets: Floats | float, window_count: float) -> Floats:
        """Return `score` minus the expected score at each of `offsets`, in standard deviations."""
        z_scores: Floats = (score - self.intercept - self.slope * offsets) / np.sqrt(
            self._compute_variance(offsets, window_count)
        )
        return z_scores

    def _compute_variance(self, offsets: Floats | float, window_count: float) -> Floats:
        constant, linear, quadratic = self.lasting_variance
        persistent = constant + (linear + quadratic * offsets) * offsets
        variance: Floats = np.maximum(persistent, 1e-12) + self.window_variance / window_count
        return variance

    def _has_lower_bound(self, target: Target) -> bool:
        return self.lowest == target.minimum and not target.classifies

    @cached_property
    def _offset_grid(self) -> Floats:
        return np.linspace(0, self.highest - self.lowest, GRID_STEPS + 1)

    @cached_property
    def _critical_value(self) -> float:
        return float(stdtrit(self.degrees_of_freedom, (1 + CONFIDENCE) / 2))

    @cached_property
    def _alarm_critical_value(self) -> float:
        return float(stdtrit(self.degrees_of_freedom, 1 - MAX_FALSE_ALARM_RATE))


def _encode_decision(is_over: bool, is_under: bool) -> float:
    return 1.0 if is_over else 0.0 if is_under else math.nan


def _estimate_line_covariance(offsets: Floats, scores: Floats, subjects: Indices) -> Floats:
    """Return the covariance of the intercept and the slope, from a jackknife over subjects."""
    count, offset_sum, square_sum, score_sum, product_sum = (
        np.bincount(subjects, values)
        for values in (np.ones(len(offsets)), offsets, offsets**2, scores, offsets * scores)
    )
    normal = np.array([[count, offset_sum], [offset_sum, square_sum]]).T
    moments = np.array([[score_sum, product_sum]]).T
    jackknife_lines = (np.linalg.pinv(normal.sum(0) - normal) @ (moments.sum(0) - moments))[..., 0]
    return (len(count) - 1) * np.cov(jackknife_lines.T, ddof=0)


def _estimate_persistent_variance(residuals: Floats, offsets: Floats, drives: Indices) -> tuple[float, float]:
    """Return the constant and quadratic terms of persistent variance, from autocovariance within drives."""
    order = np.argsort(drives, kind="stable")
    earlier = np.concatenate([order[:-lag] for lag in range(1, MAX_LAG + 1)])
    later = np.concatenate([order[lag:] for lag in range(1, MAX_LAG + 1)])
    is_pair = drives[earlier] == drives[later]
    if not is_pair.any():
        return float(residuals.var()), 0.0
    products, squares = ((values[earlier] * values[later])[is_pair] for values in (residuals, offsets))
    total = float(np.clip(products.mean(), 0, residuals.var()))
    if not squares.var():
        return total, 0.0
    quadratic = np.mean(products * (squares - squares.mean())) / squares.var()
    quadratic = float(np.clip(quadratic, 0, MAX_QUADRATIC_FRACTION * total / squares.mean()))
    return total - quadratic * float(squares.mean()), quadratic
