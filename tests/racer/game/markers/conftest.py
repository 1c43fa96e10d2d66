"""Real receivers for markers. LSL broadcasts, so it runs in a network namespace with only loopback."""

import json
import os
import select
import shutil
import subprocess
import sys
import tty
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

from telemetry.laps.channels import CHANNELS

UNSHARE_COMMAND = ["unshare", "--map-root-user", "--net"]
SEARCH_PATH = f"{os.environ['PATH']}:/usr/sbin"


@pytest.fixture
def run_with_receiver(tmp_path):
    """Run a command alongside a receiver. Return each stream's values, stamps_s and xml, by name."""
    if not find_spec("pylsl"):  # it is imported only inside the namespace
        pytest.skip("pylsl is not installed")
    if not shutil.which("ip", path=SEARCH_PATH) or subprocess.run([*UNSHARE_COMMAND, "true"]).returncode:
        pytest.skip(
            "LSL is only tested in a network namespace, which requires unshare, ip and user namespaces"
        )

    def run_command(*command, mode="normal"):
        output_path, receiver = tmp_path / "received.json", Path(__file__).with_name("receiver.py")
        arguments = [*UNSHARE_COMMAND, sys.executable, receiver, output_path, mode, *command]
        subprocess.run(
            list(map(str, arguments)), check=True, timeout=600, env={**os.environ, "PATH": SEARCH_PATH}
        )
        return json.loads(output_path.read_text())

    return run_command


@pytest.fixture
def assert_streamed():
    """Assert that `received` holds every sample of `laps`, in order, with the lap files' timestamps."""

    def assert_samples_match(received, *laps):
        values, stamps_s = (np.array(received["racer"][part]) for part in ("values", "stamps_s"))
        for column, name in enumerate(CHANNELS):
            recorded = [lap.samples.get(name, np.full(len(lap.time_s), np.nan)) for lap in laps]
            np.testing.assert_array_equal(values[:, column], np.concatenate(recorded))
        expected_s = []
        for lap in laps:
            starts = np.array(
                [(event.time_s, event.stamp_us / 1e6) for event in lap.events if event.kind == "go"]
            )
            start_s, stamp_s = starts[np.searchsorted(starts[:, 0], lap.time_s + 0.001) - 1].T
            expected_s.append(stamp_s + lap.time_s - start_s)
        np.testing.assert_allclose(stamps_s, np.concatenate(expected_s), rtol=0, atol=0.001)

    return assert_samples_match


class TriggerBox:
    """A pseudo-terminal. racer opens `path`."""

    def __init__(self):
        self.fd, self._slave_fd = os.openpty()
        tty.setraw(self._slave_fd)
        self.path = Path(os.ttyname(self._slave_fd))

    def read_bytes(self):
        data = b""
        while select.select([self.fd], [], [], 0.1)[0]:
            data += os.read(self.fd, 4096)
        return list(data)

    def unplug(self):
        for fd in filter(None, (self.fd, self._slave_fd)):
            os.close(fd)
        self.fd = self._slave_fd = None


@pytest.fixture
def trigger_box():
    pytest.importorskip("serial")
    box = TriggerBox()
    yield box
    box.unplug()
