"""Measures of discrete steering adjustments (Markkula et al. 2018) and the intervals between them."""

import math
from typing import NamedTuple

import numpy as np

from telemetry.jit import compile_cached
from telemetry.laps.lap import Floats
from telemetry.measures.extended.downsampling import downsample_window
from telemetry.measures.registry import measure
from telemetry.measures.window import Window

FEATURE_GROUP = "adjustments"
SMOOTHING_S = 0.1
MIN_PEAK_DEG_PER_S = 1.0
MIN_RATE_HZ = 20.0
DERIVATIVE_MIN_RATE_HZ = 9.0
DERIVATIVE_PERIOD_TOLERANCE = 0.2  # differencing amplifies interpolation error, so prefer recorded samples
MIN_COUNT = 4
HOLD_S, HOLD_DEG = 0.5, 0.2


class AdjustmentSummary(NamedTuple):
    per_s: float = math.nan
    peak_deg_per_s: float = math.nan
    wait_s: float = math.nan
    waited_error_deg: float = math.nan


def _summarise_adjustments(window: Window) -> AdjustmentSummary:
    """Summarise the adjustments in `window`. An adjustment is a peak in the steering speed."""
    period_s = window.lap.sample_period_s
    peak_rows, peaks = _find_speed_peaks(
        np.ascontiguousarray(window["steering_deg"]), round(SMOOTHING_S / period_s), period_s
    )
    per_s = len(peak_rows) / (window.recorded_s or math.nan)
    if len(peak_rows) < MIN_COUNT:
        return AdjustmentSummary(per_s)
    intervals_s, peaks = np.diff(peak_rows) * period_s, peaks[1:]
    rms_peak = math.sqrt(peaks @ peaks / len(peaks))
    wait_s, waited_error_deg = np.exp(np.log([intervals_s, peaks * intervals_s]).mean(1)).tolist()
    return AdjustmentSummary(per_s, rms_peak, wait_s, waited_error_deg)


@compile_cached()
def _find_speed_peaks(angle_deg: Floats, lag: int, period_s: float) -> tuple[Floats, Floats]:
    """Return the row and height of each speed peak, with hysteresis of a factor of 1.5 on each side."""
    rows, peaks = [0.0][:0], [0.0][:0]
    peak, peak_row, trough, is_rising = 0.0, 0, 0.0, True
    for row in range(lag, len(angle_deg)):
        speed = abs(angle_deg[row] - angle_deg[row - lag]) / (lag * period_s)
        if not is_rising:
            trough = min(trough, speed)
            is_rising, peak = speed > 1.5 * trough + MIN_PEAK_DEG_PER_S / 2, 0.0
        elif speed > peak:
            peak, peak_row = speed, row
        elif peak >= MIN_PEAK_DEG_PER_S and speed < peak / 1.5:
            rows.append(float(peak_row))
            peaks.append(peak)
            is_rising, trough = False, speed
    return np.array(rows), np.array(peaks)


@measure("extended", "1/s", min_rate_hz=MIN_RATE_HZ, feature_group=FEATURE_GROUP)
def adjustments_per_s(window: Window) -> float:
    """Separate steering movements a second: peaks in the wheel's speed of 1 degree a second or more."""
    return window.shared(_summarise_adjustments).per_s


@measure("extended", "deg/s", min_rate_hz=MIN_RATE_HZ, feature_group=FEATURE_GROUP)
def adjustment_peak_deg_per_s(window: Window) -> float:
    """RMS of the peak wheel speed of each movement."""
    return window.shared(_summarise_adjustments).peak_deg_per_s


@measure("extended", "s", min_rate_hz=MIN_RATE_HZ, feature_group=FEATURE_GROUP)
def adjustment_wait_s(window: Window) -> float:
    """Geometric mean of the time from one movement to the next."""
    return window.shared(_summarise_adjustments).wait_s


@measure("extended", "deg", min_rate_hz=MIN_RATE_HZ, feature_group=FEATURE_GROUP)
def tolerated_error_deg(window: Window) -> float:
    """Geometric mean of each movement's peak speed times the wait before it: the error let build up."""
    return window.shared(_summarise_adjustments).waited_error_deg


@measure("extended", "share", feature_group=FEATURE_GROUP)
def steering_hold_share(window: Window) -> float:
    """Share of half-seconds (of samples, in a slower recording) in which the wheel moves under 0.2 deg."""
    downsampled = downsample_window(window)
    angle_deg, lag = downsampled("steering_deg"), downsampled.count_samples(HOLD_S)
    changes_deg = np.abs(angle_deg[lag:] - angle_deg[:-lag])
    valid_count = np.count_nonzero(~np.isnan(changes_deg))
    return np.count_nonzero(changes_deg < HOLD_DEG) / valid_count if valid_count else math.nan


@measure("extended", "deg/s^2", min_rate_hz=DERIVATIVE_MIN_RATE_HZ, feature_group=FEATURE_GROUP)
def steering_acceleration_deg_per_s2(window: Window) -> float:
    """Mean size of the wheel's acceleration, at 10 Hz. Bends ask for little, so it is the driver's."""
    return _compute_mean_derivative(window, 2)


@measure("extended", "deg/s^3", min_rate_hz=DERIVATIVE_MIN_RATE_HZ, feature_group=FEATURE_GROUP)
def steering_jerk_deg_per_s3(window: Window) -> float:
    """Mean size of the rate of change of the wheel's acceleration, at 10 Hz."""
    return _compute_mean_derivative(window, 3)


def _compute_mean_derivative(window: Window, order: int) -> float:
    downsampled = downsample_window(window, DERIVATIVE_PERIOD_TOLERANCE)
    magnitudes = np.abs(np.diff(downsampled("steering_deg"), order))
    valid_magnitudes = magnitudes[~np.isnan(magnitudes)]
    return float(valid_magnitudes.mean()) / downsampled.period_s**order if len(valid_magnitudes) else math.nan
