"""Power analysis: estimate by simulation how many subjects a protocol needs."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pandas import DataFrame

from models.effects.analysis import EffectAnalysis
from models.effects.design import TreatmentDesign
from models.effects.measurements import Site, parse_block_name, parse_step_name, select_outcome_rows
from models.effects.non_inferiority import parse_margin
from models.effects.outcomes import DEFAULT_OUTCOME, OutcomeVariable
from models.effects.reliability import compute_reliability
from models.effects.settings import AnalysisOptions
from protocol.catalog import ProtocolVersion, load_protocol
from protocol.design.allocation import allocate_participant
from protocol.design.schedule import build_schedule
from protocol.design.steps import DriveStep
from protocol.session.blinding import authorize_access
from racer.analysis import power_variance as sources
from racer.analysis.analysis_plan import analyse_sites, make_analysis_plan
from racer.analysis.power_simulation import (
    OutcomeModel,
    PlannedTest,
    PowerCurve,
    StudyLayout,
    has_baseline_covariate,
    infer_protocol_design,
    simulate_power_curves,
)
from telemetry.errors import InputError
from telemetry.measures import select_measures
from telemetry.study import StudyStore

MAX_DURATION_RATIO = 1.25  # between a pilot's drive and the protocol's, for one to stand for the other
MAX_MARGIN_SDS = 20
# By design kind. A crossover has fewer, because each of its drivers takes longer to simulate.
DEFAULT_DRIVER_COUNTS = {"crossover": 24, "parallel": 48, "before and after": 48}


@dataclass(frozen=True)
class PowerAssumptions:
    outcome: str | None = None  # defaults to the protocol's primary outcome
    are_differences: bool = False  # True: effects are in the outcome's unit. False: multiples of alcohol's
    sd: float | None = None
    pilot: Path | None = None
    drivers: int | None = None
    unblind: str | None = None
    baseline_correlation: float = 0.0  # with the outcome, which adjustment removes from `sd`
    margin: float | str | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)  # fields of ModelSettings


@dataclass(frozen=True)
class PowerAnalysis:
    protocol: str
    design: TreatmentDesign
    outcome: OutcomeVariable
    sd: float
    sd_source: str  # describes where `sd` came from
    curves: list[PowerCurve]
    test: PlannedTest
    has_baseline: bool
    subject_counts: list[dict[str, int]]  # by size, then by treatment


def analyse_power(
    protocol: str,
    assumptions: PowerAssumptions,
    effect_sizes: Sequence[float],
    sample_sizes: Sequence[int],
    study_count: int,
    seed: int,
    jobs: int | None,
) -> PowerAnalysis:
    version = load_protocol(protocol)
    select_measures("all")  # loads user-defined measures, since the outcome may be one
    plan = make_analysis_plan(version)
    design = infer_protocol_design(version.plan, replace(plan.settings, **assumptions.overrides))
    layouts = {size: StudyLayout(version.plan, design, size) for size in sample_sizes}
    outcome = OutcomeVariable.from_name(assumptions.outcome or plan.primary or DEFAULT_OUTCOME)
    test = _plan_test(version, outcome, assumptions)
    has_baseline = has_baseline_covariate(version.plan, design)
    if assumptions.baseline_correlation and not has_baseline:
        raise InputError(
            f"--baseline-correlation needs a baseline that the analysis of {version.plan.name} adjusts for."
        )
    # In parallel arms, an interaction's SD is still of a difference within a person.
    sd_design = replace(design, kind="crossover") if test.by else design
    population, source = _build_population(version, sd_design, outcome, assumptions, jobs)
    if test.margin and abs(test.margin) > MAX_MARGIN_SDS * population.within_sd:
        raise InputError(
            f"A margin of {test.margin:g} {outcome.unit} is over "
            f"{MAX_MARGIN_SDS} times the SD. Check its unit."
        )
    effects = sorted({*effect_sizes, test.margin}) if test.margin else effect_sizes
    return PowerAnalysis(
        *(version.plan.name, design, outcome, sources.get_model_sd(population, sd_design), source),
        simulate_power_curves(layouts, population, test, effects, study_count, seed),
        *(test, has_baseline, [layout.subject_counts for layout in layouts.values()]),
    )


def _plan_test(
    version: ProtocolVersion, outcome: OutcomeVariable, assumptions: PowerAssumptions
) -> PlannedTest:
    if assumptions.margin is not None:
        return PlannedTest(margin=parse_margin(assumptions.margin, outcome))
    if not (by := assumptions.overrides.get("by")):
        return PlannedTest()
    steps = [parse_step_name(key) for key, _, _ in _list_test_drives(version, outcome)]
    levels = {"step": set(steps), "block": set(map(parse_block_name, steps))}.get(by, set())
    if len(levels) < 2:
        raise InputError(
            f"Invalid --by {by!r:.40}: expected step or block, of which {version.plan.name} has two or more."
        )
    return PlannedTest(by=by, level_count=len(levels))


def _list_test_drives(
    version: ProtocolVersion, outcome: OutcomeVariable
) -> list[tuple[str, str, float | None]]:
    """Return the key, track and minutes of each test drive that gives `outcome`. A lap has no minutes."""
    allocation, drives = allocate_participant(version.plan, 0, 0), []
    for task in (task for visit in version.plan.calendar for task in build_schedule(visit, allocation, 0)):
        if isinstance(task.step, DriveStep) and task.step.role == "test":
            track = version.get_track(task.track)
            drives.append((task.key, track.name, task.step.minutes or track.definition.minutes))
    return [drive for drive in drives if drive[1].lower() == (outcome.track or "").lower()] or drives


def _build_population(
    version: ProtocolVersion,
    design: TreatmentDesign,
    outcome: OutcomeVariable,
    assumptions: PowerAssumptions,
    jobs: int | None,
) -> tuple[OutcomeModel, str]:
    if assumptions.sd:
        correlation = assumptions.baseline_correlation
        source = f"after a baseline that correlates at {correlation:g}" if correlation else "as you gave it"
        return sources.build_model_from_sd(design, assumptions.sd * math.sqrt(1 - correlation**2)), source
    if assumptions.pilot:
        analysis = _analyse_pilot(assumptions.pilot, outcome, design, assumptions.unblind)
        return _build_pilot_population(analysis, version, design, outcome)
    driver_count = assumptions.drivers or DEFAULT_DRIVER_COUNTS[design.kind]
    population, df = sources.build_model_from_simulation(version, design, outcome, driver_count, jobs)
    if assumptions.are_differences:
        population = sources.build_model_from_sd(design, sources.get_model_sd(population, design), df)
    return (
        population,
        f"from {driver_count} SIMULATED drivers, who are matched only to published lane keeping",
    )


def _analyse_pilot(
    path: Path, outcome: OutcomeVariable, design: TreatmentDesign, unblind: str | None
) -> EffectAnalysis:
    options = AnalysisOptions(
        [outcome.name], overrides={"baseline": design.settings.baseline, "scale": "linear"}
    )
    with StudyStore(path.expanduser().absolute()) as store:
        authorize_access(store, "The effects", unblind)
        try:
            return analyse_sites([Site("", store)], options)
        except InputError:  # its sober drives serve even if its treatments cannot be compared
            return analyse_sites([Site("", store)], replace(options, compares_treatments=False))


def _build_pilot_population(
    analysis: EffectAnalysis, version: ProtocolVersion, design: TreatmentDesign, outcome: OutcomeVariable
) -> tuple[OutcomeModel, str]:
    """Prefer the pilot's own model, then its sober drives of the protocol's length, then any sober drives."""
    drives, rows = _list_test_drives(version, outcome), select_outcome_rows(analysis.table, outcome)
    people = "SIMULATED drivers" if analysis.measurements.simulated else "people"

    def select_matching_rows(candidates: DataFrame) -> DataFrame:
        ratios = candidates.minutes / candidates.track.map(
            {track: minutes or math.nan for _, track, minutes in drives}
        )
        return candidates[~((ratios > MAX_DURATION_RATIO) | (ratios < 1 / MAX_DURATION_RATIO))]

    track_rows = rows if outcome.track else rows[rows.track.isin([track for _, track, _ in drives])]
    if track_rows.empty:
        raise InputError(
            "The pilot study has none of the protocol's test tracks. To use one of its tracks, add "
            f'--outcome "{outcome.quantity} on {rows.track.iloc[0]}".'
        )
    tracks = ", ".join(sorted(set(track_rows.track)))
    comparison = analysis.comparisons.get(outcome)
    if (
        comparison
        and analysis.design.kind == design.kind
        and not comparison.is_ratio
        and len(track_rows) == len(rows)
    ):
        fitted_rows = comparison.model.table.rows
        if len(select_matching_rows(fitted_rows)) == len(fitted_rows):
            source = f"from the model of the pilot's {fitted_rows.subject.nunique()} {people} on {tracks}"
            return sources.build_model_from_comparison(design, comparison), source
    reliability, caveat = compute_reliability(select_matching_rows(track_rows), outcome), ""
    if reliability is None and (reliability := compute_reliability(track_rows, outcome)):
        planned_minutes = max(minutes or 0 for _, _, minutes in drives)
        caveat = (
            f". Its sober drives lasted {track_rows[track_rows.is_sober].minutes.mean():.3g} "
            "min and the protocol's "
            f"last {planned_minutes:g}, so this SD is only a guide: a shorter drive is usually noisier"
        )
    if reliability is None:
        raise InputError(
            f"Cannot estimate the standard deviation of {outcome.name} from the pilot study: "
            "expected at least three subjects with two sober drives each."
        )
    timing = (
        "on different days" if reliability.is_between_days else "within one day, so expect more between days"
    )
    return (
        sources.build_model_from_pilot(design, reliability, has_baseline_covariate(version.plan, design)),
        f"from the pilot's {reliability.people} {people} on {tracks}, {timing}{caveat}",
    )
