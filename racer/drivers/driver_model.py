"""A model of a human driver that outputs steering, throttle and brake.

Steering is two-point visual control (Salvucci and Gray 2004), integrated once to give a wheel angle, plus
anticipation of the bend ahead. Control is intermittent: the error from that angle accumulates until it
triggers a discrete bell-shaped adjustment (Markkula et al. 2018).
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from racer.drivers.pedal_controller import PEDAL_STATE, update_pedals
from racer.sim import car, kart
from racer.sim.dynamics import has_finished, step_vehicle
from racer.sim.kart import LOCK_DEG, RATE_HZ, TICK_S, YAW_LAG_S, State
from racer.sim.simulation import Simulation
from racer.sim.track_arrays import TrackArrays, interpolate_at_distance
from telemetry.jit import compile_cached
from telemetry.laps.lap import Device, Floats

SIMULATED_DEVICE = Device("software", "simulated driver")

NEAR_S, FAR_S = 1.2, 4.0
NEAR_GAIN_PER_S, FAR_GAIN_PER_S, INTEGRAL_GAIN_PER_S2 = 0.22, 0.68, 0.02
MIN_SPEED_MPS = 6.0  # the two points stay ahead of a slow kart

ADJUSTMENT_S = 0.4
ADJUSTMENT_TICKS = round(ADJUSTMENT_S * RATE_HZ)
ADJUSTMENT_PROFILE = (
    np.sin(np.pi * (np.arange(ADJUSTMENT_TICKS) + 0.5) / ADJUSTMENT_TICKS) ** 2 * 2 / ADJUSTMENT_TICKS
)
REFRACTORY_TICKS = ADJUSTMENT_TICKS // 2
DELAY_BUFFER_TICKS = 128  # bounds the delay, at about a second

NOISE_TIME_CONSTANT_S = 1.0
BEND_ERROR_PER_NOISE_DEG = 0.07  # relative error in perceived curvature
MOTOR_ERROR_PER_NOISE_DEG = 0.15  # relative error in an adjustment's size
PEDAL_LAG_S = 0.25

# A response time is a floor, as a fraction of the driver's mean, plus a lognormal tail.
RESPONSE_FLOOR_FRACTION, RESPONSE_LOG_SD = 0.4, 0.45
MISS_PROBABILITY = 0.02

DRIVER_STATE = np.dtype(
    [
        *((name, np.float64) for name in ("wheel_deg", "planned_deg", "evidence_deg_s", "near_rad_s")),
        *((name, np.float64) for name in ("noise", "bend_noise", "pedal", "wheel_scale")),
        ("pedal_state", PEDAL_STATE),
        ("adjusted_tick", np.int64),
        ("correction_history_rad_per_s", np.float64, DELAY_BUFFER_TICKS),
        ("pending_steps_deg", np.float64, ADJUSTMENT_TICKS),
    ]
)


class DriverParameters(NamedTuple):
    """The driver model's parameters for one driver on one lap."""

    gain: float = 1.0
    noise_deg: float = 0.6
    trigger_deg_s: float = 0.25
    delay_s: float = 0.2
    corner_mps2: float = 5.5  # preferred lateral acceleration
    braking_mps2: float = 2.5
    top_speed_mps: float = 20.0
    response_s: float = 0.66  # mean response time, for the stimulus and the car's pedals
    speed_noise_mps: float = 0.65  # SD of the error in the car's perceived speed


class SimulatedDriver:
    """An `Autopilot` for one lap. `simulation.seed` also seeds the driver's noise."""

    def __init__(self, parameters: DriverParameters, simulation: Simulation) -> None:
        self._parameters = DriverParameters(*map(float, parameters))
        self._simulation = simulation
        self._driver_state = np.zeros(1, DRIVER_STATE)
        self._driver_state["wheel_scale"] = 1.0
        if simulation.track_arrays.is_car:  # scale for the car's steering ratio, to give the same path errors
            speed_mps = simulation.track_arrays.set_speed_mps
            self._driver_state["wheel_scale"] = car.compute_wheel_deg_per_curvature(
                speed_mps
            ) / kart.compute_wheel_deg_per_curvature(speed_mps)
        self._rng = np.random.default_rng([simulation.seed, 1])
        self._speed_profile_mps = _compute_speed_profile(simulation.track_arrays, self._parameters)

    def drive(self, ticks: int) -> None:
        simulation = self._simulation
        rows = simulation.reserve_rows(max(ticks, RATE_HZ))
        simulation.tick_count = _drive(
            simulation.state,
            simulation.track_arrays,
            rows,
            simulation.tick_count,
            ticks,
            self._driver_state,
            self._parameters,
            self._speed_profile_mps,
            self._rng,
        )

    def get_response_time_s(self, trial: int) -> float:
        rng = np.random.default_rng([self._simulation.seed, 4, trial])
        if rng.random() < MISS_PROBABILITY:
            return math.inf
        tail = rng.lognormal(-(RESPONSE_LOG_SD**2) / 2, RESPONSE_LOG_SD)
        return self._parameters.response_s * (RESPONSE_FLOOR_FRACTION + (1 - RESPONSE_FLOOR_FRACTION) * tail)

    def finish(self) -> Simulation:
        while not self._simulation.finished:
            self.drive(80 * RATE_HZ)
        return self._simulation


@compile_cached()
def _compute_speed_profile(track: TrackArrays, parameters: DriverParameters) -> Floats:
    """Return the target speed at each station, limited by its curvature and by braking for the next bend."""
    speed_profile_mps: Floats = np.sqrt(parameters.corner_mps2 / (np.abs(track.curvature_per_m) + 1e-9))
    speed_profile_mps = np.minimum(speed_profile_mps, parameters.top_speed_mps)
    braking_m2_per_s2 = 2 * parameters.braking_mps2 * track.length_m / (len(speed_profile_mps) - 1)
    for station in range(len(speed_profile_mps) - 2, -1, -1):
        speed_profile_mps[station] = min(
            speed_profile_mps[station], math.sqrt(speed_profile_mps[station + 1] ** 2 + braking_m2_per_s2)
        )
    return speed_profile_mps


@compile_cached()
def _drive(
    state: NDArray[np.void],
    track: TrackArrays,
    samples: Floats,
    first_tick: int,
    tick_count: int,
    driver_states: NDArray[np.void],
    parameters: DriverParameters,
    speed_profile_mps: Floats,
    rng: np.random.Generator,
) -> int:
    vehicle: State = state[0]
    driver: Any = driver_states[0]
    for tick in range(first_tick, first_tick + tick_count):
        if has_finished(vehicle, track, tick):
            return tick
        driver.noise = _update_noise(driver.noise, rng.standard_normal())
        driver.bend_noise = _update_noise(driver.bend_noise, rng.standard_normal())
        error_deg = _compute_target_deg(driver, parameters, vehicle, track, tick) - driver.planned_deg
        driver.evidence_deg_s += error_deg * TICK_S
        is_triggered = abs(driver.evidence_deg_s) > parameters.trigger_deg_s * driver.wheel_scale
        if is_triggered and tick - driver.adjusted_tick >= REFRACTORY_TICKS:
            motor_error = MOTOR_ERROR_PER_NOISE_DEG * parameters.noise_deg * rng.standard_normal()
            _begin_adjustment(driver, error_deg * (1 + min(max(motor_error, -0.9), 0.9)), tick)
        driver.wheel_deg += driver.pending_steps_deg[tick % ADJUSTMENT_TICKS]
        driver.pending_steps_deg[tick % ADJUSTMENT_TICKS] = 0.0

        throttle = brake = 0.0
        if track.is_car and not track.has_cruise_control:
            throttle, brake = update_pedals(
                driver.pedal_state,
                vehicle,
                track,
                tick,
                parameters.response_s,
                parameters.speed_noise_mps,
                rng.standard_normal(),
            )
        elif not track.has_cruise_control:
            target_mps = interpolate_at_distance(
                speed_profile_mps, track.length_m, vehicle.distance_m + vehicle.speed_mps * 2 * PEDAL_LAG_S
            )
            target_pedal = min(
                max(0.04 * target_mps + 0.4 * (target_mps - vehicle.speed_mps) - 0.2, -1.0), 1.0
            )
            driver.pedal += (target_pedal - driver.pedal) * TICK_S / PEDAL_LAG_S
            throttle, brake = max(driver.pedal, 0.0), max(-driver.pedal, 0.0) / 2
        step_vehicle(vehicle, track, samples, tick, driver.wheel_deg, throttle, brake)
    return first_tick + tick_count


@compile_cached()
def _update_noise(value: float, normal_draw: float) -> float:
    """Advance unit-variance Ornstein-Uhlenbeck noise by one tick."""
    return value * (1 - TICK_S / NOISE_TIME_CONSTANT_S) + normal_draw * math.sqrt(
        2 * TICK_S / NOISE_TIME_CONSTANT_S
    )


@compile_cached()
def _compute_target_deg(
    driver: Any, parameters: DriverParameters, vehicle: State, track: TrackArrays, tick: int
) -> float:
    speed_mps = max(vehicle.speed_mps, MIN_SPEED_MPS)
    lane_offset_m = vehicle.offset_m - track.lane_centre_m
    near_rad = -vehicle.heading_rad - math.atan(lane_offset_m / (speed_mps * NEAR_S))
    far_rad = -vehicle.heading_rad - math.atan(lane_offset_m / (speed_mps * FAR_S))
    driver.near_rad_s += near_rad * TICK_S
    driver.correction_history_rad_per_s[tick % DELAY_BUFFER_TICKS] = (
        NEAR_GAIN_PER_S * near_rad + FAR_GAIN_PER_S * far_rad + INTEGRAL_GAIN_PER_S2 * driver.near_rad_s
    )
    delay_ticks = min(round(parameters.delay_s * RATE_HZ), DELAY_BUFFER_TICKS - 1)
    correction_per_m = (
        parameters.gain
        * driver.correction_history_rad_per_s[(tick - delay_ticks) % DELAY_BUFFER_TICKS]
        / speed_mps
    )

    # Preview the curvature by the combined lag of an adjustment and the vehicle's yaw.
    preview_m = vehicle.distance_m + vehicle.speed_mps * (0.9 * ADJUSTMENT_S + YAW_LAG_S)
    bend_per_m = interpolate_at_distance(track.curvature_per_m, track.length_m, preview_m)
    grip_mps2 = car.GRIP_MPS2 if track.is_car else kart.GRIP_MPS2
    bend_per_m *= 1 + (bend_per_m * vehicle.speed_mps**2 / grip_mps2) ** 4 / 4  # grip saturation
    bend_per_m *= 1 + BEND_ERROR_PER_NOISE_DEG * parameters.noise_deg * driver.bend_noise

    if track.is_car:
        target_deg = (bend_per_m + correction_per_m) * car.compute_wheel_deg_per_curvature(speed_mps)
    else:
        target_deg = (bend_per_m + correction_per_m) * kart.compute_wheel_deg_per_curvature(speed_mps)
    target_deg += parameters.noise_deg * driver.wheel_scale * driver.noise
    return float(min(max(target_deg, -LOCK_DEG), LOCK_DEG))


@compile_cached()
def _begin_adjustment(driver: Any, size_deg: float, tick: int) -> None:
    for tick_offset in range(ADJUSTMENT_TICKS):
        driver.pending_steps_deg[(tick + tick_offset) % ADJUSTMENT_TICKS] += (
            size_deg * ADJUSTMENT_PROFILE[tick_offset]
        )
    driver.planned_deg += size_deg
    driver.evidence_deg_s = 0.0
    driver.adjusted_tick = tick
