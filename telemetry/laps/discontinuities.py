"""Discontinuities in another simulator's log that no real vehicle could produce."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from telemetry.laps.lap import Channels, Floats

LANE_WIDTHS_M = (2.0, 6.0)
LANE_JUMP_M, SIDEWAYS_MPS = 0.75, 1.5
SPEED_JUMP_MPS, BRAKING_MPS2 = 5.0, 10.0
PERSISTENCE_S = 0.5
CRASH_SPEED_FRACTION = 0.25  # of the speed, left after a collision
MIN_STEP_RATIO = 3.0  # times the step beside it
SLOW_STEP_S = 0.5

SampleIndices = NDArray[np.intp]


class Jumps(NamedTuple):
    """The index of the first sample after each discontinuity."""

    lane_changes: SampleIndices  # the offset starts again from the next lane's centre
    joins: SampleIndices  # another clip begins, or the vehicle is put somewhere else


def find_jumps(time_s: Floats, samples: Channels) -> Jumps:
    lane_changes = joins = np.empty(0, np.intp)
    if "speed_mps" in samples:
        speed = _find_steps(time_s, samples["speed_mps"], SPEED_JUMP_MPS, BRAKING_MPS2)
        is_crash = np.abs(speed.after) < CRASH_SPEED_FRACTION * np.abs(speed.before)
        joins = speed.positions[speed.is_lasting & ~is_crash]
    if "lane_offset_m" in samples:
        lane = _find_steps(time_s, samples["lane_offset_m"], LANE_JUMP_M, SIDEWAYS_MPS)
        sizes_m = np.abs(lane.after - lane.before)
        is_lane_wide = (sizes_m >= LANE_WIDTHS_M[0]) & (sizes_m <= LANE_WIDTHS_M[1])
        lane_changes = lane.positions[is_lane_wide & ~np.isin(lane.positions, joins)]
        joins = np.array(sorted({*joins, *lane.positions[~is_lane_wide & lane.is_lasting]}), np.intp)
    return Jumps(lane_changes, joins)


class _SignalSteps(NamedTuple):
    positions: SampleIndices
    before: Floats
    after: Floats
    is_lasting: NDArray[np.bool_]  # False for a glitch


def _find_steps(time_s: Floats, values: Floats, min_size: float, max_rate_per_s: float) -> _SignalSteps:
    valid_indices = np.flatnonzero(~np.isnan(values))
    if len(valid_indices) < len(values):
        time_s, values = time_s[valid_indices], values[valid_indices]
    sizes = np.abs(np.diff(values))
    indices = np.flatnonzero(sizes > min_size)
    steps_s = time_s[indices + 1] - time_s[indices]
    sides = sizes[np.maximum(indices - 1, 0)], sizes[np.minimum(indices + 1, len(sizes) - 1)]
    # A vehicle on a line may jump to and fro. In a slow log a swerve would look the same.
    neighbour_sizes = np.where(steps_s < SLOW_STEP_S, np.minimum(*sides), np.maximum(*sides))
    indices = indices[
        (sizes[indices] > min_size + max_rate_per_s * steps_s)
        & (sizes[indices] > MIN_STEP_RATIO * neighbour_sizes)
    ]
    earlier = np.maximum(np.searchsorted(time_s, time_s[indices] - PERSISTENCE_S, "right") - 1, 0)
    later = np.minimum(np.searchsorted(time_s, time_s[indices + 1] + PERSISTENCE_S), len(values) - 1)
    is_lasting = (values[later] - values[earlier]) / (values[indices + 1] - values[indices]) > 0.5
    return _SignalSteps(valid_indices[indices + 1], values[indices], values[indices + 1], is_lasting)
