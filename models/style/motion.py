"""The paper's motion-in-mind quantities, all of which follow from N, the wheel operations in a bend."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from telemetry.laps.lap import Floats


class MotionInMind(NamedTuple):
    """The columns of the paper's Table 4, under its own symbols."""

    v: Floats
    m: Floats
    Ep: Floats
    Eq: Floats
    F1: Floats
    F2: Floats
    p1: Floats
    p2: Floats


def compute_velocity(operations: ArrayLike) -> Floats:
    """Return v = 1/N, or NaN where N < 1."""
    counts = np.asarray(operations, float)
    return 1 / np.where(counts >= 1, counts, np.nan)


def compute_motion_in_mind(v: Floats, a: Floats) -> MotionInMind:
    """`a` is the change in `v` since the previous bend. The paper's a = 1/N cannot give its negative F1."""
    m = 1 - v
    return MotionInMind(
        v, m, 2 * m * v**2, 2 * m**2 * v, m * a, 4 * m**2 - 3 * m, m * v, 2 * m**3 - 3 * m**2 + m
    )
