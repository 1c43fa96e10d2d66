"""The game's client for the reader process."""

import subprocess
import sys
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from multiprocessing import Pipe
from operator import attrgetter

from racer.devices.reader_messages import (
    POLL,
    SEND_SETTINGS,
    DeviceAttached,
    DeviceRequest,
    MessageBatch,
    ReaderMessage,
)
from telemetry.errors import InputError

_get_time_us = attrgetter("time_us")


class ReaderClient:
    """Reads the nodes in `requests` until it is closed. A message's `node` is an index into `requests`."""

    def __init__(self, requests: Sequence[DeviceRequest]) -> None:
        self._connection, child_connection = Pipe()
        self._deferred_messages: list[ReaderMessage] = []
        with child_connection:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "racer.devices.reader_process", str(child_connection.fileno())],
                pass_fds=[child_connection.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                start_new_session=True,  # it must outlive whatever kills the game, to restore settings
            )
        try:
            with _translate_connection_errors():
                self._connection.send(list(requests))
                reply: list[DeviceAttached] | InputError = self._connection.recv()
            if isinstance(reply, InputError):
                raise reply
        except BaseException:
            self.close()
            raise
        self.setups = [attached.setup for attached in reply]

    def poll(self) -> tuple[list[ReaderMessage], int]:
        """Return the messages in time order, and `until_us`: they all precede it and no later one will."""
        messages, until_us = self._deferred_messages, None
        with _translate_connection_errors():
            self._connection.send_bytes(POLL)
            while until_us is None:
                message_batch: MessageBatch = self._connection.recv()
                messages += message_batch.messages
                until_us = message_batch.until_us
        # Defer messages that arrived during the poll, since the other node may still deliver older ones.
        messages.sort(key=_get_time_us)
        due_count = bisect_left(messages, until_us, key=_get_time_us)
        self._deferred_messages = messages[due_count:]
        return messages[:due_count], until_us

    def send_settings(self) -> None:
        with _translate_connection_errors():
            self._connection.send_bytes(SEND_SETTINGS)

    def close(self) -> None:
        self._connection.close()
        self._process.wait()


@contextmanager
def _translate_connection_errors() -> Iterator[None]:
    try:
        yield
    except (EOFError, ConnectionError) as error:
        raise InputError(
            "The process that reads the wheel has ended. Unplug the wheel, plug it in, and start again."
        ) from error
