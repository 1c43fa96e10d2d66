"""Statistical inference: t confidence intervals, t-tests, F-tests and Holm's correction."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import fdtrc, stdtr, stdtrit

from telemetry.laps.lap import Floats

ALPHA = 0.05


@dataclass(frozen=True)
class CoefficientEstimate:
    """A coefficient with its standard error. The confidence interval and test use Student's t."""

    value: float
    standard_error: float
    df: float

    def compute_interval(self, confidence: float = 1 - ALPHA) -> tuple[float, float]:
        half_width = float(stdtrit(self.df, (1 + confidence) / 2)) * self.standard_error
        return self.value - half_width, self.value + half_width

    @property
    def p(self) -> float:
        """The two-sided p-value."""
        if not self.standard_error:
            return 0.0 if self.value else 1.0
        return 2 * float(stdtr(self.df, -math.fabs(self.value) / self.standard_error))

    def get_statistics(self) -> dict[str, float]:
        low, high = self.compute_interval()
        return {"standard_error": self.standard_error, "df": self.df, "low": low, "high": high, "p": self.p}


@dataclass(frozen=True)
class FTest:
    f: float
    numerator_df: int
    df: float

    @property
    def p(self) -> float:
        return float(fdtrc(self.numerator_df, self.df, self.f))


def adjust_p_values(p_values: ArrayLike) -> Floats:
    """Return `p_values` adjusted for multiple comparisons by Holm's method, along the last axis."""
    unadjusted = np.asarray(p_values, float)
    order = np.argsort(unadjusted)
    scaled = np.take_along_axis(unadjusted, order, -1) * np.arange(order.shape[-1], 0, -1)
    return np.take_along_axis(np.maximum.accumulate(scaled, -1), np.argsort(order), -1).clip(max=1)
