"""Discover and select the wheel, and report why a device is unusable."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from racer.devices import profiles
from racer.devices.profiles import WheelProfile
from racer.devices.sysfs import EventNode, list_controllers, list_usb_ids
from telemetry.errors import InputError

NO_WHEEL_MESSAGE = (
    "No steering wheel was found. Plug in its USB cable and its power supply. "
    "To try `racer play` or `racer session` without one, add `--driver keyboard`."
)
NO_PERMISSION_MESSAGE = (
    "You have no permission to use it. Run `racer wheel install-rule`, and plug it in again. "
    "Over SSH, also run `sudo usermod -aG plugdev $USER`, and log in again."
)


@dataclass(frozen=True)
class WheelDevice:
    """A usable wheel, with its profile and any separate pedals."""

    wheel: EventNode
    profile: WheelProfile
    calibrated: bool = False
    pedals: EventNode | None = None  # set if the pedals are a separate device


@dataclass(frozen=True)
class UnusableDevice:
    device: str
    problem: str  # the cause and the fix
    node: EventNode | None = None

    def __str__(self) -> str:
        return f"{self.device}: {self.problem}"


def discover_wheels(root: Path = Path("/")) -> list[WheelDevice | UnusableDevice]:
    """Classify every connected device that may be a wheel as usable or unusable."""
    if sys.platform != "linux":
        raise InputError("Wheels are read through evdev, which only Linux has. Use `--driver keyboard`.")
    nodes = list_controllers(root)
    devices = [_classify_node(node, nodes) for node in nodes]
    pedals = [device.pedals for device in devices if isinstance(device, WheelDevice)]
    ids_without_node = set(list_usb_ids(root)) - {node.usb_id for node in nodes}
    return [
        *(device for node, device in zip(nodes, devices, strict=True) if node not in pedals),
        *(unusable for usb_id in sorted(ids_without_node) if (unusable := _classify_usb_id(usb_id))),
    ]


def select_wheel(devices: Sequence[WheelDevice | UnusableDevice], path: Path | None = None) -> WheelDevice:
    if path is not None:
        devices = [device for device in devices if _matches_path(device, path)]
        if not devices:
            raise InputError(f"{path} is not a wheel's event node. `racer wheel list` shows valid paths.")
    wheels = [device for device in devices if isinstance(device, WheelDevice)]
    if len(wheels) > 1:
        choices = "".join(f"\n  {candidate.wheel}" for candidate in wheels)
        raise InputError(
            f"There are several wheels. Unplug all but one, or pick with `--wheel-node PATH`:{choices}"
        )
    if not wheels:
        problems = "".join(f"\n  {device}" for device in devices)
        raise InputError(f"No wheel can be used.{problems}" if problems else NO_WHEEL_MESSAGE)
    return wheels[0]


def get_node_problem(node: EventNode) -> str | None:
    """Return the problem that makes `node` unreadable under any profile, or None."""
    for mode in profiles.load_catalog().wrong_mode:
        if mode.matches(node.usb_id, node.release):
            return mode.problem
    if (node.read_setting("combine_pedals") or 0) > 1:
        return f"Its driver mixes the clutch into the accelerator. {get_separate_pedals_hint(node)}"
    return None if node.permitted else NO_PERMISSION_MESSAGE


def get_separate_pedals_hint(node: EventNode) -> str:
    return f"Run `echo 0 | sudo tee {node.get_setting_path('combine_pedals').resolve()}`."


def _classify_node(node: EventNode, nodes: Sequence[EventNode]) -> WheelDevice | UnusableDevice:
    def reject_node(problem: str) -> UnusableDevice:
        return UnusableDevice(str(node), problem, node)

    if problem := get_node_problem(node):
        return reject_node(problem)
    calibration = profiles.load_calibration(node.usb_id)
    profile = calibration or profiles.get_builtin_profile(node.usb_id)
    if profile is None:
        return reject_node("It has no profile. If it is a wheel, run `racer wheel calibrate`.")

    # A built-in profile's brake axis is optional: older wheels combine both pedals on one axis.
    pedal_axes = {profile.throttle.axis, profile.brake.axis} if calibration else {profile.throttle.axis}
    required_axes = {profile.steering.axis} | (set() if profile.pedals_usb_id else pedal_axes)
    if missing := required_axes - node.axes:
        return reject_node(f"It has no {' or '.join(sorted(missing))} axis. Run `racer wheel calibrate`.")
    if problem := _get_range_problem(node, profile):
        return reject_node(problem)
    if profile.pedals_usb_id is None:
        return WheelDevice(node, profile, calibration is not None)

    pedals = [
        other
        for other in nodes
        if other != node and other.usb_id == profile.pedals_usb_id and pedal_axes <= other.axes
    ]
    if len(pedals) != 1:
        return reject_node(
            f"It was calibrated with the pedals {profile.pedals_usb_id}, and {len(pedals)} such sets are "
            "plugged in. Plug in one, or run `racer wheel calibrate` again."
        )
    if problem := get_node_problem(pedals[0]):
        return reject_node(f"Its pedals, {pedals[0]}, cannot be used. {problem}")
    return WheelDevice(node, profile, calibration is not None, pedals[0])


def _get_range_problem(node: EventNode, profile: WheelProfile) -> str | None:
    """Return a problem if the steering range cannot be determined, or None.

    An adjustable wheel's axis spans the same counts at any range, so a wrong range scales every angle.
    """
    builtin_profile = profiles.get_builtin_profile(node.usb_id)
    was_measured_without_driver = profile.range_measured and profile.driver_range_deg is None
    if node.read_setting("range") or (builtin_profile or profile).fixed_range or was_measured_without_driver:
        return None
    driver = f"the driver {builtin_profile.range_driver}" if builtin_profile else "a driver that does"
    return (
        "No driver says how far it turns, so its angles could be several times wrong. "
        f"Install {driver}, and plug it in again. Or measure its range with `racer wheel calibrate`."
    )


def _classify_usb_id(usb_id: str) -> UnusableDevice | None:
    for mode in profiles.load_catalog().wrong_mode:
        if mode.matches(usb_id, None):
            return UnusableDevice(f"{mode.name} ({usb_id})", mode.problem)
    if profile := profiles.get_builtin_profile(usb_id):
        return UnusableDevice(
            f"{profile.name} ({usb_id})",
            "It is on USB, but no driver has given it an event node. Check its power supply, plug it in "
            "again, and look for the reason in `sudo dmesg`.",
        )
    return None


def _matches_path(device: WheelDevice | UnusableDevice, path: Path) -> bool:
    node = device.wheel if isinstance(device, WheelDevice) else device.node
    return node is not None and node.path.resolve() == path.resolve()
