"""Measures of the driver's steering corrections, after removing the steering that the road requires."""

import math
from typing import NamedTuple

import numpy as np

from telemetry.laps.lap import Floats
from telemetry.measures.extended.downsampling import downsample_window, solve_least_squares
from telemetry.measures.registry import measure
from telemetry.measures.window import Window

FEATURE_GROUP = "road"
REACTION_S = 0.6  # from seeing an error to the middle of the movement that corrects it
MIN_ROWS = 30
FEEDBACK_CHANNELS = ("steering_deg", "heading_rad", "lane_offset_m", "speed_mps")


def compute_corrections_deg(window: Window) -> Floats:
    """Return the downsampled steering angle minus the part that the road's curvature explains.

    Nothing is subtracted if the lap has no curvature or speed, or the window has fewer than MIN_ROWS rows.
    """
    downsampled = downsample_window(window)
    angle_deg = downsampled("steering_deg")
    if not {"curvature_per_m", "speed_mps"} <= window.lap.samples.keys() or len(angle_deg) < MIN_ROWS:
        return angle_deg
    regressors = window.shared(_build_demand_regressors)
    is_valid = np.isfinite(regressors.sum(0) + angle_deg)
    return angle_deg - solve_least_squares(regressors[:, is_valid], angle_deg[is_valid]) @ regressors


def _build_demand_regressors(window: Window) -> Floats:
    """Return the regressors of the steering that the road requires.

    A vehicle needs a + b v^2 degrees per unit of curvature, and drivers turn in slightly early. The
    coefficients are fitted, so no vehicle parameters are needed.
    """
    downsampled = downsample_window(window)
    curvature_per_m, speed_mps = downsampled("curvature_per_m"), downsampled("speed_mps")
    lateral_mps2 = curvature_per_m * speed_mps**2
    return np.array([np.ones_like(speed_mps), curvature_per_m, lateral_mps2, np.gradient(lateral_mps2)])


class FeedbackFit(NamedTuple):
    heading: float = math.nan
    offset: float = math.nan
    unexplained_deg: float = math.nan


def _fit_feedback(window: Window) -> FeedbackFit:
    """Regress the steering correction on the heading, lane offset and correction REACTION_S earlier."""
    downsampled = downsample_window(window)
    lag, angle_deg = downsampled.count_samples(REACTION_S), window.shared(compute_corrections_deg)
    lagged_inputs = np.array(
        [-np.degrees(downsampled("heading_rad")), -downsampled("lane_offset_m"), angle_deg]
    )[:, :-lag]
    response_deg = angle_deg[lag:]
    is_valid = np.isfinite(lagged_inputs.sum(0) + response_deg)
    if np.count_nonzero(is_valid) < MIN_ROWS:
        return FeedbackFit()
    regressors = np.vstack([lagged_inputs, np.ones(lagged_inputs.shape[1])])[:, is_valid]
    response_deg = response_deg[is_valid]
    weights = solve_least_squares(regressors, response_deg)
    return FeedbackFit(weights[0], weights[1], float(np.abs(response_deg - weights @ regressors).mean()))


@measure("extended", "deg/deg", needs=FEEDBACK_CHANNELS, min_rate_hz=5, feature_group=FEATURE_GROUP)
def heading_response(window: Window) -> float:
    """Wheel movement for each degree of heading error seen 0.6 s earlier, by regression."""
    return window.shared(_fit_feedback).heading


@measure("extended", "deg/m", needs=FEEDBACK_CHANNELS, min_rate_hz=5, feature_group=FEATURE_GROUP)
def offset_response(window: Window) -> float:
    """Wheel movement for each metre of lane offset seen 0.6 s earlier, by regression."""
    return window.shared(_fit_feedback).offset


@measure("extended", "deg", needs=FEEDBACK_CHANNELS, min_rate_hz=5, feature_group=FEATURE_GROUP)
def unexplained_steering_deg(window: Window) -> float:
    """Mean size of the wheel movement that neither the road, nor heading, nor lane offset explains."""
    return window.shared(_fit_feedback).unexplained_deg
