"""Test a training config for skill, and score its live estimates on held-out subjects."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import chain, takewhile
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from models.data.dataset import Dataset
from models.data.dataset_builder import get_label_at
from models.data.folds import MAX_REPEATED_FOLDS, Fold, make_group_folds
from models.data.target import Target
from models.data.training_config import TrainingConfig
from models.evaluation.metrics import Scores
from models.evaluation.skill import SkillTest, assess_skill, suggest_improvements
from models.live.estimator import LiveEstimate, LiveEstimator
from models.live.model import TrainedModel, train_model
from telemetry.errors import InputError
from telemetry.laps.lap import MAX_GAP_IN_DRIVE_S, Floats, Lap
from telemetry.measures import Baseline, select_measures
from telemetry.study import StudyStore
from telemetry.study.labelled_laps import LabelledLap
from telemetry.study.parallel import map_subject_groups

CHECKPOINTS_S = (10, 20, 60, 300)
EVALUATION_INTERVAL_S = 10.0  # the game updates 40 times as often, with more overlap between windows


class TimedEstimate(NamedTuple):
    lap_index: int  # index of the lap in the drive
    driven_s: float
    estimate: LiveEstimate


class LabelledEstimate(NamedTuple):
    """A displayed estimate with the true label at that time."""

    driven_s: float
    label: float
    estimate: LiveEstimate


def estimate_drives(model: TrainedModel, laps: Iterable[LabelledLap]) -> list[list[LabelledEstimate]]:
    """Return, for each drive, a labelled estimate at each of CHECKPOINTS_S."""
    return [_estimate_with_labels(model, drive) for drive in _group_into_drives(laps)]


def score_drives(drives: list[list[LabelledEstimate]], target: Target, constant: float) -> list[Scores]:
    return [
        {"after_s": time_s, **score_estimates(labelled_estimates, target, constant)}
        for time_s, labelled_estimates in zip(CHECKPOINTS_S, zip(*drives, strict=True), strict=False)
    ]


def _estimate_with_labels(model: TrainedModel, drive: list[LabelledLap]) -> list[LabelledEstimate]:
    timed_estimates = estimate_at_checkpoints(
        model, [labelled_lap.lap for labelled_lap in drive], drive[0].context.baseline
    )
    return [
        LabelledEstimate(
            driven_s, get_label_at(drive[lap_index], model.metadata.recipe.target, estimate.time_s), estimate
        )
        for lap_index, driven_s, estimate in timed_estimates
    ]


def estimate_at_checkpoints(model: TrainedModel, laps: list[Lap], baseline: Baseline) -> list[TimedEstimate]:
    """Return the displayed estimate at each of CHECKPOINTS_S, or the last one if the drive is shorter."""
    history = [TimedEstimate(0, 0.0, LiveEstimate(0.0, status="waiting"))]
    history += takewhile(
        lambda entry: entry.driven_s <= max(CHECKPOINTS_S), _iter_timed_estimates(model, laps, baseline)
    )
    return [
        next(entry for entry in reversed(history) if entry.driven_s <= time_s) for time_s in CHECKPOINTS_S
    ]


def _iter_timed_estimates(
    model: TrainedModel, laps: list[Lap], baseline: Baseline
) -> Iterator[TimedEstimate]:
    estimator, elapsed_s = LiveEstimator(model, every_s=EVALUATION_INTERVAL_S), 0.0
    for index, lap in enumerate(laps):
        estimator.begin_lap(baseline, follows_on=True)
        yield from (
            TimedEstimate(index, elapsed_s + estimate.time_s, estimate)
            for estimate in estimator.compute_due_estimates(lap)
        )
        elapsed_s += lap.duration_s


def _group_into_drives(laps: Iterable[LabelledLap]) -> Iterator[list[LabelledLap]]:
    drive: list[LabelledLap] = []
    for labelled_lap in laps:
        if drive and not _is_continuation(labelled_lap.lap, drive[-1].lap):
            yield drive
            drive = []
        drive.append(labelled_lap)
    if drive:
        yield drive


def _is_continuation(lap: Lap, previous_lap: Lap) -> bool:
    info, previous = lap.info, previous_lap.info
    if (info.subject, info.role) != (previous.subject, previous.role) or not (
        info.started and previous.started
    ):
        return False
    return (
        0 <= (info.started - previous.started).total_seconds() < previous_lap.duration_s + MAX_GAP_IN_DRIVE_S
    )


def score_estimates(
    labelled_estimates: Iterable[LabelledEstimate], target: Target, constant: float
) -> Scores:
    """A metric is None if no drive applies to it. `constant` is the constant baseline's prediction."""
    driven_s, labels, rows = zip(*labelled_estimates, strict=True)
    truth = target.get_truth(np.array(labels))
    estimate, low, high, _, decision = np.array([row[1:6] for row in rows]).T
    is_shown, has_number = (np.array([row.status == "ok" for row in rows]), ~np.isnan(estimate))
    scores = {
        "drives": len(truth),
        "mean_driven_s": float(np.mean(driven_s)),
        "shown": _average_or_none(is_shown),
    }
    if not target.classifies:
        scores |= {
            "coverage": _average_or_none(~((truth < low) | (truth > high))[is_shown]),
            "closed": _average_or_none(~np.isnan(high - low)),
            "mean_width": _average_or_none((high - low)[~np.isnan(high - low)]),
            "with_number": _average_or_none(has_number),
            "mae": _average_or_none(np.abs(estimate - truth)[has_number]),
            "constant_mae": _average_or_none(np.abs(constant - truth)[has_number]),
        }
    if target.decision_threshold is not None:
        is_over = truth > target.decision_threshold
        scores |= {
            "false_alarms": _average_or_none(decision[truth == 0] == 1),
            "detections": _average_or_none(decision[is_over] == 1),
            "false_unders": _average_or_none(decision[is_over] == 0),
        }
    return scores


def _average_or_none(values: Floats | NDArray[np.bool_]) -> Any:
    return float(values.mean()) if len(values) else None


MIN_LIVE_SUBJECTS = 4  # one to test on, and three to calibrate on


@dataclass(frozen=True)
class LiveScores:
    skill: SkillTest
    suggestions: list[str]  # empty if the skill test passed
    by_time: list[Scores]  # empty with too few subjects

    def to_scores(self) -> Scores:
        return {
            "has_skill": self.skill.is_passed,
            "skill_test": asdict(self.skill),
            "would_help": self.suggestions,
            "live": self.by_time,
        }


def score_live(
    study: StudyStore,
    dataset: Dataset,
    config: TrainingConfig,
    jobs: int | None = None,
    fold_configs: Sequence[tuple[Fold, TrainingConfig]] = (),
) -> LiveScores:
    """Score intervals even without skill, to show what is withheld. A search passes `fold_configs`."""
    skill, by_time = assess_skill(dataset, config), []
    if skill.subjects >= MIN_LIVE_SUBJECTS:
        folds = make_group_folds(dataset.subjects, "subject", MAX_REPEATED_FOLDS)
        tasks = [
            (
                partial(_estimate_fold, dataset, skill, fold, fold_config),
                sorted(set(dataset.subjects[fold.test].tolist())),
            )
            for fold, fold_config in fold_configs or [(fold, config) for fold in folds]
        ]
        fold_drives = map_subject_groups(tasks, study, "Following new people", jobs)
        constant = float(np.median(dataset.get_truth(config)))
        by_time = score_drives(list(chain.from_iterable(fold_drives)), dataset.get_target(config), constant)
    return LiveScores(skill, [] if skill.is_passed else list(suggest_improvements(dataset, config)), by_time)


def _estimate_fold(
    dataset: Dataset, skill: SkillTest, fold: Fold, config: TrainingConfig, laps: Iterable[LabelledLap]
) -> list[list[LabelledEstimate]]:
    """Estimate the drives of the held-out subjects of `fold` with a model trained on the others."""
    train, test = fold
    training = dataset.take(train).filter_measures(
        [measure.name for measure in select_measures(config.features)]
    )
    try:
        model = train_model(training, config, skill, {}, test_without_baseline=False)
    except InputError:  # the labels or inputs are constant without these subjects
        return []
    model_with_intervals = replace(model, metadata=replace(model.metadata, has_skill=True))
    test_laps = set(dataset.laps[test].tolist())
    return estimate_drives(
        model_with_intervals,
        (labelled_lap for labelled_lap in laps if labelled_lap.lap.info.name in test_laps),
    )
