"""The window under a real Wayland compositor with two outputs, and under a real X window manager."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from PIL import Image

from racer.view.monitors import Monitor, select_monitor
from telemetry.errors import InputError
from telemetry.laps.lapfile import read_lap

NOBODY_UID = 65534
F4_KEYCODE = "70"
SWAY_CONFIG = """\
xwayland disable
output HEADLESS-1 mode 1600x1200@60Hz scale 2 position 0 0
output HEADLESS-2 mode 640x360@75Hz position 800 0
exec env > env.part && mv env.part env
"""
WINDOW_SCRIPT = """
import sys, time
from racer.view.window import GameWindow
with GameWindow(sound=False, takes_keys={takes_keys}, monitor={monitor!r}) as window:
    for _ in range(20):
        time.sleep(0.02)
        window.poll_events()
    print(flush=True)
    input()
    kinds = []
    for _ in range(100):  # a busy window manager may be slow to pass the keys on
        time.sleep(0.02)
        kinds += [event.kind for event in window.poll_events()]
    print(kinds, flush=True)
"""


def require_programs(*programs):
    return pytest.mark.skipif(not all(map(shutil.which, programs)), reason=f"needs {', '.join(programs)}")


def wait_until(condition):
    for _ in range(1200):
        if result := condition():
            return result
        time.sleep(0.05)
    pytest.fail(f"Timed out after 60 s waiting for {condition}.")


def capture_output(*command):
    return subprocess.check_output(command, text=True, timeout=60)


@pytest.fixture
def sway(monkeypatch):
    with TemporaryDirectory() as name:  # short enough for a socket's path
        home, user_options = Path(name), {}
        (home / "config").write_text(SWAY_CONFIG)
        if os.geteuid() == 0:  # sway does not run as root
            os.chown(home, NOBODY_UID, NOBODY_UID)
            user_options = {"user": NOBODY_UID, "group": NOBODY_UID}
        env = {"PATH": os.defpath, "HOME": name, "XDG_RUNTIME_DIR": name, "XDG_SESSION_TYPE": "wayland"}
        env |= {"WLR_BACKENDS": "headless", "WLR_HEADLESS_OUTPUTS": "2", "WLR_RENDERER": "pixman"}
        with subprocess.Popen(
            ["sway", "--config", home / "config"], env=env, cwd=home, **user_options
        ) as server:
            try:
                wait_until((home / "env").exists)
                session = dict(line.split("=", 1) for line in (home / "env").read_text().splitlines())
                for variable in ("DISPLAY", "SDL_VIDEODRIVER", "PYOPENGL_PLATFORM"):
                    monkeypatch.delenv(variable, raising=False)
                for variable in ("WAYLAND_DISPLAY", "SWAYSOCK", "XDG_RUNTIME_DIR", "XDG_SESSION_TYPE"):
                    monkeypatch.setenv(variable, session[variable])
                yield
            finally:
                server.terminate()


def get_fullscreen_outputs():
    def has_fullscreen_game(node):
        is_game = node.get("name") == "racer" and node["fullscreen_mode"]
        return is_game or any(map(has_fullscreen_game, node["nodes"] + node["floating_nodes"]))

    tree = json.loads(capture_output("swaymsg", "--type", "get_tree"))
    return [output["name"] for output in tree["nodes"] if has_fullscreen_game(output)]


@require_programs("sway")
def test_fullscreen_on_wayland_fills_named_monitor(sway, executable_path, tmp_path):
    monitor_lines = capture_output(executable_path, "wheel", "monitors").splitlines()
    (name,) = [line.split(": ")[1].split(",")[0] for line in monitor_lines if "640x360" in line]
    assert len(monitor_lines) == 2
    command = [executable_path, "play", "--driver", "sim", "--seconds", "1", "--mute", "--fullscreen", name]
    command += ["--screenshot", tmp_path / "shot.png"]
    with subprocess.Popen([*command, "--study", tmp_path / "study", "--subject", "P01"]) as game:
        wait_until(lambda: game.poll() is not None or any(tmp_path.glob("study/laps/P01/*")))
        assert wait_until(lambda: game.poll() is not None or get_fullscreen_outputs()) == ["HEADLESS-2"]
    assert game.returncode == 0
    lap = read_lap(next(tmp_path.glob("study/laps/P01/*.xml")))
    settings = lap.info.device.settings
    assert (settings["screen_monitor"], settings["screen_px"]) == (name, "640x360")
    assert settings["screen_refresh_hz"] == "75"
    assert len(Image.open(tmp_path / "shot.png").getcolors(10**6)) > 1000


@require_programs("Xvfb")
def test_video_driver_falls_back_to_x11_if_wayland_fails(display, executable_path, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_SESSION_TYPE", "wayland")
    monkeypatch.setenv("WAYLAND_DISPLAY", str(tmp_path / "gone"))
    assert "1280x720" in capture_output(executable_path, "wheel", "monitors")


@contextmanager
def open_window_process(takes_keys, monitor=None):
    code = WINDOW_SCRIPT.format(takes_keys=takes_keys, monitor=monitor)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], text=True, **pipes) as process:
        try:
            assert process.stdout.readline()
            yield process
        finally:
            process.kill()


@require_programs("Xvfb", "xdotool", "openbox")
@pytest.mark.parametrize("monitor", [None, "0"])
def test_session_window_takes_no_focus_and_ignores_close(display, tmp_path, monitor):
    def get_focused_pid():
        return int(capture_output("xdotool", "getwindowfocus", "getwindowpid"))

    def close_and_get_events(process):
        assert get_focused_pid() == process.pid
        capture_output("xdotool", "keydown", "alt", "key", F4_KEYCODE, "keyup", "alt", "sleep", "0.5")
        return process.communicate("\n")[0].strip()

    with subprocess.Popen(["openbox", "--startup", f"touch {tmp_path / 'ready'}"]) as manager:
        try:
            wait_until((tmp_path / "ready").exists)
            # X changes its keymap at the first synthetic key, and openbox has no shortcuts until it reads it.
            capture_output("xdotool", "key", "shift")
            with open_window_process(takes_keys=True) as console, open_window_process(False, monitor) as game:
                assert "quit" in close_and_get_events(console)
                capture_output("xdotool", "mousemove", "640", "360", "click", "1", "sleep", "0.5")
                assert close_and_get_events(game) == "[]"
        finally:
            manager.terminate()


@pytest.mark.parametrize(
    ("selector", "number"),
    [("1", 1), ("dp-1", 1), ("eDP-1", 0), (" dell", 2), ('DELL U2415 24"', 2), ("Left", 2), ("right", 0)],
)
def test_select_monitor_matches_number_name_or_side(selector, number):
    assert select_monitor(selector, make_monitors('eDP-1 14"', 'DP-1 27"', 'DELL U2415 24"')).number == number


@pytest.mark.parametrize(
    ("selector", "problem"), [("dell", "Several"), ("HDMI", "no"), ("2", "no"), ("", "no")]
)
def test_select_monitor_without_unique_match_lists_monitors(selector, problem):
    with pytest.raises(InputError, match=f"(?s){problem} monitor.*0: DELL A.*1: DELL B"):
        select_monitor(selector, make_monitors("DELL A", "DELL B"))


def make_monitors(*names):
    return [Monitor(number, name, (1920, 1080), 60, left=-1920 * number) for number, name in enumerate(names)]
