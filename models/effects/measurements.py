"""Collect a study's measurements in one table, with a row per quantity and drive or questionnaire."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, NamedTuple

from pandas import DataFrame

from models.effects.outcomes import OutcomeVariable, format_score_name
from telemetry.importers.run_list import normalise_treatment
from telemetry.laps.lap import LapInfo, describe_source
from telemetry.measures import Baseline, Measure, Window
from telemetry.study import StudyStore, event_log
from telemetry.study.answers import Answer, read_answers
from telemetry.study.clock import SAME_VISIT_S
from telemetry.study.labelled_laps import LabelledLap
from telemetry.study.parallel import map_subjects
from telemetry.study.readings import read_drinks
from telemetry.study.visits import TREATMENT_CONDITION, find_visit_record, read_visit_records

SEGMENT_S = 300.0  # the segment length for a long drive's time course
MIN_ABORTED_S = 30.0  # a shorter aborted drive is counted, but not measured
GUESS_QUESTIONNAIRE = "guess"  # the treatment guess; its answers are codes, not outcomes

DriveStatus = Literal["complete", "aborted", "repeated"]


class Site(NamedTuple):
    """One of the studies in an analysis. `name` is empty if it is the only one."""

    name: str
    study: StudyStore

    def qualify_subject(self, subject: str) -> str:
        return f"{self.name}/{subject}" if self.name else subject


class Measurement(NamedTuple):
    subject: str  # qualified by the site
    visit: int
    treatment: str  # empty for a visit without a treatment
    is_baseline: bool  # measured before the treatment
    quantity: str
    value: float  # a count is divided by `minutes`
    track: str = ""
    step: str = ""
    lap: int = 0
    bac: float = math.nan
    limb: str = ""
    is_sober: bool = False
    stretch: int = 0  # the segment number in a long drive, from 1; 0 is the whole drive
    minutes: float = math.nan  # of recorded driving
    status: DriveStatus = "complete"
    site: str = ""
    attributes: dict[str, Any] = {}  # what --by, --factors and --covariates can name  # noqa: RUF012


class DriveRecord(NamedTuple):
    subject: str  # qualified by the site
    info: LapInfo
    treatment: str
    duration_s: float
    rate_hz: float


@dataclass
class Measurements:
    """Accumulate measurement rows. `main_measure` is also computed per segment, and for aborted drives."""

    measures: Sequence[Measure]
    main_measure: str | None = None
    rows: list[Measurement] = field(default_factory=list)
    drives: list[DriveRecord] = field(default_factory=list)
    excluded_statuses: list[DriveStatus] = field(default_factory=list)
    placebos: set[str] = field(default_factory=set)
    targets_g_per_l: dict[str, set[float]] = field(default_factory=lambda: defaultdict(set))
    condition_names: set[str] = field(default_factory=set)  # the imported columns of words
    _spellings: dict[str, str] = field(default_factory=dict)

    def add_site(self, site: Site, jobs: int | None) -> None:
        site_attributes = {"site": site.name} if site.name else {}
        attributes_by_subject = {
            subject: {
                **site_attributes,
                **event_log.find_last_body(event_log.read_entries(site.study, subject)),
            }
            for subject in site.study.list_subjects()
        }
        first_index, spell = len(self.drives), self.get_spelling

        def qualify_row(row: Measurement) -> Measurement:
            for name, value in attributes_by_subject.get(row.subject, {}).items():
                row.attributes.setdefault(name, value)  # in place, since a drive's rows share the dictionary
            return row._replace(
                subject=site.qualify_subject(row.subject),
                treatment=spell(row.treatment),
                site=site.name,
            )

        for result in map_subjects(
            partial(_measure_laps, self.measures, self.main_measure), site.study, jobs
        ):
            self.rows += map(qualify_row, result.rows)
            self.drives += (
                drive._replace(subject=site.qualify_subject(drive.subject), treatment=spell(drive.treatment))
                for drive in result.drives
            )
            self.excluded_statuses += result.excluded_statuses
            self.placebos |= set(map(spell, result.placebos))
            self.condition_names |= result.condition_names
            for treatment, targets_g_per_l in result.targets_g_per_l.items():
                self.targets_g_per_l[spell(treatment)] |= targets_g_per_l
        self.rows += map(qualify_row, _iter_answer_rows(site.study, self.drives[first_index:]))

    def get_spelling(self, treatment: str) -> str:
        """Return the first spelling of `treatment`, since sites may differ in letter case or spacing."""
        return self._spellings.setdefault(normalise_treatment(treatment), treatment)

    def add_laps(self, laps: Iterable[LabelledLap]) -> None:
        for labelled_lap in laps:
            if labelled_lap.lap.info.role != "practice":
                self._add_lap(labelled_lap)

    def _add_lap(self, labelled_lap: LabelledLap) -> None:
        lap, drive = labelled_lap.lap, _make_drive_row(labelled_lap)
        if drive.status != "complete":
            self.excluded_statuses.append(drive.status)
            self.rows += self._measure_excluded_lap(labelled_lap, drive)
            return
        if labelled_lap.is_placebo:
            self.placebos.add(drive.treatment)
        if labelled_lap.target_g_per_l is not None:
            self.targets_g_per_l[drive.treatment].add(labelled_lap.target_g_per_l)
        self.condition_names |= labelled_lap.conditions.keys() - {TREATMENT_CONDITION}
        rate_hz = 1 / (lap.sample_period_s or math.inf)
        self.drives.append(DriveRecord(drive.subject, lap.info, drive.treatment, lap.duration_s, rate_hz))
        self.rows += [row for row in self._measure_lap(labelled_lap, drive) if math.isfinite(row.value)]

    def _measure_lap(self, labelled_lap: LabelledLap, drive: Measurement) -> Iterator[Measurement]:
        lap, context = labelled_lap.lap, labelled_lap.context
        if drive.is_baseline:  # a measure that is scaled to the baseline, such as steering entropy, is NaN
            context = replace(context, baseline=Baseline())
        (lap_window,) = context.iter_windows(lap, None)
        for measure in self.measures:
            yield _measure_window(drive, measure, lap_window)
            if measure.name == self.main_measure and lap.duration_s >= 2 * SEGMENT_S:
                for segment_number, window in enumerate(context.iter_windows(lap, SEGMENT_S), start=1):
                    yield _measure_window(drive._replace(stretch=segment_number), measure, window)
        yield from (drive._replace(quantity=name, value=value) for name, value in labelled_lap.labels.items())

    def _measure_excluded_lap(self, labelled_lap: LabelledLap, drive: Measurement) -> Iterator[Measurement]:
        lap = labelled_lap.lap
        for measure in self.measures:
            if measure.name != self.main_measure or drive.is_baseline:
                continue
            if drive.status == "aborted" and lap.duration_s >= MIN_ABORTED_S:
                yield _measure_window(drive, measure, next(labelled_lap.context.iter_windows(lap, None)))
            else:
                yield drive._replace(quantity=measure.name)

    @property
    def sources(self) -> list[str]:
        return list(dict.fromkeys(describe_source(drive.info) for drive in self.drives))

    @property
    def simulated(self) -> bool:
        return any(drive.info.driver in ("simulated", "clone") for drive in self.drives)

    @property
    def is_pilot(self) -> bool:
        """Whether the protocol had a single arm, with a target BAC of 0 and no placebo."""
        return [targets for name, targets in self.targets_g_per_l.items() if name] == [
            {0}
        ] and not self.placebos

    def to_dataframe(self) -> DataFrame:
        return DataFrame(self.rows, columns=list(Measurement._fields)).astype({"is_baseline": bool})


def _measure_laps(
    measures: Sequence[Measure], main_measure: str | None, laps: Iterable[LabelledLap]
) -> Measurements:
    measurements = Measurements(measures, main_measure)
    measurements.add_laps(laps)
    return measurements


def _make_drive_row(labelled_lap: LabelledLap) -> Measurement:
    """Return the fields that all of a lap's measurements share."""
    lap, info, is_sober = labelled_lap.lap, labelled_lap.lap.info, _is_sober(labelled_lap)
    is_imported = info.driver == "import"
    step = labelled_lap.step if is_imported else parse_step_name(labelled_lap.step)
    attributes = {
        **_get_step_attributes(step, labelled_lap.target_g_per_l, has_blocks=not is_imported),
        "track": info.road.name,
        "limb": labelled_lap.limb,
        **labelled_lap.labels,
        **labelled_lap.conditions,
    }
    return Measurement(
        *(info.subject, labelled_lap.visit, labelled_lap.treatment or "", info.role == "baseline"),
        quantity="",
        value=math.nan,
        track=info.road.name,
        step=step,
        lap=info.number,
        bac=labelled_lap.labels.get("bac", 0.0 if is_sober else math.nan),
        limb=labelled_lap.limb or "",
        is_sober=is_sober,
        minutes=lap.duration_s / 60,
        status="aborted" if not lap.complete else "repeated" if labelled_lap.is_set_aside else "complete",
        attributes={name: value for name, value in attributes.items() if value not in (None, "")},
    )


def parse_step_name(drive_key: str) -> str:
    """Return "block 1, motorway" for the protocol's key "block 1, motorway: road-tracking"."""
    return drive_key.rpartition(": ")[0]


def parse_block_name(step_name: str) -> str:
    """Return "block 1" for "block 1, motorway", and nothing for a step outside any block."""
    return step_name.rpartition(", ")[0]


def _get_step_attributes(step: str, target_g_per_l: float | None, has_blocks: bool = True) -> dict[str, Any]:
    attributes = {
        "step": step,
        "block": parse_block_name(step) if has_blocks else "",
        "dose": target_g_per_l,
    }
    return {name: value for name, value in attributes.items() if value not in (None, "")}


def _measure_window(drive: Measurement, measure: Measure, window: Window) -> Measurement:
    minutes, value = window.recorded_s / 60, measure(window)
    value = value / (minutes or math.nan) if measure.is_count else value
    return drive._replace(quantity=measure.name, value=value, minutes=minutes)


def _iter_answer_rows(study: StudyStore, drives: Iterable[DriveRecord]) -> Iterator[Measurement]:
    """Yield each questionnaire's scores as outcomes, or its items if it has no scores."""
    test_starts_s = defaultdict(list)
    for drive in drives:
        if drive.info.role == "test" and drive.info.started:
            test_starts_s[drive.info.subject].append(drive.info.started.timestamp())
    for subject in study.list_subjects():
        visits, answers = read_visit_records(study, subject), read_answers(study, subject)
        scored_questionnaires = {answer.questionnaire for answer in answers if not answer.item.isdigit()}
        onsets_s = [drink.first_sip_s for drink in read_drinks(study, subject)] or test_starts_s[subject]
        latest_rows: dict[tuple[int, str, str], Measurement] = {}  # a repeated step counts once
        for answer in answers:
            if answer.questionnaire == GUESS_QUESTIONNAIRE or (
                answer.questionnaire in scored_questionnaires and answer.item.isdigit()
            ):
                continue
            visit, name = find_visit_record(visits, answer.time_s), format_score_name(*answer[2:4])
            is_baseline = not _is_after_onset(answer, onsets_s, visit.started_s)
            latest_rows[visit.visit, answer.step, name] = Measurement(
                *(subject, visit.visit, visit.treatment or "", is_baseline, name, answer.value),
                step=answer.step,
                attributes=_get_step_attributes(answer.step, visit.target_g_per_l),
            )
        yield from latest_rows.values()


def _is_sober(labelled_lap: LabelledLap) -> bool:
    """Return True only if the study records the lap as sober. An unlabelled lap may follow a drink."""
    bac = labelled_lap.labels.get("bac")
    if bac:
        return False
    is_undosed = (
        labelled_lap.lap.info.role == "baseline"
        or labelled_lap.is_placebo
        or labelled_lap.target_g_per_l == 0
    )
    return is_undosed or (bac == 0 and not labelled_lap.treatment)


def _is_after_onset(answer: Answer, onsets_s: Sequence[float], visit_start_s: float | None) -> bool:
    since_s = answer.time_s - SAME_VISIT_S if visit_start_s is None else visit_start_s
    return any(since_s <= onset_s <= answer.time_s for onset_s in onsets_s)


def select_outcome_rows(table: DataFrame, outcome: OutcomeVariable, segment_number: int = 0) -> DataFrame:
    rows = table[(table.quantity == outcome.quantity) & (table.stretch == segment_number)]
    return rows[rows.track.str.lower() == outcome.track.lower()] if outcome.track else rows
