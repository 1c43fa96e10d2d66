"""racer dose-sheet, unblind, due and withdraw"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from racer.cli.options import StudyPath, SubjectName
from racer.cli.output import format_table

if TYPE_CHECKING:
    from protocol.session.repository import ParticipantRepository

app = typer.Typer()


@app.command("dose-sheet")
def run_dose_sheet(study: StudyPath, subject: SubjectName) -> None:
    """Print a participant's drink, for the dispenser alone. It shows their arm, and the study logs that."""
    from protocol.session.dose_sheet import show_dose_sheet
    from protocol.session.repository import ParticipantRepository
    from telemetry.study import StudyStore

    with StudyStore(study) as store:
        print(show_dose_sheet(ParticipantRepository(store), store.resolve_subject(subject), is_command=True))


@app.command("unblind")
def run_unblind(
    study: StudyPath,
    subject: SubjectName,
    reason: Annotated[str, typer.Option(metavar="REASON", help="For the log.")] = "emergency",
) -> None:
    """In an emergency, print what one participant was given. The study logs it."""
    from protocol.session.blinding import unblind_participant
    from protocol.session.repository import ParticipantRepository
    from telemetry.study import StudyStore

    with StudyStore(study, recover=False) as store:
        print(unblind_participant(ParticipantRepository(store), store.resolve_subject(subject), reason))


@app.command("due")
def run_due(study: StudyPath) -> None:
    """List who has visits left, and the first day on which each may come."""
    from protocol.session.repository import ParticipantRepository
    from telemetry.study import StudyStore

    with StudyStore(study) as store:
        repository = ParticipantRepository(store)
        rows = sorted(
            row
            for subject in repository.list_subjects()
            for row in _iter_remaining_visits(repository, subject)
        )
    print(
        format_table([["from", "who", "visit"], *rows], text_columns=3)
        if rows
        else "Nobody has a visit left."
    )


def _iter_remaining_visits(repository: ParticipantRepository, subject: str) -> Iterator[list[str]]:
    from protocol.session.enrolment import get_next_appointment

    visit = repository.get_visit(subject)
    if visit.task:
        start_date = repository.study.to_local_date(visit.entries[0].time_s)
        yield [str(start_date), subject, f"{visit.name or 'their visit'}, under way"]
    # The washout period starts at the drink, so the next visit has no date before then.
    if (not visit.task or visit.last_drank_s is not None) and (
        appointment := get_next_appointment(repository, visit)
    ):
        yield [str(appointment.earliest), subject, appointment.name]


@app.command("withdraw")
def run_withdraw(
    study: StudyPath,
    subject: SubjectName,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
) -> None:
    """Erase a participant's laps, readings, answers and notes, and name the models trained on them."""
    from protocol.session import withdrawal
    from protocol.session.study_setup import acquire_console_lock
    from telemetry.study import StudyStore

    with StudyStore(study) as store, acquire_console_lock(study):
        withdrawal.require_erasable(store, subject, is_restart=True)
        if not yes:
            typer.confirm(f"Erase everything about {subject} from {study}, for good?", abort=True, err=True)
        model_paths = withdrawal.withdraw_participant(store, subject, store.get_time().timestamp())
        print(f"{subject} has been erased. {withdrawal.describe_remaining_data(store, model_paths)}")
