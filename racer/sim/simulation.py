"""The vehicle state and recorded samples of one drive, used by the game, headless runs and replay."""

import numpy as np
from numpy.typing import NDArray

from racer.sim import car
from racer.sim.dynamics import compute_lead_speed_mps, has_finished, step_vehicle
from racer.sim.kart import RATE_HZ, STATE
from racer.sim.track_arrays import LEAD_GAP_M, TrackArrays, build_track_arrays, get_vehicle_width_m
from telemetry.errors import InputError
from telemetry.jit import compile_cached
from telemetry.laps.channels import ALWAYS_RECORDED, CHANNELS, LEAD_CHANNELS
from telemetry.laps.lap import Channels, Floats, TrackInfo
from tracks.definition import MAX_MINUTES
from tracks.geometry import TIMED_DRIVE_REQUIREMENTS, Track


class Simulation:
    """A lap, or a timed drive if `minutes` or the track sets a duration."""

    def __init__(self, track: Track, seed: int, minutes: float | None = None) -> None:
        self.track = track
        self.seed = seed
        self.minutes = resolve_drive_minutes(track, minutes)
        self.track_arrays = build_track_arrays(track, seed, self.minutes and 60 * self.minutes)
        self.state = np.zeros(1, STATE)
        self.state["offset_m"] = track.lane_centre_m
        self.tick_count = 0
        self._rows = np.empty((0, len(CHANNELS)))
        self._recorded_channels = {
            *ALWAYS_RECORDED,
            *(["crosswind_deg"] if track.definition.crosswind_deg else []),
            *(LEAD_CHANNELS if track.definition.lead_car else []),
        }
        # The recording begins at speed, so that the initial acceleration affects no measure.
        if self.minutes or self.track_arrays.is_car:
            self.state["speed_mps"] = compute_lead_speed_mps(self.track_arrays, 0)
            self.state["lead_m"] = car.NOSE_M + LEAD_GAP_M
        self.start_speed_mps = self.speed_mps

    @property
    def finished(self) -> bool:
        if self.track_arrays.last_tick:  # read several times a frame, and faster than calling compiled code
            return self.tick_count >= self.track_arrays.last_tick
        return has_finished(self.state[0], self.track_arrays, self.tick_count)

    @property
    def time_s(self) -> float:
        return self.tick_count / RATE_HZ

    @property
    def speed_mps(self) -> float:
        return float(self.state["speed_mps"][0])

    def get_samples(self, first_tick: int = 0) -> Channels:
        """Return array views of the samples from `first_tick` on. Later ticks do not modify them."""
        columns = zip(CHANNELS, self._rows[first_tick : self.tick_count].T, strict=True)
        return {name: values for name, values in columns if name in self._recorded_channels}

    def reserve_rows(self, tick_count: int) -> Floats:
        """Return the sample buffer with `tick_count` free rows. A timed drive allocates it only once."""
        required_rows = self.track_arrays.last_tick or self.tick_count + tick_count
        if required_rows > len(self._rows):
            new_rows = np.empty((max(2 * len(self._rows), required_rows), len(CHANNELS)), order="F")
            new_rows[: self.tick_count] = self._rows[: self.tick_count]
            self._rows = new_rows
        return self._rows

    def advance(self, controls: Floats) -> None:
        """Run one tick for each row of `controls` (steering_deg, throttle, brake), stopping at the finish."""
        rows = self.reserve_rows(max(len(controls), RATE_HZ))
        self.tick_count = _advance(
            self.state, self.track_arrays, rows, self.tick_count, np.ascontiguousarray(controls)
        )


def resolve_drive_minutes(track: Track, requested_minutes: float | None) -> float | None:
    """Validate `requested_minutes` and return the drive's duration, or None for a lap."""
    if requested_minutes is None:
        return track.definition.minutes
    if not 0 < requested_minutes <= MAX_MINUTES:
        raise InputError(f"minutes must be over 0 and up to {MAX_MINUTES}, not {requested_minutes:g}.")
    if not track.supports_timed_drive:
        raise InputError(
            f"{track.name} is driven in laps. A timed drive needs {TIMED_DRIVE_REQUIREMENTS}, as highway has."
        )
    return requested_minutes


def make_track_info(track: Track) -> TrackInfo:
    return TrackInfo(track.name, track.sha256, track.lane_width_m, get_vehicle_width_m(track), track.source)


@compile_cached()
def _advance(
    state: NDArray[np.void], track_arrays: TrackArrays, samples: Floats, tick: int, controls: Floats
) -> int:
    for row in range(len(controls)):
        if has_finished(state[0], track_arrays, tick):
            break
        step_vehicle(
            state[0], track_arrays, samples, tick, controls[row, 0], controls[row, 1], controls[row, 2]
        )
        tick += 1
    return tick
