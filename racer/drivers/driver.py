"""The interfaces through which the game reads a human or software driver."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from racer.interfaces.controls import ControlSample, InputBatch, InputSource, get_monotonic_us
from racer.sim.simulation import Simulation
from telemetry.laps.lap import Device, DriverKind

FAST_FORWARD_STEP_US = 1_000_000


class Autopilot(Protocol):
    def drive(self, ticks: int) -> None:
        """Advance the simulation by `ticks` ticks, or to the finish line."""


@runtime_checkable
class Responder(Protocol):
    """An autopilot that also responds to the Detection Response Task's stimulus."""

    def get_response_time_s(self, trial: int) -> float:
        """Return the response time for `trial`, or infinity for a miss."""


@dataclass(frozen=True)
class Driver:
    """`source` supplies time, and also the controls unless `autopilot` is set. That is called once a lap."""

    kind: DriverKind
    source: InputSource
    autopilot: Callable[[Simulation], Autopilot] | None = None


class SyntheticClock:
    """An `InputSource` for software drivers that supplies only time.

    Without `real_time`, each poll advances the clock by one second.
    """

    def __init__(self, device: Device, real_time: bool) -> None:
        self.device = device
        self._real_time = real_time
        self._now_us = 0

    def poll(self) -> InputBatch:
        self._now_us = get_monotonic_us() if self._real_time else self._now_us + FAST_FORWARD_STEP_US
        return InputBatch(self._now_us, [ControlSample(self._now_us, 0.0, 0.0, 0.0)])
