"""Unblind one participant in an emergency, or a whole study before it is complete."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from protocol.catalog import load_protocol_versions
from protocol.session import safety
from protocol.session.enrolment import is_study_complete
from protocol.session.repository import ParticipantRepository
from telemetry.errors import InputError
from telemetry.status_output import print_status
from telemetry.study import StudyStore, event_log
from telemetry.study.access import allow_hidden_reads, grant_access
from telemetry.study.clock import DAY_S
from telemetry.study.visits import find_visit_record, read_visit_records


def is_blind_active(study: StudyStore) -> bool:
    """Return whether `study` is blinded and incomplete. Always False for one made by `racer simulate`."""
    simulated, versions = study.get_setting("simulated"), load_protocol_versions(study)
    if (simulated and not simulated.get("dry_run")) or not any(
        version.plan.blinding.is_blind for version in versions
    ):
        return False
    repository = ParticipantRepository(study, lambda: 0.0)
    return bool(repository.list_subjects()) and not is_study_complete(repository)


def authorize_access(study: StudyStore, purpose: str, reason: str | None) -> None:
    """Grant access to `study`'s hidden values. Until it is complete, this needs a `reason`, which is logged.

    `purpose` names the consumer in messages, as in "The report".
    """
    if authorize_access_if_over(study):
        return
    if not (reason or "").strip():
        raise InputError(
            f"{purpose} would give away who had which drink, and {study.path} is a blinded study that "
            "is not over. "
            'To go ahead, add --unblind "the reason" (in Python, unblind="the reason"). The study logs it.'
        )
    if study.db.is_read_only:
        print_status(f"{study.path} is read-only, so this unblinding is not logged in it.")
    else:
        event_log.add_entry(
            study,
            None,
            event_log.LogEntry(ParticipantRepository(study).clock(), "unmasked", text=f"{purpose}: {reason}"),
        )
    grant_access(study, purpose)


def authorize_access_if_over(study: StudyStore) -> bool:
    """Grant access to `study`'s hidden values if its blind has ended. Return whether they are readable."""
    if study.is_blinded and not is_blind_active(study):
        grant_access(study, "The study is over")
    return not study.is_blinded


def unblind_participant(repository: ParticipantRepository, subject: str, reason: str) -> str:
    """Describe `subject`'s latest dosed visit. This never refuses, even if the log cannot be written."""
    lines, note = list(_describe_treatment(repository, subject)), "This could NOT be logged. Write it down."
    with suppress(OSError):
        repository.add_log_entry(subject, "unblinded", text=reason)
        note = "This has been logged."
    return "\n".join([*lines, note])


def _describe_treatment(repository: ParticipantRepository, subject: str) -> Iterator[str]:
    def format_time(time_s: float) -> str:
        elapsed_s = visit.now_s - time_s
        elapsed_text = (
            f"{elapsed_s / 60:.0f} min" if elapsed_s < 2 * DAY_S else f"{elapsed_s // DAY_S:.0f} days"
        )
        return f"{datetime.fromtimestamp(time_s):%H:%M}, {elapsed_text} ago"

    visits = repository.list_visits(subject)
    visit = next((candidate for candidate in reversed(visits) if candidate.drinks), visits[-1])
    simulated = " (simulated)" if repository.study.get_setting("simulated") else ""
    yield (
        f"{subject}{simulated}, {visit.name or 'visit'} of "
        f"{datetime.fromtimestamp(visit.entries[0].time_s):%d %b %Y}"
    )
    if treatment := visit.treatment:
        with allow_hidden_reads(repository.study):  # the target as served, which may since have been amended
            visit_record = find_visit_record(
                read_visit_records(repository.study, subject), visit.entries[0].time_s
            )
        target_g_per_l = visit_record.target_g_per_l if visit.drinks else treatment.target_g_per_l
        yield f"Treatment: {treatment.name}, aiming at {target_g_per_l:g} g/l"
    else:
        yield "Treatment: none"
    if visit.body:
        yield f"Body: {visit.body}"
    for drink in visit.drinks:
        amount = "an unknown amount" if drink.ethanol_g is None else f"{drink.ethanol_g:.1f} g"
        yield f"Drank {amount} of ethanol from {format_time(drink.first_sip_s)}"
    if not visit.drinks:
        yield "No drink has been recorded."
    for test in visit.tests[-3:]:
        yield f"Breath test: {test.g_per_l:.2f} g/l at {format_time(test.time_s)}"
    last_visit = visits[-1]
    if (
        last_visit.task
        and last_visit.unserved_drinks
        and (last_visit is visit or safety.needs_record_check(last_visit))
    ):
        dose = f" Today's planned dose is {last_visit.dose.ethanol_g:.1f} g." if last_visit.dose else ""
        yield f"If the study was restored from a backup, a drink may be missing from it.{dose}"
