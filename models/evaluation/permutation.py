"""A permutation test that shuffles labels among each subject's laps and refits every network.

It tests for any association between driving and the label. If dosed laps always come late, practice or
fatigue is enough to pass it. The skill test controls for that.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from models.data.dataset import Dataset
from models.data.folds import Fold, get_lap_indices
from models.data.training_config import TrainingConfig
from models.evaluation.cross_validation import make_repeated_folds
from models.evaluation.metrics import compute_loss
from models.learners.base import Learner
from models.learners.registry import create_learner
from telemetry.laps.lap import Floats
from telemetry.parallel import run_jobs


class PermutationTest(NamedTuple):
    fold_count: int
    observed: float  # loss with the original labels
    permuted: Floats  # loss per permutation; empty if no permutation can change a label

    @property
    def p(self) -> float:
        if not len(self.permuted):
            return np.nan
        return (1 + int(np.sum(self.permuted <= self.observed))) / (1 + len(self.permuted))


class LabelPermuter:
    """Permute labels by lap. A window takes the label at the same relative position in the source lap."""

    def __init__(self, dataset: Dataset) -> None:
        self._dataset, self._row_lap_indices = dataset, get_lap_indices(dataset.laps)
        _, self._first_rows, self._lap_lengths = np.unique(
            self._row_lap_indices, return_index=True, return_counts=True
        )
        row_offsets = np.arange(len(dataset)) - self._first_rows[self._row_lap_indices]
        self._relative_positions = (row_offsets + 0.5) / self._lap_lengths[self._row_lap_indices]
        subjects = dataset.subjects[self._first_rows]
        self._laps_by_subject = [np.flatnonzero(subjects == subject) for subject in np.unique(subjects)]

    def can_change(self, targets: Floats) -> bool:
        return any(np.ptp(targets[self._first_rows[laps]]) for laps in self._laps_by_subject)

    def draw(self, rng: np.random.Generator) -> Dataset:
        source_laps = np.empty_like(self._first_rows)
        for laps in self._laps_by_subject:
            source_laps[laps] = rng.permutation(laps)
        source_laps = source_laps[self._row_lap_indices]
        rows = self._first_rows[source_laps] + (
            self._relative_positions * self._lap_lengths[source_laps]
        ).astype(int)
        return replace(self._dataset, labels=self._dataset.labels[rows])


def run_permutation_test(
    dataset: Dataset, config: TrainingConfig, permutations: int, jobs: int | None = None
) -> PermutationTest:
    """Test the loss on held-out subjects. The test is exact for any statistic, so a cheap one is used."""
    learner = create_learner(dataset, config)
    permuter, folds = LabelPermuter(dataset), make_repeated_folds(dataset, learner)
    compute_losses = partial(_compute_losses, dataset, learner, folds, permuter)
    indices = range(1 + permutations * permuter.can_change(dataset.get_truth(config)))
    batch_size = max(learner.min_truths_per_job, learner.rows_per_job // (len(dataset) * len(folds)))
    tasks = [indices[start : start + batch_size] for start in range(0, len(indices), batch_size)]
    losses = np.concatenate(list(run_jobs(compute_losses, tasks, "Shuffling labels", jobs)))
    return PermutationTest(len(folds), float(losses[0]), losses[1:])


def _compute_losses(
    dataset: Dataset, learner: Learner, folds: list[Fold], permuter: LabelPermuter, indices: range
) -> list[float]:
    """Index 0 uses the original labels. Each other index has its own seed, independent of the worker."""
    config, target = learner.config, learner.target
    truths = [
        (permuter.draw(np.random.default_rng([config.seed, index])) if index else dataset).get_truth(config)
        for index in indices
    ]
    test_rows = np.concatenate([fold.test for fold in folds])
    predictions = learner.predict_for_truths(dataset.feature_matrix, truths, folds)
    return [
        compute_loss(truth[test_rows], predicted.clip(target.minimum), target.classifies)
        for truth, predicted in zip(truths, predictions, strict=True)
    ]
