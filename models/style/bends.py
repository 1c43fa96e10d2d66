"""Bend detection, from the road's curvature or, if that is missing, from sustained steering."""

import math
from collections.abc import Iterator

import numpy as np

from telemetry.laps.lap import Floats, Lap
from telemetry.measures import Window
from telemetry.measures.paper import MIN_RATE_HZ

MIN_CURVATURE_PER_M = 1 / 200
MIN_TURN_RAD = math.radians(15)
MIN_DURATION_S = 1.0

STEERING_MEAN_S = 2.0  # long enough to join a keyboard's taps into one turn
MIN_STEERING_DEG = 7.5  # approximate steering angle for a 200 m radius at 40 km/h
MIN_PEAK_DEG = 2 * MIN_STEERING_DEG
MAX_GAP_S = 0.5


def find_bends(lap: Lap, from_s: float = 0.0) -> list[tuple[float, float]]:
    """Return each complete bend's start and end in seconds. Empty if the rate is too low to count N."""
    if len(lap.time_s) < 2 or lap.sample_period_s * MIN_RATE_HZ > 1:
        return []
    # A bend is complete only if a sample precedes it.
    remainder = Window(lap, from_s - lap.sample_period_s, math.inf)
    time_s = remainder.time_s
    if _has_curvature(remainder):
        curvature_per_m = remainder["curvature_per_m"]
        turn_rad = np.abs(curvature_per_m * remainder["speed_mps"]) * np.gradient(time_s)
        runs = _find_runs(time_s, curvature_per_m, MIN_CURVATURE_PER_M)
        bends = [rows for rows in runs if np.nansum(turn_rad[rows]) >= MIN_TURN_RAD]
    else:
        smoothed_deg = compute_moving_mean(time_s, remainder["steering_deg"], STEERING_MEAN_S)
        runs = _find_runs(time_s, smoothed_deg, MIN_STEERING_DEG)
        bends = [rows for rows in runs if np.abs(smoothed_deg[rows]).max() >= MIN_PEAK_DEG]
    return [(float(time_s[rows.start]), float(time_s[rows.stop])) for rows in bends]


def _has_curvature(window: Window) -> bool:
    return all(
        channel in window.lap.samples and not np.isnan(window[channel]).all()
        for channel in ("curvature_per_m", "speed_mps")
    )


def compute_moving_mean(time_s: Floats, values: Floats, width_s: float) -> Floats:
    """Return a centred mean of irregular samples. NaN where the `width_s` window extends past either end."""
    is_valid = ~np.isnan(values)
    if not is_valid.any():
        return values
    valid_time_s, values = time_s[is_valid], values[is_valid]
    integral = np.concatenate([[0], np.cumsum(np.diff(valid_time_s) * (values[1:] + values[:-1]) / 2)])
    before, after = (
        np.interp(time_s + side * width_s / 2, valid_time_s, integral, np.nan, np.nan) for side in (-1, 1)
    )
    return np.where(is_valid, (after - before) / width_s, np.nan)


def _find_runs(time_s: Floats, signal: Floats, threshold: float) -> Iterator[slice]:
    """Return same-sign runs beyond `threshold`. A run next to an end or a gap may be partial: drop it."""
    side = np.sign(signal) * (np.abs(signal) > threshold)
    side[1:][np.diff(time_s) > MAX_GAP_S] = np.nan
    changes = np.flatnonzero(side[1:] != side[:-1]) + 1
    starts, stops = changes[:-1], changes[1:]
    is_complete = (np.abs(side[starts]) == 1) & ~np.isnan(side[starts - 1] + side[stops])
    is_selected = is_complete & (time_s[stops] - time_s[starts] >= MIN_DURATION_S)
    return map(slice, starts[is_selected].tolist(), stops[is_selected].tolist(), strict=True)
