"""Signal processing that measures share, compiled here because scipy.signal takes a second to import."""

import math

import numpy as np

from telemetry.jit import compile_cached
from telemetry.laps.lap import Floats, Lap
from telemetry.measures.resampling import CLIP, get_max_bridged_gap_s, interpolate_cubic
from telemetry.measures.window import TIME_TOLERANCE_S, Window

EDGE_SAMPLES = 9  # mirrored at each end before filtering, as scipy.signal.filtfilt does


def get_segments(window: Window, channel: str) -> list[Floats]:
    """Return `channel` at the lap's sample period, with short gaps interpolated and split at longer ones."""
    return window.shared(_split_channel, channel)


def _split_channel(window: Window, channel: str) -> list[Floats]:
    return split_segments(window, window[channel])


def split_segments(window: Window, values: Floats) -> list[Floats]:
    """Like `get_segments`, for any `values` that are aligned with the samples of `window`."""
    is_valid, period_s = ~np.isnan(values), window.lap.sample_period_s
    if not period_s or not is_valid.any():
        return []
    if is_valid.all():
        return [values]
    time_s, values = np.flatnonzero(is_valid) * period_s, values[is_valid]
    split_indices = np.flatnonzero(np.diff(time_s) > get_lap_max_bridged_gap_s(window.lap)) + 1
    return [
        _resample_linearly(times_s, segment, period_s)
        for times_s, segment in zip(
            np.split(time_s, split_indices), np.split(values, split_indices), strict=True
        )
    ]


def get_lap_max_bridged_gap_s(lap: Lap) -> float:
    return get_max_bridged_gap_s(lap.sample_period_s)


def _resample_linearly(time_s: Floats, values: Floats, period_s: float) -> Floats:
    count = int((time_s[-1] - time_s[0] + TIME_TOLERANCE_S) / period_s) + 1
    return np.interp(float(time_s[0]) + np.arange(count) * period_s, time_s, values)


def resample_to_period(values: Floats, period_s: float, target_period_s: float) -> Floats:
    """Resample `values` from `period_s` to `target_period_s`, keeping the time of the first sample."""
    stride = round(target_period_s / period_s)
    if math.isclose(stride * period_s, target_period_s, rel_tol=1e-9):
        return values[::stride]
    count = int(((len(values) - 1) * period_s + TIME_TOLERANCE_S) / target_period_s) + 1
    valid_indices = np.flatnonzero(~np.isnan(values))
    grid_s = np.arange(count, dtype=np.float64) * target_period_s
    time_s = valid_indices.astype(np.float64) * period_s
    return interpolate_cubic(grid_s, time_s, values[valid_indices], get_max_bridged_gap_s(period_s))


def count_samples(span_s: float, window: Window) -> int:
    """Return the whole number of sample periods nearest to `span_s`, and at least 1."""
    return max(1, round(span_s / (window.lap.sample_period_s or span_s)))


def concatenate_segments(segments: list[Floats]) -> Floats:
    return segments[0] if len(segments) == 1 else np.concatenate([np.empty(0), *segments])


def compute_sd(values: Floats) -> float:
    """Return the sample standard deviation, with N - 1."""
    if len(values) < 2:
        return math.nan
    deviations = values - values.sum() / len(values)
    return math.sqrt(np.square(deviations, out=deviations).sum() / (len(values) - 1))


def compute_within_clip_sd(window: Window, values: Floats) -> float:
    """Return the pooled standard deviation of the non-NaN `values`, about the mean of each clip."""
    is_valid = ~np.isnan(values)
    if CLIP not in window.lap.samples:
        return compute_sd(values if is_valid.all() else values[is_valid])
    _, clips, counts = np.unique(window[CLIP][is_valid], return_inverse=True, return_counts=True)
    deviations = values[is_valid] - (np.bincount(clips, values[is_valid]) / counts)[clips]
    degrees_of_freedom = len(deviations) - len(counts)
    return math.sqrt(deviations @ deviations / degrees_of_freedom) if degrees_of_freedom else math.nan


@compile_cached()
def apply_low_pass(values: Floats, cutoff_hz: float, period_s: float) -> Floats:
    """A second-order Butterworth filter, run forwards and backwards."""
    count, edge = len(values), min(EDGE_SAMPLES, len(values) - 1)
    padded = np.empty(count + 2 * edge)
    for row in range(count):
        padded[edge + row] = values[row]
    for row in range(1, edge + 1):
        padded[edge - row] = 2 * values[0] - values[row]
        padded[edge + count - 1 + row] = 2 * values[-1] - values[-1 - row]

    warped = math.tan(math.pi * cutoff_hz * period_s)
    scale = 1 + math.sqrt(2) * warped + warped**2
    gain = warped**2 / scale
    a1 = 2 * (warped**2 - 1) / scale
    a2 = 1 - 2 * math.sqrt(2) * warped / scale
    for direction in (1, -1):
        signal = padded[::direction]
        # subtracting the first value avoids a transient
        initial_value, state_1, state_2 = (
            signal[0],
            0.0,
            0.0,
        )
        for row in range(len(signal)):
            scaled_input = gain * (signal[row] - initial_value)
            output = scaled_input + state_1
            state_1, state_2 = 2 * scaled_input - a1 * output + state_2, scaled_input - a2 * output
            signal[row] = initial_value + output
    return padded[edge : edge + count]
