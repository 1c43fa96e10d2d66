"""Run a full evaluation, and summarise its dataset, configuration and scores."""

from collections import Counter
from dataclasses import asdict

import numpy as np

from models.data.dataset import Dataset
from models.data.dataset_builder import load_datasets, require_examples
from models.data.folds import FOLD_FACTORIES, HoldoutScheme
from models.data.training_config import TrainingConfig
from models.evaluation.cross_validation import OutOfFoldPredictions, cross_validate
from models.evaluation.metrics import Scores, compute_metrics
from models.learners.plain import find_varying_columns
from models.learners.registry import create_learner
from telemetry.study import StudyStore


class Evaluator:
    """Evaluate a training config and the paper's config on the same windows and folds."""

    def __init__(
        self, study: StudyStore, config: TrainingConfig, pool: bool = False, jobs: int | None = None
    ) -> None:
        self.config, self._jobs = config, jobs
        configs = [config] if config == config.to_paper_config() else [config, config.to_paper_config()]
        self.dataset, *self._paper_datasets = load_datasets(study, configs, pool, jobs)
        require_examples(self.dataset, study)
        has_multiple_subjects = len(set(self.dataset.subjects)) > 1
        self.held_out_subjects = (
            self._cross_validate(self.dataset, config, "subject") if has_multiple_subjects else None
        )

    def evaluate(self, scheme: HoldoutScheme | None) -> Scores:
        """Return the scores under `scheme`, plus `held_out_subjects`, which is None for a single subject."""
        by_subject = self.held_out_subjects and self._compute_scores(self.held_out_subjects, "subject")
        scores = by_subject if scheme in ("subject", None) else None
        if scheme and not scores:
            scores = self._compute_scores(self._cross_validate(self.dataset, self.config, scheme), scheme)
        summary = describe_evaluation(self.dataset, self.config)
        return {"cv": scheme or "subject", **summary, **(scores or {}), "held_out_subjects": by_subject}

    def _cross_validate(
        self, dataset: Dataset, config: TrainingConfig, scheme: HoldoutScheme
    ) -> OutOfFoldPredictions:
        return cross_validate(dataset, config, FOLD_FACTORIES[scheme](dataset), self._jobs)

    def _compute_scores(self, predictions: OutOfFoldPredictions, scheme: HoldoutScheme) -> Scores:
        scores = predictions.compute_scores()
        for dataset in self._paper_datasets:
            if len(
                find_varying_columns(
                    create_learner(dataset, self.config.to_paper_config()).select_inputs(
                        dataset.feature_matrix
                    )
                )
            ):
                paper_predictions = self._cross_validate(dataset, self.config.to_paper_config(), scheme)
                scores["baselines"]["paper"] = compute_metrics(
                    paper_predictions.truth, paper_predictions.network, paper_predictions.classifies
                )
        return scores


def describe_evaluation(dataset: Dataset, config: TrainingConfig) -> Scores:
    missing_columns = np.flatnonzero(
        np.isnan(create_learner(dataset, config).select_inputs(dataset.feature_matrix)).all(0)
    )
    return {
        "simulated": dataset.simulated,
        "sources": list(dataset.sources),
        "subjects": len(set(dataset.subjects)),
        "laps": len(set(dataset.laps)),
        "examples": len(dataset),
        "laps_left_out": dict(Counter(reason for _, reason in dataset.excluded_laps)),
        "inputs_left_out": [dataset.names[column] for column in missing_columns],
        "recipe": asdict(config) | {"method": config.learner},
        "thresholds": asdict(dataset.thresholds),
    }
