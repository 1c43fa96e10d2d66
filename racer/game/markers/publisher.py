"""Publish a drive's events as LSL markers and serial triggers."""

import math
from typing import TYPE_CHECKING

from racer.game.lap_clock import Timestamps
from racer.sim.kart import TICK_S
from telemetry.laps.lap import Channels, LapEvent, LapInfo
from telemetry.laps.task_events import COLLISION_GAP_S, RESPONSE, STIMULUS

if TYPE_CHECKING:  # each needs a library that the other does not
    from racer.game.markers.lsl_streams import LslStreams
    from racer.game.markers.serial_triggers import SerialTriggers

# One bit per code, so that an amplifier with separate input lines can also distinguish them.
TRIGGER_CODES = {"start": 1, "end": 2, STIMULUS: 4, RESPONSE: 8, "collision": 16, "pause": 32, "resume": 64}


class MarkerPublisher:
    """No method blocks on a receiver, so all can be called from the frame loop."""

    def __init__(self, streams: LslStreams | None, triggers: SerialTriggers | None) -> None:
        self.streams, self._triggers = streams, triggers
        self._drive_name, self._is_running, self._tick_count, self._end_us = "", False, 0, 0
        self._last_contact_s = -math.inf

    def begin_drive(self, info: LapInfo) -> None:
        self._drive_name, self._is_running, self._tick_count = f"{info.road.name} {info.number}", False, 0
        self._last_contact_s = -math.inf

    def add_event(self, event: LapEvent) -> None:
        if event.stamp_us is None:
            return
        if event.kind == "go":
            self._publish_marker(
                "resume" if self._tick_count else "start",
                event.stamp_us,
                "" if self._tick_count else self._drive_name,
            )
            self._is_running = True
        elif event.kind in ("paused", "unplugged") and self._is_running:
            self._publish_marker("pause", event.stamp_us)
            self._is_running = False
        elif event.kind in (STIMULUS, RESPONSE):
            self._publish_marker(event.kind, event.stamp_us, event.detail)
        elif event.kind == "quit" and not self._is_running:
            self._end_us = event.stamp_us

    def add_ticks(self, stamps_us: Timestamps, samples: Channels) -> None:
        if self.streams:
            self.streams.push_samples(stamps_us, samples)
        for row in samples["contact"].nonzero()[0].tolist():
            last_s, self._last_contact_s = self._last_contact_s, (self._tick_count + row) * TICK_S
            if self._last_contact_s - last_s > COLLISION_GAP_S + TICK_S / 2:
                self._publish_marker("collision", int(stamps_us[row]))
        self._tick_count += len(stamps_us)
        self._end_us = int(stamps_us[-1]) + round(TICK_S * 1e6)

    def end_drive(self) -> dict[str, float]:
        """Publish the end marker, and return the trigger error counts for the lap's quality metrics."""
        if self._tick_count:
            self._publish_marker("end", self._end_us, self._drive_name)
        return self._triggers.pop_error_counts() if self._triggers else {}

    def _publish_marker(self, kind: str, stamp_us: int, detail: str = "") -> None:
        if self.streams:
            self.streams.push_marker(stamp_us, f"{kind} {detail}".rstrip())
        if self._triggers:
            self._triggers.send(stamp_us, TRIGGER_CODES[kind])
