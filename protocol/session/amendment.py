"""Validate, preview and store a protocol amendment."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

from protocol.catalog import ProtocolVersion, store_version
from protocol.design.schedule import build_schedule
from protocol.session import safety
from protocol.session.enrolment import get_next_appointment, is_study_complete
from protocol.session.forms import format_clock_time
from protocol.session.refusals import Rule
from protocol.session.repository import ParticipantRepository
from protocol.session.visit_state import VisitState
from telemetry.errors import InputError
from telemetry.study import event_log

MAX_CHANGES_SHOWN = 40
MAX_STEPS_SHOWN = 6


def amend_protocol(
    repository: ParticipantRepository, version: ProtocolVersion, reason: str, confirm: Callable[[str], object]
) -> None:
    """Apply `version` to all future steps. Do nothing if it equals the current version.

    `confirm` receives the preview, which is independent of every allocation, and raises to cancel.
    """
    study, current = repository.study, repository.versions[-1]
    if not (changes := list(islice(_iter_changes(current, version), MAX_CHANGES_SHOWN + 1))):
        return
    changes[MAX_CHANGES_SHOWN:] = ["and more"] if len(changes) > MAX_CHANGES_SHOWN else []
    change_text = "".join(f"\n  {change}" for change in changes)
    if not reason.strip():
        raise InputError(
            f"{study.path} is frozen to the protocol {current.plan.name!r}, and this one differs:"
            f"{change_text}\n"
            'Leave --protocol out to carry on, or record the change with --amend "the reason".'
        )
    version = replace(version, index=current.index + 1)
    _validate_amendment(repository, version)
    amended = ParticipantRepository(study, repository.clock, proposed=version)
    effects = [
        f"\n  {subject}: {'; '.join(_iter_effects(repository, amended, subject))}."
        for subject in repository.list_subjects()
        if _has_remaining_steps(repository, subject) or _has_remaining_steps(amended, subject)
    ]
    if effects or not repository.list_subjects() or not is_study_complete(amended):
        effects.append("\n  Everyone who enrols from now on.")
    if repository.plan.blinding.is_blind and is_study_complete(amended) and not is_study_complete(repository):
        effects.append("\n  The study would then be over, which lifts the blind.")
    confirm(
        f"Version {version.number} of the protocol changes:{change_text}\n"
        f"Allocations are kept. It applies to:{''.join(effects) or ' nobody, since the study is over.'}"
    )
    with study.transaction():
        _validate_amendment(repository, version)  # the dispenser's screen stays open meanwhile
        event_log.add_entry(study, None, event_log.LogEntry(repository.clock(), "amended", text=reason))
        store_version(study, version)


def _validate_amendment(repository: ParticipantRepository, version: ProtocolVersion) -> None:
    old_plan = repository.plan
    plan = version.plan
    enrolment_count = repository.study.get_setting("enrolments", 0)
    conflicts = []
    if enrolment_count and plan.seed != old_plan.seed:
        conflicts.append("seed cannot change once someone has been allocated")
    if enrolment_count and plan.treatment_slots != old_plan.treatment_slots:
        conflicts.append("treatments must keep their names, order and placebo. Change only target_g_per_l")
    if plan.subjects < min(old_plan.subjects, enrolment_count):
        conflicts.append(f"subjects = {plan.subjects} is fewer than the {enrolment_count} already enrolled")
    conflicts = conflicts or [
        f"for {subject}, {conflict}"
        for subject in repository.list_subjects()
        if _has_remaining_steps(repository, subject)
        and (conflict := repository.loader.find_conflict(repository.get_visit(subject), version))
        and not _is_on_older_version(repository, subject)
    ]
    if conflicts:
        lines = "".join(f"\n  {conflict}." for conflict in conflicts[:MAX_CHANGES_SHOWN])
        raise InputError(f"The amendment cannot apply, so nothing was changed:{lines}")


def _is_on_older_version(repository: ParticipantRepository, subject: str) -> bool:
    """Return whether the current version already conflicts for `subject`, so that only its limits apply."""
    visit, current = repository.get_visit(subject), repository.versions[-1]
    return visit.version.index != current.index and bool(repository.loader.find_conflict(visit, current))


def _has_remaining_steps(repository: ParticipantRepository, subject: str) -> bool:
    visit = repository.get_visit(subject)
    return bool(visit.task or get_next_appointment(repository, visit))


def _iter_effects(
    repository: ParticipantRepository, amended: ParticipantRepository, subject: str
) -> Iterator[str]:
    before, after = repository.get_visit(subject), amended.get_visit(subject)
    if before.task:
        yield f"the rest of {before.name or 'their visit'}, from {before.task.key!r}"
        yield from _iter_visit_effects(before, after, repository.seed)
    if _is_on_older_version(amended, subject):
        yield f"they keep the steps of version {after.version.number}, with the new limits and highest target"
    old_appointment = get_next_appointment(repository, before)
    appointment = get_next_appointment(amended, after)
    if appointment and (not before.task or before.last_drank_s is not None):
        is_moved = old_appointment and old_appointment.earliest != appointment.earliest
        yield f"{appointment.name} and any later visit" + (
            f", now due from {appointment.earliest:%a %d %b %Y}" if is_moved else ""
        )
    elif appointment:
        yield "their later visits"
    elif old_appointment:
        yield f"{old_appointment.name} is cancelled"
    if after.body and after.body.age < amended.plan.safety.min_age and (appointment or after.unserved_drinks):
        yield f"NO FURTHER DRINK, since {Rule.UNDER_AGE.format(amended.plan.safety.min_age)}"


def _iter_visit_effects(before: VisitState, after: VisitState, seed: int) -> Iterator[str]:
    old_keys, keys = ([task.key for task in visit.schedule_position.remaining] for visit in (before, after))
    old_tasks, planned_tasks = (
        build_schedule(visit.plan.calendar[visit.number - 1], visit.allocation, seed)
        for visit in (before, after)
    )
    known_keys = {task.key for task in (*old_tasks, *after.tasks)}
    for verb, changed_keys in (
        ("adds", [key for key in keys if key not in old_keys]),
        ("removes", [key for key in old_keys if key not in keys]),
        ("comes too late for", [task.key for task in planned_tasks if task.key not in known_keys]),
    ):
        if changed_keys:
            suffix = " and more" if len(changed_keys) > MAX_STEPS_SHOWN else ""
            yield f"{verb} {', '.join(map(repr, changed_keys[:MAX_STEPS_SHOWN]))}{suffix}"
    if after.unserved_drinks and not after.ending:
        if after.dose_inputs != before.dose_inputs:
            yield "a drink that is already mixed must be mixed again"
        washout_end = safety.get_washout_end(after.previous, after.plan.washout_days)
        if after.to_local_date(after.now_s) < washout_end:
            yield f"NO DRINK, since {Rule.IN_WASHOUT.format(washout_end)}"
    if (hold_end_s := safety.get_hold_end_s(after)) != safety.get_hold_end_s(before):
        yield f"their hold now ends at {format_clock_time(hold_end_s)}"


def _iter_changes(old: ProtocolVersion, new: ProtocolVersion) -> Iterator[str]:
    """Describe each difference from `old` to `new`, ignoring comments and untranslated phrases."""
    yield from _iter_differences("", old.plan.model_dump(), new.plan.model_dump())
    for name, source in new.track_sources.items():
        if old.track_sources.get(name, source) != source:
            yield f"the track {name} is changed"
    old_phrases, phrases = (
        {phrase: text for phrase, text in version.language.phrases.items() if phrase != text}
        for version in (old, new)
    )
    if old_phrases != phrases:
        yield "the translations are changed"


def _iter_differences(path: str, old: Any, new: Any) -> Iterator[str]:
    """Compare two dumped values. Steps, visits, arms and treatments are matched by name."""
    if old == new:
        return
    if isinstance(old, list) and isinstance(new, list) and all(isinstance(item, dict) for item in old + new):
        old, new = ({item["name"]: item for item in items} for items in (old, new))
        if [name for name in old if name in new] != [name for name in new if name in old]:
            yield f"{path}: the order is now {', '.join(new)}"
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            child_path = f"{path}.{key}".removeprefix(".")
            if key in old and key in new:
                yield from _iter_differences(child_path, old[key], new[key])
            else:
                yield f"{child_path}: {'added' if key in new else 'removed'}"
    elif path.endswith("checklist") and set(old) != set(new):
        yield from (f"{path}: added {item!r}" for item in new if item not in old)
        yield from (f"{path}: removed {item!r}" for item in old if item not in new)
    else:
        yield f"{path}: from {_format_value(old)} to {_format_value(new)}"


def _format_value(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else repr(value)
