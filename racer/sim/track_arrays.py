"""A track and its task, as the arrays and scalars that compiled code reads."""

import math
from typing import NamedTuple

import numpy as np

from racer.sim import car, kart
from racer.sim.kart import RATE_HZ, TICK_S
from telemetry.jit import compile_cached
from telemetry.laps.channels import LEAD_HZ
from telemetry.laps.lap import CROSSWIND_HZ
from tracks.geometry import Floats, Track

CROSSWIND_WEIGHTS = np.array([1, 1, 1, 1, 0.8, 0.8, 0.8])
# Andersen's lead car: each sine has the same peak acceleration.
LEAD_AMPLITUDES_MPS = np.array([9.722, 3.889, 2.778]) / 3.6
LEAD_GAP_M = 18.0


class TrackArrays(NamedTuple):
    """`crosswind` and `lead` have a row for each sine: amplitude, rad/s and phase. Either may be empty."""

    curvature_per_m: Floats
    grade: Floats
    length_m: float
    half_width_m: float
    edge_offset_m: float
    lane_centre_m: float
    walled: bool
    is_car: bool
    vehicle_width_m: float
    set_speed_mps: float  # 0 where the driver chooses
    has_cruise_control: bool
    crosswind: Floats  # in degrees of wheel angle
    lead: Floats  # the lead car's deviation from the set speed
    last_tick: int  # 0 for a lap, which ends at the finish line


def build_track_arrays(track: Track, seed: int, seconds: float | None = None) -> TrackArrays:
    """Convert `track`. `seed` sets the phases of the crosswind and the lead car, if the track has them."""
    definition, rng = track.definition, np.random.default_rng(seed)
    crosswind_amplitudes_deg = (
        definition.crosswind_deg * CROSSWIND_WEIGHTS / np.sqrt((CROSSWIND_WEIGHTS**2).sum() / 2)
    )
    lead_amplitudes_mps = LEAD_AMPLITUDES_MPS if definition.lead_car else np.zeros(len(LEAD_HZ))
    return TrackArrays(
        track.curvature_per_m,
        track.grade,
        track.length_m,
        definition.width_m / 2,
        track.edge_offset_m,
        track.lane_centre_m,
        definition.edge == "wall",
        definition.vehicle == "car",
        get_vehicle_width_m(track),
        (definition.set_speed_kmh or 0.0) / 3.6,
        definition.cruise_speed_kmh is not None,
        _make_sines(crosswind_amplitudes_deg, CROSSWIND_HZ, rng),
        _make_sines(lead_amplitudes_mps, LEAD_HZ, rng),
        max(1, round(seconds * RATE_HZ)) if seconds else 0,
    )


def get_vehicle_width_m(track: Track) -> float:
    return car.WIDTH_M if track.definition.vehicle == "car" else kart.WIDTH_M


def _make_sines(amplitudes: Floats, frequencies_hz: Floats, rng: np.random.Generator) -> Floats:
    phase_rad = rng.uniform(0, 2 * np.pi, len(frequencies_hz))
    return np.column_stack([amplitudes, 2 * np.pi * frequencies_hz, phase_rad])[amplitudes > 0]


@compile_cached()
def sum_sines(sines: Floats, tick: int) -> float:
    total = 0.0
    for index in range(len(sines)):
        total += sines[index, 0] * math.sin(sines[index, 1] * tick * TICK_S + sines[index, 2])
    return total


@compile_cached()
def interpolate_at_distance(station_values: Floats, length_m: float, distance_m: float) -> float:
    """Interpolate `station_values`, which are evenly spaced, at `distance_m` modulo `length_m`."""
    laps = distance_m / length_m
    position = (laps - np.floor(laps)) * (len(station_values) - 1)
    index = min(int(position), len(station_values) - 2)
    value: float = station_values[index] + (position - index) * (
        station_values[index + 1] - station_values[index]
    )
    return value
