"""Downsample a window to 10 Hz, which covers the bandwidth of manual control at a twelfth of the cost."""

from typing import NamedTuple

import numpy as np

from telemetry.laps.lap import Floats
from telemetry.measures.signals import resample_to_period
from telemetry.measures.window import Window

COARSE_PERIOD_S = 0.1


class DownsampledWindow(NamedTuple):
    window: Window
    period_s: float

    def __call__(self, channel: str) -> Floats:
        return self._downsample(self.window[channel])

    @property
    def time_s(self) -> Floats:
        return self._downsample(self.window.time_s)

    def _downsample(self, values: Floats) -> Floats:
        source_period_s = self.window.lap.sample_period_s or self.period_s
        return np.ascontiguousarray(resample_to_period(values, source_period_s, self.period_s))

    def count_samples(self, seconds: float) -> int:
        return max(1, round(seconds / self.period_s))


def downsample_window(window: Window, period_tolerance: float = 0.01) -> DownsampledWindow:
    """Downsample `window`, by decimation if that gives 10 Hz to within the relative `period_tolerance`.

    Otherwise the samples are interpolated. A recording slower than 10 Hz keeps its own rate.
    """
    source_period_s = window.lap.sample_period_s or COARSE_PERIOD_S
    period_s = max(1, round(COARSE_PERIOD_S / source_period_s - 1e-6)) * source_period_s
    is_within_tolerance = abs(period_s / COARSE_PERIOD_S - 1) <= period_tolerance + 1e-6
    return DownsampledWindow(
        window, period_s if is_within_tolerance else max(source_period_s, COARSE_PERIOD_S)
    )


def solve_least_squares(regressors: Floats, values: Floats) -> Floats:
    """Return one coefficient per row of `regressors`. A tiny ridge handles constant or duplicate rows."""
    gram = regressors @ regressors.T
    gram.flat[:: len(gram) + 1] = gram.diagonal() * (1 + 1e-9) + 1e-18
    return np.linalg.solve(gram, regressors @ values).astype(float)
