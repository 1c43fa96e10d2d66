"""A steering wheel and its pedals, as the game's input source."""

import platform
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from racer.devices.axis_mapping import AxisMapping, is_range_adjustable
from racer.devices.decoder import InputDecoder
from racer.devices.discovery import WheelDevice, discover_wheels, select_wheel
from racer.devices.profiles import MAX_RANGE_DEG, MIN_RANGE_DEG, PEDAL_DEAD_ZONE
from racer.devices.reader_client import ReaderClient
from racer.devices.reader_messages import DeviceConfig, DeviceRequest, ReaderMessage
from racer.devices.sysfs import AXES
from racer.interfaces.controls import InputBatch, get_monotonic_us
from telemetry.errors import InputError
from telemetry.laps.lap import Device

if TYPE_CHECKING:
    from racer.devices.event_capture import EventCapture


class SteeringAxis(NamedTuple):
    code: int
    deg_per_count: float


class Wheel:
    """Discovers the device on construction, and reads it while used as a context manager.

    `range_deg` is the lock-to-lock range. It is applied if the driver can set the range, and is trusted as
    the true range if that is fixed. With `capture_events`, every reader message is kept for `get_capture`.
    """

    def __init__(
        self, path: Path | None = None, *, range_deg: float | None = None, capture_events: bool = False
    ) -> None:
        if range_deg is not None and not MIN_RANGE_DEG <= range_deg <= MAX_RANGE_DEG:
            raise InputError(
                f"--wheel-range must be {MIN_RANGE_DEG} to {MAX_RANGE_DEG} degrees, got {range_deg:g}. "
                "Give the whole travel, from lock to lock."
            )
        self._wheel_device = select_wheel(discover_wheels(), path)
        self._range_deg, self._capture_events = range_deg, capture_events
        self._messages: list[ReaderMessage] = []

    def __enter__(self) -> Self:
        device, requested_deg = self._wheel_device, None
        if self._range_deg is not None and is_range_adjustable(device, device.wheel.read_setting("range")):
            requested_deg = round(self._range_deg)
        elif not device.profile.fixed_range and self._range_deg not in (None, device.profile.range_deg):
            raise InputError(
                f"{device.wheel} has no driver that can set its range, which was measured as "
                f"{device.profile.range_deg:g} degrees. Omit --wheel-range, or change the range on the "
                "wheel itself and run `racer wheel calibrate` again."
            )
        self._opened_us = self._until_us = get_monotonic_us()
        requests = [DeviceRequest(device.wheel, device.profile.spring, requested_deg)]
        self._reader = ReaderClient([*requests, DeviceRequest(device.pedals)] if device.pedals else requests)
        actual_deg = self._reader.setups[0].range_deg
        if requested_deg not in (None, actual_deg):
            self._reader.close()
            raise InputError(
                f"{device.wheel} rejected a range of {requested_deg} degrees: its driver reports "
                f"{actual_deg}. Set --wheel-range to a range that the wheel supports. If it supports this "
                "one, run `racer wheel install-rule` for permission to set it."
            )
        self._decoder = InputDecoder(device, self._reader.setups, self._range_deg)
        return self

    def __exit__(self, *_: object) -> None:
        self._reader.close()

    @property
    def device(self) -> Device:
        return describe_wheel(self._wheel_device, self._decoder.setups, self._decoder.mapping)

    @property
    def steering_axis(self) -> SteeringAxis:
        mapping = self._decoder.mapping
        steering, axis = mapping.steering, self._decoder.setups[0].axes[mapping.steering.axis]
        counts = abs(steering.right - steering.left) * (axis.maximum - axis.minimum)
        return SteeringAxis(AXES.index(steering.axis), mapping.range_deg / counts)

    def poll(self) -> InputBatch:
        messages, self._until_us = self._reader.poll()
        if self._capture_events:
            self._messages += messages
        return self._decoder.decode(messages, self._until_us)

    def send_settings(self) -> None:
        """Send the range and force-feedback settings to the device again."""
        self._reader.send_settings()

    def get_capture(self) -> EventCapture:
        from racer.devices.event_capture import EventCapture  # its schema is slow to build

        span_us = (self._opened_us, self._until_us)
        return EventCapture.from_messages(
            self._wheel_device, self._range_deg, self._reader.setups, self._messages, span_us
        )


def describe_wheel(wheel_device: WheelDevice, setups: list[DeviceConfig], mapping: AxisMapping) -> Device:
    """Return the settings needed to convert a lap's raw events to degrees and pedal depths again."""
    wheel, steering = setups[0], mapping.steering
    settings = {
        "profile": "calibrated" if wheel_device.calibrated else "built in",
        "kernel": platform.release(),
        "driver": wheel.driver,
        "clock": "monotonic",
        "range_deg": f"{mapping.range_deg:g}",
        "range_source": mapping.range_source,
        "spring": "none" if wheel.spring is None else f"{wheel.spring:g}",
        "force_feedback": wheel.force_feedback,
        "steering": f"ABS_{steering.axis} left={steering.left:g} centre={steering.centre:g} "
        f"right={steering.right:g}",
        "pedal_dead_zone": f"{PEDAL_DEAD_ZONE:g}",
    }
    if wheel.range_deg is not None:
        settings["driver_range_deg"] = f"before={wheel.range_before_deg} after={wheel.range_deg}"
    if is_range_adjustable(wheel_device, wheel.range_deg):
        settings["range_writable"] = "yes" if wheel.range_is_writable else "no"
    for role, pedal in (("throttle", mapping.throttle), ("brake", mapping.brake)):
        settings[role] = f"ABS_{pedal.axis} released={pedal.released:g} pressed={pedal.pressed:g}"
    for role, setup in zip(("wheel", "pedals"), setups, strict=False):
        settings[f"{role}_usb_id"] = setup.node.usb_id
        settings[f"{role}_name"] = setup.node.name
        settings[f"{role}_path"] = str(setup.node.path)
        for name, axis in setup.axes.items():
            before = setup.axes_before[name]
            settings[f"{role}_abs_{name.lower()}"] = (
                f"min={axis.minimum} max={axis.maximum} start={axis.value} "
                f"fuzz_before={before.fuzz} fuzz={axis.fuzz} flat_before={before.flat} flat={axis.flat}"
            )
    return Device("wheel", wheel_device.profile.name, settings)
