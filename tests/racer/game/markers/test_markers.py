import os
import termios
from itertools import count

import pytest
from pytest import approx

from racer.drivers.driver import Driver
from racer.game import game
from racer.game.game import Game, LapConfig
from racer.game.markers import MarkerPublisher, open_markers
from racer.game.markers.publisher import TRIGGER_CODES
from racer.interfaces.controls import ControlSample, InputBatch, InputEvent
from telemetry.laps.lap import Device
from telemetry.laps.lapfile import read_lap
from telemetry.laps.quality import get_quality_warnings
from telemetry.measures import MEASURES, Window
from tracks.catalog import load_track


@pytest.fixture
def play_command(executable_path, tmp_path):
    """The command for a short real-time lap with the stimulus, by a simulated driver with nonzero BAC."""
    options = [
        "--driver",
        "sim",
        "--headless",
        "--track",
        "probe-stimulus",
        "--bac",
        0.777,
        "--subject",
        "Zed",
    ]
    return [executable_path, "play", *options, "--study", tmp_path / "study", "--lsl"]


def get_pulse_bytes(kinds):
    return [byte for kind in kinds for byte in (TRIGGER_CODES[kind], 0)]


def test_markers_deliver_every_sample_marker_and_trigger(
    run_with_receiver, play_command, assert_streamed, trigger_box, tmp_path
):
    received = run_with_receiver(*play_command, "--seconds", 5.5, "--trigger-port", trigger_box.path)
    lap = read_lap(tmp_path / "study/laps/Zed/Zed-001.xml")
    assert_streamed(received, lap)
    go, stimulus, response = [event for event in lap.events if event.kind in ("go", "stimulus", "response")]
    markers = received["racer-markers"]
    assert markers["values"] == [
        ["start probe-stimulus 1"],
        ["stimulus 1"],
        ["response"],
        ["end probe-stimulus 1"],
    ]
    stamps_us = [go.stamp_us, stimulus.stamp_us, response.stamp_us, go.stamp_us + 5.5e6]
    assert markers["stamps_s"] == approx([stamp / 1e6 for stamp in stamps_us], abs=0.001)
    assert trigger_box.read_bytes() == get_pulse_bytes(["start", "stimulus", "response", "end"])
    metadata = received["racer"]["xml"] + markers["xml"]
    assert "<label>steering_deg</label>" in metadata
    assert not any(secret in metadata for secret in ("Zed", "0.777", ">bac", "dose"))


@pytest.mark.parametrize("mode", ["killed", "stopped"])
def test_markers_receiver_failure_loses_no_sample(run_with_receiver, play_command, tmp_path, mode):
    assert run_with_receiver(*play_command, "--seconds", 2, mode=mode)["has_failed"]
    assert read_lap(tmp_path / "study/laps/Zed/Zed-001.xml").duration_s == 2


class CollidingInput:
    """Full throttle and hard right, on a fake clock, with a pause and then an unplug."""

    device = Device("wheel", "scripted")

    def __init__(self):
        self._frames_us = count(0, 100_000)

    def poll(self):
        now_us = next(self._frames_us)
        kind = {6_000_000: "pause_pressed", 7_000_000: "pause_pressed", 12_000_000: "unplugged"}.get(now_us)
        if kind:
            return InputBatch(now_us, events=[InputEvent(now_us - 1, kind)])
        return InputBatch(now_us, [ControlSample(now_us, 40, 1, 0)])


def drive_lap(markers, monkeypatch):
    monkeypatch.setattr(game, "HEADLESS_FRAME_S", 0)
    return Game(Driver("person", CollidingInput()), markers=markers).drive(
        LapConfig(load_track("skyline"), seconds=15)
    )


def test_markers_collisions_and_pauses_match_lap_file(monkeypatch):
    class RecordingStreams(list):
        def push_samples(self, *_):
            pass

        def push_marker(self, stamp_us, text):
            self.append((text.split()[0], stamp_us))

    published = RecordingStreams([("", 0)])
    lap = drive_lap(MarkerPublisher(published, None), monkeypatch)
    kinds = {"go": "resume", "paused": "pause", "unplugged": "pause"}
    stops = [(kinds[event.kind], event.stamp_us) for event in lap.events if event.kind in kinds]
    assert [marker for marker in published if marker[0] in ("pause", "resume")] == stops[1:] and len(
        stops
    ) == 5
    assert (
        [kind for kind, _ in published].count("collision") == MEASURES["collisions"](Window(lap, 0, 15)) > 1
    )


@pytest.mark.parametrize("failure", ["unplugged", "stuck"])
def test_triggers_faulty_box_keeps_samples_and_adds_warning(trigger_box, monkeypatch, failure):
    with open_markers(False, trigger_box.path) as markers:
        if failure == "unplugged":
            trigger_box.unplug()
        else:
            port_fd = os.open(trigger_box.path, os.O_WRONLY | os.O_NONBLOCK | os.O_NOCTTY)
            termios.tcflow(port_fd, termios.TCOOFF)
            os.close(port_fd)
        drive_lap(markers, monkeypatch)
        markers._triggers._writer.submit(int).result()  # the fake clock is faster than the port
        lap = drive_lap(markers, monkeypatch)
    assert lap.duration_s == 15
    assert any(warning.startswith("triggers not sent") for warning in get_quality_warnings(lap))


@pytest.mark.parametrize("name", ["absent", "notes.txt"])
def test_trigger_port_rejects_non_serial_path_without_modifying_it(run_cli_expecting_error, tmp_path, name):
    pytest.importorskip("serial")
    (tmp_path / "notes.txt").write_text("mine")
    options = ["--driver", "sim", "--headless", "--study", tmp_path / "study", "--subject", "S"]
    assert "cannot be used for triggers" in run_cli_expecting_error(
        "play", *options, "--trigger-port", tmp_path / name
    )
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_open_markers_without_options_yields_none():
    with open_markers(False, None) as markers:
        assert markers is None
