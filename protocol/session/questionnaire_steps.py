"""Run the steps that collect answers: questionnaires, treatment guesses and external tests."""

from collections.abc import Callable, Mapping, Sequence

from protocol.design.schema import ProtocolDefinition
from protocol.design.steps import AskStep, ExternalTestStep, GuessStep
from protocol.design.translation import format_phrase
from protocol.session.forms import (
    Answers,
    Form,
    FormField,
    ParticipantQuestion,
    SessionFrontend,
    parse_choice,
    parse_number_field,
)
from protocol.session.repository import ParticipantRepository
from protocol.session.visit_state import VisitState
from telemetry.errors import InputError
from telemetry.study.answers import Answer, add_answers

GUESS, GUESSERS = "guess", ("participant", "experimenter")
INPUT_METHOD_FIELD = FormField("how", "Answered by wheel, or typed", ("wheel", "typed"), "wheel")
MAX_RESULT = 1e9


class QuestionnaireRunner:
    def __init__(
        self, repository: ParticipantRepository, frontend: SessionFrontend, visit: VisitState, key: str
    ) -> None:
        self._repository, self._frontend, self._visit, self._key = repository, frontend, visit, key
        self._translate = visit.version.language

    async def run_questionnaire(self, step: AskStep) -> None:
        scale, translate = self._visit.plan.get_questionnaire(step.questionnaire), self._translate
        anchors = {value: translate(label) for value, label in scale.anchors.items()}
        scale_arguments = (scale.lowest, scale.highest, anchors, scale.is_line)
        questions = [
            ParticipantQuestion(
                translate(scale.title), translate(scale.instructions), translate(item), *scale_arguments
            )
            for item in scale.items
        ]
        fields = [FormField(str(number), question.item) for number, question in enumerate(questions, 1)]

        def submit(answers: Answers) -> None:
            values = [
                int(parse_number_field(answers, field, scale.lowest, scale.highest, whole=True))
                for field in fields
            ]
            scores = scale.compute_scores(values, needs_total=step.stop_above is not None or bool(step.label))
            items = {field.name: float(value) for field, value in zip(fields, values, strict=True)}
            # A rating of intoxication would reveal the treatment.
            is_shown = "total" in scores and not self._visit.plan.blinding.dispenser
            exceeds_limit = step.stop_above is not None and scores["total"] > step.stop_above
            stop_reason = (
                f"{self._key} totalled {scores['total']:g}, above the limit of {step.stop_above:g}"
                if exceeds_limit
                else ""
            )
            self._save_answers(
                step.questionnaire,
                items | scores,
                f"total {scores['total']:g}" if is_shown else "",
                stop_reason,
            )

        legend = ", ".join(f"{value} {label}" for value, label in sorted(anchors.items()))
        text = f"{translate(scale.instructions)} {legend}".strip() or translate(
            format_phrase(
                "Answer from {lowest} to {highest}.", lowest=str(scale.lowest), highest=str(scale.highest)
            )
        )
        wheel_answers = (
            await self._ask_with_wheel(scale.title, questions) if step.answered_by == "participant" else []
        )
        if wheel_answers is None:
            return
        if not wheel_answers:
            self._frontend.show_message("", f"{translate(step.say)} {text}".strip())
        await self._submit_answers("questionnaire", scale.title, text, fields, submit, wheel_answers)

    async def run_guess(self, step: GuessStep) -> None:
        """Collect both guesses. The experimenter answers without seeing the participant's."""
        choices = [*self._visit.plan.treatment_names, format_phrase("I do not know")]
        anchors = {number: self._translate(choice) for number, choice in enumerate(choices, 1)}
        item = self._translate(format_phrase("Which drink do you think you had today?"))
        question = ParticipantQuestion("", "", item, 1, len(choices), anchors, has_numbers=False)
        wheel_answers = (
            await self._ask_with_wheel("Which drink?", [question])
            if step.answered_by == "participant"
            else []
        )
        if wheel_answers is None:
            return
        fields = [FormField(guesser, f"The {guesser}'s guess") for guesser in GUESSERS[len(wheel_answers) :]]

        def submit(answers: Answers) -> None:
            console_answers = [
                parse_number_field(answers, field, 1, len(choices), whole=True) for field in fields
            ]
            self._save_answers(GUESS, dict(zip(GUESSERS, [*wheel_answers, *console_answers], strict=True)))

        await self._submit_answers(
            "guess", "Which drink was it?", _format_numbered_choices(choices), fields, submit
        )

    async def run_external_test(self, step: ExternalTestStep) -> None:
        fields = [FormField(str(number), result) for number, result in enumerate(step.results)]

        def submit(answers: Answers) -> None:
            self._save_answers(
                step.name,
                {
                    field.label: parse_number_field(answers, field, -MAX_RESULT, MAX_RESULT)
                    for field in fields
                },
            )

        await self._submit_answers("outside", self._key.capitalize(), step.instructions, fields, submit)

    async def _ask_with_wheel(self, title: str, questions: Sequence[ParticipantQuestion]) -> list[int] | None:
        """Return the participant's answers: [] if the experimenter will type them, None if cancelled."""
        input_methods: list[str] = []
        text = f"Seat {self._visit.subject} at the wheel, and look away while they answer."
        if not await self._submit_answers(
            "seat",
            title,
            text,
            [INPUT_METHOD_FIELD],
            lambda answers: input_methods.append(parse_choice(answers, INPUT_METHOD_FIELD)),
        ):
            return None
        return (
            await self._frontend.ask_questions(self._visit.subject, questions)
            if input_methods[-1] == "wheel"
            else []
        )

    async def _submit_answers(
        self,
        topic: str,
        title: str,
        text: str,
        fields: Sequence[FormField],
        submit: Callable[[Answers], None],
        wheel_answers: Sequence[int] = (),
    ) -> bool:
        """Show a form or, given `wheel_answers`, save those without showing them. Return whether it saved.

        If saving `wheel_answers` raises OSError, a form with no fields offers a retry.
        """
        if not wheel_answers:
            return await self._frontend.submit_form(
                Form(topic, title, text, fields, submit, self._visit.subject)
            )
        answers = {field.name: str(value) for field, value in zip(fields, wheel_answers, strict=True)}
        try:
            submit(answers)
        except OSError:
            return await self._submit_answers(
                "unsaved", title, "The answers are not saved yet.", [], lambda _: submit(answers)
            )
        return True

    def _save_answers(
        self, questionnaire: str, values: Mapping[str, float], note: str = "", stop_reason: str = ""
    ) -> None:
        repository, subject = self._repository, self._visit.subject
        with repository.study.transaction():
            if (task := repository.get_visit(subject).task) is None or task.key != self._key:
                raise InputError(f"{subject} is no longer at {self._key!r}.")
            answer_context = (repository.clock(), self._key, questionnaire)
            add_answers(
                repository.study, subject, [Answer(*answer_context, *item) for item in values.items()]
            )
            if stop_reason:  # first, since this may be the visit's last step
                repository.stop_visit(subject, stop_reason)
            repository.add_log_entry(subject, "done", self._key, note)


def get_item_texts(plan: ProtocolDefinition) -> dict[tuple[str, str], str]:
    """Return the text of each question, keyed by (questionnaire, item)."""
    choices = _format_numbered_choices([*plan.treatment_names, format_phrase("I do not know")])
    texts = {(GUESS, guesser): f"Which drink the {guesser} thought it was: {choices}" for guesser in GUESSERS}
    for name in {step.questionnaire for step in plan.iter_steps() if isinstance(step, AskStep)}:
        texts |= {
            (name, str(number)): item for number, item in enumerate(plan.get_questionnaire(name).items, 1)
        }
    return texts


def _format_numbered_choices(choices: Sequence[str]) -> str:
    return "; ".join(f"{number}: {choice}" for number, choice in enumerate(choices, 1))
