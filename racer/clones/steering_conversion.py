"""Convert between the network's output and the wheel angle. Training and driving must both use this."""

import numpy as np

from racer.sim.kart import RATE_HZ, compute_wheel_deg_per_curvature
from telemetry.laps.lap import Floats

TICKS_PER_FRAME = RATE_HZ // 10
STEERING_FRACTION_PER_FRAME = 0.5  # the fraction of the gap to the commanded angle that is closed per frame
# The wheel lags the network by this many ticks, so each label is the driver's steering this much later.
LAG_TICKS = round(TICKS_PER_FRAME / STEERING_FRACTION_PER_FRAME)

# The wheel angle for a bend depends on speed, which a frame does not show. So, as in PilotNet's paper,
# the network outputs an inverse turning radius. A turn of 1 is a circle of this radius.
UNIT_RADIUS_M = 30.0

RECOVERY_S = 1.1  # a displaced kart has corrected most of its offset after twice this time
RECOVERY_DAMPING = 0.9
MIN_RECOVERY_M = 8.0


def compute_deg_per_turn(speed_mps: Floats) -> Floats:
    return np.array([compute_wheel_deg_per_curvature(speed) / UNIT_RADIUS_M for speed in speed_mps])


def compute_recovery_turn(lateral_error_m: Floats, heading_error_rad: Floats, speed_mps: Floats) -> Floats:
    """Return the correction to add to the driver's turn. Both errors are positive to the right."""
    recovery_distance_m = np.maximum(speed_mps * RECOVERY_S, MIN_RECOVERY_M)
    curvature_per_m: Floats = (
        lateral_error_m / recovery_distance_m**2
        + 2 * RECOVERY_DAMPING * heading_error_rad / recovery_distance_m
    )
    return -UNIT_RADIUS_M * curvature_per_m
