"""Timed drives, which end after a fixed duration."""

from dataclasses import replace

import numpy as np
import pytest

from racer.game import replay
from telemetry.errors import InputError
from telemetry.laps.lapfile import read_lap
from telemetry.measures import MEASURES, Window
from tracks.catalog import BUILT_IN_TRACKS, load_track


@pytest.fixture(scope="module")
def timed_lap(run_cli, tmp_path_factory):
    study = tmp_path_factory.mktemp("clock") / "study"
    options = ["--driver", "sim", "--headless", "--study", study, "--subject", "S"]
    run_cli("play", "--track", "probe", "--minutes", 3, *options)
    return read_lap(study / "laps/S/S-001.xml")


def test_timed_drive_passes_finish_line_and_completes_on_time(timed_lap):
    assert timed_lap.complete and timed_lap.duration_s == 180
    assert timed_lap.samples["distance_m"][-1] > 2 * load_track("probe").length_m
    assert np.diff(timed_lap.samples["distance_m"]).min() > 0.2


def test_timed_drive_measures_exclude_run_up(timed_lap):
    window = Window(timed_lap, 0, timed_lap.duration_s)
    assert MEASURES["speed_sd_mps"](window) == MEASURES["launch_share"](window) == 0


def test_verify_timed_drive_rejects_truncation(timed_lap):
    replay.verify_lap(timed_lap)
    truncated = {name: values[:-1] for name, values in timed_lap.samples.items()}
    with pytest.raises(InputError, match="does not end where"):
        replay.verify_lap(replace(timed_lap, samples=truncated))


def test_replay_timed_drive_shows_end_time(timed_lap):
    assert replay.Replay(timed_lap).build_scene(100).ends_at_s == 180


@pytest.mark.parametrize(
    ("track", "minutes", "expected"),
    [("skyline", 5, "driven in laps"), ("highway", 121, "up to 120"), ("highway", 0, "over 0")],
)
def test_play_invalid_timed_drive_fails_before_creating_study(
    run_cli_expecting_error, tmp_path, track, minutes, expected
):
    options = ["--driver", "sim", "--headless", "--study", tmp_path / "study", "--subject", "S"]
    assert expected in run_cli_expecting_error("play", "--track", track, "--minutes", minutes, *options)
    assert not list(tmp_path.iterdir())


def test_timed_drive_is_unsupported_on_tracks_with_landmarks():
    lap_only_tracks = {name for name in BUILT_IN_TRACKS if not load_track(name).supports_timed_drive}
    assert lap_only_tracks == {"skyline", "snowmountain", "mountain-road"}
