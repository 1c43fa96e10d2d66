"""The standard measures of lane keeping."""

import math

import numpy as np
from numpy.typing import NDArray

from telemetry.jit import compile_cached
from telemetry.laps.lap import Floats
from telemetry.measures.registry import measure
from telemetry.measures.signals import (
    compute_within_clip_sd,
    concatenate_segments,
    count_samples,
    split_segments,
)
from telemetry.measures.window import TIME_TOLERANCE_S, Window

FEATURE_GROUP = "lane"
REQUIRED_CHANNELS = ("lane_offset_m",)
STANDSTILL_MPS = 1.0
RESCUE = 2  # in the contact channel
LAUNCH_S = 5.0
CROSSING_MIN_RATE_HZ = 5.0
CROSSING_STEP_S = 0.1  # differences between neighbouring samples would be mostly rounding
MAX_CROSSING_S = 20.0
DEPARTURE_LOOK_BACK_S = 5.0


@measure("standard", "m", needs=REQUIRED_CHANNELS, feature_group=FEATURE_GROUP)
def sdlp_m(window: Window) -> float:
    """Standard deviation of lateral position: of the vehicle's centre, about the window's own mean, with
    N - 1. Lane changes, standstills, rescues and the 5 s after a halt are left out."""
    return compute_within_clip_sd(window, window.shared(_mask_launch_offsets_m))


@measure("standard", "count", needs=REQUIRED_CHANNELS, is_count=True, feature_group=FEATURE_GROUP)
def lane_departures(window: Window) -> float:
    """Times that a side of the vehicle goes from inside the lane to beyond a line."""
    margin_m = _compute_lane_margin_m(window)
    if margin_m is None:
        return math.nan
    lookback_window = Window(window.lap, window.start_s - DEPARTURE_LOOK_BACK_S, window.end_s)
    is_valid = ~np.isnan(lookback_window["lane_offset_m"])
    is_outside = np.abs(lookback_window["lane_offset_m"][is_valid]) > margin_m
    onsets_s = lookback_window.time_s[is_valid][1:][is_outside[1:] & ~is_outside[:-1]]
    return int(np.count_nonzero(onsets_s >= window.start_s - TIME_TOLERANCE_S))


@measure(
    "standard", "s", needs=REQUIRED_CHANNELS, min_rate_hz=CROSSING_MIN_RATE_HZ, feature_group=FEATURE_GROUP
)
def tlc_min_s(window: Window) -> float:
    """The least time to line crossing, at steady lateral acceleration: 0 if the vehicle was over a line,
    and at most 20."""
    times_s = window.shared(_compute_tlc_s)
    return min(float(times_s.min()), MAX_CROSSING_S) if len(times_s) else math.nan


@measure(
    "standard", "s", needs=REQUIRED_CHANNELS, min_rate_hz=CROSSING_MIN_RATE_HZ, feature_group=FEATURE_GROUP
)
def tlc_mean_s(window: Window) -> float:
    """The mean of the times to line crossing that are 20 s or less, or 20 if none is."""
    times_s = window.shared(_compute_tlc_s)
    if not len(times_s):
        return math.nan
    short_times_s = times_s[times_s <= MAX_CROSSING_S]
    return float(short_times_s.mean()) if len(short_times_s) else MAX_CROSSING_S


def _mask_launch_offsets_m(window: Window) -> Floats:
    return np.where(window.shared(is_launching), np.nan, window["lane_offset_m"])


def is_launching(window: Window) -> NDArray[np.bool_]:
    """Return a mask of the samples in a standstill, a rescue, or the LAUNCH_S after either."""
    lookback_window = Window(window.lap, window.start_s - LAUNCH_S, window.end_s)
    is_halted = np.zeros(len(lookback_window.time_s), bool)
    if "speed_mps" in window.lap.samples:
        is_halted |= lookback_window["speed_mps"] < STANDSTILL_MPS
    if "contact" in window.lap.samples:
        is_halted |= lookback_window["contact"] == RESCUE
    if not is_halted.any():
        return np.zeros(len(window.time_s), bool)
    since_halt_s = lookback_window.time_s - np.maximum.accumulate(
        np.where(is_halted, lookback_window.time_s, -np.inf)
    )
    return since_halt_s[window.rows.start - lookback_window.rows.start :] < LAUNCH_S - TIME_TOLERANCE_S


def _compute_lane_margin_m(window: Window) -> float | None:
    """Return the lane offset at which a side of the vehicle touches a line, or None without the widths."""
    road = window.lap.info.road
    return (
        (road.lane_width_m - road.vehicle_width_m) / 2 if road.lane_width_m and road.vehicle_width_m else None
    )


def _compute_tlc_s(window: Window) -> Floats:
    margin_m, step = _compute_lane_margin_m(window), count_samples(CROSSING_STEP_S, window)
    if margin_m is None:
        return np.empty(0)
    segments = split_segments(window, window.shared(_mask_launch_offsets_m))
    return concatenate_segments(
        [
            _compute_segment_tlc_s(segment, margin_m, step, step * window.lap.sample_period_s)
            for segment in segments
        ]
    )


@compile_cached()
def _compute_segment_tlc_s(offset_m: Floats, margin_m: float, step: int, step_s: float) -> Floats:
    times_s = np.empty(max(0, len(offset_m) - 2 * step))
    for row in range(len(times_s)):
        previous_m, current_m, next_m = offset_m[row], offset_m[row + step], offset_m[row + 2 * step]
        velocity = (next_m - previous_m) / (2 * step_s)
        acceleration = (next_m - 2 * current_m + previous_m) / step_s**2
        times_s[row] = 0.0 if abs(current_m) >= margin_m else np.inf
        for side in (1.0, -1.0):
            distance_m = margin_m - side * current_m
            discriminant = velocity**2 + 2 * side * acceleration * distance_m
            if distance_m > 0 and discriminant >= 0:
                # The first positive root, in a form that also holds with no acceleration.
                closing = side * velocity + math.sqrt(discriminant)
                if closing > 0:
                    times_s[row] = min(times_s[row], 2 * distance_m / closing)
    return times_s
