"""Send trigger codes on a serial port: the code's byte, followed by a zero byte."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import serial

from racer.interfaces.controls import get_monotonic_us
from telemetry.errors import InputError

BAUD_RATE = 115_200
PULSE_S = 0.01
# A press is known only at the next frame. A fixed delay can be subtracted from a recording; jitter cannot.
DELAY_US = 50_000
LATE_THRESHOLD_US = 5_000
WRITE_TIMEOUT_S = 0.05


class SerialTriggers:
    """Writes on a worker thread, so that a blocked or unplugged trigger box delays no frame."""

    def __init__(self, path: Path) -> None:
        try:
            self._port = serial.Serial(str(path), BAUD_RATE, write_timeout=WRITE_TIMEOUT_S, exclusive=True)
        except OSError as error:
            raise InputError(
                f"{path} cannot be used for triggers: {error.strerror or error}. Set --trigger-port to a "
                "serial port, such as /dev/ttyUSB0, that no other program has open. Access usually "
                "requires membership of the group dialout."
            ) from error
        self._writer = ThreadPoolExecutor(1, "triggers")
        self._error_counts: Counter[str] = Counter()

    def send(self, stamp_us: int, code: int) -> None:
        self._writer.submit(self._send_pulse, stamp_us + DELAY_US, code)

    def pop_error_counts(self) -> dict[str, float]:
        """Return the counts of lost and late triggers since the last call, and reset them."""
        counts, self._error_counts = self._error_counts, Counter()
        return {name: counts[name] for name in ("lost_triggers", "late_triggers")}

    def close(self) -> None:
        self._writer.shutdown()
        self._port.close()

    def _send_pulse(self, due_us: int, code: int) -> None:
        time.sleep(min(max(due_us - get_monotonic_us(), 0), DELAY_US) / 1e6)
        try:
            if not self._port.is_open:  # it may have been plugged in again
                self._port.open()
            self._port.write(bytes([code]))
            self._error_counts["late_triggers"] += get_monotonic_us() - due_us > LATE_THRESHOLD_US
            time.sleep(PULSE_S)
            self._port.write(b"\0")
            time.sleep(PULSE_S)
        except OSError:
            self._error_counts["lost_triggers"] += 1
            self._port.close()
