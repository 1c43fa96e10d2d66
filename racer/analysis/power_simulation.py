"""Power by simulation: the fraction of independent simulated studies that detect a protocol's effect."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pandas import DataFrame
from scipy.special import fdtrc, stdtr
from scipy.stats import binomtest

from models.effects.design import BASELINE, TreatmentDesign, assign_periods, infer_design
from models.effects.design_matrix import build_nuisance_basis, encode_groups, encode_one_hot
from models.effects.inference import ALPHA, adjust_p_values
from models.effects.measurements import Measurement
from models.effects.settings import ModelSettings
from models.effects.treatment_model import choose_variances
from protocol.design.allocation import allocate_participant, get_visit_treatment
from protocol.design.schedule import build_schedule
from protocol.design.schema import ProtocolDefinition
from protocol.design.steps import DriveStep
from telemetry.errors import InputError
from telemetry.laps.lap import Floats

STUDY_BATCH_SIZE = 200
FULL_DESIGN_SIZE = 1000  # enough subjects to cover every arm and sequence of any protocol
Z_95 = 1.96


class TreatmentResponse(NamedTuple):
    """The change that a treatment causes in a subject's outcome, at an effect of 1."""

    mean: float = 0.0
    proportion: float = 0.0  # of the deviation from the mean, since alcohol adds more to a poor drive
    sd: float = 0.0  # residual SD between subjects


@dataclass(frozen=True)
class OutcomeModel:
    """The outcome as a statistical model, from which any number of studies can be drawn."""

    within_sd: float  # of one visit about the subject's mean; after adjustment for any baseline
    responses: Mapping[str, TreatmentResponse]
    between_sd: float = 0.0
    drift: float = 0.0  # from baseline to test, which is confounded with the effect without a placebo
    log_effect_errors: Mapping[str, float] = field(default_factory=dict)  # standard error of log(effect / SD)


class PowerEstimate(NamedTuple):
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class PowerCurve:
    effect: float
    treatment: str
    difference: float  # in the outcome's unit
    subjects: list[int]
    estimates: list[PowerEstimate]  # fraction of studies whose test succeeds, for each size

    def get_required_sizes(self, target_power: float) -> tuple[int | None, int | None, int | None]:
        """Return the required number of subjects, and its lower and upper confidence limits.

        Each is the smallest size from which every simulated size reaches `target_power`, or None.
        """

        def find_min_size(powers: Sequence[float]) -> int | None:
            return next(
                (size for index, size in enumerate(self.subjects) if min(powers[index:]) >= target_power),
                None,
            )

        values, lows, highs = zip(*self.estimates, strict=True)
        return find_min_size(values), find_min_size(highs), find_min_size(lows)


class StudyLayout:
    """A study of `size` subjects without dropout, and the test that `racer effects` applies to it.

    With no visit missing, that mixed model is least squares within subjects, so many can be fitted at once.
    """

    def __init__(self, plan: ProtocolDefinition, design: TreatmentDesign, size: int) -> None:
        self.design, self.visits = design, _list_visits(plan, size)
        self.has_baseline = has_baseline_covariate(plan, design)
        if design.kind == "before and after":
            rows = [
                {"subject": index, "treatment": name}
                for index in range(size)
                for name in self._treatment_names
            ]
            self.visits = DataFrame(rows)
        if set(self.visits.treatment) != set(self._treatment_names):
            raise InputError(f"{size} subjects are too few to fill every arm of {plan.name}.")
        self._subject_index = encode_groups(self.visits.subject)
        self._memberships = (
            np.column_stack([self.visits.treatment == name for name in self._treatment_names]) * 1.0
        )
        self._treatments = self._memberships[:, 1:]
        self.subject_counts = dict(
            zip(self._treatment_names, self._memberships.sum(0).astype(int).tolist(), strict=True)
        )
        variances = choose_variances(list(self.subject_counts.values()), design)
        self._has_unequal_variances = variances == "unequal" and design.kind == "parallel"
        nuisances = {} if design.kind == "parallel" else {"subject": encode_one_hot(self._subject_index)}
        if design.kind == "crossover":
            nuisances["period"] = encode_one_hot(self.visits.period)
        self._nuisance_basis, _ = build_nuisance_basis(self._treatments, nuisances)
        self.df = (
            len(self.visits) - self._nuisance_basis.shape[1] - len(design.treatments) - self.has_baseline
        )
        if self.df < 1:
            raise InputError(f"{size} subjects are too few to analyse {plan.name}.")

    @property
    def _treatment_names(self) -> tuple[str, ...]:
        return (self.design.reference, *self.design.treatments)

    def sample_studies(
        self, model: OutcomeModel, effect: float, study_count: int, seed: list[int]
    ) -> tuple[Floats, Floats]:
        """Return outcome values and baselines, each with shape (`study_count`, visits).

        The values are already adjusted for the baselines, which then only cost precision by chance imbalance.
        """
        rng, subject_count = np.random.default_rng(seed), self._subject_index.max() + 1
        level, susceptibility = rng.standard_normal((2, study_count, subject_count))[
            :, :, self._subject_index
        ]
        sober = model.between_sd * level + model.within_sd * rng.standard_normal(level.shape)
        responses = np.array([model.responses[name] for name in self.design.treatments])
        mean, proportion, sd = (self._treatments @ responses).T
        drift = model.drift * self._treatments.sum(1)
        return sober + drift + effect * (
            mean + proportion * sober + sd * susceptibility
        ), rng.standard_normal(level.shape)

    def fit_studies(self, values: Floats, baselines: Floats) -> tuple[Floats, Floats, Floats]:
        """Return differences, their standard errors and their df, each with shape (studies, treatments)."""
        count = self._treatments.shape[1]
        columns = np.broadcast_to(
            self._residualize(self._treatments.T), (len(values), *self._treatments.T.shape)
        )
        if self.has_baseline:
            columns = np.concatenate([columns, self._residualize(baselines)[:, None]], axis=1)
        weights = np.linalg.inv(columns @ columns.mT) @ columns
        coefficients = weights @ values[:, :, None]
        squares = (self._residualize(values) - (columns.mT @ coefficients)[:, :, 0]) ** 2
        # Each group has its own variance, as in Welch's test. With equal variances there is one group.
        groups = self._memberships if self._has_unequal_variances else np.ones((len(self.visits), 1))
        leverages = (weights * columns).sum(1) + (self._nuisance_basis**2).sum(1)
        group_dfs = ((1 - leverages) @ groups)[:, None]
        parts = weights[:, :count] ** 2 @ groups * (squares @ groups)[:, None] / group_dfs
        variances = parts.sum(2)
        return coefficients[:, :count, 0], np.sqrt(variances), variances**2 / (parts**2 / group_dfs).sum(2)

    def _residualize(self, rows: Floats) -> Floats:
        """Remove the period and subject effects from `rows`."""
        residuals: Floats = rows - rows @ self._nuisance_basis @ self._nuisance_basis.T
        return residuals


def has_baseline_covariate(plan: ProtocolDefinition, design: TreatmentDesign) -> bool:
    """In a crossover, only a baseline on the day of a test drive can improve a comparison within subjects."""
    schedules = (build_schedule(visit, allocate_participant(plan, 0, 0), 0) for visit in plan.calendar)
    visit_roles = [
        {task.step.role for task in tasks if isinstance(task.step, DriveStep)} for tasks in schedules
    ]
    roles = [roles for roles in visit_roles if design.kind == "parallel" or "test" in roles]
    return design.settings.baseline and design.kind != "before and after" and BASELINE in set().union(*roles)


def infer_protocol_design(plan: ProtocolDefinition, settings: ModelSettings) -> TreatmentDesign:
    visits = _list_visits(plan, FULL_DESIGN_SIZE)
    has_test_drive = any(isinstance(step, DriveStep) and step.role == "test" for step in plan.iter_steps())
    if not (visits.target.any() and has_test_drive):
        raise InputError(f"Power analysis of the {plan.name} protocol needs a drink and test drives.")
    targets = {str(name): set(group_targets) for name, group_targets in visits.groupby("treatment").target}
    return infer_design(visits, set(visits[visits.is_placebo].treatment), targets, {}, settings)


def _list_visits(plan: ProtocolDefinition, size: int) -> DataFrame:
    return assign_periods(
        DataFrame(Measurement._field_defaults | visit for visit in _iter_visits(plan, size))
    )


def _iter_visits(plan: ProtocolDefinition, size: int) -> Iterator[dict[str, object]]:
    """Yield one row for each subject and each distinct treatment that the subject receives."""
    for position in range(size):
        allocation, included_names = allocate_participant(plan, 0, position), set()
        for visit in range(1, len(plan.calendar) + 1):
            if (
                treatment := get_visit_treatment(plan, allocation, visit)
            ) and treatment.name not in included_names:
                included_names.add(treatment.name)
                yield {
                    "subject": position,
                    "visit": visit,
                    "treatment": treatment.name,
                    "is_baseline": False,
                    "target": treatment.target_g_per_l,
                    "is_placebo": treatment.placebo,
                }


class PlannedTest(NamedTuple):
    """By default, the two-sided test of each treatment with Holm's correction."""

    margin: float | None = None  # selects the test of non-inferiority
    by: str | None = None  # selects the test of the interaction with this column
    level_count: int = 1


def simulate_power_curves(
    layouts: Mapping[int, StudyLayout],
    model: OutcomeModel,
    test: PlannedTest,
    effects: Sequence[float],
    study_count: int,
    seed: int,
) -> list[PowerCurve]:
    """Return a curve for each effect and treatment. `layouts` is keyed by the number of subjects."""
    curves, simulate = [], _simulate_interaction_tests if test.by else _simulate_contrast_tests
    for effect in effects:
        results = [
            simulate(layout, model, test, effect, study_count, [seed, size])
            for size, layout in layouts.items()
        ]
        for name in results[0]:
            difference = effect if test.by else effect * model.responses[name].mean
            estimates = [_estimate_power(successes[name]) for successes in results]
            curves.append(PowerCurve(effect, name, difference, list(layouts), estimates))
    return curves


def _estimate_power(successes: NDArray[np.bool_]) -> PowerEstimate:
    """`successes` has a row for the estimated effect size, and one for each of its confidence limits."""
    counts, study_count = successes.sum(1).tolist(), successes.shape[1]
    low, high = (
        binomtest(count, study_count).proportion_ci(method="wilson") for count in (min(counts), max(counts))
    )
    return PowerEstimate(counts[0] / study_count, float(low.low), float(high.high))


def _get_size_factors(model: OutcomeModel, treatments: Sequence[str]) -> Floats:
    """Return the factors on effect / SD for the estimate and its limits, with shape (3, 1, treatments)."""
    errors = [model.log_effect_errors.get(name, 0.0) for name in treatments]
    return np.exp(Z_95 * np.multiply.outer([0, -1, 1], errors))[:, None]


def _simulate_contrast_tests(
    layout: StudyLayout,
    model: OutcomeModel,
    test: PlannedTest,
    effect: float,
    study_count: int,
    seed: list[int],
) -> dict[str, NDArray[np.bool_]]:
    counts, names = np.diff([*range(0, study_count, STUDY_BATCH_SIZE), study_count]), layout.design.treatments
    fits = [
        layout.fit_studies(*layout.sample_studies(model, effect, count, [*seed, index]))
        for index, count in enumerate(counts)
    ]
    differences, errors, dfs = (np.concatenate(part) for part in zip(*fits, strict=True))
    null_value = test.margin or 0.0
    distances = effect * np.array([model.responses[name].mean for name in names]) - null_value
    t_values = (differences - null_value + distances * (_get_size_factors(model, names) - 1)) / errors
    if test.margin:
        successes = stdtr(dfs, np.sign(test.margin) * t_values) < ALPHA
    else:
        successes = adjust_p_values(2 * stdtr(dfs, -np.abs(t_values))) < ALPHA
    return dict(zip(names, np.moveaxis(successes, 2, 0), strict=True))


def _simulate_interaction_tests(
    layout: StudyLayout,
    model: OutcomeModel,
    test: PlannedTest,
    effect: float,
    study_count: int,
    seed: list[int],
) -> dict[str, NDArray[np.bool_]]:
    """Every treatment's effect changes by `effect`, evenly from the first level to the last.

    Within visits, the model's F statistic then has a noncentral F distribution.
    """
    is_treated = (layout.visits.treatment != layout.design.reference).to_numpy(float)
    deviations = np.outer(is_treated - is_treated.mean(), np.linspace(-0.5, 0.5, test.level_count))
    factors = _get_size_factors(model, layout.design.treatments[:1])[:, :, 0]
    noncentralities = ((effect * deviations / model.within_sd) ** 2).sum() * factors**2
    numerator_df = len(layout.design.treatments) * (test.level_count - 1)
    df = (len(is_treated) - len(layout.subject_counts)) * (test.level_count - 1)
    f_values = np.random.default_rng(seed).noncentral_f(numerator_df, df, noncentralities, (3, study_count))
    return {f"treatment:{test.by}": fdtrc(numerator_df, df, f_values) < ALPHA}
