"""One tick of physics, in track coordinates, for the kart and the car alike.

Track coordinates rule out short cuts: distance increases only by driving along the road.
"""

import math

import numpy as np

from racer.sim import car, kart
from racer.sim.kart import GRAVITY_MPS2, TICK_S, State
from racer.sim.track_arrays import TrackArrays, interpolate_at_distance, sum_sines
from telemetry.jit import compile_cached
from telemetry.laps.channels import FALL, LEAD_CAR, WALL
from tracks.geometry import Floats

VERGE_DRAG_PER_S = 0.25
CRUISE_MPS2 = 5.0

WALL_REBOUND_RAD = 0.03
WALL_SCRAPE_MPS2 = 3.0
COLLISION_REBOUND_MPS = 1.0
RESPAWN_DELAY_S = 1.5


@compile_cached()
def step_vehicle(
    vehicle: State,
    track: TrackArrays,
    samples: Floats,
    tick: int,
    steering_deg: float,
    throttle: float,
    brake: float,
) -> None:
    """Advance `vehicle` by one tick, and record it in row `tick` of `samples`."""
    # Quantize the controls to their stored precision, so that a lap replays exactly from its file.
    steering_deg = _quantize(steering_deg, 1e3)
    throttle = _quantize(throttle, 1e3)
    brake = _quantize(brake, 1e3)
    curvature_per_m = interpolate_at_distance(track.curvature_per_m, track.length_m, vehicle.distance_m)
    crosswind_deg = sum_sines(track.crosswind, tick)

    if vehicle.drop_m == 0:
        _update_speed(vehicle, track, throttle, brake)
        if track.is_car:
            car.update_yaw(vehicle, min(max(steering_deg, -car.LOCK_DEG), car.LOCK_DEG) + crosswind_deg)
        else:
            kart.update_yaw(vehicle, min(max(steering_deg, -kart.LOCK_DEG), kart.LOCK_DEG) + crosswind_deg)
        _update_pose(vehicle, curvature_per_m)
    contact = _resolve_edge_contact(vehicle, track)
    is_off_course = contact == FALL or abs(vehicle.heading_rad) > math.pi / 2
    vehicle.off_course_s = vehicle.off_course_s + TICK_S if is_off_course else 0.0
    if vehicle.off_course_s > RESPAWN_DELAY_S:
        _reset_to_lane(vehicle, track)
    if len(track.lead):
        lead_mps = compute_lead_speed_mps(track, tick)
        contact = _resolve_lead_contact(vehicle, lead_mps) or contact
        samples[tick, -2], samples[tick, -1] = (
            _quantize(lead_mps, 1e3),
            _quantize(compute_gap_m(vehicle), 1e3),
        )

    row = (
        steering_deg,
        throttle,
        brake,
        _quantize(vehicle.speed_mps, 1e3),
        _quantize(vehicle.distance_m, 1e3),
        _quantize(vehicle.offset_m - track.lane_centre_m, 1e4),
        _quantize(vehicle.heading_rad, 1e5),
        _quantize(curvature_per_m, 1e6),
        float(contact),
        _quantize(vehicle.drop_m, 1e3),
        _quantize(crosswind_deg, 1e3),
    )
    for column, value in enumerate(row):
        samples[tick, column] = value


@compile_cached()
def has_finished(vehicle: State, track: TrackArrays, tick: int) -> bool:
    if track.last_tick:
        return tick >= track.last_tick
    return bool(vehicle.distance_m >= track.length_m and vehicle.drop_m == 0)


@compile_cached()
def compute_lead_speed_mps(track: TrackArrays, tick: int) -> float:
    return track.set_speed_mps + sum_sines(track.lead, tick)


@compile_cached()
def compute_gap_m(vehicle: State) -> float:
    return float(vehicle.lead_m - vehicle.distance_m - car.NOSE_M)


@compile_cached()
def _quantize(value: float, steps_per_unit: float) -> float:
    return float(np.rint(value * steps_per_unit)) / steps_per_unit + 0.0  # adding zero turns -0 into 0


@compile_cached()
def _update_speed(vehicle: State, track: TrackArrays, throttle: float, brake: float) -> None:
    speed_mps = vehicle.speed_mps
    if track.has_cruise_control:
        acceleration_mps2 = min(CRUISE_MPS2, 2 * (track.set_speed_mps - speed_mps))
    else:
        acceleration_mps2 = (
            car.compute_acceleration_mps2(speed_mps, throttle)
            if track.is_car
            else kart.compute_acceleration_mps2(speed_mps, throttle)
        )
        if speed_mps > 0:  # a parked vehicle does not roll away
            acceleration_mps2 -= GRAVITY_MPS2 * interpolate_at_distance(
                track.grade, track.length_m, vehicle.distance_m
            )
    if track.walled and abs(vehicle.offset_m) > track.half_width_m:
        acceleration_mps2 -= VERGE_DRAG_PER_S * speed_mps
    acceleration_mps2 -= brake * (car.BRAKE_MPS2 if track.is_car else kart.BRAKE_MPS2)
    vehicle.speed_mps = max(0.0, speed_mps + acceleration_mps2 * TICK_S)


@compile_cached()
def _update_pose(vehicle: State, curvature_per_m: float) -> None:
    travel_m, slip_m = vehicle.speed_mps * TICK_S, vehicle.slip_mps * TICK_S
    cosine, sine = math.cos(vehicle.heading_rad), math.sin(vehicle.heading_rad)
    progress_m = (travel_m * cosine - slip_m * sine) / (1 - curvature_per_m * vehicle.offset_m)
    vehicle.distance_m += progress_m
    vehicle.offset_m += travel_m * sine + slip_m * cosine
    vehicle.heading_rad += vehicle.yaw_rad_per_s * TICK_S - curvature_per_m * progress_m
    if abs(vehicle.heading_rad) > math.pi:
        vehicle.heading_rad -= math.copysign(2 * math.pi, vehicle.heading_rad)


@compile_cached()
def _resolve_edge_contact(vehicle: State, track: TrackArrays) -> int:
    side = math.copysign(1.0, vehicle.offset_m)
    if not track.walled:
        if abs(vehicle.offset_m) <= track.edge_offset_m:
            return 0
        vehicle.offset_m += side * max(2.0, vehicle.speed_mps * abs(math.sin(vehicle.heading_rad))) * TICK_S
        vehicle.distance_m += vehicle.speed_mps * math.cos(vehicle.heading_rad) * TICK_S
        vehicle.drop_m = GRAVITY_MPS2 * (vehicle.off_course_s + TICK_S) ** 2 / 2
        return FALL
    max_offset_m = track.edge_offset_m - track.vehicle_width_m / 2
    if abs(vehicle.offset_m) <= max_offset_m:
        return 0
    # The wall turns the vehicle back along the road, so that no reverse gear is needed.
    vehicle.offset_m = side * max_offset_m
    heading_cosine = math.cos(vehicle.heading_rad)
    vehicle.speed_mps = max(0.0, vehicle.speed_mps * heading_cosine**2 - WALL_SCRAPE_MPS2 * TICK_S)
    vehicle.heading_rad, vehicle.yaw_rad_per_s, vehicle.slip_mps = -side * WALL_REBOUND_RAD, 0.0, 0.0
    return WALL


@compile_cached()
def _resolve_lead_contact(vehicle: State, lead_mps: float) -> int:
    """Move the lead car. Overtaking would end the task, so a zero gap is a collision in any lane."""
    vehicle.lead_m += lead_mps * TICK_S
    if compute_gap_m(vehicle) > 0:
        return 0
    vehicle.distance_m += compute_gap_m(vehicle)
    vehicle.speed_mps = min(vehicle.speed_mps, lead_mps - COLLISION_REBOUND_MPS)
    return LEAD_CAR


@compile_cached()
def _reset_to_lane(vehicle: State, track: TrackArrays) -> None:
    if vehicle.drop_m > 0:  # back to where it left the road
        vehicle.distance_m -= vehicle.speed_mps * math.cos(vehicle.heading_rad) * vehicle.off_course_s
    vehicle.offset_m = track.lane_centre_m
    vehicle.heading_rad = vehicle.speed_mps = vehicle.slip_mps = vehicle.yaw_rad_per_s = 0.0
    vehicle.drop_m = vehicle.off_course_s = 0.0
