"""Record the visits, steps, treatments and conditions of a run list in a study."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from telemetry.errors import InputError
from telemetry.importers.recording import RecordingSpec
from telemetry.importers.run_list import normalise_treatment
from telemetry.laps.lap import format_lap_name
from telemetry.study import StudyStore, event_log
from telemetry.study.visits import (
    PLACEBO,
    TREATMENT_CONDITION,
    LapVisitStep,
    VisitRecord,
    add_lap_conditions,
    add_visit_record,
    assign_lap_to_step,
    read_lap_conditions,
    read_lap_visit_steps,
    read_visit_records,
)

type Spellings = dict[tuple[str, str], str]  # by column name and normalised value


def record_visits(study: StudyStore, laps: Iterable[tuple[RecordingSpec, int]]) -> set[tuple[str, int]]:
    """Record the visit, step, treatment and conditions of each (run, lap number) pair in `laps`.

    Return the (subject, lap number) of each lap for which any of them changed.
    """
    runs_by_subject: defaultdict[str, dict[int, RecordingSpec]] = defaultdict(dict)
    for run, lap_number in laps:
        runs_by_subject[run.subject][lap_number] = run
    spellings = {(name, normalise_treatment(value)): value for name, value in _iter_stored_levels(study)}
    return {
        (subject, lap_number)
        for subject, runs in runs_by_subject.items()
        for record in (_record_subject_visits, _record_subject_conditions)
        for lap_number in record(study, subject, runs, spellings)
    }


def _iter_stored_levels(study: StudyStore) -> Iterator[tuple[str, str]]:
    """Yield (column name, value) for each treatment, step and condition in the study."""
    for subject in study.list_subjects():
        yield from (
            (TREATMENT_CONDITION, record.treatment or "") for record in read_visit_records(study, subject)
        )
        yield from (("step", position.step) for position in read_lap_visit_steps(study, subject).values())
        for conditions in read_lap_conditions(study, subject).values():
            yield from conditions.items()


def _get_spelling(spellings: Spellings, name: str, value: str) -> str:
    return spellings.get((name, normalise_treatment(value)), value)


def _record_subject_conditions(
    study: StudyStore, subject: str, runs: dict[int, RecordingSpec], spellings: Spellings
) -> Iterator[int]:
    stored_conditions = read_lap_conditions(study, subject)
    for lap_number, run in runs.items():
        if run.conditions.get(TREATMENT_CONDITION):
            _require_unallocated(study, subject)
        # A treatment for the whole visit replaces one that an earlier list gave to this lap alone.
        conditions = {**run.conditions, **({TREATMENT_CONDITION: ""} if run.treatment else {})}
        changes = {
            name: spelling
            for name, value in conditions.items()
            if (spelling := _get_spelling(spellings, name, value))
            != stored_conditions.get(lap_number, {}).get(name, "")
        }
        if changes:
            add_lap_conditions(study, subject, lap_number, changes)
            yield lap_number


def _require_unallocated(study: StudyStore, subject: str) -> None:
    """Raise even if a treatment matches the allocation, since accepting it would unblind the user."""
    if subject in event_log.find_subjects_with_entry(study, "enrolled"):
        raise InputError(f"{subject}'s treatment was allocated by racer session. Leave its cells empty.")


def _record_subject_visits(
    study: StudyStore, subject: str, runs: dict[int, RecordingSpec], spellings: Spellings
) -> set[int]:
    lap_visits, changed_lap_numbers = read_lap_visit_steps(study, subject), set()
    runs_by_visit: defaultdict[int, dict[int, RecordingSpec]] = defaultdict(dict)
    for lap_number, run in runs.items():
        if not (run.visit or run.treatment or run.step):
            continue
        stored_visit, stored_step = lap_visits.get(lap_number, LapVisitStep())
        step = stored_step if run.step is None else _get_spelling(spellings, "step", run.step)
        lap_visit = LapVisitStep(run.visit or stored_visit, step)
        runs_by_visit[lap_visit.visit][lap_number] = run
        if lap_visits.get(lap_number) != lap_visit:
            assign_lap_to_step(study, subject, lap_number, lap_visit)
            changed_lap_numbers.add(lap_number)

    stored_visits = {record.visit: record for record in read_visit_records(study, subject)}
    for visit, visit_runs in sorted(runs_by_visit.items()):
        stored = stored_visits.get(visit, VisitRecord(visit))
        updated = _update_visit_record(stored, list(visit_runs.values()), spellings)
        is_enrolled = visit in stored_visits and subject in event_log.find_subjects_with_entry(
            study, "enrolled"
        )
        if is_enrolled and any(run.treatment for run in visit_runs.values()):
            _require_unallocated(study, subject)
        if stored.treatment not in (None, updated.treatment):
            _require_whole_visit(study, subject, stored, set(visit_runs))
        if not is_enrolled and updated != stored_visits.get(visit):
            add_visit_record(study, subject, updated)
            changed_lap_numbers |= visit_runs.keys()
    return changed_lap_numbers


def _update_visit_record(stored: VisitRecord, runs: list[RecordingSpec], spellings: Spellings) -> VisitRecord:
    start_times_s = [run.started.timestamp() for run in runs if run.started]
    if stored.started_s is not None:
        start_times_s.append(stored.started_s)
    updated = stored._replace(started_s=min(start_times_s, default=None))
    if treatment := next((run.treatment for run in runs if run.treatment), None):
        return updated._replace(
            treatment=_get_spelling(spellings, TREATMENT_CONDITION, treatment),
            is_placebo=normalise_treatment(treatment) == PLACEBO,
        )
    return updated


def _require_whole_visit(
    study: StudyStore, subject: str, stored: VisitRecord, listed_lap_numbers: set[int]
) -> None:
    for lap_number, lap_visit in read_lap_visit_steps(study, subject).items():
        if (
            lap_visit.visit == stored.visit
            and lap_number not in listed_lap_numbers
            and study.get_lap_path(subject, lap_number).exists()
        ):
            raise InputError(
                f"The study has {stored.treatment!r} for visit {stored.visit} of {subject}, from "
                f"{format_lap_name(subject, lap_number)}, and this list has another treatment. "
                "Correct the visit number, or correct the treatment by listing every recording of that visit."
            )
