"""Forms for what the experimenter may do at any time, outside the protocol's steps."""

from collections.abc import Callable
from dataclasses import replace

from protocol.session.blinding import unblind_participant
from protocol.session.forms import REASON, REASON_FIELD, Answers, Form, FormField, parse_choice, parse_reason
from protocol.session.repository import ParticipantRepository
from protocol.session.runner import make_body_form
from protocol.session.withdrawal import (
    describe_remaining_data,
    find_models_trained_on,
    require_erasable,
    withdraw_participant,
)
from racer.console.game_client import GameClient
from telemetry.errors import InputError

PSEUDONYM_FIELD = FormField("subject", "Their pseudonym")


def make_skip_form(repository: ParticipantRepository, subject: str) -> Form:
    key = repository.get_skippable_task(repository.get_visit(subject)).key
    return _make_reason_form(
        f"Skip {key}", "", subject, lambda reason: repository.skip_task(subject, key, reason)
    )


def make_repeat_form(repository: ParticipantRepository, subject: str) -> Form:
    task = repository.get_repeatable_task(repository.get_visit(subject))
    text = "The first lap stays in the study, but is never labelled or scored." if task.track else ""
    return _make_reason_form(
        f"Repeat {task.key}", text, subject, lambda reason: repository.repeat_task(subject, task.key, reason)
    )


def make_abort_form(game: GameClient) -> Form:
    if game.answering_subject:
        text = "Nothing is kept, and the step stays open."
        return Form(
            "stop", "Stop the questions", text, [], lambda _: game.cancel_questions(), game.answering_subject
        )
    if (request := game.lap_request) is None:
        raise InputError("Nobody is driving.")
    text = "What was driven is kept, and the step stays open."
    return _make_reason_form(
        "Abort the lap", text, request.subject, lambda reason: game.abort_lap(request, reason)
    )


def make_alarm_form(repository: ParticipantRepository, subject: str) -> Form:
    text = (
        f"{subject} has blown at or over the stop level. Give no more alcohol, keep them seated and in "
        "sight, and follow your emergency procedure. To learn their dose, press u afterwards."
    )
    return _make_reason_form(
        "STOP LEVEL",
        text,
        subject,
        lambda action_taken: repository.acknowledge_alarm(subject, action_taken),
        "What is being done",
    )


def make_unblinding_form(
    repository: ParticipantRepository, subject: str, show_result: Callable[[str], None]
) -> Form:
    def submit(answers: Answers) -> None:
        _require_pseudonym(answers, subject)
        show_result(unblind_participant(repository, subject, answers[REASON].strip() or "emergency"))

    text = "This shows what this one person was given, and the study logs it. Safety comes before blinding."
    fields = [PSEUDONYM_FIELD, FormField(REASON, "Reason, if there is time")]
    return Form("unblind", "Emergency unblinding", text, fields, submit, subject)


def make_body_correction_form(repository: ParticipantRepository, subject: str) -> Form:
    if (visit := repository.get_visit(subject)).body is None:
        raise InputError(f"{subject} has not been weighed yet.")
    form = make_body_form(repository, subject, is_correction=True)
    return replace(
        form,
        topic="correct",
        text=f"Now recorded: {visit.body}. A drink that is already mixed must be mixed again.",
    )


def make_note_form(repository: ParticipantRepository, subject: str) -> Form:
    text = "Write nothing that identifies anyone."
    return _make_reason_form(
        "Note",
        text,
        subject,
        lambda note_text: repository.add_log_entry(subject, "note", text=note_text),
        "Note",
    )


def make_adverse_event_form(repository: ParticipantRepository, subject: str) -> Form:
    text = (
        "Write nothing that identifies anyone. To end their driving and drinking as well, press x afterwards."
    )
    return _make_reason_form(
        "Adverse event",
        text,
        subject,
        lambda note_text: repository.add_log_entry(subject, "adverse event", text=note_text),
        "What happened",
    )


def make_early_end_form(repository: ParticipantRepository, subject: str) -> Form:
    mode_field = FormField("how", "stop or leave", ("stop", "leave"))
    text = (
        "stop: no more driving or drinking. They stay for the common hold, and until their "
        "readings release them.\n"
        "leave: they insist on going without being released. Say how they are getting home."
    )

    def submit(answers: Answers) -> None:
        end_visit = (
            repository.stop_visit
            if parse_choice(answers, mode_field) == "stop"
            else repository.record_early_departure
        )
        end_visit(subject, parse_reason(answers))

    return Form("end", "End their day early", text, [mode_field, REASON_FIELD], submit, subject)


def make_withdrawal_form(repository: ParticipantRepository, subject: str) -> Form:
    visit = repository.get_visit(subject)
    if visit.active_lap:
        raise InputError(f"{subject} is driving. Abort the lap first.")
    require_erasable(repository.study, subject)

    def submit(answers: Answers) -> None:
        _require_pseudonym(answers, subject)
        withdraw_participant(repository.study, subject, repository.clock())

    remaining_data = describe_remaining_data(
        repository.study, find_models_trained_on(repository.study, subject)
    )
    text = f"This erases their laps, readings, answers and notes for good. {remaining_data}"
    return Form("withdraw", "Withdraw and erase", text, [PSEUDONYM_FIELD], submit, subject)


def _require_pseudonym(answers: Answers, subject: str) -> None:
    if answers[PSEUDONYM_FIELD.name].strip().casefold() != subject.casefold():
        raise InputError(f"Type {subject} to confirm.")


def _make_reason_form(
    title: str, text: str, subject: str, on_submit: Callable[[str], None], label: str = "Reason"
) -> Form:
    return Form(
        "reason",
        title,
        text,
        [FormField(REASON, label)],
        lambda answers: on_submit(parse_reason(answers)),
        subject,
    )
