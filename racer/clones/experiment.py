"""The style paper's experiment: clone each driver as a novice and as a veteran, then drive the clones."""

import io
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import redirect_stderr
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from models.pilotnet.clone import Clone, load_clone, save_clone
from models.pilotnet.network import limit_threads
from models.style.bend_features import BendFeatures
from models.style.classification import classify_drivers
from models.style.clusters import StyleModel
from models.style.trends import PERIOD_LAPS
from racer.clones.autopilot import build_lap_config, create_clone_driver
from racer.clones.experiment_results import (
    CloneExperimentResults,
    ClonePair,
    DrivingSummary,
    ExperienceStage,
    ExperimentDirectory,
)
from racer.clones.frame_dataset import render_dataset
from racer.clones.frame_selection import FrameSelection, select_frames
from racer.clones.training import FINE_TUNING_BUDGET, FROM_SCRATCH_BUDGET, TrainingBudget, train_clone
from racer.game.game import Game
from racer.view.front_camera import FrontCamera
from telemetry.errors import InputError
from telemetry.exporters.output_directory import create_output_directory
from telemetry.files import require_absent_path, write_atomically
from telemetry.laps.lap import Lap
from telemetry.laps.lapfile import read_lap
from telemetry.parallel import run_jobs
from telemetry.study import SUBJECT_ID, StudyStore
from tracks.geometry import Track

LAPS_PER_CONTROL_LAP = 5


@dataclass(frozen=True)
class CloneExperimentConfig:
    laps: int = 10  # per clone
    seed: int = 0
    base: Clone | None = None  # if None, one is trained on all novice and veteran laps
    base_budget: TrainingBudget = FROM_SCRATCH_BUDGET
    tuning_budget: TrainingBudget = FINE_TUNING_BUDGET


@dataclass(frozen=True)
class OriginalDriver:
    """One subject's laps at one stage, from which a clone is trained."""

    name: str
    stage: ExperienceStage
    seed: int
    lap_paths: list[Path]
    selection: FrameSelection
    summary: DrivingSummary


def run_experiment(
    store: StudyStore,
    bends: BendFeatures,
    output_directory: Path,
    config: CloneExperimentConfig,
    jobs: int | None = None,
) -> CloneExperimentResults:
    """Run the experiment on the laps that `bends` cover. `output_directory` is created atomically."""
    require_absent_path(output_directory)
    # The operation count N depends on a track's bends, so only the most frequently driven track is used.
    ((track, _),) = Counter(bends.tracks.tolist()).most_common(1)
    bends = bends.take(np.equal(bends.tracks, track))
    models = [classification.model for classification in classify_drivers(bends, seed=config.seed)]
    originals = list(_iter_original_drivers(store, bends, models, config.seed))
    if not originals:
        raise InputError(
            f"No subject in {store.path} has two laps of {track}, the minimum for a novice and a veteran."
        )

    with create_output_directory(output_directory) as staging_directory:
        directory = ExperimentDirectory(staging_directory.absolute())
        with StudyStore.open_or_create(directory.study_path) as clone_store:
            clone_store.add_setting("thresholds", vars(store.thresholds))
        with limit_threads(jobs):
            save_clone(config.base or _train_base(originals, config), directory.base_path)
        run_job = partial(_clone_and_drive, directory, replace(config, base=None), models)
        pairs = list(run_jobs(run_job, originals, "Cloning and driving", jobs))
        results = CloneExperimentResults(
            simulated=bends.simulated, track=track, seed=config.seed, style_models=models, pairs=pairs
        )
        write_atomically(directory.results_path, results.model_dump_json(indent=2).encode())
    return results


def _iter_original_drivers(
    store: StudyStore, bends: BendFeatures, models: Sequence[StyleModel], seed: int
) -> Iterator[OriginalDriver]:
    """Yield each subject's first and last `PERIOD_LAPS` laps, or the two halves if those would overlap."""
    for index, (subject, rows) in enumerate(bends.group_rows_by_subject().items()):
        paths = [store.get_lap_path(subject, number) for number in np.unique(bends.laps[rows])]
        if not (lap_count := min(PERIOD_LAPS, len(paths) // 2)):
            continue
        stem = subject if SUBJECT_ID.fullmatch(f"{subject}-veteran") else f"{subject[:18]}-{index + 1}"
        stages: dict[ExperienceStage, list[Path]] = {
            "novice": paths[:lap_count],
            "veteran": paths[-lap_count:],
        }
        for stage_index, (stage, stage_paths) in enumerate(stages.items()):
            laps = list(map(read_lap, stage_paths))
            stage_seed = int(np.random.default_rng([seed, index, stage_index]).integers(2**32))
            yield OriginalDriver(
                f"{stem}-{stage}",
                stage,
                stage_seed,
                stage_paths,
                select_frames(laps),
                DrivingSummary.from_laps(laps, models),
            )


def _train_base(originals: Sequence[OriginalDriver], config: CloneExperimentConfig) -> Clone:
    pooled_selection = select_frames(read_lap(path) for original in originals for path in original.lap_paths)
    return train_clone(
        render_dataset(pooled_selection, config.base_budget.frames, config.seed),
        config.base_budget.epochs,
        config.seed,
    )


def _clone_and_drive(
    directory: ExperimentDirectory,
    config: CloneExperimentConfig,
    models: Sequence[StyleModel],
    original: OriginalDriver,
) -> ClonePair:
    base, track = load_clone(directory.base_path), original.selection.tracks[0]
    # The thread count changes floating-point rounding, and the workers' progress bars would interleave.
    with limit_threads(1), redirect_stderr(io.StringIO()), StudyStore(directory.study_path) as store:
        dataset = render_dataset(original.selection, config.tuning_budget.frames, original.seed)
        clone = train_clone(dataset, config.tuning_budget.epochs, original.seed, base)
        save_clone(clone, directory.get_clone_path(original.name))
        laps = _drive_headless(clone, track, original, config.laps, store)
        control = replace(clone, network=base.network)
        control_laps = _drive_headless(
            control, track, original, max(1, config.laps // LAPS_PER_CONTROL_LAP), None
        )
    return ClonePair(
        name=original.name,
        subject=original.selection.origin.subjects[0],
        stage=original.stage,
        original=original.summary,
        clone=DrivingSummary.from_laps(laps, models),
        control=DrivingSummary.from_laps(control_laps, models),
    )


def _drive_headless(
    clone: Clone, track: Track, original: OriginalDriver, lap_count: int, store: StudyStore | None
) -> list[Lap]:
    with FrontCamera(track) as camera:
        game, name = Game(create_clone_driver(clone, camera.render), study=store), original.name
        numbers = (store.reserve_lap(name) if store else number for number in range(1, lap_count + 1))
        return [game.drive(build_lap_config(clone, track, name, number, original.seed)) for number in numbers]
