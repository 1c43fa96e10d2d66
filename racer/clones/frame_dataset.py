"""Render training and test frames from recorded laps, so that no video is stored."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from models.pilotnet.clone import CloneProvenance
from models.pilotnet.network import HEIGHT, WIDTH, Frames
from models.pilotnet.speed_profile import SpeedProfile
from models.pilotnet.training import TestSet, TrainingSet
from racer.clones.frame_selection import FrameSamples, FrameSelection
from racer.clones.steering_conversion import compute_deg_per_turn, compute_recovery_turn
from racer.interfaces.scene import Pose
from racer.sim.kart import WIDTH_M
from telemetry.status_output import track_progress
from tracks.definition import Scenery
from tracks.geometry import Track

LATERAL_SHIFT_SD_M, HEADING_SHIFT_SD_RAD = 1.5, 0.12  # for the most perturbed poses
AUGMENTED_FRACTION = 0.6
SCENERIES = get_args(Scenery)
AUGMENTED_WIDTH_RANGE_M = (8.5, 12.5)
AUGMENTED_VERGE_M = 1.5
ORIGINAL_SCENERY = -1
MAX_AUGMENTED_TRACKS = 4  # each scenery of each track needs its own meshes
TEST_FRACTION = 0.1  # of the training set's size
MIN_TEST_FRAMES = 100


class FrameDataset(NamedTuple):
    origin: CloneProvenance
    speed_profile: SpeedProfile
    training_set: TrainingSet
    test_set: TestSet


def render_dataset(selection: FrameSelection, frame_count: int, seed: int) -> FrameDataset:
    training_set = _render_training_set(selection, frame_count, seed)
    test_set = _render_test_set(selection, frame_count)
    return FrameDataset(selection.origin, selection.fit_speed_profile(), training_set, test_set)


def _render_training_set(selection: FrameSelection, frame_count: int, seed: int) -> TrainingSet:
    """Render `frame_count` augmented frames.

    Perturbed poses train recovery, and varied scenery makes the network depend on the road alone.
    """
    rng = np.random.default_rng([seed, 1])
    samples = selection.samples[selection.samples["training"] | selection.samples["validation"]]
    samples = np.resize(rng.permutation(samples), frame_count)
    is_augmented = (rng.random(frame_count) < AUGMENTED_FRACTION) & (samples["track"] < MAX_AUGMENTED_TRACKS)
    scenery_indices = np.where(is_augmented, rng.integers(len(SCENERIES), size=frame_count), ORIGINAL_SCENERY)
    batches = []
    for index, track in enumerate(selection.tracks):
        for scenery_index in np.unique(scenery_indices[samples["track"] == index]):
            rows = np.flatnonzero((samples["track"] == index) & (scenery_indices == scenery_index))
            rendered_track = (
                track
                if scenery_index == ORIGINAL_SCENERY
                else _replace_scenery(track, SCENERIES[scenery_index], rng)
            )
            samples[rows] = _perturb_poses(samples[rows], track, rendered_track, rng)
            batches.append((rendered_track, rows))
    # Mirroring a frame of a road with several lanes would show driving in the wrong lane.
    is_single_lane = np.array([track.definition.lanes == 1 for track in selection.tracks])
    symmetric = is_single_lane[samples["track"]]
    return TrainingSet(
        _render_frames(samples, batches), samples["turn"].copy(), symmetric, samples["validation"].copy()
    )


def _render_test_set(selection: FrameSelection, training_frame_count: int) -> TestSet:
    samples = selection.samples[selection.samples["held_out"]]
    samples = samples[select_spaced_indices(len(samples), compute_test_frame_count(training_frame_count))]
    batches = [
        (selection.tracks[index], np.flatnonzero(samples["track"] == index))
        for index in np.unique(samples["track"])
    ]
    return TestSet(
        _render_frames(samples, batches), samples["turn"].copy(), compute_deg_per_turn(samples["speed_mps"])
    )


def compute_test_frame_count(training_frame_count: int) -> int:
    return max(MIN_TEST_FRAMES, round(TEST_FRACTION * training_frame_count))


def select_spaced_indices(count: int, max_count: int) -> NDArray[np.intp]:
    return np.linspace(0, count - 1, min(count, max_count)).round().astype(np.intp)


def _replace_scenery(track: Track, scenery: Scenery, rng: np.random.Generator) -> Track:
    """Return `track` with another `scenery` and edge type and, if it has one lane, a random width."""
    is_open = scenery == "sky"
    changes = {
        "scenery": scenery,
        "edge": "open" if is_open else "wall",
        "verge_m": 0.0 if is_open else AUGMENTED_VERGE_M,
    }
    if track.definition.lanes == 1:
        changes["width_m"] = rng.uniform(*AUGMENTED_WIDTH_RANGE_M)
    return replace(track, definition=track.definition.model_copy(update=changes))


def _perturb_poses(
    samples: FrameSamples, driven_track: Track, rendered_track: Track, rng: np.random.Generator
) -> FrameSamples:
    """Add random offsets and headings, and correct `turn` for them.

    Most poses stay near the driver's path, where the clone will mostly drive.
    """
    samples, scale = samples.copy(), rng.random(len(samples)) ** 0.5
    path_offset_m = samples["offset_m"] * rendered_track.definition.width_m / driven_track.definition.width_m
    max_offset_m = rendered_track.edge_offset_m - WIDTH_M / 2
    samples["offset_m"] = (path_offset_m + rng.normal(0, LATERAL_SHIFT_SD_M * scale)).clip(
        -max_offset_m, max_offset_m
    )
    heading_shift_rad = rng.normal(0, HEADING_SHIFT_SD_RAD * scale)
    samples["heading_rad"] += heading_shift_rad
    samples["turn"] += compute_recovery_turn(
        samples["offset_m"] - path_offset_m, heading_shift_rad, samples["speed_mps"]
    )
    return samples


def _render_frames(samples: FrameSamples, batches: list[tuple[Track, NDArray[np.intp]]]) -> Frames:
    from racer.view.front_camera import FrontCamera  # training on a Udacity log must not need OpenGL

    def iter_frames() -> Iterator[tuple[np.intp, Frames]]:
        for track, rows in batches:
            with FrontCamera(track) as camera:
                for row, sample in zip(rows, samples[rows], strict=True):
                    pose = Pose(sample["distance_m"], sample["offset_m"], sample["heading_rad"], 0.0)
                    yield row, camera.render(pose)

    frames = np.empty((len(samples), HEIGHT, WIDTH, 3), np.uint8)
    for row, frame in track_progress(iter_frames(), "Drawing the road", len(samples)):
        frames[row] = frame
    return frames
