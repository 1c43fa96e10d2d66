"""Compute distance and curvature from positions."""

import numpy as np

from telemetry.importers.recording import SPEED_RANGE_MPS
from telemetry.laps.lap import Floats

CHORD_M = 10.0  # long enough to smooth out steering jitter, and short enough to resolve a hairpin
JUMP_MARGIN_M = 3.0  # a step this much longer than the speed allows is a rescue


def compute_distance_and_curvature(
    time_s: Floats, position_m: Floats, speed_mps: Floats
) -> tuple[Floats, Floats]:
    """Return the distance along the driven path and its curvature, which is positive in a right bend.

    `position_m` has x east, y up and z north.
    """
    steps_m = np.diff(position_m, axis=0)
    max_step_m = 2 * np.minimum(np.abs(speed_mps[:-1]), SPEED_RANGE_MPS[1]) * np.diff(time_s) + JUMP_MARGIN_M
    steps_m[np.linalg.norm(steps_m, axis=1) > max_step_m] = 0
    distance_m = np.append(0, np.linalg.norm(steps_m, axis=1).cumsum())
    east_m, _, north_m = np.vstack([np.zeros(3), steps_m.cumsum(axis=0)]).T

    def interpolate_position(query_m: Floats) -> np.typing.NDArray[np.complex128]:
        return np.asarray(np.interp(query_m, distance_m, north_m + 1j * east_m))

    # Within CHORD_M of either end only one chord fits, so use the nearest point where both do.
    middle_m = np.clip(distance_m, CHORD_M, distance_m[-1] - CHORD_M)
    behind, current, ahead = (interpolate_position(middle_m + shift_m) for shift_m in (-CHORD_M, 0, CHORD_M))
    return distance_m, np.angle((ahead - current) * np.conj(current - behind)) / CHORD_M
