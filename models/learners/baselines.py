"""Baseline predictors that use no driving measures. A useful model must outperform them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from models.data.dataset import FeatureMatrix, Indices
from models.data.folds import Fold, PackedFolds, pack_folds
from models.learners.base import Learner
from telemetry.jit import compile_cached
from telemetry.laps.lap import Floats


@dataclass(frozen=True)
class BaselineLearner(Learner):
    """Predict the mean or median label of all training laps, or of those nearest in lap order.

    If dosed laps always follow the sober ones, `uses_lap_order` scores well without any driving data.
    """

    uses_lap_order: bool
    uses_median: bool

    def fit(self, training: FeatureMatrix, truth: Floats) -> FittedBaseline:
        return FittedBaseline(self, training.lap_order, truth)

    def _fit_and_predict(self, features: FeatureMatrix, truth: Floats, folds: Sequence[Fold]) -> Floats:
        return self.predict_folds(features.lap_order, truth, folds)

    def predict_folds(self, positions: Indices, truth: Floats, folds: Sequence[Fold]) -> Floats:
        lap_order = positions if self.uses_lap_order else np.zeros_like(positions)
        return _predict_by_position(truth, np.argsort(truth), lap_order, pack_folds(folds))[
            :, int(self.uses_median)
        ]


class FittedBaseline(NamedTuple):
    learner: BaselineLearner
    positions: Indices
    truth: Floats

    def predict(self, features: FeatureMatrix) -> Floats:
        positions = np.append(self.positions, features.lap_order)
        fold = Fold(*np.split(np.arange(len(positions)), [len(self.positions)]))
        return self.learner.predict_folds(positions, np.resize(self.truth, len(positions)), [fold])


@compile_cached()
def _predict_by_position(
    targets: Floats, sort_order: Indices, positions: Indices, folds: PackedFolds
) -> Floats:
    """Return a column of means and a column of medians of the training targets nearest in position."""
    predicted, nearest = np.empty((len(folds.test), 2)), np.empty(len(targets))
    training_fold, position = np.empty(len(targets), np.intp), 0
    training_fold.fill(-1)
    for fold in range(len(folds.train_edges) - 1):
        for index in range(folds.train_edges[fold], folds.train_edges[fold + 1]):
            training_fold[folds.train[index]] = fold
        for index in range(folds.test_edges[fold], folds.test_edges[fold + 1]):
            if index > folds.test_edges[fold] and positions[folds.test[index]] == position:
                predicted[index, 0], predicted[index, 1] = predicted[index - 1, 0], predicted[index - 1, 1]
                continue
            position, min_gap, count, total = positions[folds.test[index]], np.inf, 0, 0.0
            for row in sort_order:
                gap = abs(positions[row] - position)
                if training_fold[row] == fold and gap <= min_gap:
                    if gap < min_gap:
                        min_gap, count, total = gap, 0, 0.0
                    nearest[count] = targets[row]
                    count, total = count + 1, total + targets[row]
            predicted[index, 0] = total / count
            predicted[index, 1] = (nearest[(count - 1) // 2] + nearest[count // 2]) / 2
    return predicted
