"""The paper's experiment at a tiny size: two drivers, four clones, four laps of a short track."""

import json

import numpy as np
import pytest

from models.pilotnet.clone import load_clone
from racer.clones import experiment
from racer.clones.experiment_results import ExperimentDirectory
from racer.clones.matching import match_rider
from racer.drivers.population import STYLE_PARAMETERS
from telemetry.errors import InputError
from telemetry.study import StudyStore
from tracks.catalog import load_track
from tracks.geometry import Track

ANGLES_RAD = np.linspace(0, 2 * np.pi, 24, endpoint=False)
POINTS_M = (55 + 9 * np.sin(3 * ANGLES_RAD)) * np.array(
    [np.cos(ANGLES_RAD), np.sin(ANGLES_RAD), 0 * ANGLES_RAD]
)
TRACK = Track.from_source(f'name = "clover"\npoints_m = {POINTS_M.T.round(1).tolist()}', "clover")
DRIVERS = {"slow": STYLE_PARAMETERS["cautious"], "fast": STYLE_PARAMETERS["aggressive"]}
MINIMAL_OPTIONS = ["--laps", 1, "--frames", 64, "--epochs", 1, "--jobs", 1]


@pytest.fixture(scope="module")
def study(tmp_path_factory, make_simulated_lap):
    with StudyStore.open_or_create(tmp_path_factory.mktemp("originals")) as study:
        for subject, traits in DRIVERS.items():
            for _ in range(11):
                study.save_lap(make_simulated_lap(TRACK, study.reserve_lap(subject), subject, traits))
    return study.path


@pytest.fixture(scope="module")
def experiment_directory(tmp_path_factory, run_cli, study, clone_directory):
    output_directory = tmp_path_factory.mktemp("clones") / "experiment"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("racer.clones.frame_dataset.AUGMENTED_FRACTION", 0)  # each scenery needs its own meshes
        output = run_cli(
            "clone",
            "experiment",
            study,
            "--out",
            output_directory,
            "--base",
            clone_directory / "clone",
            *MINIMAL_OPTIONS,
        )
    assert output.startswith("SIMULATED") and "slow-veteran" in output and "chance" in output
    return ExperimentDirectory(output_directory)


def test_experiment_trains_clones_on_first_and_last_five_laps(experiment_directory):
    for stage, numbers in ("novice", range(1, 6)), ("veteran", range(7, 12)):
        description = load_clone(experiment_directory.get_clone_path(f"slow-{stage}")).description
        assert description.origin.laps == [f"slow-{number:03d}" for number in numbers]
        assert description.base_sha256 == load_clone(experiment_directory.base_path).sha256


def test_experiment_saves_clone_laps_in_new_study(experiment_directory):
    with StudyStore(experiment_directory.study_path) as study:
        laps = {lap.info.subject: lap for lap in study.iter_laps()}
    assert set(laps) == {pair.name for pair in experiment_directory.read_results().pairs} and len(laps) == 4
    assert all(lap.complete and lap.info.driver == "clone" for lap in laps.values())


def test_clone_bend_speed_matches_original(experiment_directory):
    results = experiment_directory.read_results()
    for pair in results.pairs:
        assert pair.clone.speed_mps == pytest.approx(pair.original.speed_mps, rel=0.1)
        assert pair.clone.operations > 0
    assert results.compute_similarity("original").types["handling"]["drivers"] == 4


@pytest.mark.parametrize("rider", DRIVERS)
def test_clone_choose_returns_clone_of_same_rider(run_cli, study, experiment_directory, rider):
    result = json.loads(
        run_cli("clone", "choose", study, "--subject", rider, "--among", experiment_directory.path, "--json")
    )
    assert result["clone"] in {
        str(experiment_directory.get_clone_path(f"{rider}-{stage}")) for stage in ("novice", "veteran")
    }


def test_match_rider_rejects_clones_with_low_autonomy(experiment_directory, make_simulated_lap):
    results = experiment_directory.read_results()
    for pair in results.pairs:
        pair.clone.autonomy = 0.9
    with pytest.raises(InputError, match="98% autonomy"):
        match_rider([make_simulated_lap(TRACK)], results)


def test_match_rider_requires_laps_on_experiment_track(experiment_directory, make_simulated_lap):
    with pytest.raises(InputError, match="no bend of clover"):
        match_rider([make_simulated_lap(load_track("skyline"))], experiment_directory.read_results())


def test_experiment_trains_base_on_all_subjects_and_leaves_nothing_when_interrupted(
    study, tmp_path, run_cli, monkeypatch
):
    def interrupt(experiment_directory, *_):
        raise InterruptedError(
            *sorted(load_clone(experiment_directory.base_path).description.origin.subjects)
        )

    monkeypatch.setattr(experiment, "_clone_and_drive", interrupt)
    with pytest.raises(InterruptedError) as error_info:
        run_cli("clone", "experiment", study, "--out", tmp_path / "out", *MINIMAL_OPTIONS)
    assert error_info.value.args == ("fast", "slow")
    assert not list(tmp_path.iterdir())
