"""Run every analysis of a study's treatment effects."""

import difflib
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from pandas import DataFrame

from models.effects import sensitivity
from models.effects.comparison import TreatmentComparison, compare_treatments
from models.effects.conditions import apply_factors, select_conditions, validate_columns
from models.effects.design import (
    BASELINE,
    TEST,
    TreatmentDesign,
    assign_periods,
    find_reference,
    infer_design,
)
from models.effects.exposure_response import ExposureResponse, fit_exposure_response
from models.effects.inference import CoefficientEstimate, adjust_p_values
from models.effects.measurements import Measurements, Site, select_outcome_rows
from models.effects.non_inferiority import NonInferiority, evaluate_non_inferiority, parse_margin
from models.effects.outcomes import DEFAULT_OUTCOME, OutcomeVariable, list_default_measures, parse_outcomes
from models.effects.reliability import Reliability, compute_reliabilities
from models.effects.settings import AnalysisOptions, AnalysisPlan, ModelSettings
from models.effects.text_format import OutcomeFormat
from models.effects.time_course import TimeCourse, fit_time_course
from models.effects.treatment_model import ConfoundingError
from telemetry.errors import InputError
from telemetry.importers.run_list import normalise_treatment
from telemetry.measures import MEASURES


@dataclass(frozen=True)
class Contrast:
    outcome: OutcomeVariable
    treatment: str
    level: str | None  # of --by; None is the mean over levels
    difference: CoefficientEstimate
    is_primary: bool
    p_holm: float = (
        math.nan
    )  # Holm-adjusted within its family: the primary contrasts, or the exploratory ones


@dataclass(frozen=True)
class MainResults:
    """The further analyses of the main outcome."""

    exposure: ExposureResponse | None = None
    time_course: TimeCourse | None = None
    non_inferiority_tests: Sequence[NonInferiority] = ()
    is_margin_prespecified: bool = False
    drive_counts: Mapping[str, sensitivity.DriveCounts] = field(default_factory=dict)
    losses: Mapping[str, sensitivity.LossSensitivity] = field(default_factory=dict)
    outliers: sensitivity.OutlierInfluence | None = None


@dataclass(frozen=True)
class EffectAnalysis:
    measurements: Measurements
    table: DataFrame  # the measurements of complete drives and of answers, with their periods
    design: TreatmentDesign
    primary_outcome: OutcomeVariable | None
    is_model_prespecified: bool
    main_outcome: OutcomeVariable  # the primary, else the first
    main: MainResults
    comparisons: dict[OutcomeVariable, TreatmentComparison]
    contrasts: list[Contrast]
    reliabilities: list[Reliability]
    unmeasured_outcomes: list[str]  # secondary outcomes in the protocol that have no values
    pooling_error: str | None  # the error for mixed lap sources, not raised if there is nothing to compare
    score_titles: Mapping[str, str]

    def get_format(self, outcome: OutcomeVariable) -> OutcomeFormat:
        return OutcomeFormat.for_readers(outcome, self.score_titles)

    @property
    def main_format(self) -> OutcomeFormat:
        return self.get_format(self.main_outcome)

    @property
    def subjects(self) -> set[str]:
        """The subjects in any comparison or, if there is no comparison, all subjects with a drive."""
        compared_subjects = {
            subject
            for comparison in self.comparisons.values()
            for subject in comparison.model.table.rows.subject
        }
        return compared_subjects or {drive.subject for drive in self.measurements.drives}


def analyse_treatments(
    sites: Sequence[Site],
    plan: AnalysisPlan,
    allocated_sequences: Mapping[str, tuple[str, ...]],
    options: AnalysisOptions,
    jobs: int | None,
) -> EffectAnalysis:
    """Analyse `sites` together. `allocated_sequences` maps each subject to the protocol's treatment order."""
    primary = OutcomeVariable.from_name(plan.primary) if plan.primary else None
    secondary_outcomes = parse_outcomes(list_default_measures() if plan.secondary is None else plan.secondary)
    requested_outcomes = parse_outcomes(options.outcomes)
    outcomes = list(
        dict.fromkeys(
            requested_outcomes or [primary or OutcomeVariable(DEFAULT_OUTCOME), *secondary_outcomes]
        )
    )
    main = primary if primary and primary in outcomes else outcomes[0]
    margin = plan.margin if main == primary else None
    margin = margin if options.margin is None else parse_margin(options.margin, main)
    measurements = _collect_measurements(sites, outcomes, main, jobs)
    all_rows = measurements.to_dataframe()
    _validate_outcomes(requested_outcomes, all_rows[all_rows.status == "complete"])
    settings = replace(plan.settings, **options.overrides)
    all_rows, design = _build_design(
        all_rows, measurements, allocated_sequences, settings, options.compares_treatments
    )
    table = all_rows[all_rows.status == "complete"]
    if not requested_outcomes:
        outcomes = _extend_outcomes(outcomes, main, table, plan)
    comparisons = {}
    if options.compares_treatments and not measurements.is_pilot:
        comparisons = dict(_compare_outcomes(table, outcomes, main, design))
    if comparisons and main not in comparisons and main != primary and options.margin is None:
        main = next(iter(comparisons))
    is_planned = _is_prespecified(design, plan.settings, measurements)
    main_results = MainResults()
    if options.compares_treatments:
        main_results = _analyse_main_outcome(all_rows, main, comparisons.get(main), design, margin)
    pooling_error = None if options.pool else _get_pooling_error(sites, measurements.sources)
    if pooling_error and (comparisons or main_results.exposure):
        raise InputError(pooling_error)
    return EffectAnalysis(
        *(measurements, table, design, primary, is_planned, main),
        replace(
            main_results, is_margin_prespecified=is_planned and main == primary and margin == plan.margin
        ),
        comparisons,
        _build_contrasts(comparisons, primary if is_planned else None),
        [] if pooling_error else compute_reliabilities(table, outcomes),
        [name for name in plan.secondary or () if not requested_outcomes and _is_unmeasured([name], table)],
        pooling_error,
        plan.score_titles,
    )


def _collect_measurements(
    sites: Sequence[Site], outcomes: list[OutcomeVariable], main: OutcomeVariable, jobs: int | None
) -> Measurements:
    names = dict.fromkeys(outcome.quantity for outcome in outcomes)
    measurements = Measurements([MEASURES[name] for name in names if name in MEASURES], main.quantity)
    owners: dict[str, Site] = {}
    for site in sites:
        site.study.require_laps()
        for path, checksum in site.study.read_checksums().items():
            if (owner := owners.setdefault(checksum, site)) is not site:
                raise InputError(
                    f"The lap {path} is also in {owner.study.path}. List each study once, and no copy."
                )
    for site in sites:
        measurements.add_site(site, jobs)
    return measurements


def _build_design(
    rows: DataFrame,
    measurements: Measurements,
    allocated_sequences: Mapping[str, tuple[str, ...]],
    settings: ModelSettings,
    compares_treatments: bool,
) -> tuple[DataFrame, TreatmentDesign]:
    """Return the rows of all drives, with their treatments and periods, and the design."""
    factor_levels: dict[str, tuple[str, ...]] = {}
    if not compares_treatments:
        return assign_periods(rows), TreatmentDesign("before and after", BASELINE, (TEST,), False, {})
    validate_columns(rows[~rows.is_baseline], settings)
    if settings.factors:
        rows, factor_levels = apply_factors(rows, settings.factors)
    rows, names = assign_periods(rows), set(rows.treatment)
    sequences = {
        subject: tuple(map(measurements.get_spelling, order))
        for subject, order in allocated_sequences.items()
    }
    if factor_levels and not names & {name for order in sequences.values() for name in order}:
        sequences = {}
    complete_rows = rows[rows.status == "complete"]
    design = infer_design(
        complete_rows, measurements.placebos, measurements.targets_g_per_l, sequences, settings
    )
    test_rows = complete_rows[~complete_rows.is_baseline & (complete_rows.treatment != "")]
    conditions = select_conditions(test_rows, measurements.condition_names, settings)
    return rows, replace(design, conditions=conditions, factor_levels=factor_levels)


def _is_prespecified(design: TreatmentDesign, planned: ModelSettings, measurements: Measurements) -> bool:
    """Return whether `design` has the planned settings, and the planned or default reference."""
    if replace(design.settings, reference=None) != replace(planned, reference=None):
        return False
    if design.kind == "before and after":
        return True
    names = (design.reference, *design.treatments)
    reference = planned.reference or find_reference(names, measurements.placebos, design.doses) or ""
    return normalise_treatment(reference) == normalise_treatment(design.reference)


def _analyse_main_outcome(
    all_rows: DataFrame,
    outcome: OutcomeVariable,
    comparison: TreatmentComparison | None,
    design: TreatmentDesign,
    margin: float | None,
) -> MainResults:
    table = all_rows[all_rows.status == "complete"]
    exposure = (
        fit_exposure_response(select_outcome_rows(table, outcome), design)
        if outcome.quantity != "bac"
        else None
    )
    if comparison is None:
        return MainResults(exposure)
    outcome_rows = select_outcome_rows(all_rows, outcome)
    counts = sensitivity.count_drives(outcome_rows, comparison)
    losses = sensitivity.analyse_losses(outcome_rows, comparison, counts)
    return MainResults(
        exposure,
        fit_time_course(table, outcome, design),
        evaluate_non_inferiority(comparison, outcome, margin, losses) if margin else (),
        drive_counts=counts,
        losses=losses,
        outliers=sensitivity.find_decisive_outliers(comparison),
    )


def _get_pooling_error(sites: Sequence[Site], sources: list[str]) -> str | None:
    if len(sources) < 2:
        return None
    paths = " with ".join(str(site.study.path) for site in sites)
    return f"{paths} mixes laps of different kinds ({'; '.join(sources)}). Add --pool to use them together."


def _validate_outcomes(requested_outcomes: list[OutcomeVariable], table: DataFrame) -> None:
    """Raise InputError for an unknown quantity or track, or if no requested outcome has a value.

    A measure set may include measures that the recordings do not support, so one with values is enough.
    """
    valid_quantities = [*MEASURES, *sorted(set(table.quantity) - set(MEASURES))]
    tracks = sorted(set(table.track) - {""})
    for outcome in requested_outcomes:
        if outcome.quantity not in valid_quantities:
            close_matches = difflib.get_close_matches(outcome.quantity, valid_quantities, cutoff=0.5)
            hint = (
                f"Did you mean {' or '.join(close_matches)}?"
                if close_matches
                else "docs/measures.md lists the measures."
            )
            raise InputError(
                f"Unknown outcome {outcome.quantity!r:.60}: expected a measure, score or label. {hint}"
            )
        if outcome.track and outcome.track.lower() not in map(str.lower, tracks):
            raise InputError(
                f"Unknown track {outcome.track!r:.60} in outcome: expected one of {', '.join(tracks):.300}."
            )
    if requested_outcomes and _is_unmeasured((outcome.name for outcome in requested_outcomes), table):
        raise InputError(
            f"No complete drive has a value for outcome {requested_outcomes[0].name}: "
            "the recordings cannot support it."
        )


def _is_unmeasured(names: Iterable[str], table: DataFrame) -> bool:
    return all(select_outcome_rows(table, outcome).empty for outcome in parse_outcomes(names))


def _extend_outcomes(
    outcomes: list[OutcomeVariable], main: OutcomeVariable, table: DataFrame, plan: AnalysisPlan
) -> list[OutcomeVariable]:
    """Add `main` on each track of a visit, and the scores. Split secondary outcomes by unlike tasks."""
    test_rows = table[~table.is_baseline & (table.stretch == 0)]
    tracks_by_quantity = test_rows.groupby("quantity").track.unique()
    visit_tracks = select_outcome_rows(test_rows, main).groupby(["subject", "visit"]).track.nunique()
    extended = [main]
    if visit_tracks.max() > 1 and select_outcome_rows(test_rows, main).track.nunique() == visit_tracks.max():
        extended += [main._replace(track=track) for track in sorted(tracks_by_quantity[main.quantity])]
    for outcome in outcomes[1:]:
        tracks = sorted(tracks_by_quantity.get(outcome.quantity, []))
        if outcome.track or len({plan.tasks.get(track) for track in tracks}) < 2:
            extended.append(outcome)
        elif plan.secondary is None and main.track in tracks and outcome.quantity != main.quantity:
            extended.append(outcome._replace(track=main.track))
        else:
            extended += [outcome._replace(track=track) for track in tracks]
    if plan.secondary is None:
        extended += map(OutcomeVariable, table[table.lap == 0].quantity.unique())
    return list(dict.fromkeys(extended))


def _compare_outcomes(
    table: DataFrame, outcomes: list[OutcomeVariable], main: OutcomeVariable, design: TreatmentDesign
) -> Iterator[tuple[OutcomeVariable, TreatmentComparison]]:
    """Yield the outcomes that can be compared. Raise InputError if `main` is confounded or has no log."""
    for outcome in outcomes:
        rows = select_outcome_rows(table, outcome)
        if (
            outcome == main
            and design.settings.scale == "log"
            and not main.is_count
            and (rows.value <= 0).any()
        ):
            raise InputError(
                f"--scale log needs positive values, and {main.name} goes down to {rows.value.min():g}."
            )
        try:
            comparison = compare_treatments(rows, design)
        except ConfoundingError:
            if outcome == main or select_outcome_rows(table, main).empty:
                raise
            continue
        if comparison:
            yield outcome, comparison


def _build_contrasts(
    comparisons: dict[OutcomeVariable, TreatmentComparison], primary: OutcomeVariable | None
) -> list[Contrast]:
    contrasts = []
    for outcome, comparison in comparisons.items():
        for name, estimate in comparison.differences.items():
            contrasts.append(Contrast(outcome, name, None, estimate, outcome == primary))
        for cell, estimate in comparison.level_differences.items():
            contrasts.append(Contrast(outcome, *cell, estimate, False))
    adjusted: list[Contrast] = []
    for is_primary in (True, False):
        family = [contrast for contrast in contrasts if contrast.is_primary == is_primary]
        p_values = adjust_p_values([contrast.difference.p for contrast in family]).tolist()
        adjusted += [replace(contrast, p_holm=p) for contrast, p in zip(family, p_values, strict=True)]
    return adjusted
