"""Kart dynamics, and the tick rate and state record that the car also uses."""

import math
from typing import Any

import numpy as np

from telemetry.jit import compile_cached

RATE_HZ = 120
TICK_S = 1 / RATE_HZ

WIDTH_M = 1.3
WHEELBASE_M = 1.6
STEERING_RATIO = 7.0
LOCK_DEG = 120.0
UNDERSTEER_SPEED_MPS = 10.0  # where a wheel angle gives half the curvature that it does at rest
GRIP_MPS2 = 11.0
YAW_LAG_S = 0.1

ENGINE_MPS2 = 7.0
ENGINE_FADE_MPS = 27.0
BRAKE_MPS2 = 10.0
ROLLING_MPS2 = 0.4
DRAG_PER_M = 0.0035
GRAVITY_MPS2 = 9.81

STATE = np.dtype(
    [
        (name, np.float64)
        for name in (
            "distance_m",
            "offset_m",
            "heading_rad",
            "speed_mps",
            "slip_mps",  # lateral, positive to the right
            "yaw_rad_per_s",
            "drop_m",
            "off_course_s",
            "lead_m",  # the distance that the lead car's rear bumper has reached
        )
    ]
)
type State = Any  # one record of STATE


@compile_cached()
def compute_wheel_deg_per_curvature(speed_mps: float) -> float:
    """Return the wheel angle for a curvature of 1/m at `speed_mps`, assuming unlimited grip."""
    return math.degrees(STEERING_RATIO * WHEELBASE_M * (1 + (speed_mps / UNDERSTEER_SPEED_MPS) ** 2))


@compile_cached()
def compute_acceleration_mps2(speed_mps: float, throttle: float) -> float:
    """Return the longitudinal acceleration on a level road, without braking."""
    engine_mps2 = throttle * ENGINE_MPS2 * (1 - speed_mps / ENGINE_FADE_MPS)
    return engine_mps2 - (ROLLING_MPS2 + DRAG_PER_M * speed_mps**2)


@compile_cached()
def update_yaw(kart: State, wheel_deg: float) -> None:
    demanded_rad_per_s = kart.speed_mps * wheel_deg / compute_wheel_deg_per_curvature(kart.speed_mps)
    limited_rad_per_s = demanded_rad_per_s / compute_grip_saturation(
        demanded_rad_per_s * kart.speed_mps / GRIP_MPS2
    )
    kart.yaw_rad_per_s += (limited_rad_per_s - kart.yaw_rad_per_s) * TICK_S / YAW_LAG_S


@compile_cached()
def compute_grip_saturation(grip_fraction: float) -> float:
    """Return the divisor of a demanded turn.

    Grip saturates smoothly, so that a vehicle understeers and never spins.
    """
    return math.sqrt(math.sqrt(1 + grip_fraction**4))
