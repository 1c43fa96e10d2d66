import json
import re
import shutil
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from racer.clones.lap_selection import LapFilter, read_file_laps
from racer.clones.training import build_frame_dataset
from racer.clones.udacity_dataset import DEG_PER_TURN
from telemetry.errors import InputError

REAL_LOG_DIRECTORY = Path(__file__).parents[4] / "shared/data/udacity/with-frames"
MINIMAL_OPTIONS = ["--frames", 64, "--epochs", 1, "--jobs", 1]


@pytest.fixture
def log_directory(tmp_path):
    """A synthetic log of 40 s, whose image brightness increases with the steering angle."""
    (tmp_path / "drive/IMG").mkdir(parents=True)
    lines = []
    for row, steering in enumerate(np.sin(np.arange(200) / 3) / 2):
        stamp = f"{datetime(2021, 6, 3, 9) + timedelta(seconds=row / 5):%Y_%m_%d_%H_%M_%S_%f}"[:-3]
        names = [f"{camera}_{stamp}.jpg" for camera in ("center", "left", "right")]
        Image.new("L", (320, 160), round(128 + 200 * steering)).save(tmp_path / "drive/IMG" / names[0])
        lines.append(",".join([*(f"C:\\sim\\IMG\\{name}" for name in names), f"{steering:.4f},1,0,30\n"]))
    (tmp_path / "drive/driving_log.csv").write_text("".join(lines))
    return tmp_path / "drive"


def load_dataset(log_directory):
    return build_frame_dataset(read_file_laps(log_directory, LapFilter()), 1000, 0)


def test_udacity_dataset_keeps_labels_aligned_when_images_are_missing(log_directory, capsys):
    for path in sorted(log_directory.glob("IMG/*"))[::10]:
        path.unlink()
    _, speed_profile, training_set, test_set = load_dataset(log_directory)
    assert "20 of the log's 200 pictures are missing, and left out." in capsys.readouterr().err
    assert speed_profile.top_speed_mps == pytest.approx(13.41, abs=0.01)
    for subset in training_set, test_set:
        assert np.corrcoef(subset.frames[:, 0, 0, 0], subset.turns)[0, 1] > 0.99


@pytest.mark.parametrize("lock_fraction", [0.0, 0.05, 0.1])
def test_side_camera_correction_matches_driver(log_directory, lock_fraction):
    centre_dataset = load_dataset(log_directory)
    for path in list(log_directory.glob("IMG/*")):
        for name, side in ("left", 1), ("right", -1):
            with Image.open(path) as image:
                level = image.getpixel((0, 0)) + round(200 * side * lock_fraction)
            Image.new("L", (320, 160), level).save(path.with_name(path.name.replace("center", name)))
    training_set, test_set = load_dataset(log_directory)[2:]
    ahead, left, right = np.split(training_set.turns[~training_set.is_selection], 3)
    assert (left - ahead) * DEG_PER_TURN == pytest.approx(120 * lock_fraction, abs=0.8)
    assert ahead - right == pytest.approx(left - ahead)
    assert np.array_equal(test_set.frames, centre_dataset.test_set.frames)
    assert np.array_equal(
        training_set.frames[training_set.is_selection],
        centre_dataset.training_set.frames[centre_dataset.training_set.is_selection],
    )


def test_held_out_steering_is_unsmoothed_and_excluded_from_training(log_directory):
    before, log_path = load_dataset(log_directory), log_directory / "driving_log.csv"
    lines = log_path.read_text().splitlines(keepends=True)
    lines[145:170] = [re.sub(r"[-.\d]+,1,0,30", "0.9,1,0,30", line) for line in lines[145:170]]
    log_path.write_text("".join(lines))
    after = load_dataset(log_directory)
    assert after.test_set.turns * DEG_PER_TURN == pytest.approx([0.9 * 120] * 25)
    assert np.array_equal(after.training_set.turns, before.training_set.turns)
    assert np.array_equal(after.test_set.ridge_turns, before.test_set.ridge_turns)


def test_clone_train_reports_ridge_baseline_error(run_cli, log_directory, tmp_path):
    output = run_cli("clone", "train", log_directory, "--out", tmp_path / "clone", *MINIMAL_OPTIONS)
    constant_deg, ridge_deg = re.search(r"constant gives (\S+), and ridge .* (\S+)\.", output).groups()
    assert float(ridge_deg) < float(constant_deg) / 5


def test_udacity_dataset_names_corrupt_image(log_directory):
    corrupt_path = sorted(log_directory.glob("IMG/*"))[5]
    corrupt_path.write_bytes(b"not a picture")
    with pytest.raises(InputError, match=corrupt_path.name):
        load_dataset(log_directory)


def test_udacity_dataset_without_images_names_img_directory(log_directory):
    shutil.rmtree(log_directory / "IMG")
    with pytest.raises(InputError, match="IMG directory"):
        load_dataset(log_directory)


def test_clone_train_accepts_imported_udacity_study(run_cli, log_directory, tmp_path):
    run_cli(
        "import",
        "udacity",
        log_directory / "driving_log.csv",
        "--into",
        tmp_path / "study",
        "--subject",
        "U1",
    )
    run_cli("clone", "train", tmp_path / "study", "--out", tmp_path / "clone", *MINIMAL_OPTIONS)
    with pytest.raises(InputError, match="Give --track"):
        run_cli("clone", "drive", tmp_path / "clone", "--headless")


def test_clone_train_reports_failure_to_beat_constant(run_cli, log_directory, tmp_path):
    log_path = log_directory / "driving_log.csv"
    log_path.write_text(re.sub(r"[-.\d]+,1,0,30", "0.2,1,0,30", log_path.read_text()))
    assert "no better than the constant" in run_cli(
        "clone", "train", log_directory, "--out", tmp_path / "clone", *MINIMAL_OPTIONS
    )


@pytest.mark.skipif(not REAL_LOG_DIRECTORY.exists(), reason="the recording is not here")
def test_clone_train_accepts_real_udacity_log(run_cli, tmp_path):
    output = run_cli(
        "clone",
        "train",
        REAL_LOG_DIRECTORY,
        "--out",
        tmp_path / "clone",
        "--epochs",
        1,
        "--jobs",
        1,
        "--json",
    )
    metadata = json.loads(output)
    assert 450 < metadata["frames"] + metadata["validation"]["frames"] < 600
    assert not metadata["origin"]["simulated"]
