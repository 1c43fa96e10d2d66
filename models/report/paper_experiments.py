"""Run one of the paper's experiments with its baselines, and again on held-out subjects."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from models.data.dataset import Dataset
from models.data.folds import FOLD_FACTORIES, Fold
from models.data.training_config import TrainingConfig
from models.evaluation.cross_validation import OutOfFoldPredictions, cross_validate
from models.evaluation.metrics import Scores
from models.report import published_results
from models.report.elements import Cell, Percentage
from telemetry.errors import InputError

MetricFunction = Callable[[Scores], float]

PREDICTORS = ("network", "new person", "constant", "lap order")


class TrialResult(NamedTuple):
    lap_count: int = 0
    paper_scores: Scores | None = None
    new_subject_scores: Scores | None = None

    @classmethod
    def from_predictions(cls, lap_count: int, *results: OutOfFoldPredictions | None) -> TrialResult:
        return cls(
            lap_count,
            *(result.compute_scores() if result and len(result.rows) else None for result in results),
        )

    def get_metric_values(self, metric: MetricFunction) -> list[float]:
        """Return the value of `metric` for each of PREDICTORS."""
        baselines = self.paper_scores["baselines"] if self.paper_scores else {}
        results = (
            self.paper_scores,
            self.new_subject_scores,
            baselines.get("constant"),
            baselines.get("order"),
        )
        return [metric(scores) if scores else math.nan for scores in results]

    def count_outcomes(
        self, rate_metric: MetricFunction = lambda scores: get_success_rate(scores)
    ) -> list[Cell]:
        """Return the numbers of successes and failures under `rate_metric`."""
        if not self.paper_scores:
            return [None, None]
        successes = round(rate_metric(self.paper_scores) * self.paper_scores["predictions"])
        return [successes, self.paper_scores["predictions"] - successes]


def format_headings(metric_name: str, *extra_predictors: str) -> list[str]:
    return [f"{metric_name}: {predictor}" for predictor in (*PREDICTORS, *extra_predictors)]


def get_success_rate(scores: Scores, tolerance: str = published_results.TOLERANCE) -> float:
    return Percentage(scores["accuracy"] if "accuracy" in scores else scores["success_rate"][tolerance])


def get_mean_error(scores: Scores) -> float:
    return float(scores["mean_error"] if "mean_error" in scores else scores["mae"])


@dataclass
class TrialRunner:
    """Run experiments, and record the error of each one that the study cannot support."""

    jobs: int | None
    _errors: dict[str, list[str]] = field(default_factory=dict)

    def run_rolling_holdout(self, name: str, dataset: Dataset, config: TrainingConfig) -> TrialResult:
        rolling_result = self.predict_held_out(name, dataset, config, FOLD_FACTORIES["rolling"])
        subject_result = (
            self.predict_held_out(name, dataset, config, FOLD_FACTORIES["subject"])
            if rolling_result
            else None
        )
        return TrialResult.from_predictions(len(set(dataset.laps)), rolling_result, subject_result)

    def predict_held_out(
        self, name: str, dataset: Dataset, config: TrainingConfig, split: Callable[[Dataset], list[Fold]]
    ) -> OutOfFoldPredictions | None:
        try:
            if not len(dataset):
                raise InputError("No scored lap is that long.")
            if not (folds := [fold for fold in split(dataset) if len(fold.train) and len(fold.test)]):
                raise InputError("No laps are left to train on.")
            return cross_validate(dataset, config, folds, self.jobs)
        except InputError as error:
            self._errors.setdefault(str(error), []).append(name)
            return None

    def pop_error_notes(self) -> Iterator[str]:
        """Yield and clear the errors recorded since the previous call."""
        errors, self._errors = self._errors, {}
        for reason, names in errors.items():
            yield f"Cells are blank for {', '.join(dict.fromkeys(names))}. {reason}"
