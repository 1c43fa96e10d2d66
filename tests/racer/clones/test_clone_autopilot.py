"""Tests of one small clone, driven through the commands."""

import json

import numpy as np
import pytest

from models.pilotnet.clone import load_clone
from models.pilotnet.network import limit_threads
from protocol.session.withdrawal import find_models_trained_on
from racer.clones.autopilot import CloneAutopilot, build_lap_config, create_clone_driver, render_blank_frame
from racer.game.game import Game
from racer.game.replay import verify_lap
from racer.sim.simulation import Simulation
from racer.view.front_camera import FrontCamera
from telemetry.errors import InputError
from telemetry.study import StudyStore
from tracks.catalog import load_track

TRACK = load_track("mountain-road")


@pytest.fixture(scope="module", autouse=True)
def single_thread():
    with limit_threads(1):
        yield


@pytest.fixture
def drive_clone(run_cli, clone_directory, tmp_path):
    def run(*options):
        output = run_cli(
            "clone", "drive", clone_directory / "clone", "--study", tmp_path, "--headless", "--json", *options
        )
        with StudyStore(tmp_path) as study:
            return json.loads(output), list(study.iter_laps())

    return run


def test_clone_beats_constant_on_held_out_segments(clone_directory):
    validation = load_clone(clone_directory / "clone").description.validation
    assert validation.error_deg < validation.constant_error_deg / 3


def test_clone_laps_match_driver_speed_and_pass_replay_verification(drive_clone, make_simulated_lap):
    summary, (first, second) = drive_clone("--laps", 2)
    assert (summary["track"], summary["finished"], summary["accidents"]) == ("mountain-road", 2, 0)
    assert first.info.driver == "clone"
    assert first.duration_s == pytest.approx(make_simulated_lap(TRACK).duration_s, rel=0.06)
    assert first.duration_s != second.duration_s
    verify_lap(first)


def test_clone_finishes_unseen_track(drive_clone):
    summary, _ = drive_clone("--track", "generated-1")
    assert summary["finished"] == 1 and summary["autonomy"] >= 0.98


def test_clone_with_blank_camera_has_low_autonomy(drive_clone):
    summary, (lap,) = drive_clone("--blind")
    assert summary["accidents"] >= 5 and summary["autonomy"] < 0.5
    assert lap.info.device.settings["camera"] == "blank"


def test_clone_drive_rejects_car_track(drive_clone):
    with pytest.raises(InputError, match="only the kart"):
        drive_clone("--track", "road-tracking")


def test_clone_that_cannot_finish_stops_at_time_limit(clone_directory):
    clone = load_clone(clone_directory / "clone")
    clone.network.layers[-1].bias.data += 100  # full lock
    lap_config = build_lap_config(clone, load_track("skyline"), "clone", 1, seed=0)
    lap = Game(create_clone_driver(clone, render_blank_frame)).drive(lap_config)
    assert not lap.complete and lap.duration_s == pytest.approx(lap_config.seconds, abs=0.01)


def test_clone_lap_is_independent_of_frame_rate(clone_directory):
    clone, steering = load_clone(clone_directory / "clone"), []
    with FrontCamera(TRACK) as camera:
        for ticks in 2, 7, 840:
            simulation = Simulation(TRACK, seed=3)
            autopilot = CloneAutopilot(clone, camera.render, simulation)
            for _ in range(840 // ticks):
                autopilot.drive(ticks)
            steering.append(simulation.get_samples()["steering_deg"])
    assert np.array_equal(steering[0], steering[1]) and np.array_equal(steering[0], steering[2])


def test_fine_tuned_clone_records_base_checksum(run_cli, clone_directory, tmp_path):
    lap, options = clone_directory / "study/laps/S01/S01-001.xml", ["--frames", 64, "--epochs", 1]
    run_cli("clone", "train", lap, "--base", clone_directory / "clone", "--out", tmp_path / "tuned", *options)
    assert (
        load_clone(tmp_path / "tuned").description.base_sha256 == load_clone(clone_directory / "clone").sha256
    )


def test_clone_train_refuses_existing_output(run_cli, clone_directory):
    with pytest.raises(InputError, match="already exists"):
        run_cli("clone", "train", clone_directory / "study", "--out", clone_directory / "clone")


def test_clone_is_recorded_for_withdrawal(clone_directory):
    with StudyStore(clone_directory / "study") as study:
        assert find_models_trained_on(study, "S01") == [str(clone_directory / "clone")]
