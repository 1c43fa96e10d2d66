"""Forms for enrolment, later visits and dropout."""

from protocol.session import enrolment
from protocol.session.forms import REASON_FIELD, Answers, Form, FormField, parse_choice, parse_reason
from protocol.session.repository import ParticipantRepository
from telemetry.errors import InputError


def make_enrolment_form(repository: ParticipantRepository) -> Form:
    fields = [FormField("subject", "Pseudonym, such as P01")]
    text = "Never a name or initials. Keep the key that links pseudonyms to people outside the study."
    if len(repository.plan.calendar) > 1 and (vacancies := enrolment.find_vacancies(repository)):
        fields.append(FormField("replaces", "Replaces, if anyone"))
        text += f"\nA replacement takes over the order of treatments of one of these: {', '.join(vacancies)}."

    def submit(answers: Answers) -> None:
        enrolment.enrol_participant(
            repository, answers["subject"].strip(), answers.get("replaces", "").strip()
        )

    return Form("enrol", "New participant", text, fields, submit)


def make_next_visit_form(repository: ParticipantRepository, subject: str) -> Form:
    if not (appointment := enrolment.get_next_appointment(repository, repository.get_visit(subject))):
        raise InputError(f"{subject} has nothing left to do.")
    if repository.study.to_local_date(repository.clock()) < appointment.earliest:
        raise InputError(f"{subject} is in washout until {appointment.earliest:%a %d %b %Y}.")
    last_visit = repository.get_visit(subject)
    text = (
        f"Confirm once {subject} is here.\n\nTheir last visit on record is "
        f"{last_visit.name or 'their first'}, on "
        f"{last_visit.to_local_date(last_visit.entries[0].time_s):%a %d %b %Y}. If they have been since, "
        "the study is an old backup: cancel, and see the lab guide."
    )
    return Form(
        "visit",
        f"Start {appointment.name}",
        text,
        [],
        lambda _: enrolment.start_visit(repository, subject, appointment.visit),
        subject,
    )


def make_visit_change_form(repository: ParticipantRepository, subject: str) -> Form:
    visit = repository.get_visit(subject)
    kind_field = FormField("what", "Which", ("missed", "repeat", "dropout", "undo"))
    appointment = enrolment.get_next_appointment(repository, visit)
    text = (
        f"missed: they will never come for {appointment.name if appointment else 'their next visit'}. "
        "Later visits keep their treatments.\n"
        f"repeat: start {visit.name or 'the visit'} again now. The first attempt's laps are kept "
        "but never labelled.\n"
        "dropout: they leave the study, and their data stays. Someone new can take their place.\n"
        "undo: take back their last stop, leaving, missed visit or dropout."
    )

    def submit(answers: Answers) -> None:
        match parse_choice(answers, kind_field):
            case "missed":
                enrolment.record_missed_visit(repository, subject, parse_reason(answers))
            case "repeat":
                enrolment.start_visit(repository, subject, visit.number, parse_reason(answers))
            case "undo":
                enrolment.undo_ending(repository, subject, parse_reason(answers))
            case _:
                enrolment.record_dropout(repository, subject, parse_reason(answers))

    return Form("visits", "Missed, repeated or last visit", text, [kind_field, REASON_FIELD], submit, subject)
