from dataclasses import replace

import numpy as np
import pytest

from racer.clones.frame_dataset import render_dataset
from racer.clones.frame_selection import select_frames
from racer.clones.lap_selection import LapFilter, filter_trainable_laps, read_study_laps
from racer.clones.steering_conversion import compute_recovery_turn
from racer.sim.simulation import make_track_info
from telemetry.errors import InputError
from telemetry.laps.lap import TrackInfo
from telemetry.study import StudyStore
from tracks.catalog import load_track

TRACK = load_track("mountain-road")


def test_recovery_turn_for_error_to_right_is_left():
    lateral_turn, heading_turn = compute_recovery_turn(
        np.array([1.0, 0.0]), np.array([0.0, 0.1]), np.full(2, 15.0)
    )
    assert lateral_turn < 0 and heading_turn < 0


def test_frame_selection_excludes_samples_near_accident(make_simulated_lap):
    lap = make_simulated_lap(TRACK)
    lap.samples["contact"][3000] = 1
    assert np.abs(select_frames([lap]).samples["distance_m"] - lap.samples["distance_m"][3000]).min() > 15


def test_frame_selection_rejects_short_lap(make_simulated_lap):
    lap = make_simulated_lap(TRACK)
    with pytest.raises(InputError, match="too little driving by S01"):
        select_frames([replace(lap, samples={name: values[:600] for name, values in lap.samples.items()})])


def test_training_set_excludes_held_out_samples(make_simulated_lap):
    selection = select_frames([make_simulated_lap(TRACK)])
    selection.samples["turn"][selection.samples["held_out"]] = np.nan
    dataset = render_dataset(selection, 200, seed=0)
    assert np.isfinite(dataset.training_set.turns).all() and np.isnan(dataset.test_set.turns).all()
    assert dataset.training_set.symmetric.all()
    assert 0.05 < dataset.training_set.is_selection.mean() < 0.2


def test_training_set_of_multi_lane_track_is_not_mirrored(make_simulated_lap):
    assert not render_dataset(
        select_frames([make_simulated_lap(load_track("probe"))]), 8, seed=0
    ).training_set.symmetric.any()


def test_lap_selection_excludes_car_laps(make_simulated_lap, tmp_path):
    lap, track_info = make_simulated_lap(TRACK), make_track_info(load_track("road-tracking"))
    with pytest.raises(InputError, match="1 driven in the car"):
        list(
            filter_trainable_laps(
                [replace(lap, info=replace(lap.info, road=track_info))], tmp_path, with_clones=False
            )
        )


@pytest.fixture(scope="module")
def study(tmp_path_factory, make_simulated_lap):
    with StudyStore.open_or_create(tmp_path_factory.mktemp("study")) as study:
        changes = {"A": {}, "B": {}, "copy": {"driver": "clone"}, "log": {"road": TrackInfo("elsewhere")}}
        for subject in "A", "A", "A", "B", "copy", "log":
            lap = make_simulated_lap(TRACK, study.reserve_lap(subject), subject)
            study.save_lap(replace(lap, info=replace(lap.info, **changes[subject])))
        yield study


@pytest.mark.parametrize(
    ("lap_filter", "expected_names"),
    [
        (LapFilter(), "A-001 A-002 A-003 B-001"),
        (LapFilter(first=1), "A-001 B-001"),
        (LapFilter("a", last=2), "A-002 A-003"),
        (LapFilter("A", last=5), "A-001 A-002 A-003"),
        (LapFilter("copy"), "copy-001"),
    ],
)
def test_lap_selection_applies_filter(study, lap_filter, expected_names):
    assert [lap.info.name for lap in read_study_laps(study, lap_filter)] == expected_names.split()


@pytest.mark.parametrize(("subject", "message"), [("Z", "drivers are A, B"), ("log", "with no pictures")])
def test_lap_selection_explains_unusable_subject(study, subject, message):
    with pytest.raises(InputError, match=message):
        list(read_study_laps(study, LapFilter(subject)))


def test_lap_selection_rejects_altered_lap(tmp_path, make_simulated_lap):
    with StudyStore.open_or_create(tmp_path) as study:
        path = study.save_lap(make_simulated_lap(load_track("skyline"), study.reserve_lap("S01")))
        path.write_bytes(path.read_bytes().replace(b'role="test"', b'role="baseline"'))
        with pytest.raises(InputError, match="altered or replaced"):
            list(read_study_laps(study, LapFilter()))
