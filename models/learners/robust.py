"""The robust method, for many noisy measures of few subjects: a mixture of experts as one FANN perceptron.

Each hidden neuron is an expert on one feature group. A missing input counts as 0 and no neuron has a bias, so
an expert whose channels or personal baseline are missing contributes nothing.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from models.data.dataset import FeatureMatrix, Indices
from models.data.folds import Fold
from models.engines.fann import FannNetwork, Weights
from models.engines.rprop_kernel import STEEPNESS, FastNetwork
from models.learners.base import NetworkLearner, Trainer
from models.learners.posterior_calibration import PosteriorCalibration
from models.learners.ridge_ensemble import RidgeEnsemble
from models.learners.robust_scaler import RobustScaler
from telemetry.errors import InputError
from telemetry.laps.lap import Floats

GROUP_COUNT = 5
SATURATION_SDS = 20.0  # in standard deviations of the truth, so that neurons are effectively linear


@dataclass(frozen=True)
class Mixture:
    scaler: RobustScaler
    network: FannNetwork | FastNetwork
    calibration: PosteriorCalibration
    classifies: bool

    def score(self, inputs: Floats) -> Floats:
        return self.network.run(self.scaler.transform(inputs))

    def predict(self, features: FeatureMatrix) -> Floats:
        posterior = self.calibration.compute_posterior(self.score(features.inputs))
        return posterior.compute_mean() if self.classifies else posterior.compute_median()


class RobustLearner(NetworkLearner):
    scaler_type = RobustScaler
    display_name = "the robust method (a mixture of experts)"
    repeated_fold_count = 5  # one fit costs as much as dozens of plain fits
    min_truths_per_job = 50

    def make_trainer(self, training: FeatureMatrix) -> MixtureTrainer:
        return MixtureTrainer(self, training)

    def fit(self, training: FeatureMatrix, truth: Floats) -> Mixture:
        return self.make_trainer(training).fit(truth)

    def predict_for_truths(
        self, features: FeatureMatrix, truths: Sequence[Floats], folds: Sequence[Fold]
    ) -> list[Floats]:
        by_fold = []
        for train, test in folds:
            trainer, test_features = self.make_trainer(features.take(train)), features.take(test)
            by_fold.append(
                [mixture.predict(test_features) for mixture in trainer.fit_each(np.array(truths)[:, train])]
            )
        return list(np.hstack(by_fold))

    def restore(
        self, scaler: RobustScaler, weights: Weights, calibration: PosteriorCalibration | None
    ) -> Mixture:
        if calibration is None:
            raise ValueError("The robust method requires a calibration, got None.")
        network = FannNetwork.from_weights(weights, classifies=False)
        return Mixture(scaler, network, calibration, self.target.classifies)


class MixtureTrainer(Trainer):
    def __init__(self, learner: NetworkLearner, training: FeatureMatrix) -> None:
        super().__init__(learner, training)
        groups, self._scaler = _assign_groups(training.subjects), RobustScaler.fit(training.inputs)
        self._scaled = self._scaler.transform(training.inputs)
        names = [training.names[column] for column in self._scaler.columns]
        is_new_lap = np.diff([training.subjects, training.lap_order, groups]).any(0)
        self._ensemble = RidgeEnsemble(self._scaled, names, groups, np.append(0, is_new_lap.cumsum()))

    def fit(self, truth: Floats) -> Mixture:
        return self.fit_each(truth[None])[0]

    def fit_each(self, truths: Floats) -> list[Mixture]:
        return list(map(self._build_mixture, truths, self._ensemble.fit_coefficients(truths), strict=True))

    def _build_mixture(self, truth: Floats, coefficients: Floats) -> Mixture:
        scores = self._score_out_of_fold(self._scaled, coefficients)
        calibration = PosteriorCalibration.fit(scores, truth, self._training.subjects)
        weights = _to_network_weights(
            self._ensemble.to_input_space(coefficients.mean(0)), SATURATION_SDS * (truth.std() or 1)
        )
        network = FastNetwork.from_weights(weights, classifies=False)
        return Mixture(self._scaler, network, calibration, self._learner.target.classifies)

    def make_out_of_fold_scorer(self, inputs: Floats) -> Callable[[Floats], Floats]:
        """Score with the per-group mixtures that `fit` averages."""
        scaled = self._scaler.transform(inputs)
        return lambda truth: self._score_out_of_fold(scaled, self._ensemble.fit_coefficients(truth[None])[0])

    def _score_out_of_fold(self, scaled: Floats, coefficients: Floats) -> Floats:
        by_group = self._ensemble.to_input_space(coefficients.sum(1)) @ scaled.T
        scores = np.empty(len(scaled))
        for rows, group_scores in zip(self._ensemble.group_rows, by_group, strict=True):
            scores[rows] = group_scores[rows]
        return scores


def _assign_groups(subjects: Indices) -> Indices:
    """Return each row's group index. With a single subject, rows are grouped by time."""
    distinct_subjects, index = np.unique(subjects, return_inverse=True)
    if len(distinct_subjects) > 1:
        return index % GROUP_COUNT
    if len(subjects) < 2:
        raise InputError(f"The robust method needs at least 2 training examples, got {len(subjects)}.")
    return np.arange(len(subjects)) * min(GROUP_COUNT, len(subjects)) // len(subjects)


def _to_network_weights(coefficients: Floats, saturation: float) -> Weights:
    """Make one neuron per expert with a non-zero coefficient. FANN requires at least one."""
    active = coefficients[coefficients.any(1)] if coefficients.any() else coefficients[:1]
    hidden = np.c_[active / (STEEPNESS * saturation), np.zeros(len(active))]
    return Weights(hidden, np.append(np.full(len(active), saturation / STEEPNESS), 0.0))
