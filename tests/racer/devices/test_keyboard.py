"""Real key presses, sent by xdotool to a real window on a private X server."""

import shutil
import subprocess
import time

import pytest

from racer.devices.keyboard import LOCK_DEG, Keyboard
from racer.view.window import GameWindow
from telemetry.errors import InputError

pytestmark = pytest.mark.skipif(
    not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="needs Xvfb and xdotool"
)


@pytest.fixture
def window(display):
    with GameWindow(size=(640, 360), sound=False) as window:
        run_xdotool("search --onlyvisible --class .+ windowfocus --sync")
        window.poll_events()
        yield window


def run_xdotool(arguments):
    subprocess.run(["xdotool", *arguments.split()], check=True, timeout=20)
    time.sleep(0.05)


def test_keyboard_keypress_between_polls_ramps_steering(window):
    keyboard = Keyboard()
    first = keyboard.poll()
    assert [report[1:] for report in first.samples] == [(0, 0, 0)]
    run_xdotool("keydown Right keydown w sleep 0.7 keyup Right keyup w sleep 0.3")
    window.poll_events()
    batch = keyboard.poll()
    times_us, steering_deg, throttle, _ = zip(*batch.samples, strict=True)
    assert max(steering_deg) == LOCK_DEG and len(set(steering_deg)) > 100
    assert max(throttle) == 1 and batch.samples[-1][1:] == (0, 0, 0)
    assert [first.until_us, *times_us, batch.until_us] == sorted([first.until_us, *times_us, batch.until_us])


def test_window_keys_emit_pause_and_quit(window):
    run_xdotool("key p space Escape")
    assert [notice.kind for notice in window.poll_events()] == ["pause_pressed", "pause_pressed", "quit"]


def test_window_camera_change_emits_one_event(window):
    run_xdotool("key c")
    assert [notice[1:] for notice in window.poll_events()] == [("view_changed", "screen_camera=bonnet")]
    assert (window.settings["screen_camera"], window.poll_events()) == ("bonnet", [])


def test_keyboard_enter_is_response_button(window):
    keyboard = Keyboard()
    keyboard.poll()
    run_xdotool("keydown Return sleep 0.2 key Left keyup Return")
    down, up = keyboard.poll().button_events
    assert (down.is_down, up.is_down) == (True, False)
    assert up.time_us - down.time_us > 190_000  # separate timestamps, although from one poll


def test_window_in_session_accepts_only_driving_keys(display):
    with GameWindow(size=(640, 360), sound=False, takes_keys=False) as window:
        run_xdotool("search --onlyvisible --class .+ windowfocus --sync")
        keyboard = Keyboard()
        keyboard.poll()
        run_xdotool("key p space c Escape keydown Up")
        assert (window.poll_events(), window.camera) == ([], "chase")
        assert keyboard.poll().samples[-1].throttle == 1


def test_window_unknown_monitor_error_lists_monitors(display):
    with pytest.raises(InputError, match=r"no monitor '3'.*\n  0: .*1280x720"), GameWindow(monitor="3"):
        pass
