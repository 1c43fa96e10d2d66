"""The outcome's variance for a power analysis: given by the user, or from a pilot or simulated drivers."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from pandas import DataFrame, concat

from models.effects.comparison import TreatmentComparison
from models.effects.design import TreatmentDesign, assign_periods
from models.effects.design_matrix import compute_basis, encode_one_hot
from models.effects.measurements import Measurements, select_outcome_rows
from models.effects.model_table import build_model_table
from models.effects.outcomes import OutcomeVariable
from models.effects.reliability import Reliability
from protocol.catalog import ProtocolVersion
from racer.analysis.power_simulation import OutcomeModel, TreatmentResponse
from racer.drivers.population import Conditions
from racer.simulated_lab.cohort import Cohort, simulate_laps
from telemetry.errors import InputError
from telemetry.measures import MEASURES, select_measures
from telemetry.parallel import run_jobs

SUBJECTS_PER_JOB = 6


def build_model_from_sd(design: TreatmentDesign, sd: float, df: float = math.inf) -> OutcomeModel:
    """Build an outcome model in which an effect is a constant difference in the outcome's unit.

    `sd` is of a subject's difference between two treatments, or between subjects in parallel arms.
    """
    return OutcomeModel(
        sd if design.kind == "parallel" else sd / math.sqrt(2),
        dict.fromkeys(design.treatments, TreatmentResponse(1.0)),
        log_effect_errors=dict.fromkeys(design.treatments, 1 / math.sqrt(2 * df)),
    )


def get_model_sd(outcome_model: OutcomeModel, design: TreatmentDesign) -> float:
    """Return the SD as `build_model_from_sd` defines its `sd`."""
    return outcome_model.within_sd * (1 if design.kind == "parallel" else math.sqrt(2))


def build_model_from_pilot(design: TreatmentDesign, pilot: Reliability, has_baseline: bool) -> OutcomeModel:
    """Build an outcome model in which one repeat of `pilot` represents one visit."""
    if design.kind != "parallel":
        return build_model_from_sd(
            design, math.sqrt(2) * pilot.within_sd, (pilot.people - 1) * (pilot.repeats - 1)
        )
    explained = max(pilot.icc, 0) ** 2 if has_baseline else 0
    sd = math.hypot(pilot.within_sd, pilot.between_sd) * math.sqrt(1 - explained)
    return build_model_from_sd(design, sd, pilot.people - 1)


def build_model_from_comparison(design: TreatmentDesign, comparison: TreatmentComparison) -> OutcomeModel:
    """Build an outcome model with the SD of a pilot's fitted model, which is adjusted for its baselines."""
    sds = [comparison.compute_contrast_sd(name) for name in comparison.differences]
    df = min(difference.df for difference in comparison.differences.values())
    return build_model_from_sd(design, math.sqrt(np.mean(np.square(sds))), df)


def build_model_from_simulation(
    protocol: ProtocolVersion,
    design: TreatmentDesign,
    outcome: OutcomeVariable,
    subject_count: int,
    jobs: int | None,
) -> tuple[OutcomeModel, int]:
    """Return an outcome model fitted to simulated drivers, and the degrees of freedom of its SD.

    An effect is then a multiple of alcohol's published effect. Each subject runs the protocol twice with the
    same random numbers, once with that effect at 0, so the difference is due to alcohol alone.
    """
    if outcome.quantity not in MEASURES:
        raise InputError(f"Simulated drivers have no {outcome.quantity!r:.60}. Give --difference and --sd.")
    cohorts = [
        Cohort(protocol, min(SUBJECTS_PER_JOB, subject_count - first_index), first_index, Conditions(effect))
        for effect in (0, 1)
        for first_index in range(0, subject_count, SUBJECTS_PER_JOB)
    ]
    tables = list(run_jobs(partial(_measure_cohort, outcome), cohorts, "Simulating people", jobs))
    halves = (
        concat(half, ignore_index=True) for half in (tables[: len(tables) // 2], tables[len(tables) // 2 :])
    )
    without_effect, with_effect = (
        build_model_table(assign_periods(half), design).compute_visit_means() for half in halves
    )
    if without_effect.value.nunique() < 2:
        raise InputError(
            f"The test drives of {protocol.plan.name} give no {outcome.name} that can be compared. "
            "Without a placebo, baseline drives on the same track are required."
        )
    paired_visits = without_effect.merge(
        with_effect[["subject", "period", "treatment", "value"]].rename(columns={"value": "dosed"})
    )
    return _fit_outcome_model(paired_visits, design)


def _measure_cohort(outcome: OutcomeVariable, cohort: Cohort) -> DataFrame:
    measurements = Measurements(select_measures(outcome.quantity))
    measurements.add_laps(simulate_laps(cohort))
    rows = select_outcome_rows(measurements.to_dataframe(), outcome)
    return rows.assign(subject=[f"{cohort.seed}-{subject}" for subject in rows.subject])


def _fit_outcome_model(visits: DataFrame, design: TreatmentDesign) -> tuple[OutcomeModel, int]:
    sober = visits.value.to_numpy(float)
    if design.kind == "parallel":
        terms = [np.ones((len(visits), 1))]
    else:
        occasions = visits.period if design.kind == "crossover" else visits.treatment
        terms = [encode_one_hot(visits.subject), encode_one_hot(occasions)]
    if design.settings.baseline and visits.baseline.notna().all():
        terms.append(
            (visits[["baseline"]].to_numpy() - visits.baseline.mean()) / (visits.baseline.std() or 1)
        )
    term_basis = compute_basis(np.hstack(terms))
    df = len(visits) - term_basis.shape[1]
    within_sd = math.sqrt(((sober - term_basis @ (term_basis.T @ sober)) ** 2).sum() / df)
    responses, log_effect_errors = {}, {}
    for name in design.treatments:
        treatment_visits = visits[visits.treatment == name]
        if len(treatment_visits) < 3:
            raise InputError(f"Too few simulated drivers were given {name}. Raise --drivers.")
        changes, deviations = (
            series.to_numpy(float)
            for series in (
                treatment_visits.dosed - treatment_visits.value,
                treatment_visits.value - treatment_visits.value.mean(),
            )
        )
        proportion = float(np.linalg.lstsq(deviations[:, None], changes)[0][0])
        responses[name] = TreatmentResponse(
            changes.mean(), proportion, (changes - proportion * deviations).std(ddof=1)
        )
        error = changes.std(ddof=1) / math.sqrt(len(changes)) / (abs(changes.mean()) or 1)
        log_effect_errors[name] = math.hypot(1 / math.sqrt(2 * df), min(error, 1))
    outcome_model = OutcomeModel(
        within_sd, responses, math.sqrt(max(sober.var(ddof=1) - within_sd**2, 0)), 0, log_effect_errors
    )
    if design.kind == "before and after":
        means = visits.groupby("treatment").value.mean()
        return replace(outcome_model, drift=means[design.treatments[0]] - means[design.reference]), df
    return outcome_model, df
