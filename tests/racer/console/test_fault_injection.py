import json
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = [sys.executable, str(Path(__file__).with_name("fault_injection.py"))]


def run_scenario(command):
    process = subprocess.run(command, capture_output=True, text=True, timeout=900)
    assert process.returncode == 0, process.stderr[-4000:]
    return json.loads(process.stdout)


def test_session_after_200_kills_keeps_readings_laps_position_and_timers(tmp_path):
    counts = run_scenario([*PROGRAM, "kills", tmp_path / "study", "200"])
    assert counts["console"] == counts["game"] == 100
    assert counts["subjects"] >= 3


def test_session_with_repeatedly_full_disk_loses_no_data(tmp_path):
    small_disk_command = [
        "unshare",
        "-rm",
        "sh",
        "-c",
        'mount -t tmpfs -o size=64m small "$0" && exec "$@"',
        tmp_path,
    ]
    if subprocess.run([*small_disk_command, "true"], capture_output=True).returncode:
        pytest.skip("this machine does not allow mounting a tmpfs in a user namespace")
    counts = run_scenario([*small_disk_command, *PROGRAM, "disk", tmp_path / "study"])
    assert counts["laps"] == 8 and counts["refused"] > 20
