"""The frame loop, with scripted input and a fake clock."""

import errno
from dataclasses import replace
from itertools import count

import numpy as np
import pytest

from racer.drivers.driver import Driver
from racer.game import game, replay
from racer.game.game import Game, LapConfig
from racer.game.lap_clock import COUNTDOWN_US
from racer.interfaces.controls import ControlSample, InputBatch, InputEvent
from telemetry.errors import InputError
from telemetry.laps.journal import Journal
from telemetry.laps.lap import Device
from telemetry.laps.lapfile import read_lap
from telemetry.laps.quality import get_quality_warnings
from telemetry.study import StudyStore
from tracks.catalog import load_track

SKYLINE = load_track("skyline")


def make_samples(seconds=30):
    """Return control samples at irregular intervals, as from a wheel."""
    times_us = np.random.default_rng(0).integers(500, 9000, seconds * 200).cumsum().tolist()
    return [
        ControlSample(0, 0, 1, 0),
        *(ControlSample(time, 25 * np.sin(time / 4e5), 0.8, 0) for time in times_us),
    ]


class ScriptedInput:
    device = Device("wheel", "scripted")

    def __init__(self, items, fps=60):
        self._items = sorted(items, key=lambda item: item.time_us, reverse=True)
        self._frames_us = (round(frame * 1e6 / fps) for frame in count(0))

    def poll(self):
        batch = InputBatch(next(self._frames_us))
        while self._items and self._items[-1].time_us <= batch.until_us:
            item = self._items.pop()
            (batch.events if isinstance(item, InputEvent) else batch.samples).append(item)
        return batch


@pytest.fixture(autouse=True)
def disable_frame_sleep(monkeypatch):
    monkeypatch.setattr(game, "HEADLESS_FRAME_S", 0)


def drive_lap(items, fps=60, seconds=10, **game_options):
    return Game(Driver("person", ScriptedInput(items, fps)), **game_options).drive(
        LapConfig(SKYLINE, seed=1, seconds=seconds)
    )


def test_drive_same_input_yields_same_lap_at_any_frame_rate():
    items = [*make_samples(), InputEvent(6_012_345, "pause_pressed"), InputEvent(7_500_001, "pause_pressed")]
    slow, *others = (drive_lap(items, fps) for fps in (15, 60, 144))
    assert slow.duration_s == 10 and slow.samples["distance_m"][-1] > 20
    for lap in others:
        np.testing.assert_equal(lap.samples, slow.samples)
        assert lap.events == slow.events


def test_drive_starts_after_first_sample_and_countdown():
    lap = drive_lap([ControlSample(5_000_000, 0, 1, 0)])
    assert [(event.kind, event.stamp_us) for event in lap.events] == [
        ("ready", 5_000_000),
        ("go", 5_000_000 + COUNTDOWN_US),
    ]


@pytest.mark.parametrize(
    ("stop", "restart", "warning"),
    [
        (InputEvent(5_000_000, "unplugged"), ControlSample(60_000_000, 3, 1, 0), "unplugged: 1"),
        (InputEvent(5_000_000, "focus_lost"), InputEvent(60_000_000, "pause_pressed"), "pauses: 1"),
    ],
)
def test_drive_interruption_stops_clock_and_adds_warning(stop, restart, warning):
    lap = drive_lap([ControlSample(0, 0, 1, 0), stop, restart], fps=15, seconds=3)
    starts = [(event.time_s, event.stamp_us) for event in lap.events if event.kind == "go"]
    assert starts == [(0, COUNTDOWN_US), (2, 60_000_000 + COUNTDOWN_US)]
    assert warning in get_quality_warnings(lap)


def test_drive_silent_wheel_adds_warning():
    lap = Game(Driver("person", ScriptedInput([ControlSample(0, 0, 1, 0)], 5))).drive(
        LapConfig(load_track("highway"), seconds=30)
    )
    assert "steering silent for 30 s" in get_quality_warnings(lap)


@pytest.fixture
def study(tmp_path):
    with StudyStore.open_or_create(tmp_path) as study:
        yield study


def test_drive_quit_saves_incomplete_lap(study):
    drive_lap([*make_samples(), InputEvent(8_000_000, "quit")], study=study)
    (path,) = study.path.glob("laps/*/*")
    assert (read_lap(path).duration_s, read_lap(path).complete) == (5, False)


def test_drive_quit_during_countdown_saves_no_file(study):
    drive_lap([*make_samples(), InputEvent(1_000_000, "quit")], study=study)
    assert not list(study.path.glob("laps/*/*"))


def test_drive_full_disk_prevents_start(study, monkeypatch):
    def raise_no_space(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.posix_fallocate", raise_no_space)
    with pytest.raises(InputError, match=r"not started.*No space"):
        drive_lap(make_samples(), study=study)
    assert not list(study.path.glob("laps/*/*"))


def test_timed_drive_requires_space_for_full_duration(study, monkeypatch):
    def allocate_up_to_50_mb(_fd, _offset, size):
        if size > 50_000_000:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("os.posix_fallocate", allocate_up_to_50_mb)
    with pytest.raises(InputError, match="not started"):
        Game(Driver("person", ScriptedInput([])), study=study).drive(
            LapConfig(load_track("highway"), minutes=88)
        )


def test_drive_disk_filling_up_ends_and_saves_lap(study, monkeypatch):
    frames = count()
    monkeypatch.setattr(Journal, "is_out_of_space", property(lambda _: next(frames) > 300))
    drive_lap(make_samples(), study=study)
    lap = read_lap(*study.list_lap_paths())
    assert 2 <= lap.duration_s < 2.1 and not lap.complete
    assert (lap.events[-1].kind, lap.events[-1].detail) == ("quit", "the disk is full")


def test_verify_accepts_saved_lap_and_rejects_altered_lap(study):
    drive_lap(make_samples(), study=study)
    lap = read_lap(*study.list_lap_paths())
    replay.verify_lap(lap)
    steering_deg = lap.samples["steering_deg"].copy()
    steering_deg[600:660] += 5
    with pytest.raises(InputError, match=r"does not match its inputs: at 5\.\d\d s"):
        replay.verify_lap(replace(lap, samples={**lap.samples, "steering_deg": steering_deg}))


def test_replay_scene_shows_position_and_steering_trace(make_simulated_lap):
    lap = make_simulated_lap(SKYLINE)
    scene = replay.Replay(lap).build_scene(20)
    assert scene.pose.distance_m == lap.samples["distance_m"][2400]
    assert scene.steering_trace_deg[-1] == lap.samples["steering_deg"][2400]
    assert scene.tags == ("REPLAY", "SIMULATED DRIVER")


@pytest.mark.parametrize(
    ("kind", "warning"),
    [("range_changed", "the wheel's range changed"), ("view_changed", "the view changed")],
)
def test_drive_rig_change_records_event_and_warning(kind, warning):
    lap = drive_lap([*make_samples(), InputEvent(6_000_000, kind, "as it is now")])
    assert [event.detail for event in lap.events if event.kind == kind] == ["as it is now"]
    assert set(get_quality_warnings(lap)) - set(get_quality_warnings(drive_lap(make_samples()))) == {warning}
