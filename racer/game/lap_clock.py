"""Convert timestamps to simulation ticks. Independent of frames, so a lap is the same at any frame rate."""

import numpy as np
from numpy.typing import NDArray

from racer.interfaces.controls import ControlSample, InputBatch, InputEvent
from racer.sim.kart import RATE_HZ
from telemetry.laps.lap import Floats

COUNTDOWN_US = 3_000_000
RUN_UP_US = 10_000_000  # the first countdown, during which the vehicle accelerates automatically

Timestamps = NDArray[np.int64]


class HeldControls:
    """A zero-order hold: samples arrive only on change, so each applies until the next."""

    def __init__(self) -> None:
        self.is_known = False
        self._reports: list[ControlSample] = []

    def consume_batch(self, batch: InputBatch) -> list[InputEvent]:
        """Store the samples of `batch`. Return its events, adding "ready" when the controls become known."""
        self._reports = self._reports[-1:] + batch.samples
        notices = []
        items: list[ControlSample | InputEvent] = [*batch.samples, *batch.events]
        for item in sorted(items, key=lambda item: item.time_us):
            if isinstance(item, InputEvent):
                self.is_known &= item.kind != "unplugged"
                notices.append(item)
            elif not self.is_known:
                self.is_known = True
                notices.append(InputEvent(item.time_us, "ready"))
        return notices

    def sample_controls(self, stamps_us: Timestamps) -> Floats:
        """Return a row of steering_deg, throttle and brake for each of `stamps_us` within the last batch."""
        table = np.array(self._reports).reshape(-1, len(ControlSample._fields))
        return table[(np.searchsorted(table[:, 0], stamps_us, "right") - 1).clip(0), 1:]


class LapClock:
    """Stopped while `holds` is not empty. Releasing the last hold starts a countdown."""

    def __init__(self, first_countdown_us: int) -> None:
        self.holds = {"controls"}
        self._first_countdown_us = first_countdown_us
        self.go_us = 0
        self._go_tick = 0

    def release(self, hold: str, time_us: int, tick: int) -> None:
        if self.holds == {hold}:
            self.go_us, self._go_tick = time_us + (COUNTDOWN_US if tick else self._first_countdown_us), tick
        self.holds.discard(hold)

    def is_running(self, time_us: int) -> bool:
        return not self.holds and time_us >= self.go_us

    def to_lap_time_s(self, time_us: int) -> float:
        return self._go_tick / RATE_HZ + (time_us - self.go_us) / 1e6

    def to_timestamp_us(self, lap_time_s: float) -> int:
        return self.go_us + round((lap_time_s - self._go_tick / RATE_HZ) * 1e6)

    def get_due_timestamps(self, tick: int, until_us: int) -> Timestamps:
        """Return the timestamps of the ticks from `tick` onwards that precede `until_us`."""
        if self.holds:
            return np.empty(0, np.int64)
        count = -((self.go_us - until_us) * RATE_HZ // 1_000_000)
        return self.go_us + np.arange(tick - self._go_tick, count) * 1_000_000 // RATE_HZ
