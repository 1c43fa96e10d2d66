"""Car following: the driver's response to the lead car's speed (Brookhuis et al. 1994), and the headway.

The lead's speed is a sum of known sines, so both speeds are fitted at those frequencies, and no spectrum has
to be estimated.
"""

import math
from typing import NamedTuple

import numpy as np

from telemetry.laps.channels import LEAD_CAR, LEAD_HZ, LEAD_LENGTH_M
from telemetry.measures.extended.downsampling import downsample_window, solve_least_squares
from telemetry.measures.lane import STANDSTILL_MPS
from telemetry.measures.paper import count_collisions
from telemetry.measures.registry import measure
from telemetry.measures.window import TIME_TOLERANCE_S, Window

FEATURE_GROUP = "following"
REQUIRED_CHANNELS = ("lead_speed_mps", "speed_mps")
CYCLE_S = 60.0  # the period of the lead car's speed
MIN_COHERENCE = 0.3  # below it the driver was not following, and a gain or delay is meaningless
DELAYS_S = np.arange(-2, 10, 0.005)
ROTATIONS = np.exp(2j * np.pi * np.outer(DELAYS_S, LEAD_HZ))


class FollowingFit(NamedTuple):
    coherence: float = math.nan
    gain: float = math.nan
    delay_s: float = math.nan


def _fit_following(window: Window) -> FollowingFit:
    # A short window cannot separate the sines, so extend it backwards to CYCLE_S.
    start_s = min(window.start_s, window.end_s - CYCLE_S)
    if start_s < -TIME_TOLERANCE_S:
        return FollowingFit()
    downsampled = downsample_window(Window(window.lap, start_s, window.end_s))
    speeds_mps = np.column_stack([downsampled("lead_speed_mps"), downsampled("speed_mps")])
    is_valid = np.isfinite(speeds_mps).all(axis=1)
    if is_valid.sum() * downsampled.period_s < CYCLE_S / 2:
        return FollowingFit()
    speeds_mps = speeds_mps[is_valid]
    phase_rad = np.outer(2 * np.pi * LEAD_HZ, downsampled.time_s[is_valid])
    basis = np.vstack([np.cos(phase_rad), np.sin(phase_rad), np.ones(len(speeds_mps))])
    coefficients = solve_least_squares(basis, speeds_mps)
    driver_mps = speeds_mps[:, 1]
    coherence = (
        1 - np.var(driver_mps - coefficients[:, 1] @ basis) / driver_mps.var() if np.ptp(driver_mps) else 0.0
    )
    if coherence < MIN_COHERENCE or not np.ptp(speeds_mps[:, 0]):
        return FollowingFit(float(coherence))
    lead_amplitudes, driver_amplitudes = (
        coefficients[: len(LEAD_HZ)] - 1j * coefficients[len(LEAD_HZ) : -1]
    ).T
    delay_s = DELAYS_S[np.argmax((ROTATIONS @ (driver_amplitudes * lead_amplitudes.conj())).real)]
    return FollowingFit(
        float(coherence),
        float(np.linalg.norm(driver_amplitudes) / np.linalg.norm(lead_amplitudes)),
        float(delay_s),
    )


@measure("task", "share", needs=REQUIRED_CHANNELS, min_rate_hz=1, feature_group=FEATURE_GROUP)
def following_coherence(window: Window) -> float:
    """Share of the variance of the driver's speed that is at the lead car's frequencies, over the window or
    the last minute, whichever is longer."""
    return window.shared(_fit_following).coherence


@measure("task", "ratio", needs=REQUIRED_CHANNELS, min_rate_hz=1, feature_group=FEATURE_GROUP)
def following_gain(window: Window) -> float:
    """RMS of the driver's speed at the lead car's frequencies, over the lead's. Above 1 is overreacting.
    Missing where coherence is under 0.3."""
    return window.shared(_fit_following).gain


@measure("task", "s", needs=REQUIRED_CHANNELS, min_rate_hz=1, feature_group=FEATURE_GROUP)
def following_delay_s(window: Window) -> float:
    """The shift in time that best lines the driver's speed up with the lead car's. Missing where coherence is
    under 0.3."""
    return window.shared(_fit_following).delay_s


@measure("task", "s", needs=("gap_m", "speed_mps"), feature_group=FEATURE_GROUP)
def time_headway_s(window: Window) -> float:
    """Median time to reach where the lead car's front bumper is (SAE J2944), leaving out standstills."""
    gap_m, speed_mps = window["gap_m"], window["speed_mps"]
    is_moving = (speed_mps >= STANDSTILL_MPS) & ~np.isnan(gap_m)
    return (
        float(np.median((gap_m[is_moving] + LEAD_LENGTH_M) / speed_mps[is_moving]))
        if is_moving.any()
        else math.nan
    )


@measure("task", "m", needs=("gap_m",), feature_group=FEATURE_GROUP)
def gap_min_m(window: Window) -> float:
    """The least distance from the front bumper to the lead car's rear one."""
    return float(np.nanmin(window["gap_m"]))


@measure("task", "count", needs=("gap_m", "contact"), is_count=True, feature_group=FEATURE_GROUP)
def lead_collisions(window: Window) -> float:
    """Times that the driver ran into the lead car. They count among the collisions too."""
    return count_collisions(window, lambda contact: contact == LEAD_CAR)
