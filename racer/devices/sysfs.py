"""Enumerate the connected game controllers from sysfs, which requires no permissions."""

import os
import struct
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

# The analogue axes. Each one's index is its evdev code.
AXES = ("X", "Y", "Z", "RX", "RY", "RZ", "THROTTLE", "RUDDER", "WHEEL", "GAS", "BRAKE")

POINTER_KEYS = {0x110, 0x140, 0x145, 0x14A}  # BTN_LEFT, BTN_TOOL_PEN, BTN_TOOL_FINGER, BTN_TOUCH
INPUT_PROP_ACCELEROMETER = 6


@dataclass(frozen=True)
class EventNode:
    """One /dev/input/event file."""

    path: Path
    sysfs: Path  # unlike the event number, never reused after a replug
    usb_id: str  # "046d:c24f"
    name: str
    axes: frozenset[str]
    release: int | None  # USB bcdDevice, which identifies the model of a wheel in compatibility mode
    permitted: bool

    def __str__(self) -> str:
        return f"{self.name} ({self.usb_id}, {self.path})"

    def get_setting_path(self, name: str) -> Path:
        return self.sysfs / "device" / name

    @property
    def driver(self) -> str:
        """The kernel module's name and any version, which distinguish new-lg4ff from the stock driver."""
        driver = self.get_setting_path("driver")
        if not driver.exists():
            return "none"
        module = (driver / "module").resolve()
        if not module.exists():  # built into the kernel
            return driver.resolve().name
        return (
            f"{module.name} {_read_attribute(module / 'version')}"
            if (module / "version").exists()
            else module.name
        )

    def read_setting(self, name: str) -> int | None:
        """Read the driver's integer attribute `name`, such as `range`. Return None if it is absent."""
        try:
            return int(self.get_setting_path(name).read_text())
        except OSError, ValueError:
            return None


def list_controllers(root: Path = Path("/")) -> list[EventNode]:
    nodes = []
    for event in sorted((root / "sys/class/input").glob("event*"), key=lambda path: int(path.name[5:])):
        sysfs, path = (event / "device").resolve(), root / "dev/input" / event.name
        with suppress(OSError):  # unplugged while being read
            if axes := _read_controller_axes(sysfs):
                node = EventNode(
                    path=path,
                    sysfs=sysfs,
                    usb_id=f"{_read_attribute(sysfs / 'id/vendor')}:{_read_attribute(sysfs / 'id/product')}",
                    name=_read_attribute(sysfs / "name"),
                    axes=axes,
                    release=_read_usb_release(sysfs),
                    permitted=os.access(path, os.R_OK | os.W_OK, effective_ids=True),
                )
                nodes.append(node)
    return nodes


def list_usb_ids(root: Path = Path("/")) -> list[str]:
    """List the IDs of all USB devices, since a wheel in Xbox mode has no event node."""
    device_ids = []
    for vendor in sorted(root.glob("sys/bus/usb/devices/*/idVendor")):
        with suppress(OSError):
            device_ids.append(f"{_read_attribute(vendor)}:{_read_attribute(vendor.with_name('idProduct'))}")
    return device_ids


def _read_controller_axes(sysfs: Path) -> frozenset[str]:
    """Return the device's axes, or none for a touchpad, tablet or motion sensor, which also has some."""
    keys, properties = _read_bitmap(sysfs / "capabilities/key"), _read_bitmap(sysfs / "properties")
    if keys & POINTER_KEYS or INPUT_PROP_ACCELEROMETER in properties:
        return frozenset()
    return frozenset(AXES[code] for code in _read_bitmap(sysfs / "capabilities/abs") if code < len(AXES))


def _read_usb_release(sysfs: Path) -> int | None:
    for parent in sysfs.parents:
        if (parent / "bcdDevice").exists():
            return int(_read_attribute(parent / "bcdDevice"), 16)
    return None


def _read_bitmap(path: Path) -> set[int]:
    """Return the set bits of a kernel bitmap: hexadecimal machine words, most significant first."""
    digits = 2 * struct.calcsize("l")
    mask = int("".join(word.zfill(digits) for word in _read_attribute(path).split()), 16)
    return {bit for bit in range(mask.bit_length()) if mask >> bit & 1}


def _read_attribute(path: Path) -> str:
    return path.read_text(errors="replace").strip()
