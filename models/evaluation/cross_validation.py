"""Cross-validation of the network and of two baselines that use no driving measures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched
from typing import Self

import numpy as np
from numpy.typing import NDArray

from models.data.dataset import Dataset, Indices
from models.data.folds import Fold, make_group_folds
from models.data.training_config import TrainingConfig
from models.evaluation.metrics import Scores, compute_metrics
from models.learners.base import Learner
from models.learners.baselines import BaselineLearner
from models.learners.registry import create_learner
from telemetry.errors import InputError
from telemetry.laps.lap import Floats
from telemetry.parallel import run_jobs


@dataclass(frozen=True, eq=False)
class OutOfFoldPredictions:
    """Out-of-fold predictions, concatenated in fold order. `rows` holds their dataset row indices."""

    rows: Indices
    truth: Floats
    network: Floats
    constant: Floats
    order: Floats
    classifies: bool

    def take(self, mask: NDArray[np.bool_]) -> Self:
        return replace(
            self, **{name: value[mask] for name, value in vars(self).items() if np.ndim(value) > 0}
        )

    def compute_scores(self) -> Scores:
        baselines = {"constant": self.constant, "order": self.order}
        return {
            "predictions": len(self.rows),
            **compute_metrics(self.truth, self.network, self.classifies),
            "baselines": {
                name: compute_metrics(self.truth, predicted, self.classifies)
                for name, predicted in baselines.items()
            },
        }


def cross_validate(
    dataset: Dataset, config: TrainingConfig, folds: list[Fold], jobs: int | None = None
) -> OutOfFoldPredictions:
    require_variation(dataset, config)
    learner = create_learner(dataset, config)
    target, rows = learner.target, np.concatenate([fold.test for fold in folds])
    truth = target.get_truth(dataset.labels)[rows]

    def predict_baseline(uses_lap_order: bool) -> Floats:
        """Use the mean or median, whichever has less error. The median usually does, but if half of the laps
        are sober it moves away from the held-out labels.
        """
        median_options = (False,) if target.classifies else (False, True)
        predictions = (
            BaselineLearner(config, target, uses_lap_order, uses_median).predict_held_out(dataset, folds)
            for uses_median in median_options
        )
        return min(predictions, key=lambda predicted: np.abs(predicted - truth).mean())

    # With balanced classes, each fold's training majority is the opposite of the held-out class, which
    # makes too weak a baseline. So the constant classifier predicts the same value in every fold.
    constant = (
        np.full(len(rows), truth.mean()) if target.classifies else predict_baseline(uses_lap_order=False)
    )
    network = predict_in_parallel(learner, dataset, folds, jobs)
    return OutOfFoldPredictions(
        rows, truth, network, constant, predict_baseline(uses_lap_order=True), target.classifies
    )


def predict_in_parallel(
    learner: Learner, dataset: Dataset, folds: Sequence[Fold], jobs: int | None
) -> Floats:
    batch_size = max(1, learner.rows_per_job // len(dataset))
    batches = list(batched(folds, batch_size, strict=False))
    predict = partial(learner.predict_held_out, dataset)
    return np.concatenate(list(run_jobs(predict, batches, "Cross-validating", jobs)))


def make_repeated_folds(dataset: Dataset, learner: Learner) -> list[Fold]:
    """Split subjects into few folds, for a cross-validation that is repeated hundreds of times."""
    return make_group_folds(dataset.subjects, "subject", learner.repeated_fold_count)


def require_variation(dataset: Dataset, config: TrainingConfig) -> None:
    if np.ptp(dataset.get_truth(config)) == 0:
        label_range = f"{dataset.labels.min():.3g} to {dataset.labels.max():.3g}"
        threshold_note = (
            "" if config.threshold is None else f", all on one side of the threshold {config.threshold:g}"
        )
        raise InputError(f"Target {config.target} must vary, got labels from {label_range}{threshold_note}.")
