"""The standard measures of steering: reversals, entropy and high-frequency power."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from telemetry.jit import compile_cached
from telemetry.laps.lap import Floats, Lap
from telemetry.measures.registry import RATE_TOLERANCE, measure
from telemetry.measures.signals import apply_low_pass, concatenate_segments, get_segments, resample_to_period
from telemetry.measures.window import TIME_TOLERANCE_S, Window

FEATURE_GROUP = "steering"
SAMPLES_PER_CYCLE = 4  # at a filter's cut-off or a band's top; with fewer, the result is mostly aliasing

ENTROPY_PERIOD_S = 0.15
ENTROPY_EDGES = np.array([-5, -2.5, -1, -0.5, 0.5, 1, 2.5, 5])  # in units of alpha
ENTROPY_MIN_ERRORS = 20
MIN_ALPHA_DEG = 1e-6

HIGH_BAND_HZ = (0.3, 0.6)
HIGH_BAND_MIN_S = 30.0

# the taper costs more than the FFT, and most lengths recur
_get_hann_taper = lru_cache(maxsize=4)(np.hanning)


@measure("standard", "1/min", min_rate_hz=SAMPLES_PER_CYCLE * 0.6, feature_group=FEATURE_GROUP)
def reversal_rate_per_min(window: Window) -> float:
    """Large steering reversals: of more than 3 degrees, below 0.6 Hz (Markkula and Engström 2006)."""
    return _compute_reversal_rate_per_min(window, cutoff_hz=0.6, gap_deg=3.0)


@measure("standard", "1/min", min_rate_hz=SAMPLES_PER_CYCLE * 2.0, feature_group=FEATURE_GROUP)
def small_reversal_rate_per_min(window: Window) -> float:
    """Small steering reversals: of more than 0.1 degrees, below 2 Hz (Markkula and Engström 2006)."""
    return _compute_reversal_rate_per_min(window, cutoff_hz=2.0, gap_deg=0.1)


@measure("standard", "0 to 1", min_rate_hz=1 / ENTROPY_PERIOD_S, feature_group=FEATURE_GROUP)
def steering_entropy(window: Window) -> float:
    """How unpredictable the steering is at 150 ms, in nine bins scaled to the subject's own baseline laps
    (Nakayama et al. 1999). Missing without a baseline lap."""
    alpha_deg = window.baseline.summary(_compute_alpha_deg, window.lap.info)
    if alpha_deg is None or not alpha_deg > MIN_ALPHA_DEG:
        return math.nan
    errors_deg = _compute_prediction_errors_deg(window)
    if len(errors_deg) < ENTROPY_MIN_ERRORS:
        return math.nan
    counts = np.bincount(np.searchsorted(ENTROPY_EDGES * alpha_deg, errors_deg))
    probabilities = counts[counts > 0] / len(errors_deg)
    return float(np.sum(probabilities * np.log(1 / probabilities))) / math.log(len(ENTROPY_EDGES) + 1)


@measure("standard", "0 to 1", min_rate_hz=SAMPLES_PER_CYCLE * HIGH_BAND_HZ[1], feature_group=FEATURE_GROUP)
def high_frequency_steering(window: Window) -> float:
    """The share of the steering's power that lies from 0.3 to 0.6 Hz, in a Hann periodogram. Needs 30 s."""
    period_s, band_power, total_power = window.lap.sample_period_s, 0.0, 0.0
    for angle_deg in get_segments(window, "steering_deg"):
        # Uneven samples begin and end up to a period inside the window.
        if (len(angle_deg) + 2) * period_s < HIGH_BAND_MIN_S - TIME_TOLERANCE_S or np.ptp(angle_deg) == 0:
            continue
        tapered = (angle_deg - angle_deg.mean()) * _get_hann_taper(len(angle_deg))
        power = np.abs(np.fft.rfft(tapered)) ** 2 / len(angle_deg)
        low, high = (round(edge_hz * len(angle_deg) * period_s) for edge_hz in HIGH_BAND_HZ)
        band_power, total_power = band_power + power[low : high + 1].sum(), total_power + power[1:].sum()
    return band_power / total_power if total_power else math.nan


def _compute_reversal_rate_per_min(window: Window, cutoff_hz: float, gap_deg: float) -> float:
    period_s = window.lap.sample_period_s
    segments = get_segments(window, "steering_deg")
    # a shorter segment cannot contain a reversal
    min_length = 1 / (cutoff_hz * period_s) if len(segments) > 1 else 2
    segments = [segment for segment in segments if len(segment) > min_length]
    reversal_count = sum(
        _count_reversals(apply_low_pass(segment, cutoff_hz, period_s), gap_deg) for segment in segments
    )
    return (
        reversal_count * 60 / sum((len(segment) - 1) * period_s for segment in segments)
        if segments
        else math.nan
    )


@compile_cached()
def _count_reversals(angle_deg: Floats, gap_deg: float) -> int:
    count = 0
    for sign in (1.0, -1.0):
        reference_deg = sign * angle_deg[0]
        for row in range(1, len(angle_deg) - 1):
            previous_step = angle_deg[row] - angle_deg[row - 1]
            next_step = angle_deg[row + 1] - angle_deg[row]
            if previous_step == 0 or previous_step * next_step < 0:
                rise_deg = sign * angle_deg[row] - reference_deg
                count += rise_deg > gap_deg
                if rise_deg > gap_deg or rise_deg <= 0:
                    reference_deg = sign * angle_deg[row]
    return count


def _compute_prediction_errors_deg(window: Window) -> Floats:
    errors = []
    for segment in get_segments(window, "steering_deg"):
        angle = resample_to_period(segment, window.lap.sample_period_s, ENTROPY_PERIOD_S)
        errors.append(angle[3:] - (2.5 * angle[2:-1] - 2 * angle[1:-2] + 0.5 * angle[:-3]))
    return concatenate_segments(errors)


def _compute_alpha_deg(laps: Sequence[Lap]) -> float:
    """Return the 90th percentile of the absolute prediction errors in `laps`."""
    windows = [Window(lap, 0, lap.duration_s).resample() for lap in laps]
    usable_windows = [
        window
        for window in windows
        if window.get_channel_period_s("steering_deg") <= ENTROPY_PERIOD_S * RATE_TOLERANCE
    ]
    errors_deg = concatenate_segments([_compute_prediction_errors_deg(window) for window in usable_windows])
    return float(np.quantile(np.abs(errors_deg), 0.9)) if len(errors_deg) >= ENTROPY_MIN_ERRORS else math.nan
