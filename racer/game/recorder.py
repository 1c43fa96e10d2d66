"""Collect a lap's samples and events, and stream them to the journal and the marker publisher."""

from concurrent.futures import Future
from pathlib import Path

import numpy as np

from racer.game.lap_clock import Timestamps
from racer.game.markers import MarkerPublisher
from racer.interfaces.controls import EvdevEvent, get_monotonic_us
from racer.sim.kart import RATE_HZ
from racer.sim.simulation import Simulation
from telemetry.laps.journal import Journal
from telemetry.laps.lap import Lap, LapEvent, LapInfo
from telemetry.laps.quality import add_quality_metrics
from telemetry.laps.task_events import make_timed_events

JOURNAL_INTERVAL_US = 400_000
LATE_FRAME_US = 50_000  # three frames at 60 Hz
# A wheel sends millions of events an hour, so they are kept packed until the lap is saved.
RAW_EVENT_DTYPE = np.dtype(list(zip(EvdevEvent._fields, ("i8", "u1", "u1", "u2", "i4"), strict=True)))


class LapRecorder:
    def __init__(
        self, info: LapInfo, simulation: Simulation, journal: Journal | None, markers: MarkerPublisher | None
    ) -> None:
        self._info, self._simulation, self._journal = info, simulation, journal
        self._markers = markers
        if markers:
            markers.begin_drive(info)
        self._events = make_timed_events(simulation.minutes)
        simulation.reserve_rows(0).fill(0)  # commit the memory now, when running out loses no data
        self._times_s = np.arange(simulation.track_arrays.last_tick) / RATE_HZ
        self._raw = bytearray()
        self._quality = {"frames": 0.0, "late_frames": 0.0, "longest_frame_ms": 0.0}
        self._journal_offsets = (0, 0, 0)
        self._journalled_us = self._frame_us = get_monotonic_us()

    def add_event(
        self, kind: str, stamp_us: int | None, detail: str = "", time_s: float | None = None
    ) -> None:
        """Record an event at lap time `time_s`, which defaults to the latest tick."""
        time_s = self._simulation.time_s if time_s is None else time_s
        self._events += (LapEvent(round(time_s, 4), kind, stamp_us, detail),)
        if self._markers:
            self._markers.add_event(self._events[-1])

    def add_ticks(self, first_tick: int, stamps_us: Timestamps) -> None:
        """Publish the ticks from `first_tick`: one for each of `stamps_us`, or fewer if the lap ended."""
        if self._markers:
            self._markers.add_ticks(
                stamps_us[: self._simulation.tick_count - first_tick],
                self._simulation.get_samples(first_tick),
            )

    def add_raw(self, events: list[EvdevEvent]) -> None:
        if events:
            self._raw += np.array(events, RAW_EVENT_DTYPE).tobytes()

    def end_frame(self, *, was_seen_moving: bool) -> None:
        now_us = get_monotonic_us()
        frame_us, self._frame_us = now_us - self._frame_us, now_us
        if was_seen_moving:
            self._quality["frames"] += 1
            self._quality["late_frames"] += frame_us > LATE_FRAME_US
            self._quality["longest_frame_ms"] = max(self._quality["longest_frame_ms"], frame_us / 1000)
        if now_us - self._journalled_us >= JOURNAL_INTERVAL_US:
            self._write_journal()

    def get_partial_lap(self) -> Lap:
        """Return the lap so far, without raw events, so that it is cheap enough for every frame."""
        lap = Lap(self._info, self._simulation.get_samples(), complete=False, events=self._events)
        if self._simulation.minutes:  # fills the cached property, which takes milliseconds after an hour
            vars(lap)["time_s"] = self._times_s[: self._simulation.tick_count]
        return lap

    def finish(self) -> tuple[Lap, Future[Path] | None]:
        """Return the lap and a future for its path. A lap that ended in the countdown is not saved."""
        if self._markers:
            self._quality |= self._markers.end_drive()
        self._write_journal()
        lap = add_quality_metrics(self._slice_lap(0, 0, 0))
        if self._journal and not self._simulation.tick_count:
            self._journal.cancel()
            return lap, None
        return lap, self._journal.finish(lap) if self._journal else None

    def _write_journal(self) -> None:
        if self._journal:
            self._journal.append(self._slice_lap(*self._journal_offsets))
        self._journal_offsets = (self._simulation.tick_count, len(self._events), len(self._raw))
        self._journalled_us = get_monotonic_us()

    def _slice_lap(self, first_tick: int, first_event: int, raw_offset: int) -> Lap:
        raw = np.frombuffer(self._raw, RAW_EVENT_DTYPE, offset=raw_offset)
        return Lap(
            self._info,
            self._simulation.get_samples(first_tick),
            complete=self._simulation.finished,
            events=self._events[first_event:],
            raw={name: raw[name].astype(float) for name in EvdevEvent._fields},
            quality=dict(self._quality),
        )
