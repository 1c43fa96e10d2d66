"""The three built-in tasks, from the command to the lap file, and stimulus timing in the frame loop."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from racer.drivers.driver import Driver
from racer.drivers.population import SimulatedPerson, simulate_lap
from racer.game import replay
from racer.game.game import Game, LapConfig
from racer.game.lap_clock import RUN_UP_US
from racer.game.play_session import PRACTISED_LAPS
from racer.interfaces.controls import ButtonEvent, ControlSample, InputBatch, InputEvent
from racer.sim.stimulus import generate_onsets_s
from telemetry.errors import InputError
from telemetry.laps.lap import Device
from telemetry.laps.lapfile import read_lap
from telemetry.laps.task_events import compute_response_times_s
from telemetry.measures import MEASURES, Window
from tracks.catalog import load_track

TASK_MEASURES = {
    "road-tracking": ["sdlp_m", "speed_sd_mps"],
    "detection": ["detection_time_s", "detection_hit_share", "probe_gain"],
    "car-following": ["following_coherence", "following_gain", "following_delay_s", "time_headway_s"],
}


@pytest.fixture(scope="module")
def task_laps(run_cli, tmp_path_factory):
    study = tmp_path_factory.mktemp("tasks") / "study"
    options = ["--driver", "sim", "--headless", "--study", study, "--subject", "S", "--minutes", 1.5]
    for task in TASK_MEASURES:
        run_cli("play", "--track", task, *options)
    return dict(zip(TASK_MEASURES, map(read_lap, sorted(study.glob("laps/S/*.xml"))), strict=True))


@pytest.mark.parametrize("task", TASK_MEASURES)
def test_task_drive_verifies_and_yields_its_measures(task_laps, task):
    lap = task_laps[task]
    replay.verify_lap(lap)
    assert lap.complete and not lap.samples["contact"].any()
    assert all(MEASURES[name](Window(lap, 0, lap.duration_s)) > 0 for name in TASK_MEASURES[task])


def test_simulated_lab_lap_equals_game_lap(task_laps):
    played = task_laps["detection"]
    traits = SimulatedPerson(0).get_parameters(0, PRACTISED_LAPS, 0)
    simulated = simulate_lap(played.info, traits, load_track("detection"), 1.5)
    replay.verify_lap(simulated)
    np.testing.assert_equal(dict(played.samples), simulated.samples)
    assert compute_response_times_s(simulated, 0, 90) == approx(
        compute_response_times_s(played, 0, 90), abs=2e-4, nan_ok=True
    )


def test_verify_rejects_early_stimulus(task_laps):
    lap = task_laps["detection"]
    events = (
        event._replace(time_s=event.time_s - 0.1) if event.detail == "3" else event for event in lap.events
    )
    with pytest.raises(InputError, match="before its planned onset"):
        replay.verify_lap(replace(lap, events=tuple(events)))


def test_replay_shows_stimulus_until_response(task_laps):
    onset, press = [
        event for event in task_laps["detection"].events if event.kind in ("stimulus", "response")
    ][:2]
    lap_replay = replay.Replay(task_laps["detection"])
    times_s = (0, onset.time_s - 0.01, onset.time_s + 0.01, press.time_s + 0.01)
    assert [lap_replay.build_scene(time_s).stimulus for time_s in times_s] == [False, False, True, False]


def test_replay_lead_car_brake_lights_only_while_slowing(task_laps):
    lap, lap_replay = task_laps["car-following"], replay.Replay(task_laps["car-following"])
    lit = np.array([lap_replay.build_scene(second).lead.is_braking for second in range(90)])
    slowing_mps2 = -np.gradient(lap.samples["lead_speed_mps"])[::120] * 120
    assert lit[1:][slowing_mps2[1:] > 0.7].all() and lit.any() and not lit[slowing_mps2 < 0.2].any()


class FakeRig:
    """A screen and wheel on one fake clock. A frame takes 20 ms, and each stimulus gets a response."""

    device, settings = Device("wheel", "scripted"), {}

    def __init__(self, delay_us, stall_us=0, notices=()):
        self.scenes, self._delay_us, self._stall_us = [], delay_us, stall_us
        self._now_us, self._scheduled_events = 0, list(notices)

    def poll_events(self):
        return []

    def show(self, scene):
        is_onset = scene.stimulus and not self.scenes[-1].stimulus
        self.scenes.append(scene)
        self._now_us += 20_000 + (self._stall_us if is_onset else 0)
        if is_onset and self._delay_us:
            self._scheduled_events.append(ButtonEvent(self._now_us + self._delay_us, is_down=True))
        return self._now_us

    def poll(self):
        due = [item for item in self._scheduled_events if item.time_us < self._now_us]
        self._scheduled_events = [item for item in self._scheduled_events if item not in due]
        notices, presses = (
            [item for item in due if isinstance(item, kind)] for kind in (InputEvent, ButtonEvent)
        )
        return InputBatch(
            self._now_us, [ControlSample(self._now_us, 0, 0, 0)], events=notices, button_events=presses
        )


def drive_lap(rig, track=None):
    lap_config = LapConfig(track or load_track("detection"), seed=1, seconds=20)
    return Game(Driver("person", rig), rig).drive(lap_config)


@pytest.mark.parametrize("stall_us", [0, 200_000])
def test_response_time_is_measured_from_flip_despite_stall(stall_us):
    lap = drive_lap(FakeRig(345_600, stall_us))
    assert compute_response_times_s(lap, 0, 20) == approx([0.3456] * 4, abs=2e-4)
    replay.verify_lap(lap)


@pytest.mark.parametrize(("delay_us", "lit_s"), [(0, 1), (300_000, 0.3)])
def test_stimulus_lasts_one_second_or_until_press(delay_us, lit_s):
    rig = FakeRig(delay_us)
    drive_lap(rig)
    lit = np.array([scene.stimulus for scene in rig.scenes])
    frames = np.diff(np.flatnonzero(np.diff(lit)))[:8:2]
    assert frames * 0.02 == approx([lit_s] * 4, abs=0.041)


def test_pause_hides_stimulus_without_counting_miss():
    paused_us = RUN_UP_US + round(generate_onsets_s(1)[1] * 1e6) + 100_000
    rig = FakeRig(
        400_000,
        notices=[InputEvent(paused_us, "pause_pressed"), InputEvent(paused_us + 900_000, "pause_pressed")],
    )
    lap = drive_lap(rig)
    assert not any(scene.stimulus and not scene.running for scene in rig.scenes)
    assert compute_response_times_s(lap, 0, 20) == approx([0.4] * 3, abs=2e-4)


@pytest.mark.parametrize("name", ["skyline-stimulus", "generated-7-stimulus"])
def test_stimulus_suffix_works_on_any_track(name):
    track = load_track(name)
    assert track.name == name
    assert compute_response_times_s(drive_lap(FakeRig(400_000), track), 0, 20) == approx([0.4] * 4, abs=2e-4)


def test_run_up_ends_where_recording_begins():
    rig = FakeRig(0)
    drive_lap(rig, load_track("road-tracking"))
    assert "95 km/h" in rig.scenes[0].message and rig.scenes[0].speed_mps == 0
    steps_m = np.diff([scene.pose.distance_m for scene in rig.scenes[:550]])
    assert steps_m.min() >= 0 and np.abs(np.diff(steps_m)).max() < 0.6
