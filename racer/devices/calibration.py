"""Build a profile for any wheel from axis positions that the user is prompted to hold."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import NamedTuple, Protocol

from racer.devices.decoder import NodeState
from racer.devices.discovery import (
    UnusableDevice,
    discover_wheels,
    get_node_problem,
    get_separate_pedals_hint,
    select_wheel,
)
from racer.devices.profiles import (
    MAX_RANGE_DEG,
    MIN_RANGE_DEG,
    PedalProfile,
    SteeringProfile,
    WheelProfile,
    get_builtin_profile,
)
from racer.devices.reader_client import ReaderClient
from racer.devices.reader_messages import AxesResynchronised, DeviceAttached, DeviceDetached, DeviceRequest
from racer.devices.sysfs import EventNode, list_controllers
from racer.interfaces.controls import EvdevEvent
from telemetry.errors import InputError

MIN_TRAVEL_FRACTION = 0.2  # fraction of an axis; less is jitter, or a foot resting on another pedal
MAX_CENTRE_OFFSET = 0.15  # fraction of the lock-to-lock travel
QUARTER_TURN_DEG = 90
RETRY_HINT = "Nothing was saved: run `racer wheel calibrate` again."


class DeviceAxis(NamedTuple):
    node: EventNode
    axis: str


AxisPositions = dict[DeviceAxis, float]  # the position, 0 to 1, of every axis whose device has reported


class CalibrationPrompter(Protocol):
    def prompt_position(self, instruction: str) -> None:
        """Show `instruction`, and return once the user confirms that it is carried out."""

    def prompt_range_deg(self, suggestion: float) -> float | None:
        """Return the lock-to-lock range in degrees, or None to have it measured."""


def calibrate_wheel(
    prompter: CalibrationPrompter, read_positions: Callable[[], AxisPositions]
) -> WheelProfile:
    def prompt_positions(instruction: str) -> AxisPositions:
        prompter.prompt_position(instruction)
        return read_positions()

    # The rest position is read last: a device sends no report until one of its controls has moved.
    left = prompt_positions("Turn the wheel fully left and hold it there")
    right = prompt_positions("Turn the wheel fully right and hold it there")
    wheel = _find_moved_axis(left, right, "the wheel", excluded=None)
    accelerating = prompt_positions("Press the accelerator to the floor and hold it")
    braking = prompt_positions("Release the accelerator. Press the brake to the floor and hold it")
    rest = prompt_positions("Take your feet off the pedals and centre the wheel")

    throttle = _find_moved_axis(rest, accelerating, "the accelerator", excluded=wheel)
    brake = _find_moved_axis(rest, braking, "the brake", excluded=wheel)
    _validate_pedals(throttle, brake, accelerating[throttle] - rest[throttle], braking[brake] - rest[brake])
    if abs((rest[wheel] - left[wheel]) / (right[wheel] - left[wheel]) - 0.5) > MAX_CENTRE_OFFSET:
        raise InputError(f"The wheel was not centred, or did not reach both ends of its travel. {RETRY_HINT}")
    steering = SteeringProfile(axis=wheel.axis, left=left[wheel], centre=rest[wheel], right=right[wheel])

    builtin_profile, driver_deg = get_builtin_profile(wheel.node.usb_id), wheel.node.read_setting("range")
    is_fixed = builtin_profile is not None and builtin_profile.fixed_range
    default_deg = driver_deg or (builtin_profile.range_deg if builtin_profile and is_fixed else None)
    entered_deg = prompter.prompt_range_deg(default_deg) if default_deg else None
    # An adjustable wheel's advertised range is its maximum, which may differ from its current setting.
    range_deg = entered_deg if is_fixed or entered_deg == driver_deg else None
    is_measured = range_deg is None
    if range_deg is None:
        turn_fraction = steering.get_turn_fraction(
            prompt_positions("Turn the wheel exactly a quarter turn to the right and hold it")[wheel]
        )
        if not QUARTER_TURN_DEG / MAX_RANGE_DEG < turn_fraction <= 0.5 + MAX_CENTRE_OFFSET:
            raise InputError(f"The wheel was not a quarter turn to the right. {RETRY_HINT}")
        range_deg = round(QUARTER_TURN_DEG / turn_fraction)
    if not MIN_RANGE_DEG <= range_deg <= MAX_RANGE_DEG:
        raise InputError(
            f"The range must be {MIN_RANGE_DEG} to {MAX_RANGE_DEG} degrees, not {range_deg:g}. {RETRY_HINT}"
        )

    return WheelProfile(
        name=builtin_profile.name if builtin_profile else wheel.node.name,
        usb_ids=[wheel.node.usb_id],
        range_deg=range_deg,
        driver_range_deg=driver_deg or None,
        range_measured=is_measured,
        fixed_range=is_fixed,
        steering=steering,
        throttle=PedalProfile(axis=throttle.axis, released=rest[throttle], pressed=accelerating[throttle]),
        brake=PedalProfile(axis=brake.axis, released=rest[brake], pressed=braking[brake]),
        pedals_usb_id=None if throttle.node == wheel.node else throttle.node.usb_id,
    )


@contextmanager
def open_position_reader() -> Iterator[Callable[[], AxisPositions]]:
    """Yield a function that reads every controller's axes, so that moving a device selects it."""
    nodes = [node for node in list_controllers() if get_node_problem(node) is None]
    if not nodes:
        # raises, with the reasons
        select_wheel([device for device in discover_wheels() if isinstance(device, UnusableDevice)])
    with closing(ReaderClient([DeviceRequest(node) for node in nodes])) as reader:
        states = [NodeState(setup) for setup in reader.setups]
        yield lambda: _read_positions(reader, states)


def _read_positions(reader: ReaderClient, states: Sequence[NodeState]) -> AxisPositions:
    for message in reader.poll()[0]:
        state = states[message.node]
        match message:
            case EvdevEvent():
                state.process_event(message)
            case AxesResynchronised():
                state.sync_axes(message.time_us, message.values)
            case DeviceDetached() | DeviceAttached():
                raise InputError(f"{state.setup.node} was unplugged. {RETRY_HINT}")
    positions = {}
    for state in states:
        for name, axis in state.setup.axes.items() if state.live else ():
            position = state.get_position(name)  # None for an axis whose value has always been 0
            positions[DeviceAxis(state.setup.node, name)] = (
                axis.normalise_value(0) if position is None else position
            )
    return positions


def _find_moved_axis(
    start: AxisPositions, end: AxisPositions, control_name: str, excluded: DeviceAxis | None
) -> DeviceAxis:
    travel = {control: abs(end[control] - start[control]) for control in start if control in end}
    moved = [control for control in travel if control != excluded and travel[control] >= MIN_TRAVEL_FRACTION]
    if not moved:
        raise InputError(
            f"No axis moved with {control_name}. Hold it in place while you press Enter, and see whether "
            f"`racer wheel list` reports a problem. {RETRY_HINT}"
        )
    return max(moved, key=travel.__getitem__)


def _validate_pedals(
    throttle: DeviceAxis, brake: DeviceAxis, throttle_travel: float, brake_travel: float
) -> None:
    if throttle.node != brake.node:
        raise InputError(f"The accelerator and the brake must be on one device. {RETRY_HINT}")
    if throttle == brake and throttle_travel * brake_travel > 0:
        raise InputError(f"The same pedal was pressed as accelerator and as brake. {RETRY_HINT}")
    if throttle.node.read_setting("combine_pedals"):
        raise InputError(
            "The driver is combining the pedals, so this calibration would be wrong after a replug. "
            f"{get_separate_pedals_hint(throttle.node)} {RETRY_HINT}"
        )
