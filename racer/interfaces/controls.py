"""The game's only interface for input and time.

Times are microseconds on the monotonic clock, which is also the clock of the kernel's event timestamps.
"""

import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

if TYPE_CHECKING:  # the wheel's reader process imports this module, and must not load NumPy
    from telemetry.laps.lap import Device


def get_monotonic_us() -> int:
    return time.monotonic_ns() // 1000


class ControlSample(NamedTuple):
    """Every control's position, which holds until the next sample."""

    time_us: int
    steering_deg: float  # at the wheel's rim, positive to the right
    throttle: float  # 0 to 1
    brake: float  # 0 to 1


class ButtonEvent(NamedTuple):
    """A press or release of the response button, which is any button or paddle. The two alternate."""

    time_us: int
    is_down: bool


class EvdevEvent(NamedTuple):
    """A raw evdev event. `node` is 0 for the wheel and 1 for separate pedals."""

    time_us: int
    node: int
    type: int
    code: int
    value: int


InputEventKind = Literal[
    "gap",  # the device's queue overflowed and events were lost
    "clipped",  # the steering axis reached the end of its travel
    "unplugged",  # the controls are unknown from here until the next sample
    "replugged",
    "range_changed",  # the wheel accepted its range only when it was resent
    "ready",  # the first sample, or the first after an unplug; the game derives this event itself
    "pause_pressed",
    "focus_lost",
    "view_changed",  # the camera, the window's size or its monitor; the detail has the new settings
    "quit",
]


class InputEvent(NamedTuple):
    time_us: int
    kind: InputEventKind
    detail: str = ""


@dataclass
class InputBatch:
    """All input since the last poll. Each list is in time order.

    No later batch holds a timestamp before `until_us`, so the game may simulate up to that time.
    """

    until_us: int
    samples: list[ControlSample] = field(default_factory=list)
    raw_events: list[EvdevEvent] = field(default_factory=list)
    events: list[InputEvent] = field(default_factory=list)
    button_events: list[ButtonEvent] = field(default_factory=list)


class InputSource(Protocol):
    @property
    def device(self) -> Device:
        """This source's metadata for the lap file, including its calibration."""

    def poll(self) -> InputBatch: ...
