"""Replay a recorded lap, and verify that its inputs reproduce its trajectory."""

from bisect import bisect_right
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from racer.game.scene_builder import build_lap_scene
from racer.interfaces.controls import get_monotonic_us
from racer.interfaces.scene import Scene, Screen
from racer.sim.kart import RATE_HZ
from racer.sim.simulation import Simulation
from racer.sim.stimulus import STIMULUS_DURATION_S, generate_onsets_s
from telemetry.errors import InputError
from telemetry.laps.channels import ALWAYS_RECORDED, CHANNELS, LEAD_CHANNELS
from telemetry.laps.lap import Floats, Lap
from telemetry.laps.task_events import RESPONSE, STIMULUS, get_planned_minutes
from tracks.catalog import load_track
from tracks.geometry import Track

TRACE_S = 8.0
TOLERANCE = 0.002  # two units of the coarsest channel's last digit, to allow for another machine's sin()


class Replay:
    """An imported lap has no track, so its steering, speed and lane position are shown on the highway."""

    def __init__(self, lap: Lap) -> None:
        self.duration_s = lap.duration_s
        has_track = bool(lap.info.road.source)
        self.track = load_recorded_track(lap) if has_track else load_track("highway")
        self._lap = lap if has_track else _adapt_imported_lap(lap)
        self._tags = ("REPLAY",) if has_track else ("REPLAY", "TRACK NOT RECORDED")
        self._task_events = sorted(
            (event.time_s, event.kind) for event in lap.events if event.kind in (STIMULUS, RESPONSE)
        )

    def build_scene(self, time_s: float) -> Scene:
        scene = build_lap_scene(self._lap, self.track, time_s, get_planned_minutes(self._lap))
        row = round(time_s * RATE_HZ)
        trace_deg = self._lap.samples["steering_deg"][max(0, row - round(TRACE_S * RATE_HZ)) : row + 1]
        trace_deg = np.pad(trace_deg, (round(TRACE_S * RATE_HZ) + 1 - len(trace_deg), 0))[::4]
        return replace(
            scene,
            lap_label=self._lap.info.name,
            tags=(*self._tags, *scene.tags),
            steering_trace_deg=trace_deg.tolist(),
            stimulus=self._is_stimulus_on(time_s),
        )

    def _is_stimulus_on(self, time_s: float) -> bool:
        past_count = bisect_right(self._task_events, time_s, key=lambda trial: trial[0])
        return any(
            kind == STIMULUS and time_s < onset_s + STIMULUS_DURATION_S
            for onset_s, kind in self._task_events[past_count - 1 : past_count]
        )


def play_replay(screen: Screen, get_scene: Callable[[float], Scene], start_s: float, end_s: float) -> bool:
    """Play from `start_s` to `end_s` in real time, with pause. Return False if the viewer quit."""
    time_s, paused, last_us = start_s, False, get_monotonic_us()
    while time_s < end_s:
        for notice in screen.poll_events():
            if notice.kind == "quit":
                return False
            paused ^= notice.kind == "pause_pressed"
        screen.show(
            replace(get_scene(time_s), running=False, banner="Paused") if paused else get_scene(time_s)
        )
        now_us = get_monotonic_us()
        time_s, last_us = time_s + (0 if paused else (now_us - last_us) / 1e6), now_us
    return True


def load_recorded_track(lap: Lap) -> Track:
    if not lap.info.road.source:
        raise InputError(f"Lap {lap.info.name} was imported, so it has no track definition to simulate.")
    track = Track.from_source(lap.info.road.source, f"The track in lap {lap.info.name}")
    required_channels = {*ALWAYS_RECORDED, *(LEAD_CHANNELS if track.definition.lead_car else ())}
    if lap.info.rate_hz != RATE_HZ or required_channels - set(lap.samples):
        raise InputError(f"Lap {lap.info.name} is damaged: it lacks channels that the game always records.")
    return track


def verify_lap(lap: Lap) -> None:
    """Simulate the recorded controls again, and raise InputError at the first difference."""
    track, name = load_recorded_track(lap), lap.info.name
    if track.sha256 != lap.info.road.sha256:
        raise InputError(f"The track in lap {name} does not match its checksum.")
    simulation = Simulation(track, lap.info.seed or 0, get_planned_minutes(lap))
    simulation.advance(np.column_stack([lap.samples[control] for control in list(CHANNELS)[:3]]))
    differences = []
    for channel, simulated in simulation.get_samples().items():
        recorded = lap.samples.get(channel, np.full(simulation.tick_count, np.nan))
        mismatches = np.flatnonzero(~(np.abs(simulated - recorded[: simulation.tick_count]) <= TOLERANCE))
        differences += [(tick, channel, recorded[tick], simulated[tick]) for tick in mismatches[:1]]
    if differences:
        tick, channel, recorded_value, simulated_value = min(differences)
        raise InputError(
            f"Lap {name} does not match its inputs: at {tick / RATE_HZ:.2f} s, "
            f"{channel} is {recorded_value:g} in the file and {simulated_value:g} when simulated."
        )
    if simulation.finished != lap.complete or simulation.tick_count != len(lap.time_s):
        raise InputError(f"Lap {name} does not end where a simulation of its inputs ends.")
    _verify_stimulus_onsets(lap)


def _verify_stimulus_onsets(lap: Lap) -> None:
    """Check that no stimulus precedes its planned onset. A late frame can only delay one."""
    planned_s = generate_onsets_s(lap.info.seed or 0)
    for event in lap.events:
        if event.kind == STIMULUS:
            planned_count = np.searchsorted(planned_s, event.time_s + TOLERANCE)
            if not (event.detail.isdecimal() and 0 < int(event.detail) <= planned_count):
                raise InputError(
                    f"Lap {lap.info.name} has a stimulus at {event.time_s:.2f} s, before its planned onset."
                )


def _adapt_imported_lap(lap: Lap) -> Lap:
    time_s = np.arange(0, lap.duration_s, 1 / RATE_HZ)

    def resample_channel(channel: str) -> Floats:
        values = lap.samples.get(channel, np.full(len(lap.time_s), np.nan))
        is_valid = ~np.isnan(values)
        return (
            np.interp(time_s, lap.time_s[is_valid], values[is_valid])
            if is_valid.any()
            else np.zeros_like(time_s)
        )

    samples = dict.fromkeys(ALWAYS_RECORDED, np.zeros_like(time_s))
    samples |= {name: resample_channel(name) for name in ("steering_deg", "speed_mps", "lane_offset_m")}
    samples["lane_offset_m"] -= np.median(samples["lane_offset_m"])  # each simulator has its own zero
    samples["distance_m"] = samples["speed_mps"].cumsum() / RATE_HZ
    return Lap(replace(lap.info, rate_hz=RATE_HZ), samples)
