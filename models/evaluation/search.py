"""A search over measures, methods, layer sizes and epochs, scored by nested cross-validation.

In each outer fold the whole search runs on the training subjects, and only its best candidate is tested on
the held-out subjects. So the score measures the search procedure, and has no selection bias.
"""

import hashlib
import itertools
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from models.data.dataset import Dataset, Indices
from models.data.folds import MAX_REPEATED_FOLDS, Fold, make_group_folds
from models.data.training_config import Method, TrainingConfig
from models.evaluation.cross_validation import OutOfFoldPredictions, cross_validate, require_variation
from models.evaluation.evaluator import describe_evaluation
from models.evaluation.metrics import Scores, compute_loss
from models.learners.plain import NO_MEASURES_MESSAGE, StandardScaler, find_varying_columns
from models.learners.registry import METHODS
from telemetry.errors import InputError
from telemetry.files import write_atomically
from telemetry.laps.lap import SOFTWARE, Floats
from telemetry.measures import MEASURES
from telemetry.parallel import run_jobs

INNER_FOLDS = 10
MIN_SUBJECTS = 3
TOP_MEASURE_COUNTS = (1, 2, 4, 8, 16)


class MeasureSelection(NamedTuple):
    """Select all of `measures`, or the `top_count` of them that correlate most with the target."""

    name: str
    measures: tuple[str, ...]
    top_count: int | None = None

    def choose(self, training: Dataset, config: TrainingConfig) -> list[str]:
        if self.top_count is None:
            return list(self.measures)
        targets = training.get_truth(config)
        scaler = StandardScaler.fit(training.inputs, targets, classifies=False)
        correlations = np.abs(
            (scaler.transform(training.inputs) * (targets - scaler.target_mean)[:, None]).sum(0)
        )
        measures = training.measures[scaler.columns]
        return list(dict.fromkeys(measures[np.argsort(-correlations, kind="stable")].tolist()))[
            : self.top_count
        ]


class Hyperparameters(NamedTuple):
    method: Method
    hidden: int
    epochs: int


class SearchCandidate(NamedTuple):
    selection: MeasureSelection
    settings: Hyperparameters

    def make_config(self, training: Dataset, config: TrainingConfig) -> TrainingConfig:
        features = ",".join(self.selection.choose(training, config))
        return replace(config, features=features, **self.settings._asdict())


@dataclass(frozen=True)
class SearchGrid:
    selections: Sequence[MeasureSelection]
    settings: Sequence[Hyperparameters]

    @property
    def candidates(self) -> list[SearchCandidate]:
        return [SearchCandidate(*choice) for choice in itertools.product(self.selections, self.settings)]


@dataclass(frozen=True)
class SearchResult:
    nested: OutOfFoldPredictions
    unsearched: OutOfFoldPredictions  # the original config, on the same folds
    fold_winners: list[SearchCandidate]
    fold_configs: list[tuple[Fold, TrainingConfig]]
    ranking: list[tuple[SearchCandidate, float]]  # on all subjects, best first; the best loss is biased low
    best: TrainingConfig
    tasks_resumed: int


def list_hyperparameters(
    method: Method, hidden_sizes: Sequence[int], epoch_counts: Sequence[int]
) -> list[Hyperparameters]:
    """List a plain network per hidden size and epoch count, and the robust method, which has neither."""
    all_settings = [
        Hyperparameters("plain", hidden, epochs) for hidden in hidden_sizes for epochs in epoch_counts
    ]
    all_settings.append(Hyperparameters("robust", TrainingConfig.hidden, TrainingConfig.epochs))
    return [settings for settings in all_settings if method in ("auto", settings.method)]


def list_measure_selections(dataset: Dataset) -> list[MeasureSelection]:
    """List each supported measure group, all supported measures, and the most correlated subsets."""
    if not (
        usable_measures := tuple(
            dict.fromkeys(dataset.measures[find_varying_columns(dataset.inputs)].tolist())
        )
    ):
        raise InputError(NO_MEASURES_MESSAGE)
    groups = {name: MEASURES[name].group for name in usable_measures if name in MEASURES}
    measure_sets = {
        tuple(name for name in groups if groups[name] == group): group for group in groups.values()
    }
    measure_sets[usable_measures] = "every one"
    return [
        *(
            MeasureSelection(f"strongest {count}", usable_measures, count)
            for count in TOP_MEASURE_COUNTS
            if count < len(usable_measures)
        ),
        *(MeasureSelection(name, measures) for measures, name in measure_sets.items()),
    ]


def run_search(
    dataset: Dataset, config: TrainingConfig, grid: SearchGrid, cache_directory: Path, jobs: int | None = None
) -> SearchResult:
    """Cache finished tasks under `cache_directory` until the end, so that an interrupted call resumes."""
    require_variation(dataset, config)
    if (subject_count := len(set(dataset.subjects))) < MIN_SUBJECTS:
        raise InputError(
            f"A nested search needs {MIN_SUBJECTS} subjects (training, validation and test), "
            f"got {subject_count}."
        )
    folds = make_group_folds(dataset.subjects, "subject", MAX_REPEATED_FOLDS)
    unsearched = cross_validate(dataset, config, folds, jobs)
    training_sets = [*(fold.train for fold in folds), np.arange(len(dataset))]
    task_directory = cache_directory / _compute_cache_key(dataset, config, grid)
    losses, resumed_count = _compute_search_losses(dataset, config, grid, training_sets, task_directory, jobs)
    candidates = grid.candidates
    *fold_winners, winner = (candidates[index] for index in losses.argmin(1))
    winners = list(zip(folds, fold_winners, strict=True))
    predicted = list(run_jobs(partial(_test_winner, dataset, config), winners, "Testing winners", jobs))
    shutil.rmtree(task_directory, ignore_errors=True)
    return SearchResult(
        replace(unsearched, network=np.concatenate(predicted)),
        unsearched,
        fold_winners,
        [(fold, candidate.make_config(dataset.take(fold.train), config)) for fold, candidate in winners],
        [(candidates[index], float(losses[-1, index])) for index in np.argsort(losses[-1], kind="stable")],
        winner.make_config(dataset, config),
        resumed_count,
    )


def summarise_search(result: SearchResult, dataset: Dataset, config: TrainingConfig) -> Scores:
    """Format `result` as an evaluation on held-out subjects, with the selected candidates."""
    nested, classifies = result.nested.compute_scores(), result.nested.classifies
    candidates = [
        {
            "measures": candidate.selection.name,
            **candidate.settings._asdict(),
            **({"selection_auroc": 1 - inner_loss} if classifies else {"selection_mae": inner_loss}),
            "folds_won": result.fold_winners.count(candidate),
        }
        for candidate, inner_loss in result.ranking
    ]
    summary = describe_evaluation(dataset, config)
    if len({candidate.settings.method for candidate, _ in result.ranking}) > 1:
        summary["recipe"]["method"] = "searched"  # each fold selected its method
    return {
        "cv": "subject",
        "nested": True,
        **summary,
        **nested,
        "held_out_subjects": nested,
        "unsearched": result.unsearched.compute_scores(),
        "best": asdict(result.best),
        "candidates": candidates,
    }


def _compute_search_losses(
    dataset: Dataset,
    config: TrainingConfig,
    grid: SearchGrid,
    training_sets: list[Indices],
    task_directory: Path,
    jobs: int | None,
) -> tuple[Floats, int]:
    """Return each candidate's inner loss per training set, and the number of tasks read from the cache."""
    tasks = [
        (rows, replace(grid, selections=[selection]))
        for rows in training_sets
        for selection in grid.selections
    ]
    paths = [task_directory / f"{index}.f64" for index in range(len(tasks))]
    losses = {index: np.fromfile(path) for index, path in enumerate(paths) if path.exists()}
    resumed_count, pending = len(losses), [index for index in range(len(tasks)) if index not in losses]
    compute_losses = partial(_compute_inner_losses, dataset, config)
    for index, result in zip(
        pending, run_jobs(compute_losses, [tasks[index] for index in pending], "Searching", jobs), strict=True
    ):
        write_atomically(paths[index], result.tobytes(), overwrite=True)
        losses[index] = result
    return np.array([losses[index] for index in range(len(tasks))]).reshape(
        len(training_sets), -1
    ), resumed_count


def _compute_inner_losses(
    dataset: Dataset, config: TrainingConfig, task: tuple[Indices, SearchGrid]
) -> Floats:
    rows, grid = task
    inner_folds = make_group_folds(dataset.subjects[rows], "subject", INNER_FOLDS)
    folds = [Fold(rows[train], rows[test]) for train, test in inner_folds]
    truth = dataset.get_truth(config)[np.concatenate([fold.test for fold in folds])]
    try:
        predicted = np.hstack([list(_predict_candidates(dataset, config, grid, fold)) for fold in folds])
    except InputError:  # these measures are constant in some training set
        return np.full(len(grid.candidates), np.inf)
    losses = np.array([compute_loss(truth, row, dataset.get_target(config).classifies) for row in predicted])
    return np.where(np.isnan(losses), np.inf, losses)


def _test_winner(dataset: Dataset, config: TrainingConfig, task: tuple[Fold, SearchCandidate]) -> Floats:
    fold, (selection, settings) = task
    return next(_predict_candidates(dataset, config, SearchGrid([selection], [settings]), fold))


def _predict_candidates(
    dataset: Dataset, config: TrainingConfig, grid: SearchGrid, fold: Fold
) -> Iterator[Floats]:
    """Yield each candidate's predictions for `fold`. Measures are selected on its training rows only."""
    target = dataset.get_target(config)
    for selection in grid.selections:
        subset = dataset.filter_measures(selection.choose(dataset.take(fold.train), config))
        for settings in grid.settings:
            candidate_config = replace(config, **settings._asdict())
            yield METHODS[candidate_config.learner](candidate_config, target).predict_held_out(subset, [fold])


def _compute_cache_key(dataset: Dataset, config: TrainingConfig, grid: SearchGrid) -> str:
    digest = hashlib.sha256(repr((SOFTWARE, config, grid)).encode())
    for array in (dataset.inputs, dataset.labels, dataset.subjects):
        digest.update(array.tobytes())
    return digest.hexdigest()
