"""Capture a wheel's configuration and messages in a file that tests can play back.

The file identifies no person or location: it has no date, user, host, serial number or USB port.
"""

import platform
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

from racer.devices.discovery import WheelDevice
from racer.devices.profiles import WheelProfile
from racer.devices.reader_messages import (
    AxesResynchronised,
    DeviceAttached,
    DeviceConfig,
    DeviceDetached,
    ReaderMessage,
    SettingsResent,
)
from racer.interfaces.controls import EvdevEvent
from telemetry.files import write_atomically
from telemetry.laps.lap import SOFTWARE
from tracks.toml_loader import StrictModel

# A message is stored as its tag and then its fields in order. Both are part of the file format.
MESSAGE_TAGS = {
    EvdevEvent: "Event",
    DeviceAttached: "Attached",
    SettingsResent: "SetAgain",
    DeviceDetached: "Detached",
    AxesResynchronised: "Resynchronised",
}
TaggedMessage = (
    tuple[Literal["Event"], EvdevEvent]
    | tuple[Literal["Attached"], DeviceAttached]
    | tuple[Literal["SetAgain"], SettingsResent]
    | tuple[Literal["Detached"], DeviceDetached]
    | tuple[Literal["Resynchronised"], AxesResynchronised]
)


class EventCapture(StrictModel):
    """A captured message stream. Timestamps are relative to the start of the capture."""

    format: Literal[1] = 1
    software: str = SOFTWARE
    kernel: str = platform.release()
    profile: WheelProfile
    calibrated: bool
    stated_range_deg: float | None
    duration_us: int
    setups: list[DeviceConfig]
    messages: list[TaggedMessage]

    @classmethod
    def from_messages(
        cls,
        wheel_device: WheelDevice,
        stated_range_deg: float | None,
        setups: Sequence[DeviceConfig],
        messages: Sequence[ReaderMessage],
        span_us: tuple[int, int],
    ) -> Self:
        start_us, end_us = span_us
        entries: list[Any] = []
        for message in messages:
            if isinstance(message, DeviceAttached | SettingsResent):
                message = message._replace(setup=_strip_sysfs_path(message.setup))
            entries.append(
                (MESSAGE_TAGS[type(message)], message._replace(time_us=message.time_us - start_us))
            )
        return cls(
            profile=wheel_device.profile,
            calibrated=wheel_device.calibrated,
            stated_range_deg=stated_range_deg,
            duration_us=end_us - start_us,
            setups=list(map(_strip_sysfs_path, setups)),
            messages=entries,
        )

    def save(self, path: Path) -> None:
        write_atomically(path, self.model_dump_json().encode())


def _strip_sysfs_path(setup: DeviceConfig) -> DeviceConfig:
    return setup._replace(node=replace(setup.node, sysfs=Path()))
