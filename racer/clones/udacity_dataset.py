"""Build a frame dataset from the images that Udacity's simulator saves."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.ndimage import gaussian_filter1d

from models.pilotnet.clone import CloneProvenance
from models.pilotnet.data_split import split_segments
from models.pilotnet.network import HEIGHT, WIDTH, Frames
from models.pilotnet.ridge_baseline import estimate_side_camera_correction, predict_ridge_turns
from models.pilotnet.speed_profile import fit_top_speed_profile
from models.pilotnet.training import TestSet, TrainingSet
from racer.clones.frame_dataset import (
    TEST_FRACTION,
    FrameDataset,
    compute_test_frame_count,
    select_spaced_indices,
)
from racer.clones.frame_selection import MIN_SPEED_MPS, require_training_and_test_samples
from racer.clones.steering_conversion import UNIT_RADIUS_M
from telemetry.errors import InputError
from telemetry.importers.recording import FULL_LOCK_DEG
from telemetry.importers.udacity import frame_paths
from telemetry.laps.lap import Floats, Lap
from telemetry.status_output import print_status, track_progress

ROAD_WHEEL_LOCK_DEG = 25.0
WHEELBASE_M = 2.5  # assumed, as for a family car: it only sets the scale of the network's output
DEG_PER_TURN = FULL_LOCK_DEG * WHEELBASE_M / (UNIT_RADIUS_M * math.radians(ROAD_WHEEL_LOCK_DEG))
SIDE_CAMERAS = {"left": 1, "right": -1}  # the sign of each camera's steering correction towards the centre
SMOOTHING_S = 0.2  # a Gaussian's standard deviation
SPLIT_DELAY_S = 9.0  # puts a first recording's held-out segments at the end of each cycle, from 29 s to 34 s
CROP_RANGE = (0.375, 0.85)  # as fractions of the image height: below the sky and above the bonnet
MAX_PIXELS = 20_000_000


class LabelledFrame(NamedTuple):
    path: Path
    turn: float
    side: int = 0


def load_udacity_dataset(laps: Sequence[Lap], frame_count: int) -> FrameDataset:
    paths = [path for lap in laps for path in frame_paths(lap)]
    is_present = np.array([path.is_file() for path in paths])
    if not is_present.any():
        raise InputError(
            f"The log's images are missing, including {paths[0]}. Put its IMG directory beside it."
        )
    if not is_present.all():
        print_status(
            f"{np.count_nonzero(~is_present):,} of the log's {len(paths):,} pictures are missing, "
            "and left out."
        )

    steering_deg = np.concatenate([lap.samples["steering_deg"] for lap in laps])
    speed_mps = np.concatenate([lap.samples.get("speed_mps", lap.time_s * np.nan) for lap in laps])
    is_usable = is_present & ~np.isnan(steering_deg) & ~(speed_mps < MIN_SPEED_MPS)
    splits = [split_segments(lap.time_s - SPLIT_DELAY_S, lap.info.number) for lap in laps]
    training, validation, held_out = np.hstack(splits) & is_usable
    subjects = list(dict.fromkeys(lap.info.subject for lap in laps))
    require_training_and_test_samples(training, held_out, ", ".join(subjects))

    def label_frames(mask: NDArray[np.bool_], labels_deg: Floats) -> list[LabelledFrame]:
        return [LabelledFrame(paths[row], labels_deg[row] / DEG_PER_TURN) for row in np.flatnonzero(mask)]

    training_frames = label_frames(training, _smooth_steering(steering_deg, training, laps))
    validation_frames = _subsample_frames(
        label_frames(validation, steering_deg), round(TEST_FRACTION * frame_count)
    )
    test_frames = _subsample_frames(
        label_frames(held_out, steering_deg), compute_test_frame_count(frame_count)
    )
    training_frames += _find_side_frames(training_frames)
    training_frames = _subsample_frames(training_frames, frame_count - len(validation_frames))
    training_set = _build_training_set(training_frames, validation_frames)
    images = _read_images(test_frames)
    tracks = list(dict.fromkeys(lap.info.road.name for lap in laps))
    return FrameDataset(
        CloneProvenance(subjects, [lap.info.name for lap in laps], tracks, simulated=False, camera="udacity"),
        fit_top_speed_profile(speed_mps),
        training_set,
        TestSet(
            images,
            _get_turns(test_frames),
            np.full(len(test_frames), DEG_PER_TURN),
            predict_ridge_turns(training_set, images),
        ),
    )


def _smooth_steering(steering_deg: Floats, training: NDArray[np.bool_], laps: Sequence[Lap]) -> Floats:
    """Smooth the steering pulses, whose timing no frame shows. Only `training` samples are averaged."""
    smoothed, ends = [], np.cumsum([len(lap.time_s) for lap in laps])
    for lap, rows in zip(laps, np.split(np.arange(len(training)), ends[:-1]), strict=True):
        sigma = SMOOTHING_S / np.median(np.diff(lap.time_s))
        total = gaussian_filter1d(np.where(training[rows], steering_deg[rows], 0.0), sigma)
        weight = gaussian_filter1d(training[rows].astype(float), sigma)
        smoothed.append(total / np.where(training[rows], weight, np.nan))
    return np.concatenate(smoothed)


def _build_training_set(
    training_frames: list[LabelledFrame], validation_frames: list[LabelledFrame]
) -> TrainingSet:
    frames, training_count = training_frames + validation_frames, len(training_frames)
    images, turns = _read_images(frames), _get_turns(frames)
    sides = np.array([frame.side for frame in frames])
    if sides.any():
        # A fixed correction would be stronger than the driver's, and would dominate their own steering.
        turns += sides * estimate_side_camera_correction(
            images[:training_count], turns[:training_count], sides[:training_count]
        )
    return TrainingSet(
        images, turns, np.ones(len(frames), bool), np.arange(len(frames)) >= training_count, is_varied=False
    )


def _find_side_frames(centre_frames: Sequence[LabelledFrame]) -> list[LabelledFrame]:
    frames = (
        LabelledFrame(frame.path.with_name(frame.path.name.replace("center", name, 1)), frame.turn, side)
        for name, side in SIDE_CAMERAS.items()
        for frame in centre_frames
        if "center" in frame.path.name
    )
    return [frame for frame in frames if frame.path.is_file()]


def _subsample_frames(frames: Sequence[LabelledFrame], max_count: int) -> list[LabelledFrame]:
    return [frames[row] for row in select_spaced_indices(len(frames), max_count)]


def _get_turns(frames: Sequence[LabelledFrame]) -> Floats:
    return np.array([frame.turn for frame in frames])


def _read_images(frames: Sequence[LabelledFrame]) -> Frames:
    images = np.empty((len(frames), HEIGHT, WIDTH, 3), np.uint8)
    for row, frame in enumerate(track_progress(frames, "Reading pictures")):
        images[row] = _read_image(frame.path)
    return images


def _read_image(path: Path) -> Frames:
    try:
        with Image.open(path, formats=("JPEG", "PNG")) as image:
            if image.width * image.height > MAX_PIXELS:
                raise InputError(f"{path} is larger than the limit of {MAX_PIXELS:,} pixels.")
            crop_box = (0, CROP_RANGE[0] * image.height, image.width, CROP_RANGE[1] * image.height)
            return np.asarray(
                image.convert("RGB").resize((WIDTH, HEIGHT), Image.Resampling.BILINEAR, crop_box)
            )
    except (OSError, Image.DecompressionBombError) as error:
        raise InputError(f"{path} is not a readable JPEG or PNG image ({error}). Remove it.") from error
