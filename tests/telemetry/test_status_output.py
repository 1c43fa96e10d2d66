import os
import pty
import subprocess
import sys

from rich.text import Text

from telemetry import status_output
from telemetry.status_output import track_progress

NESTED_LOOPS_SCRIPT = """
from telemetry import status_output
status_output.PROGRESS_DELAY_S = status_output.BAR_INTERVAL_S = 0
for outer in status_output.track_progress(range(2), "Outer [bold]"):
    print(list(status_output.track_progress(iter("abc"), "Inner", 3)))
"""


def test_short_loop_prints_nothing(capsys):
    assert list(track_progress(range(3), "Reading")) == [0, 1, 2]
    assert capsys.readouterr() == ("", "")


def test_log_gets_plain_lines_at_intervals(capsys, monkeypatch):
    monkeypatch.setattr(status_output, "PROGRESS_DELAY_S", 0)
    assert list(track_progress(range(3), "Reading")) == [0, 1, 2]
    assert capsys.readouterr() == ("", "Reading: 1/3\n")


def test_terminal_gets_nested_bars_and_stdout_gets_results_only():
    master_fd, slave_fd = pty.openpty()
    command, env = [sys.executable, "-c", NESTED_LOOPS_SCRIPT], os.environ | {"TERM": "xterm"}
    assert subprocess.check_output(command, stderr=slave_fd, env=env, text=True) == "['a', 'b', 'c']\n" * 2
    os.close(slave_fd)
    with os.fdopen(master_fd, "rb", buffering=0) as terminal:
        output = terminal.read(65536).decode(errors="replace")
    plain_text = " ".join(Text.from_ansi(output.replace("\r", "\n")).plain.split())
    assert "Outer [bold]: 1/2" in plain_text and "Inner: 2/3" in plain_text
