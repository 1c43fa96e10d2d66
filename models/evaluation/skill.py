"""The skill test: on held-out subjects, the score must be associated with the label beyond lap order.

A label is split into its expected value for that time in the visit and that track, and a residual. Under the
null hypothesis that driving is independent of the residuals, their signs are exchangeable. So each subject's
signs are flipped at random and the learner is retrained, which preserves practice and fatigue effects. A
t-test on held-out scores would be invalid, since each subject is in the training set of the others' models.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from models.data.dataset import Dataset, Indices, compute_group_indices
from models.data.training_config import TrainingConfig
from models.learners.registry import create_learner
from telemetry.errors import InputError
from telemetry.laps.lap import Floats
from telemetry.parallel import run_single_threaded
from telemetry.status_output import track_progress

MAX_P = 0.025  # one-sided
MIN_SKILL_SUBJECTS = 7  # with fewer, even the smallest possible p exceeds MAX_P
MAX_FLIPS = 199
MAX_EXCEEDANCES = 12  # stop once this many flips reach the observed value (Besag and Clifford 1991)
SUBJECT_MEAN_FRACTION = 0.5  # subtracted, since within-subject differences are more informative
DEMEANING_ITERATIONS = 10  # demeaning by each grouping in turn converges to demeaning by both
MIN_RESIDUAL_FRACTION = 1e-6  # of the label's variance; less is rounding error


@dataclass(frozen=True)
class SkillTest:
    subjects: int
    flips: int = 0  # 0 if the test cannot be run
    flips_as_good: int = 0

    @property
    def p(self) -> float:
        return (1 + self.flips_as_good) / (1 + self.flips)

    @property
    def is_passed(self) -> bool:
        return self.p <= MAX_P

    @property
    def summary_text(self) -> str:
        if self.subjects < MIN_SKILL_SUBJECTS:
            return (
                f"The test for skill needs {MIN_SKILL_SUBJECTS} subjects, and this study has {self.subjects}."
            )
        if not self.flips:
            return (
                "The test for skill cannot be run, since lap order or the track alone gives the label away."
            )
        return (
            "The test for skill asks whether the score of a new person follows the label, among people at "
            f"the same point of the day. With labels flipped at random, {self.flips_as_good} of {self.flips} "
            f"retrained models did as well: p = {self.p:.3f}, where skill needs {MAX_P} or less."
        )


def assess_skill(dataset: Dataset, config: TrainingConfig, without_baseline: bool = False) -> SkillTest:
    """Always uses the fast engine, whatever `config.engine` is, so that all commands agree."""
    inputs = dataset.get_inputs_without_baseline() if without_baseline else dataset.inputs
    return run_single_threaded(_SignFlipTest(dataset, inputs).run, replace(config, engine="fast"))


class _SignFlipTest:
    def __init__(self, dataset: Dataset, inputs: Floats) -> None:
        self._dataset, self._inputs, self._subjects = dataset, inputs, dataset.subject_indices
        time_groups = compute_group_indices(dataset.visits, dataset.lap_order, dataset.starts_s)
        self._groupings = time_groups, compute_group_indices(dataset.tracks)

    def run(self, config: TrainingConfig) -> SkillTest:
        truth, subject_count = self._dataset.get_truth(config), int(self._subjects.max()) + 1
        residuals = self._residualise(truth)
        if subject_count < MIN_SKILL_SUBJECTS or residuals.var() <= MIN_RESIDUAL_FRACTION * truth.var():
            return SkillTest(subject_count)
        trainer = create_learner(self._dataset, config).make_trainer(self._dataset.feature_matrix)
        compute_statistic = partial(self._compute_statistic, trainer.make_out_of_fold_scorer(self._inputs))
        observed, expected = compute_statistic(truth), truth - residuals
        flip_count = exceedance_count = 0
        for signs in track_progress(_draw_sign_patterns(subject_count, config.seed), "Testing for skill"):
            flip_count += 1
            exceedance_count += (
                compute_statistic(expected + signs[self._subjects] * residuals) >= observed - 1e-9
            )
            if exceedance_count == MAX_EXCEEDANCES:
                break
        return SkillTest(subject_count, flip_count, exceedance_count)

    def _compute_statistic(self, scorer: Callable[[Floats], Floats], truth: Floats) -> float:
        """Return the slope of out-of-fold scores on the residuals, divided by its subject jackknife error."""
        try:
            scores = scorer(truth)
        except InputError:  # no measure varies in some training set
            return 0.0
        score, label = (
            residuals - SUBJECT_MEAN_FRACTION * _compute_group_means(residuals, self._subjects)
            for residuals in map(self._residualise, (scores, truth))
        )
        products, squares = (np.bincount(self._subjects, label * other) for other in (score, label))
        jackknife_slopes = (products.sum() - products) / (squares.sum() - squares + 1e-12)
        return float(jackknife_slopes.mean() / (jackknife_slopes.std() + 1e-12))

    def _residualise(self, values: Floats) -> Floats:
        for groups in self._groupings * DEMEANING_ITERATIONS:
            values = values - _compute_group_means(values, groups)
        return values


def _draw_sign_patterns(subject_count: int, seed: int) -> Indices:
    """Draw distinct patterns, excluding the identity and its negation, which tie with the observed value."""
    rng = np.random.default_rng(seed)
    patterns = rng.choice([-1, 1], (4 * MAX_FLIPS, subject_count))
    distinct_patterns = np.unique(patterns * patterns[:, :1], axis=0)
    return rng.permutation(distinct_patterns[(distinct_patterns < 0).any(1)])[:MAX_FLIPS]


def _compute_group_means(values: Floats, groups: Indices) -> Floats:
    """Return the mean of each row's group."""
    means: Floats = (np.bincount(groups, values) / np.bincount(groups))[groups]
    return means


def suggest_improvements(dataset: Dataset, config: TrainingConfig) -> Iterator[str]:
    """Yield suggestions for a study that failed the skill test."""
    if not config.personal_baseline:
        yield "--personal-baseline, which compares each driver with their own baseline laps"
    if config.features != "all" or config.learner == "plain":
        yield "the default measures and method"
    if dataset.get_target(config).is_bac and not dataset.is_placebo.any():
        yield "a placebo arm, as in the controlled protocol, to tell alcohol from practice and fatigue"
    if dataset.visits.max() == 1:
        yield "seeing each person on several visits, in a different state each time"
    yield "more people, or longer drives"
