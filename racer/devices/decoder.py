"""Decode reader messages into input batches, tracking axis and button state. Uses no device and no clock."""

from collections.abc import Iterable, Sequence

from racer.devices.axis_mapping import AxisMapping
from racer.devices.discovery import WheelDevice
from racer.devices.profiles import PedalProfile
from racer.devices.reader_messages import (
    EV_ABS,
    EV_KEY,
    EV_SYN,
    SYN_DROPPED,
    SYN_REPORT,
    AxesResynchronised,
    DeviceAttached,
    DeviceConfig,
    DeviceDetached,
    ReaderMessage,
    SettingsResent,
)
from racer.devices.sysfs import AXES
from racer.interfaces.controls import ButtonEvent, ControlSample, EvdevEvent, InputBatch, InputEvent

SIMULTANEOUS_PRESS_US = 100_000  # presses closer than this, such as both paddles, count as one


class ResponseButton:
    """Tracks the most recently pressed button, so that a held one (a gear lever) masks no other.

    The presses that it returns alternate between down and up, starting with down.
    """

    def __init__(self) -> None:
        self._code: int | None = None
        self._down_us = 0

    def update_state(self, time_us: int, code: int, is_down: bool) -> list[ButtonEvent]:
        if not is_down:
            return self.release(time_us) if code == self._code else []
        if self._code is not None and time_us - self._down_us < SIMULTANEOUS_PRESS_US:
            return []
        presses = [*self.release(time_us), ButtonEvent(time_us, True)]
        self._code, self._down_us = code, time_us
        return presses

    def release(self, time_us: int) -> list[ButtonEvent]:
        was_down, self._code = self._code is not None, None
        return [ButtonEvent(time_us, False)] if was_down else []


class NodeState:
    def __init__(self, setup: DeviceConfig) -> None:
        self.setup = setup
        self.live = False  # before the first report, the kernel's values are stale or defaults
        self.last_report_us: int | None = None
        self._values: dict[str, int] = {}
        self._pending_events: list[EvdevEvent] = []
        self._overflowed = False
        self._store_values({name: axis.value for name, axis in setup.axes.items()})

    def get_position(self, axis: str) -> float | None:
        """Return the position of `axis` from 0 to 1, or None if the device has not reported it yet."""
        value = self._values.get(axis)
        return None if value is None or not self.live else self.setup.axes[axis].normalise_value(value)

    def process_event(self, event: EvdevEvent) -> list[EvdevEvent]:
        """Consume `event`. If it completes a report, return that report's axis and key events."""
        if self._overflowed:
            return []
        if event.type in (EV_ABS, EV_KEY):  # not EV_FF, which is the echo of our own command
            self._pending_events.append(event)
        elif (event.type, event.code) == (EV_SYN, SYN_DROPPED):
            self._overflowed, self._pending_events = True, []
        elif (event.type, event.code) == (EV_SYN, SYN_REPORT) and self._pending_events:
            changes, self._pending_events = self._pending_events, []
            for change in changes:
                if change.type == EV_ABS and change.code < len(AXES):
                    self._values[AXES[change.code]] = change.value
            self.live, self.last_report_us = True, event.time_us
            return changes
        return []

    def sync_axes(self, time_us: int, values: dict[str, int]) -> None:
        self._store_values(values)
        self.live, self.last_report_us, self._overflowed = True, time_us, False

    def _store_values(self, values: dict[str, int]) -> None:
        """Store `values`, except the 0 of an axis that has never reported.

        That 0 would be decoded as full lock or a fully pressed pedal.
        """
        self._values |= {name: value for name, value in values.items() if value or name in self._values}


KEY_REPEAT = 2


class InputDecoder:
    """`setups[0]` configures the wheel and `setups[-1]` the pedals. Usually they are the same device."""

    def __init__(
        self, wheel_device: WheelDevice, setups: Sequence[DeviceConfig], stated_range_deg: float | None = None
    ) -> None:
        self._wheel_device = wheel_device
        self._stated_range_deg = stated_range_deg
        self._states = [NodeState(setup) for setup in setups]
        self._button = ResponseButton()
        self._at_lock = False
        self._decoded_until_us = 0
        self.mapping = AxisMapping.from_device(wheel_device, setups, stated_range_deg)

    @property
    def setups(self) -> list[DeviceConfig]:
        return [state.setup for state in self._states]

    def decode(self, messages: Iterable[ReaderMessage], until_us: int) -> InputBatch:
        batch = InputBatch(until_us)
        for message in messages:
            state = self._states[message.node]
            # Clamp an event that the kernel queued late, so that none precedes the last `until_us`.
            time_us = max(message.time_us, self._decoded_until_us)
            match message:
                case EvdevEvent():
                    batch.raw_events.append(message)
                    if changes := state.process_event(message):
                        self._append_sample(time_us, batch)
                        self._append_presses(changes, time_us, batch)
                case AxesResynchronised():
                    if state.last_report_us is not None:
                        batch.events.append(
                            InputEvent(time_us, "gap", _describe_gap(state.last_report_us, message))
                        )
                    state.sync_axes(time_us, message.values)
                    # the release event may have been lost
                    batch.button_events += self._button.release(time_us)
                    self._append_sample(time_us, batch)
                case DeviceDetached():
                    state.live = False
                    batch.button_events += self._button.release(time_us)
                    batch.events.append(InputEvent(time_us, "unplugged", str(state.setup.node)))
                case DeviceAttached():
                    self._states[message.node] = NodeState(message.setup)
                    self.mapping = AxisMapping.from_device(
                        self._wheel_device, self.setups, self._stated_range_deg
                    )
                    detail = f"{message.setup.node}, range {self.mapping.range_deg:g} degrees"
                    batch.events.append(InputEvent(time_us, "replugged", detail))
                case SettingsResent() if message.setup.range_deg != state.setup.range_deg:
                    state.setup = message.setup
                    self.mapping = AxisMapping.from_device(
                        self._wheel_device, self.setups, self._stated_range_deg
                    )
                    batch.events.append(
                        InputEvent(time_us, "range_changed", f"{self.mapping.range_deg:g} degrees")
                    )
                    self._append_sample(time_us, batch)
        self._decoded_until_us = until_us
        return batch

    def _append_sample(self, time_us: int, batch: InputBatch) -> None:
        mapping = self.mapping
        position = self._states[0].get_position(mapping.steering.axis)
        if position is None or not self._states[-1].live:
            return
        steering_deg = mapping.steering.get_turn_fraction(position) * mapping.range_deg
        batch.samples.append(
            ControlSample(
                time_us,
                steering_deg,
                self._get_pedal_depth(mapping.throttle),
                self._get_pedal_depth(mapping.brake),
            )
        )
        was_at_lock, self._at_lock = self._at_lock, mapping.steering.is_at_lock(position)
        if self._at_lock and not was_at_lock:
            batch.events.append(InputEvent(time_us, "clipped", f"at {steering_deg:+.0f} degrees"))

    def _append_presses(self, changes: list[EvdevEvent], time_us: int, batch: InputBatch) -> None:
        for change in changes:
            if (change.node, change.type) == (0, EV_KEY) and change.value != KEY_REPEAT:
                batch.button_events += self._button.update_state(time_us, change.code, bool(change.value))

    def _get_pedal_depth(self, pedal: PedalProfile) -> float:
        position = self._states[-1].get_position(pedal.axis)
        return 0.0 if position is None else pedal.get_depth(position)


def _describe_gap(since_us: int, message: AxesResynchronised) -> str:
    values = " ".join(f"{name}={value}" for name, value in message.values.items())
    return f"node {message.node}: {(message.time_us - since_us) / 1000:.0f} ms without reports, then {values}"
