"""Measures of driving demand. They describe the road and not the driver, so a learner can adjust for them."""

import math

import numpy as np

from telemetry.measures.extended.downsampling import downsample_window
from telemetry.measures.lane import is_launching
from telemetry.measures.registry import measure
from telemetry.measures.window import Window

FEATURE_GROUP = "circumstances"


@measure("road", "share", needs=("speed_mps",), feature_group=FEATURE_GROUP)
def launch_share(window: Window) -> float:
    """Share of the window that is a standstill, a rescue, or the 5 s after one."""
    return float(window.shared(is_launching)[~np.isnan(window["speed_mps"])].mean())


@measure("road", "1/m", needs=("curvature_per_m",), feature_group=FEATURE_GROUP)
def road_curvature_per_m(window: Window) -> float:
    """Mean size of the road's curvature."""
    return float(np.nanmean(np.abs(window["curvature_per_m"])))


@measure("road", "1/(m s)", needs=("curvature_per_m",), feature_group=FEATURE_GROUP)
def road_twist_per_m_s(window: Window) -> float:
    """Mean size of the rate at which the road's curvature changes under the vehicle."""
    downsampled = downsample_window(window)
    changes_per_m = np.abs(np.diff(downsampled("curvature_per_m")))
    valid_changes = changes_per_m[~np.isnan(changes_per_m)]
    return float(valid_changes.mean()) / downsampled.period_s if len(valid_changes) else math.nan
