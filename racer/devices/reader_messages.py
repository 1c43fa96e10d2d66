"""Messages between the game and the reader process. Axes are keyed by their names in `sysfs.AXES`."""

from typing import NamedTuple

from racer.devices.sysfs import EventNode
from racer.interfaces.controls import EvdevEvent

EV_SYN, EV_KEY, EV_ABS = 0, 1, 3
SYN_REPORT, SYN_DROPPED = 0, 3
POLL, SEND_SETTINGS = b"", b"settings"  # commands from the game to the reader process


class DeviceRequest(NamedTuple):
    """An event node to read, and the settings to apply to it."""

    node: EventNode
    spring: float | None = None  # 0 to 1, or None to leave force feedback unchanged
    range_deg: int | None = None  # the range to request from the driver


class AxisInfo(NamedTuple):
    value: int
    minimum: int
    maximum: int
    fuzz: int
    flat: int

    def normalise_value(self, value: int) -> float:
        """Normalise `value` to 0 to 1, clamped: the kernel does not enforce the axis's limits."""
        return min(max((value - self.minimum) / max(self.maximum - self.minimum, 1), 0.0), 1.0)


class DeviceConfig(NamedTuple):
    """An event node's configuration before it was opened, and while it is being read."""

    node: EventNode
    axes_before: dict[str, AxisInfo]
    axes: dict[str, AxisInfo]
    range_before_deg: int | None
    range_deg: int | None  # as the driver reports it
    spring: float | None  # None if the driver has no autocentre spring
    combined_pedals: bool
    driver: str = "none"
    force_feedback: str = "none"  # the values sent, in the driver's units
    range_is_writable: bool = False


class DeviceAttached(NamedTuple):
    time_us: int
    node: int
    setup: DeviceConfig


class SettingsResent(NamedTuple):
    """The range and force-feedback settings were sent to the device again."""

    time_us: int
    node: int
    setup: DeviceConfig


class DeviceDetached(NamedTuple):
    time_us: int
    node: int


class AxesResynchronised(NamedTuple):
    """Every axis's value, reread after the kernel's event queue overflowed."""

    time_us: int
    node: int
    values: dict[str, int]


ReaderMessage = EvdevEvent | DeviceAttached | SettingsResent | DeviceDetached | AxesResynchronised


class MessageBatch(NamedTuple):
    messages: list[ReaderMessage]
    until_us: int | None  # set only on the reply to a poll
