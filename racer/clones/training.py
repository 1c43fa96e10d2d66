"""Train a clone from recorded laps."""

from collections.abc import Iterator
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from models.pilotnet.clone import Clone, CloneMetadata, load_clone, save_clone
from models.pilotnet.network import limit_threads
from models.pilotnet.training import evaluate_network, fit_network
from racer.clones.frame_dataset import FrameDataset, render_dataset
from racer.clones.frame_selection import select_frames
from racer.clones.lap_selection import LapFilter, get_camera_kind, read_file_laps, read_study_laps
from telemetry.files import require_absent_path
from telemetry.laps.lap import Lap
from telemetry.study import DATABASE, StudyStore


class TrainingBudget(NamedTuple):
    frames: int
    epochs: int

    def with_overrides(self, frames: int | None, epochs: int | None) -> TrainingBudget:
        return TrainingBudget(frames or self.frames, epochs or self.epochs)


FROM_SCRATCH_BUDGET = TrainingBudget(frames=6000, epochs=15)
FINE_TUNING_BUDGET = TrainingBudget(frames=2000, epochs=4)


def train_and_save_clone(
    source: Path,
    lap_filter: LapFilter,
    budget: TrainingBudget,
    base_path: Path | None,
    output_path: Path,
    seed: int,
    jobs: int | None,
) -> Clone:
    """Train a clone on `source`, which is a study, a lap file or a Udacity log, and save it."""
    require_absent_path(output_path)
    base_clone = load_clone(base_path) if base_path else None
    with StudyStore(source) if (source / DATABASE).exists() else nullcontext() as store:
        laps = read_study_laps(store, lap_filter) if store else read_file_laps(source, lap_filter)
        dataset = build_frame_dataset(laps, budget.frames, seed)
        output_path.parent.mkdir(parents=True, exist_ok=True)  # an invalid path fails before training
        with limit_threads(jobs):
            clone = train_clone(dataset, budget.epochs, seed, base_clone)
        if store:
            store.record_model(output_path, dataset.origin.subjects)
    save_clone(clone, output_path)
    return clone


def build_frame_dataset(laps: Iterator[Lap], frame_count: int, seed: int) -> FrameDataset:
    """Build a dataset from `laps`, which must all have the same camera kind."""
    first_lap = next(laps)
    if get_camera_kind(first_lap) == "udacity":
        from racer.clones.udacity_dataset import (
            load_udacity_dataset,
        )  # pandas and scikit-learn are slow to import

        return load_udacity_dataset([first_lap, *laps], frame_count)
    return render_dataset(select_frames(chain([first_lap], laps)), frame_count, seed)


def train_clone(dataset: FrameDataset, epochs: int, seed: int, base: Clone | None = None) -> Clone:
    origin, speed_profile, training_set, test_set = dataset
    network, best_epoch = fit_network(training_set, epochs, seed, base.network if base else None)
    validation, base_sha256 = evaluate_network(network, training_set, test_set), base.sha256 if base else None
    frame_count = int((~training_set.is_selection).sum())
    return Clone(
        CloneMetadata(origin, speed_profile, frame_count, epochs, seed, base_sha256, validation, best_epoch),
        network,
    )
