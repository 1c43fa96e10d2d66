"""Enrol participants, start their visits, and record missed visits and dropouts."""

from datetime import date
from typing import NamedTuple

from protocol.catalog import ProtocolVersion
from protocol.design.allocation import allocate_participant
from protocol.session import safety
from protocol.session.amended_schedule import find_design_conflict
from protocol.session.repository import ParticipantRepository
from protocol.session.visit_state import VisitState
from telemetry.errors import InputError
from telemetry.study.labels import add_arm


class Appointment(NamedTuple):
    visit: int
    name: str
    earliest: date


def enrol_participant(repository: ParticipantRepository, subject: str, replaces: str = "") -> None:
    """Enrol `subject` and start their first visit. `replaces` names a vacancy whose allocation they take."""
    study = repository.study
    with study.transaction():
        if subject in study.list_subjects():
            raise InputError(f"The study already has {subject}. Choose another pseudonym.")
        vacant_positions = (
            {name.casefold(): position for name, position in find_vacancies(repository).items()}
            if replaces
            else {}
        )
        if replaces and replaces.casefold() not in vacant_positions:
            raise InputError(
                f"Replaces: type one of {', '.join(find_vacancies(repository))}, or leave it empty."
            )
        study.add_subject(subject)
        # Enrolments are counted separately from subjects, so that a withdrawal shifts no other allocation.
        position = vacant_positions[replaces.casefold()] if replaces else study.get_setting("enrolments", 0)
        if not replaces:
            study.add_setting("enrolments", position + 1)
        allocation = allocate_participant(repository.plan, repository.seed, position)
        add_arm(study, subject, allocation.arm, allocation.is_placebo)
        detail = {"allocation": allocation._asdict(), "is_replacement": bool(replaces)}
        repository.add_log_entry(subject, "enrolled", detail=detail, version=repository.versions[-1])
        repository.store_visit_record(subject)


def find_vacancies(repository: ParticipantRepository) -> dict[str, int]:
    """Return the vacant allocation positions, keyed by who left or, after an erasure, by "place N"."""
    leavers, filled_positions = {}, set()
    for visit in map(repository.get_visit, repository.list_subjects()):
        if _has_left(visit):
            leavers[visit.allocation.position] = visit.subject
        else:
            filled_positions.add(visit.allocation.position)
    vacant_positions = (
        position
        for position in range(repository.study.get_setting("enrolments", 0))
        if position not in filled_positions
    )
    return {leavers.get(position, f"place {position + 1}"): position for position in vacant_positions}


def get_next_appointment(repository: ParticipantRepository, visit: VisitState) -> Appointment | None:
    """Return the appointment that follows `visit`, the participant's latest, or None.

    A crossover visit that was stopped before its drink is due again, since its treatment was not given.
    """
    is_untreated = visit.ending and visit.last_drank_s is None and visit.plan.treatments
    missed_numbers = [entry.detail["visit"] for entry in visit.entries if entry.kind == "visit missed"]
    number = 1 + max([visit.number - 1 if is_untreated else visit.number, *missed_numbers])
    calendar = _get_next_version(repository, visit).plan.calendar
    if number > len(calendar) or _has_left(visit):
        return None
    return Appointment(
        number, calendar[number - 1].name, _get_earliest_date(visit, repository.plan.washout_days)
    )


def start_visit(repository: ParticipantRepository, subject: str, number: int, reason: str = "") -> None:
    """Start visit `number`, which must be the next one or, with a `reason`, a repeat of the latest.

    After a repeat, the first attempt's laps are kept but never labelled.
    """
    with repository.study.transaction():
        last_visit = _require_between_visits(repository, subject)
        appointment, is_repeat = get_next_appointment(repository, last_visit), number == last_visit.number
        if not (is_repeat and reason) and (appointment is None or appointment.visit != number):
            raise InputError(f"{subject} is not due visit {number}.")
        version = _get_next_version(repository, last_visit)
        if version is not repository.versions[-1] and appointment is None:
            conflict = find_design_conflict(last_visit, repository.plan)
            raise InputError(f"{subject} cannot repeat a visit under the amended protocol: {conflict}.")
        reason = reason or ("it was stopped before the drink" if is_repeat else "")
        if repository.study.to_local_date(last_visit.now_s) < (
            earliest := _get_earliest_date(last_visit, repository.plan.washout_days)
        ):
            raise InputError(
                f"{subject} is in washout, and may not start a visit before {earliest:%a %d %b %Y}."
            )
        for entry in last_visit.outcomes.values():
            if is_repeat and "lap" in entry.detail:
                repository.study.exclude_lap(
                    subject, entry.detail["lap"], f"the visit was repeated: {reason}"
                )
        name = version.plan.calendar[number - 1].name
        repository.add_log_entry(subject, "visit started", name, reason, {"visit": number}, version=version)
        repository.store_visit_record(subject)


def record_missed_visit(repository: ParticipantRepository, subject: str, reason: str) -> None:
    """Record the next visit as missed. Its treatment is omitted, and later visits keep theirs."""
    with repository.study.transaction():
        if not (
            appointment := get_next_appointment(repository, _require_between_visits(repository, subject))
        ):
            raise InputError(f"{subject} has no visit left.")
        repository.add_log_entry(
            subject, "visit missed", appointment.name, reason, {"visit": appointment.visit}
        )


def record_dropout(repository: ParticipantRepository, subject: str, reason: str) -> None:
    """Record that `subject` dropped out. Their data stays in the study."""
    with repository.study.transaction():
        _require_between_visits(repository, subject)
        repository.add_log_entry(subject, "dropped out", text=reason)


def undo_ending(repository: ParticipantRepository, subject: str, reason: str) -> None:
    """Undo the last stop, early departure, missed visit or dropout of `subject`'s latest visit."""
    with repository.study.transaction():
        visit = repository.get_visit(subject)
        if not (entry := visit.find_last_entry("stopped", "left early", "visit missed", "dropped out")):
            raise InputError(f"{subject} has nothing of that kind to undo.")
        if entry.kind == "stopped" and visit.is_released:
            raise InputError(f"{subject} has been released since that stop. Repeat the visit instead.")
        repository.add_log_entry(subject, "undone", entry.kind, reason, {"entry": [entry.time_s, entry.kind]})


def is_study_complete(repository: ParticipantRepository) -> bool:
    """Return whether the planned sample size is enrolled, and no participant has a step or visit left."""
    visits = list(map(repository.get_visit, repository.list_subjects()))
    is_full: bool = repository.study.get_setting("enrolments", 0) >= repository.plan.subjects
    # Unblinding with a vacancy would reveal the replacement's treatment sequence.
    if len(repository.plan.calendar) > 1 and find_vacancies(repository):
        return False
    return is_full and not any(visit.task or get_next_appointment(repository, visit) for visit in visits)


def _has_left(visit: VisitState) -> bool:
    """Return whether the participant dropped out, or was stopped at a screening visit."""
    is_screening = visit.number < len(visit.plan.calendar) and visit.treatment is None
    return bool(visit.find_last_entry("dropped out") or (is_screening and visit.ending))


def _require_between_visits(repository: ParticipantRepository, subject: str) -> VisitState:
    visit = repository.get_visit(subject)
    if visit.task:
        raise InputError(f"{subject}'s visit is not over. Finish it, or end it early.")
    if visit.find_last_entry("dropped out"):
        raise InputError(f"{subject} has dropped out.")
    return visit


def _get_earliest_date(last_visit: VisitState, washout_days: int) -> date:
    return max(
        safety.get_washout_end(last_visit, washout_days),
        last_visit.to_local_date(last_visit.entries[0].time_s),
    )


def _get_next_version(repository: ParticipantRepository, last_visit: VisitState) -> ProtocolVersion:
    """Return the newest version or, if it has a design conflict, the version of `last_visit`."""
    newest = repository.versions[-1]
    return (
        last_visit.version
        if newest is not last_visit.version and find_design_conflict(last_visit, newest.plan)
        else newest
    )
