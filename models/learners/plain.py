"""The network of Robinel and Puzenat (2011): one hidden layer, on z-scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numba import njit

from models.data.dataset import FeatureMatrix, Indices
from models.data.feature_vector import CHANGE_SUFFIX
from models.data.folds import Fold, PackedFolds, pack_folds
from models.engines import rprop_kernel
from models.engines.fann import FannNetwork, Weights, draw_initial_weights, make_initial_weights
from models.engines.rprop_kernel import FastNetwork
from models.learners.base import ENGINES, NetworkLearner
from models.learners.posterior_calibration import PosteriorCalibration
from telemetry.errors import InputError
from telemetry.jit import compile_cached
from telemetry.laps.lap import Floats

MAX_NOVELTY_Z_SCORE = 9.0
NO_MEASURES_MESSAGE = "These recordings support none of the chosen measures. Try --features standard."


@dataclass(frozen=True)
class StandardScaler:
    """Convert inputs to z-scores, and impute missing values with the mean."""

    columns: list[int]  # indices of the columns that are present and not constant
    means: list[float]
    spreads: list[float]
    target_mean: float
    target_spread: float

    @classmethod
    def fit(cls, inputs: Floats, targets: Floats, classifies: bool) -> Self:
        columns, means, deviations = _compute_moments(np.ascontiguousarray(inputs, float))
        if not len(columns):
            raise InputError(NO_MEASURES_MESSAGE)
        target_moments = _compute_target_moments(np.ascontiguousarray(targets, float), classifies)
        return cls(columns.tolist(), means.tolist(), deviations.tolist(), *target_moments)

    def transform(self, inputs: Floats) -> Floats:
        selected = np.ascontiguousarray(inputs[:, self.columns], float)
        if not len(self.columns) == len(self.means) == len(self.spreads):
            raise ValueError(
                f"Expected {len(self.columns)} means and spreads, "
                f"got {len(self.means)} and {len(self.spreads)}."
            )
        return _compute_z_scores(
            selected, np.arange(len(self.columns)), np.array(self.means), np.array(self.spreads)
        )

    def compute_novelty(self, inputs: Floats) -> Floats:
        """Return each row's distance from the training data: the mean of its clipped absolute z-scores."""
        novelty: Floats = np.abs(self.transform(inputs)).clip(0, MAX_NOVELTY_Z_SCORE).mean(1)
        return novelty


@dataclass(frozen=True)
class Perceptron:
    scaler: StandardScaler
    network: FannNetwork | FastNetwork
    calibration: None = None

    def score(self, inputs: Floats) -> Floats:
        outputs = self.network.run(self.scaler.transform(inputs))
        return outputs * self.scaler.target_spread + self.scaler.target_mean

    def predict(self, features: FeatureMatrix) -> Floats:
        return self.score(features.inputs)


class PlainLearner(NetworkLearner):
    scaler_type = StandardScaler
    display_name = "one plain network"

    def fit(self, training: FeatureMatrix, truth: Floats) -> Perceptron:
        config, inputs, classifies = self.config, self.select_inputs(training), self.target.classifies
        scaler = StandardScaler.fit(inputs, truth, classifies)
        weights = make_initial_weights(len(scaler.columns), config.hidden, config.seed)
        network = ENGINES[config.engine].from_weights(weights, classifies)
        network.train(
            scaler.transform(inputs), (truth - scaler.target_mean) / scaler.target_spread, config.epochs
        )
        return Perceptron(scaler, network)

    def restore(
        self, scaler: StandardScaler, weights: Weights, calibration: PosteriorCalibration | None
    ) -> Perceptron:
        network = FannNetwork.from_weights(weights, self.target.classifies)
        return Perceptron(scaler, network)

    def select_inputs(self, features: FeatureMatrix) -> Floats:
        """Return only the changes from the personal baseline, if there are any."""
        return features.inputs[:, : sum(name.endswith(CHANGE_SUFFIX) for name in features.names) or None]

    @property
    def rows_per_job(self) -> int:
        return 200_000 if self.config.engine == "fast" else super().rows_per_job

    def _fit_and_predict(self, features: FeatureMatrix, truth: Floats, folds: Sequence[Fold]) -> Floats:
        """With the fast engine, Python's overhead exceeds the fit time, so the fold loop is compiled too."""
        config, classifies = self.config, self.target.classifies
        if config.engine != "fast":
            return super()._fit_and_predict(features, truth, folds)
        inputs = np.ascontiguousarray(self.select_inputs(features), float)
        truth = np.ascontiguousarray(truth, float)
        initial_weights = draw_initial_weights(inputs.shape[1], config.hidden, config.seed).astype(np.float32)
        return _fit_and_predict_folds(
            inputs, truth, classifies, pack_folds(folds), initial_weights, config.hidden, config.epochs
        )


def find_varying_columns(inputs: Floats) -> Indices:
    """Return the indices of the columns that are not constant."""
    return _compute_moments(np.ascontiguousarray(inputs, float))[0]


@compile_cached()
def _fit_and_predict_folds(
    inputs: Floats,
    targets: Floats,
    classifies: bool,
    folds: PackedFolds,
    initial_weights: rprop_kernel.Float32Array,
    hidden_count: int,
    epochs: int,
) -> Floats:
    predicted = np.empty(len(folds.test))
    for fold in range(len(folds.train_edges) - 1):
        train = folds.train[folds.train_edges[fold] : folds.train_edges[fold + 1]]
        start, end = folds.test_edges[fold], folds.test_edges[fold + 1]
        train_inputs, train_targets = _take_rows(inputs, train), targets[train]
        columns, means, deviations = _compute_moments(train_inputs)
        if not len(columns):
            raise InputError(NO_MEASURES_MESSAGE)
        target_mean, target_deviation = _compute_target_moments(train_targets, classifies)
        weights = initial_weights[: hidden_count * (len(columns) + 2) + 1].copy()
        train_targets = (train_targets - target_mean) / target_deviation
        rprop_kernel.train_network(
            weights,
            hidden_count,
            classifies,
            _compute_z_scores(train_inputs, columns, means, deviations),
            train_targets,
            epochs,
        )
        test_inputs = _compute_z_scores(_take_rows(inputs, folds.test[start:end]), columns, means, deviations)
        for index, output in enumerate(
            rprop_kernel.run_network(weights, hidden_count, classifies, test_inputs)
        ):
            predicted[start + index] = output * target_deviation + target_mean
    return predicted


@njit()
def _take_rows(matrix: Floats, rows: Indices) -> Floats:
    """Return `matrix[rows]`. numba's fancy indexing is slow both to compile and to run."""
    result = np.empty((len(rows), matrix.shape[1]))
    for index, row in enumerate(rows):
        for column in range(matrix.shape[1]):
            result[index, column] = matrix[row, column]
    return result


@compile_cached()
def _compute_moments(inputs: Floats) -> tuple[Indices, Floats, Floats]:
    """Return the non-constant columns, with their means and standard deviations over finite values."""
    width = inputs.shape[1]
    columns, means, deviations, column_count = np.empty(width, np.intp), np.empty(width), np.empty(width), 0
    for column in range(width):
        # Shift by the first value, so that the sums keep their precision and a constant gives exactly 0.
        origin, count, total, squares = 0.0, 0, 0.0, 0.0
        for value in inputs[:, column]:
            if np.isfinite(value):
                origin = origin if count else value
                count, total, squares = count + 1, total + (value - origin), squares + (value - origin) ** 2
        if squares > 0:
            columns[column_count], means[column_count] = column, origin + total / count
            deviations[column_count] = np.sqrt(squares / count - (total / count) ** 2)
            column_count += 1
    return columns[:column_count], means[:column_count], deviations[:column_count]


@compile_cached()
def _compute_target_moments(targets: Floats, classifies: bool) -> tuple[float, float]:
    if classifies:
        return 0.0, 1.0
    columns, means, deviations = _compute_moments(targets.reshape(-1, 1))
    return (means[0], deviations[0]) if len(columns) else (targets[0], 1.0)


@compile_cached(error_model="numpy")
def _compute_z_scores(inputs: Floats, columns: Indices, means: Floats, deviations: Floats) -> Floats:
    scores = np.empty((len(inputs), len(columns)))
    for row in range(len(inputs)):
        for index, column in enumerate(columns):
            value = inputs[row, column]
            scores[row, index] = (value - means[index]) / deviations[index] if np.isfinite(value) else 0.0
    return scores
