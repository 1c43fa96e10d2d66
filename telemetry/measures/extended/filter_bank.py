"""The amplitude of each signal in eight frequency bands from 0.1 to 1.6 Hz, with no hand-picked features.

The filters are the four cosines of five samples that sum to zero, with the samples a second or a quarter of a
second apart. Each filter's absolute output is summarised by its mean and its 30th and 90th percentiles.
"""

import math

import numpy as np

from telemetry.jit import compile_cached
from telemetry.laps.lap import Floats
from telemetry.measures.registry import measure
from telemetry.measures.signals import get_segments, resample_to_period
from telemetry.measures.window import Window

FEATURE_GROUP = "filter_bank"
TAPS = 5
SPACINGS_S = (1.0, 0.25)
STEPS_S = (0.25, 0.5, 1.0)  # output periods; the one nearest to the sample period is used
FILTERS = math.sqrt(2 / TAPS) * np.cos(np.pi * np.outer(np.arange(1, TAPS), np.arange(TAPS) + 0.5) / TAPS)
QUIET_QUANTILE, BUSY_QUANTILE = 0.3, 0.9
STATISTICS = {"mean": "Mean", "quiet": "30th percentile of the", "busy": "90th percentile of the"}
SIGNALS = {  # name: channel, unit
    "steering": ("steering_deg", "deg"),
    "lane": ("lane_offset_m", "m"),
    "speed": ("speed_mps", "m/s"),
    "throttle": ("throttle", "pedal"),
}


def _compute_bands(window: Window, channel: str, spacing_s: float) -> list[list[float]]:
    """Return a table with a row for each filter and a column for each of STATISTICS."""
    step_s, segments = window.shared(_downsample_segments, channel)
    outputs = [_apply_filters(segment, round(spacing_s / step_s)) for segment in segments]
    magnitudes = outputs[0] if len(outputs) == 1 else np.hstack([np.empty((len(FILTERS), 0)), *outputs])
    magnitudes.sort()
    bands: list[list[float]] = _summarise_outputs(magnitudes).tolist()
    return bands


def _downsample_segments(window: Window, channel: str) -> tuple[float, list[Floats]]:
    period_s = window.lap.sample_period_s
    step_s = min(STEPS_S, key=lambda step_s: abs(step_s - period_s))
    return step_s, [
        np.ascontiguousarray(resample_to_period(segment, period_s, step_s))
        for segment in get_segments(window, channel)
    ]


@compile_cached()
def _apply_filters(values: Floats, lag: int) -> Floats:
    """Return each filter's absolute output. Subtracting the first tap makes it exactly 0 for a constant."""
    outputs = np.zeros((len(FILTERS), max(0, len(values) - (TAPS - 1) * lag)))
    for band in range(len(FILTERS)):
        for first in range(outputs.shape[1]):
            for tap in range(1, TAPS):
                outputs[band, first] += FILTERS[band, tap] * (values[first + tap * lag] - values[first])
    return np.abs(outputs)


@compile_cached()
def _summarise_outputs(sorted_magnitudes: Floats) -> Floats:
    table, count = np.full((len(sorted_magnitudes), 3), np.nan), sorted_magnitudes.shape[1]
    for band in range(len(sorted_magnitudes) if count > 1 else 0):
        magnitudes = sorted_magnitudes[band]
        table[band, 0] = magnitudes.sum() / count
        table[band, 1], table[band, 2] = (
            magnitudes[int(QUIET_QUANTILE * count)],
            magnitudes[int(BUSY_QUANTILE * count)],
        )
    return table


def _register_band(signal: str, band: int, column: int, statistic: str) -> None:
    (channel, unit), spacing_s = SIGNALS[signal], SPACINGS_S[band // len(FILTERS)]
    row = band % len(FILTERS)
    centre_hz = (row + 1) / (2 * TAPS * spacing_s)

    def compute(window: Window) -> float:
        return window.shared(_compute_bands, channel, spacing_s)[row][column]

    compute.__name__ = f"{signal}_band{band + 1}_{statistic}"
    compute.__doc__ = (
        f"{STATISTICS[statistic]} size of {signal} near {centre_hz:g} Hz, from samples {spacing_s:g} s apart."
    )
    measure("bank", unit, needs=(channel,), min_rate_hz=1 / spacing_s, feature_group=FEATURE_GROUP)(compute)


for _signal in SIGNALS:
    for _band in range(len(SPACINGS_S) * len(FILTERS)):
        for _column, _statistic in enumerate(STATISTICS):
            _register_band(_signal, _band, _column, _statistic)
