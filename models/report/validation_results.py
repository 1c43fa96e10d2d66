"""Cross-validation results for the report's validation sections and conclusion."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from models.data.dataset import Dataset
from models.data.folds import FOLD_FACTORIES, Fold, make_subject_track_folds
from models.data.target import Target
from models.data.training_config import TrainingConfig
from models.evaluation.bootstrap import BootstrapInterval, SubjectBootstrap
from models.evaluation.cross_validation import OutOfFoldPredictions, cross_validate, predict_in_parallel
from models.evaluation.permutation import PermutationTest, run_permutation_test
from models.evaluation.skill import SkillTest, assess_skill
from models.learners.ridge import RidgeLearner
from telemetry.errors import InputError
from telemetry.laps.lap import Floats

NETWORK = "network"
PAPER = "Robinel and Puzenat"
LINEAR = "linear model"
ORDER = "lap order"
CONSTANT = "constant"
NEW_SUBJECT = "a new person"
NEW_SUBJECT_AND_TRACK = "a new person on a new track"
ROLLING = "three laps (rolling holdout)"
NEW_VISIT = "a known person on another day"
SPLITS: dict[str, Callable[[Dataset], list[Fold]]] = {
    NEW_SUBJECT: FOLD_FACTORIES["subject"],
    NEW_SUBJECT_AND_TRACK: lambda dataset: make_subject_track_folds(dataset.subjects, dataset.tracks),
    NEW_VISIT: FOLD_FACTORIES["visit"],
    "a new track": FOLD_FACTORIES["track"],
    ROLLING: FOLD_FACTORIES["rolling"],
}


@dataclass(frozen=True)
class PredictorComparison:
    """The predictions of every predictor, on the same folds and rows."""

    config: TrainingConfig
    target: Target
    out_of_fold: OutOfFoldPredictions
    predictions: dict[str, Floats]
    bootstrap: SubjectBootstrap

    def compute_score(self, predictor: str = NETWORK) -> BootstrapInterval:
        return self.bootstrap.compute_interval(self.resample_scores(self.predictions[predictor]))

    def compute_gain(self, other: str | Floats) -> BootstrapInterval:
        predicted = self.predictions[other] if isinstance(other, str) else other
        gain = self.target.compute_gain(
            self.resample_scores(self.out_of_fold.network), self.resample_scores(predicted)
        )
        return self.bootstrap.compute_interval(gain)

    def resample_scores(self, predicted: Floats) -> Floats:
        return self.bootstrap.compute_primary_metric(
            self.out_of_fold.truth, predicted, self.target.classifies
        )


@dataclass(frozen=True)
class ValidationResults:
    dataset: Dataset
    target: Target
    comparisons: dict[str, PredictorComparison]
    split_errors: dict[str, str]  # the error message of each split that has no comparison
    permutation_result: PermutationTest | None  # None if subjects cannot be held out
    skill: SkillTest

    @property
    def subject_count(self) -> int:
        return len(set(self.dataset.subjects))


def run_validation(
    dataset: Dataset,
    paper_dataset: Dataset,
    config: TrainingConfig,
    permutation_count: int,
    jobs: int | None,
    skill: SkillTest | None = None,
) -> ValidationResults:
    """Cross-validate on each of SPLITS, and run the permutation test.

    `paper_dataset` has the paper's measures for the same windows. The skill test runs if `skill` is None.
    """
    reference_dataset = None if config == config.to_paper_config() else paper_dataset
    comparisons, errors = {}, {}
    for name, split in SPLITS.items():
        if name == NEW_VISIT and dataset.visits.max() == 1:
            continue
        try:
            comparisons[name] = compare_predictors(dataset, reference_dataset, config, split(dataset), jobs)
        except InputError as error:
            errors[name] = str(error)
    permutation_result = (
        run_permutation_test(dataset, config, permutation_count, jobs) if NEW_SUBJECT in comparisons else None
    )
    skill = skill or assess_skill(dataset, config)
    return ValidationResults(
        dataset, dataset.get_target(config), comparisons, errors, permutation_result, skill
    )


def compare_predictors(
    dataset: Dataset,
    paper_dataset: Dataset | None,
    config: TrainingConfig,
    folds: list[Fold],
    jobs: int | None,
) -> PredictorComparison:
    target = dataset.get_target(config)
    out_of_fold = cross_validate(dataset, config, folds, jobs)
    predictions = {NETWORK: out_of_fold.network}
    if paper_dataset is not None:
        with suppress(InputError):  # recordings too coarse for the paper's measures may still support others
            predictions[PAPER] = cross_validate(paper_dataset, config.to_paper_config(), folds, jobs).network
    predictions[LINEAR] = predict_in_parallel(RidgeLearner(config, target), dataset, folds, jobs)
    predictions |= {ORDER: out_of_fold.order, CONSTANT: out_of_fold.constant}
    return PredictorComparison(
        config,
        target,
        out_of_fold,
        predictions,
        SubjectBootstrap(dataset.subjects[out_of_fold.rows], config.seed),
    )
