"""The base classes and protocols of learners."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from models.data.dataset import Dataset, FeatureMatrix
from models.data.folds import MAX_REPEATED_FOLDS, Fold, make_group_folds
from models.data.target import Target
from models.data.training_config import TrainingConfig
from models.engines.fann import FannNetwork, Weights
from models.engines.rprop_kernel import FastNetwork
from models.learners.posterior_calibration import PosteriorCalibration
from telemetry.laps.lap import Floats

ENGINES: dict[str, type[FannNetwork] | type[FastNetwork]] = {"fann": FannNetwork, "fast": FastNetwork}


class Predictor(Protocol):
    def predict(self, features: FeatureMatrix) -> Floats: ...


@dataclass(frozen=True)
class Learner(ABC):
    """A learner receives only training rows, and does its own scaling and tuning."""

    config: TrainingConfig
    target: Target

    repeated_fold_count: ClassVar[int] = MAX_REPEATED_FOLDS  # for repeated cross-validation
    min_truths_per_job: ClassVar[int] = 1  # batch size for `predict_for_truths`

    @abstractmethod
    def fit(self, training: FeatureMatrix, truth: Floats) -> Predictor: ...

    def predict_held_out(self, dataset: Dataset, folds: Sequence[Fold]) -> Floats:
        """Predict each fold's test rows, concatenated in fold order. All unsaved fits use this method."""
        truth = self.target.get_truth(dataset.labels)
        return self._fit_and_predict(dataset.feature_matrix, truth, folds).clip(self.target.minimum)

    def predict_for_truths(
        self, features: FeatureMatrix, truths: Sequence[Floats], folds: Sequence[Fold]
    ) -> list[Floats]:
        return [self._fit_and_predict(features, truth, folds) for truth in truths]

    def _fit_and_predict(self, features: FeatureMatrix, truth: Floats, folds: Sequence[Fold]) -> Floats:
        fits = ((self.fit(features.take(train), truth[train]), test) for train, test in folds)
        return np.concatenate([fitted.predict(features.take(test)) for fitted, test in fits])

    def select_inputs(self, features: FeatureMatrix) -> Floats:
        """Return the input columns that the learner uses, which are always the leading ones."""
        return features.inputs

    @property
    def rows_per_job(self) -> int:
        """The training rows per job: under a second of work, so that progress and Ctrl-C stay responsive."""
        return 5_000


class FittedNetwork(Predictor, Protocol):
    """The fitted components of a saved model."""

    @property
    def scaler(self) -> Any: ...

    @property
    def network(self) -> FannNetwork | FastNetwork: ...

    @property
    def calibration(self) -> PosteriorCalibration | None: ...

    def score(self, inputs: Floats) -> Floats:
        """The network's output for rows of inputs."""


class NetworkLearner(Learner):
    """A learner that produces a FANN perceptron, which can be saved and run live."""

    display_name: ClassVar[str]
    scaler_type: ClassVar[type]

    @abstractmethod
    def fit(self, training: FeatureMatrix, truth: Floats) -> FittedNetwork: ...

    def make_trainer(self, training: FeatureMatrix) -> Trainer:
        return Trainer(self, training)

    @abstractmethod
    def restore(
        self, scaler: Any, weights: Weights, calibration: PosteriorCalibration | None
    ) -> FittedNetwork:
        """Rebuild a fitted network from saved components. Raises ValueError if they are inconsistent."""


class Trainer:
    """Fit the same rows to many truths. A subclass may precompute the work that they share."""

    def __init__(self, learner: NetworkLearner, training: FeatureMatrix) -> None:
        self._learner, self._training = learner, training

    def fit(self, truth: Floats) -> FittedNetwork:
        return self._learner.fit(self._training, truth)

    def make_out_of_fold_scorer(self, inputs: Floats) -> Callable[[Floats], Floats]:
        """Return a function from a truth to each row's score by a network trained without its subject.

        `inputs` are the training rows' inputs, in which some values may be replaced by NaN.
        """
        folds = make_group_folds(self._training.subjects, "subject", self._learner.repeated_fold_count)

        def compute_scores(truth: Floats) -> Floats:
            scores = np.empty(len(truth))
            for train, test in folds:
                scores[test] = self._learner.fit(self._training.take(train), truth[train]).score(inputs[test])
            return scores

        return compute_scores
