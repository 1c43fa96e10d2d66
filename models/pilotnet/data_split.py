"""Splitting a lap into training, epoch-selection and held-out segments."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from telemetry.laps.lap import Floats

CYCLE_S = 35.0
HELD_OUT_S = 5.0
SELECTION_S = 3.0
GUARD_S = 1.0  # gap between segments, since adjacent frames are nearly identical
SHIFT_PER_LAP_S = 3 * HELD_OUT_S  # other laps hold out other parts of the road


class SplitMasks(NamedTuple):
    training: NDArray[np.bool_]
    choosing: NDArray[np.bool_]
    held_out: NDArray[np.bool_]


def split_segments(time_s: Floats, lap_number: int) -> SplitMasks:
    """The split depends only on the lap, so a base network never trains on its fine-tuning's test data."""
    phase_s = (time_s + lap_number * SHIFT_PER_LAP_S) % CYCLE_S
    selection_start_s = HELD_OUT_S + GUARD_S
    training_start_s = selection_start_s + SELECTION_S + GUARD_S
    return SplitMasks(
        training=(phase_s >= training_start_s) & (phase_s < CYCLE_S - GUARD_S),
        choosing=(phase_s >= selection_start_s) & (phase_s < selection_start_s + SELECTION_S),
        held_out=phase_s < HELD_OUT_S,
    )
