"""Forms, their parsers, and the frontend interface that the console and the simulated lab implement."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, NamedTuple, Protocol

from telemetry.errors import InputError
from telemetry.laps.lap import Lap, Role
from telemetry.tabular.dates import parse_date_time
from telemetry.tabular.number_parsing import parse_number

Answers = Mapping[str, str]

REASON = "reason"
OVERRIDE_REASON, SHOWN_WARNING = "override_reason", "shown_warning"  # keys of Answers, after a warning
YES_OR_NO = ("yes", "no")


class ConfirmationRequiredError(InputError):
    """Its message is a plausibility warning. The value is saved only with an `Override` of that warning."""


class FieldError(InputError):
    """An invalid answer. The form focuses `field` for re-entry."""

    def __init__(self, field: FormField, message: str) -> None:
        super().__init__(f"{field.label}: {message}")
        self.field = field


class Override(NamedTuple):
    shown_warning: str = ""
    reason: str = ""


NO_OVERRIDE = Override()


class FormField(NamedTuple):
    name: str
    label: str
    choices: Sequence[str] = ()
    value: str = ""  # the initial value


REASON_FIELD = FormField(REASON, "Reason")


@dataclass(frozen=True)
class Form:
    topic: str
    title: str
    text: str
    fields: Sequence[FormField]
    submit: Callable[[Answers], None]  # saves the answers, or raises InputError and saves nothing
    subject: str = ""


class LapRequest(NamedTuple):
    subject: str
    number: int  # already reserved
    role: Role
    track_source: str
    seed: int
    started_s: float
    minutes: float | None = None  # duration of a timed drive
    camera: Literal["chase", "bonnet"] = "chase"
    shows: frozenset[Literal["stopwatch", "progress"]] = frozenset(("stopwatch", "progress"))


class ParticipantQuestion(NamedTuple):
    """A question that the participant answers with the wheel."""

    title: str
    instructions: str
    item: str
    lowest: int
    highest: int
    anchors: Mapping[int, str]
    is_line: bool = False  # a visual-analogue scale
    has_numbers: bool = True


class SessionFrontend(Protocol):
    async def submit_form(self, form: Form) -> bool:
        """Show `form`, and return whether it was submitted."""

    async def drive_lap(self, request: LapRequest) -> Lap | None:
        """Run the lap in `request` and return it once it is saved, or None if nothing was recorded."""

    async def ask_questions(self, subject: str, questions: Sequence[ParticipantQuestion]) -> list[int] | None:
        """Return `subject`'s answers to `questions`, or None if they were interrupted."""

    def show_message(self, banner: str, message: str) -> None:
        """Show `banner` and `message` on the participant's screen."""


def parse_choice(answers: Answers, field: FormField) -> str:
    """Return the choice of `field` of which the answer is a unique, case-insensitive prefix."""
    prefix = answers[field.name].strip().lower()
    matches = [choice for choice in field.choices if prefix and choice.lower().startswith(prefix)]
    if len(matches) != 1:
        raise FieldError(field, f"type {' or '.join(field.choices)}.")
    return matches[0]


def parse_number_field(
    answers: Answers, field: FormField, lowest: float, highest: float, *, whole: bool = False
) -> float:
    try:
        value = parse_number(answers[field.name])
    except ValueError:
        value = None
    if value is None or not lowest <= value <= highest or (whole and value % 1):
        raise FieldError(field, f"type a {'whole ' if whole else ''}number from {lowest:g} to {highest:g}.")
    return value


def parse_answer[Value](answers: Answers, field: FormField, parse: Callable[[str], Value]) -> Value:
    try:
        return parse(answers[field.name])
    except InputError as error:
        raise FieldError(field, str(error)) from error


def parse_reason(answers: Answers) -> str:
    if not (reason := answers.get(REASON, "").strip()):
        raise InputError("Give a reason. It goes in the study's log.")
    return reason


def get_override(answers: Answers) -> Override:
    return Override(answers.get(SHOWN_WARNING, ""), answers.get(OVERRIDE_REASON, "").strip())


def require_override(warnings: Sequence[str], override: Override) -> str:
    """Return the reason for keeping a value despite `warnings`, or "" if there are none.

    Raise ConfirmationRequiredError unless `override` answers exactly these warnings.
    """
    if not warnings:
        return ""
    if override.shown_warning != " ".join(warnings) or not override.reason:
        raise ConfirmationRequiredError(" ".join(warnings))
    return override.reason


def submit_with_override(form: Form, answers: Answers, reason: str) -> None:
    """Submit as an operator who reads any warning and then gives `reason`."""
    try:
        form.submit(answers)
    except ConfirmationRequiredError as warning:
        form.submit({**answers, SHOWN_WARNING: str(warning), OVERRIDE_REASON: reason})


def format_clock_time(time_s: float) -> str:
    return f"{datetime.fromtimestamp(time_s):%H:%M}"


def parse_clock_time(text: str, near_s: float, field: FormField) -> float:
    """Return the timestamp nearest to `near_s` whose local time is `text`. 2:05 may mean 14:05."""
    try:
        parsed_time = parse_date_time("", text)
    except ValueError as error:
        raise FieldError(field, f"{text!r:.40} is not a time. Type it like 14:05.") from error
    same_day = datetime.combine(datetime.fromtimestamp(near_s).date(), parsed_time.time_of_day)
    offsets_h = range(-24, 25, 12 if parsed_time.may_be_12_hour else 24)
    candidates_s = ((same_day + timedelta(hours=hours)).timestamp() for hours in offsets_h)
    return min(candidates_s, key=lambda time_s: abs(time_s - near_s))
