"""Passenger car dynamics: the linear single-track model.

Mass, inertia, axles, tyres and steering ratio are those that comma.ai's opendbc gives for a Honda Civic. The
body, engine and brakes use assumed round values for a car of that size.
"""

import math

from racer.sim.kart import TICK_S, State, compute_grip_saturation
from telemetry.jit import compile_cached

MASS_KG = 1462.0
YAW_INERTIA_KG_M2 = 2500.0
FRONT_AXLE_M, REAR_AXLE_M = 1.08, 1.62  # from the centre of mass
FRONT_N_PER_RAD, REAR_N_PER_RAD = 192_150.0, 202_500.0  # cornering stiffness of each axle
STEERING_RATIO = 15.38

WHEELBASE_M = FRONT_AXLE_M + REAR_AXLE_M
UNDERSTEER_RAD_PER_MPS2 = (
    MASS_KG / WHEELBASE_M * (REAR_AXLE_M / FRONT_N_PER_RAD - FRONT_AXLE_M / REAR_N_PER_RAD)
)

WIDTH_M = 1.8
NOSE_M = 2.0  # ahead of the centre of mass
LOCK_DEG = 450.0
GRIP_MPS2 = 9.0
MIN_SPEED_MPS = 0.01  # slip angles are undefined at rest

TRACTION_MPS2 = 3.5
POWER_W = 100_000.0
ENGINE_BRAKING_MPS2 = 0.3
BRAKE_MPS2 = 8.0
ROLLING_MPS2 = 0.12
DRAG_PER_M = 0.00027


@compile_cached()
def compute_wheel_deg_per_curvature(speed_mps: float) -> float:
    """Return the wheel angle for a curvature of 1/m at `speed_mps`, assuming unlimited grip."""
    return math.degrees(STEERING_RATIO * (WHEELBASE_M + UNDERSTEER_RAD_PER_MPS2 * speed_mps**2))


@compile_cached()
def compute_acceleration_mps2(speed_mps: float, throttle: float) -> float:
    """Return the longitudinal acceleration on a level road, without braking."""
    engine_mps2 = min(TRACTION_MPS2, POWER_W / (MASS_KG * max(speed_mps, MIN_SPEED_MPS)))
    resistance_mps2 = ROLLING_MPS2 + DRAG_PER_M * speed_mps**2 + (1 - throttle) * ENGINE_BRAKING_MPS2
    return throttle * engine_mps2 - resistance_mps2


@compile_cached()
def update_yaw(car: State, wheel_deg: float) -> None:
    """Update slip and yaw by backward Euler, since forward Euler is unstable at low speed on stiff tyres."""
    speed_mps = max(car.speed_mps, MIN_SPEED_MPS)
    demanded_mps2 = speed_mps**2 * wheel_deg / compute_wheel_deg_per_curvature(speed_mps)
    steer_rad = math.radians(wheel_deg) / STEERING_RATIO / compute_grip_saturation(demanded_mps2 / GRIP_MPS2)

    # The tyres' force and moment, for each unit of slip and of yaw.
    force = (FRONT_N_PER_RAD + REAR_N_PER_RAD) / speed_mps
    coupling = (FRONT_AXLE_M * FRONT_N_PER_RAD - REAR_AXLE_M * REAR_N_PER_RAD) / speed_mps
    moment = (FRONT_AXLE_M**2 * FRONT_N_PER_RAD + REAR_AXLE_M**2 * REAR_N_PER_RAD) / speed_mps

    # a * slip + b * yaw = lateral_rhs, and c * slip + d * yaw = yaw_rhs
    a, b = MASS_KG / TICK_S + force, coupling + MASS_KG * speed_mps
    c, d = coupling, YAW_INERTIA_KG_M2 / TICK_S + moment
    lateral_rhs = MASS_KG / TICK_S * car.slip_mps + FRONT_N_PER_RAD * steer_rad
    yaw_rhs = YAW_INERTIA_KG_M2 / TICK_S * car.yaw_rad_per_s + FRONT_AXLE_M * FRONT_N_PER_RAD * steer_rad
    car.slip_mps = (d * lateral_rhs - b * yaw_rhs) / (a * d - b * c)
    car.yaw_rad_per_s = (a * yaw_rhs - c * lateral_rhs) / (a * d - b * c)
    if car.speed_mps == 0:
        car.slip_mps = car.yaw_rad_per_s = 0.0
