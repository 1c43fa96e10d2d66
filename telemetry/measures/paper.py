"""The four measures of Robinel and Puzenat (2011). The paper names them; the definitions are ours."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from telemetry.jit import compile_cached
from telemetry.laps.lap import Floats
from telemetry.laps.task_events import find_collision_times_s
from telemetry.measures.registry import measure
from telemetry.measures.resampling import BREAK_ROWS
from telemetry.measures.window import TIME_TOLERANCE_S, Window

FEATURE_GROUP = "paper"
MIN_RATE_HZ = 8.0  # two samples in the pause that ends an action
ANGLE_TOLERANCE_DEG = 1e-9


@measure("paper", "steps", min_rate_hz=MIN_RATE_HZ, feature_group=FEATURE_GROUP)
def steps_per_rotation(window: Window) -> float:
    """Steps divided by actions, so the mean size of one turn of the wheel; 0 with no action."""
    step_count, action_starts_s = window.shared(detect_steps_and_actions)
    return step_count / len(action_starts_s) if step_count else 0.0


@measure("paper", "count", needs=("contact",), is_count=True, feature_group=FEATURE_GROUP)
def collisions(window: Window) -> float:
    """Onsets of contact with a wall, plus falls. Contact within 1 s of the last is the same accident."""
    return count_collisions(window, lambda contact: contact > 0)


@measure("paper", "count", min_rate_hz=MIN_RATE_HZ, is_count=True, feature_group=FEATURE_GROUP)
def actions(window: Window) -> float:
    """Runs of 1-degree steps in one direction, each ended by a step the other way or 0.25 s with none."""
    return len(window.shared(detect_steps_and_actions)[1])


@measure("paper", "count", min_rate_hz=MIN_RATE_HZ, is_count=True, feature_group=FEATURE_GROUP)
def direction_changes(window: Window) -> float:
    """Times that the wheel, last beyond 2 degrees on one side of centre, goes beyond 2 on the other."""
    angle_deg = window["steering_deg"]
    is_right = angle_deg[np.abs(angle_deg) > window.thresholds.centre_deg] > 0
    return int(np.count_nonzero(is_right[1:] != is_right[:-1]))


def count_collisions(window: Window, is_collision: Callable[[Floats], NDArray[np.bool_]]) -> int:
    """Count the collisions that begin in `window`. `is_collision` selects values of the contact channel."""
    if not is_collision(window["contact"]).any():
        return 0
    gap_s = window.thresholds.accident_gap_s
    # Looking back keeps an accident that straddles two windows from counting in both.
    lookback_window = Window(window.lap, window.start_s - gap_s, window.end_s)
    onsets_s = find_collision_times_s(lookback_window.time_s[is_collision(lookback_window["contact"])], gap_s)
    return int(np.count_nonzero(onsets_s >= window.start_s - TIME_TOLERANCE_S))


def detect_steps_and_actions(window: Window) -> tuple[int, Floats]:
    """Return the step count and the start time of each action."""
    thresholds = window.thresholds
    step_count, is_action_start = _scan_steps(
        window.time_s, window["steering_deg"], thresholds.step_deg, thresholds.action_gap_s
    )
    return step_count, window.time_s[is_action_start]


@compile_cached()
def _scan_steps(
    time_s: Floats, angle_deg: Floats, step_deg: float, gap_s: float
) -> tuple[int, NDArray[np.bool_]]:
    is_action_start = np.zeros(len(angle_deg), np.bool_)
    step_count, direction, reference_deg, last_step_s = 0, 0, np.nan, -np.inf
    missing_count = 0
    for row, angle in enumerate(angle_deg):
        missing_count = missing_count + 1 if np.isnan(angle) else 0
        if np.isnan(reference_deg) or missing_count >= BREAK_ROWS:  # movement across a break is unobserved
            reference_deg = angle
        elif abs(angle - reference_deg) >= step_deg - ANGLE_TOLERANCE_DEG:
            new_step_count = int((abs(angle - reference_deg) + 2 * ANGLE_TOLERANCE_DEG) / step_deg)
            step_direction = 1 if angle > reference_deg else -1
            is_action_start[row] = (
                step_direction != direction or time_s[row] - last_step_s >= gap_s - TIME_TOLERANCE_S
            )
            reference_deg += step_direction * new_step_count * step_deg
            step_count, direction, last_step_s = step_count + new_step_count, step_direction, time_s[row]
    return step_count, is_action_start
