"""Suppress a wheel's samples until the driver is ready, at start-up and after an unplug.

A Logitech wheel sweeps from lock to lock for some seconds after it is plugged in, and may
ignore range and spring settings that are sent during the sweep.
"""

from dataclasses import replace
from operator import attrgetter
from typing import Protocol

from racer.interfaces.controls import ControlSample, InputBatch, InputEvent, InputSource
from telemetry.laps.lap import Device

NEAR_CENTRE_DEG = 20.0
PRESSED_THRESHOLD = 0.25  # fraction of a pedal's travel
STEADY_US = 500_000  # a sweep crosses the centre in much less time


class ConfigurableInputSource(InputSource, Protocol):
    def send_settings(self) -> None: ...


class StartGate:
    """Opens once a pedal has been pressed and the wheel has then stayed near centre for `STEADY_US`."""

    def __init__(self, wheel: ConfigurableInputSource) -> None:
        self._wheel = wheel
        self._close()

    @property
    def device(self) -> Device:
        return self._wheel.device

    def poll(self) -> InputBatch:
        return self.filter_batch(self._wheel.poll())

    def filter_batch(self, batch: InputBatch) -> InputBatch:
        """Return `batch` without what the closed gate suppresses. Raw events and presses always pass."""
        filtered = replace(batch, samples=[], events=[])
        items: list[ControlSample | InputEvent] = [*batch.samples, *batch.events]
        for item in sorted(items, key=attrgetter("time_us")):
            self._open_if_due(item.time_us, filtered)
            if isinstance(item, InputEvent):
                if item.kind == "unplugged":
                    self._close()
                if self.is_open or item.kind != "clipped":
                    filtered.events.append(item)
            elif self.is_open:
                filtered.samples.append(item)
            else:
                self._update_pending_sample(item)
        self._open_if_due(batch.until_us, filtered)
        return filtered

    def _close(self) -> None:
        self.is_open = False
        self._pending_sample: ControlSample | None = None  # the latest sample, with the time at which to open
        self._released_pedals: set[str] = set()  # a pedal that was never released is no start signal

    def _update_pending_sample(self, report: ControlSample) -> None:
        pressed_pedals = {
            pedal for pedal in ("throttle", "brake") if getattr(report, pedal) >= PRESSED_THRESHOLD
        }
        self._released_pedals |= {"throttle", "brake"} - pressed_pedals
        if abs(report.steering_deg) > NEAR_CENTRE_DEG:
            self._pending_sample = None
        elif self._pending_sample:
            self._pending_sample = report._replace(time_us=self._pending_sample.time_us)
        elif pressed_pedals & self._released_pedals:
            self._pending_sample = report._replace(time_us=report.time_us + STEADY_US)

    def _open_if_due(self, time_us: int, filtered: InputBatch) -> None:
        if self._pending_sample and self._pending_sample.time_us < time_us:
            filtered.samples.append(self._pending_sample)
            self.is_open, self._pending_sample = True, None
            self._wheel.send_settings()
