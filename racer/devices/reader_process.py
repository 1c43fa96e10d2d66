"""The reader process, which drains the kernel's event queues independently of the game.

A queue holds only 63 steering reports. This process has its own interpreter and few imports, so the game
cannot block it. When its connection closes, it restores every device setting and exits.
"""

import errno
import os
import select
import signal
import sys
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from queue import SimpleQueue
from threading import Thread

from racer.devices.evdev_device import EvdevDevice
from racer.devices.reader_messages import (
    EV_SYN,
    POLL,
    SEND_SETTINGS,
    SYN_DROPPED,
    AxesResynchronised,
    DeviceAttached,
    DeviceDetached,
    DeviceRequest,
    MessageBatch,
    ReaderMessage,
    SettingsResent,
)
from racer.devices.sysfs import EventNode, list_controllers
from racer.interfaces.controls import get_monotonic_us
from telemetry.errors import InputError

SEARCH_PERIOD_S = 0.25
MESSAGES_PER_BATCH = 500  # so that a long stall's backlog is never pickled in one batch
QUEUE_LATENCY_US = 200  # the kernel timestamps an event shortly before it queues it


class DeviceSlot:
    """Holds one requested device, and reopens it after it is unplugged and plugged in again."""

    def __init__(self, index: int, request: DeviceRequest) -> None:
        self._index = index
        self._request = request
        self._preexisting_paths = {node.sysfs for node in list_controllers()}  # never used as replacements
        self._candidates: list[EventNode] = []
        self._next_search_s = 0.0
        self.device: EvdevDevice | None = None

    def attach(self, node: EventNode) -> DeviceAttached:
        time_us = get_monotonic_us()
        self.device = EvdevDevice(self._index, self._request._replace(node=node))
        if self._request.range_deg is None:  # a replug resets it
            self._request = self._request._replace(range_deg=self.device.setup.range_deg)
        return DeviceAttached(time_us, self._index, self.device.setup)

    def collect_messages(self) -> list[ReaderMessage]:
        if self.device is None:
            return self._scan_for_replug()
        messages: list[ReaderMessage] = []
        try:
            overflowed = False
            while events := self.device.read_events():
                messages += events
                overflowed |= any(event.type == EV_SYN and event.code == SYN_DROPPED for event in events)
            if overflowed:
                time_us, axes = get_monotonic_us(), self.device.read_axes()
                messages.append(
                    AxesResynchronised(time_us, self._index, {name: axes[name].value for name in axes})
                )
        except OSError:
            self.close()
            messages.append(DeviceDetached(get_monotonic_us(), self._index))
        return messages

    def send_settings(self) -> list[ReaderMessage]:
        with suppress(OSError):  # `collect_messages` reports an unplug
            if self.device:
                return [SettingsResent(get_monotonic_us(), self._index, self.device.refresh_settings())]
        return []

    def close(self) -> None:
        if self.device is not None:
            self.device.close()
            self.device = None

    def _scan_for_replug(self) -> list[ReaderMessage]:
        if time.monotonic() < self._next_search_s:
            return []
        unplugged_node, previous_candidates = self._request.node, self._candidates
        self._candidates = [
            node
            for node in list_controllers()
            if (node.usb_id, node.name, node.axes)
            == (unplugged_node.usb_id, unplugged_node.name, unplugged_node.axes)
            and node.permitted
            and (self._request.range_deg is None or node.read_setting("range") is not None)
            and node.sysfs not in self._preexisting_paths
        ]
        self._next_search_s = time.monotonic() + SEARCH_PERIOD_S
        # A node appears before its driver has set the range and spring, so require it in two scans.
        for node in self._candidates:
            if node in previous_candidates:
                with suppress(OSError):
                    return [self.attach(node)]
        return []


def _attach_at_startup(slot: DeviceSlot, node: EventNode) -> DeviceAttached:
    try:
        return slot.attach(node)
    except OSError as error:
        if error.errno == errno.EBUSY:
            raise InputError(
                f"Another program has an exclusive grab on {node}. Close it, and try again. "
                f"`fuser -v {node.path}` identifies it."
            ) from error
        raise InputError(f"Cannot open {node}: {error.strerror}. Plug it in again.") from error


def _send_batches(outbox: SimpleQueue[MessageBatch], connection: Connection) -> None:
    """Send from `outbox` forever. Runs on a thread, because sending blocks while the game is not reading."""
    with suppress(OSError):
        while True:
            connection.send(outbox.get())


def _serve_commands(connection: Connection, slots: list[DeviceSlot]) -> None:
    outbox: SimpleQueue[MessageBatch] = SimpleQueue()
    Thread(target=_send_batches, args=(outbox, connection), daemon=True).start()
    pending: list[ReaderMessage] = []
    while True:
        sources: list[Connection | EvdevDevice] = [
            connection,
            *(slot.device for slot in slots if slot.device),
        ]
        command = (
            connection.recv_bytes()
            if connection in select.select(sources, [], [], SEARCH_PERIOD_S)[0]
            else None
        )
        is_poll = command == POLL
        until_us = get_monotonic_us() - QUEUE_LATENCY_US  # read first: every older event is collected below
        for slot in slots:
            pending += slot.collect_messages()
            if command == SEND_SETTINGS:
                pending += slot.send_settings()
        if is_poll or len(pending) >= MESSAGES_PER_BATCH:
            outbox.put(MessageBatch(pending, until_us if is_poll else None))
            pending = []


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    with suppress(PermissionError):
        os.nice(-10)
    connection = Connection(int(sys.argv[1]))
    slots: list[DeviceSlot] = []
    try:
        with suppress(EOFError, ConnectionError):
            attached = []
            try:
                for index, request in enumerate(connection.recv()):
                    slots.append(DeviceSlot(index, request))
                    attached.append(_attach_at_startup(slots[-1], request.node))
            except InputError as error:
                connection.send(error)
                return
            connection.send(attached)
            _serve_commands(connection, slots)
    finally:
        for slot in slots:
            slot.close()


if __name__ == "__main__":
    main()
