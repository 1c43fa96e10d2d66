"""Run a participant's next protocol step through a `SessionFrontend`, real or simulated."""

from collections.abc import Callable, Sequence

from protocol.design.dosing import Body, format_drink_instructions, parse_height_cm, parse_weight_kg
from protocol.design.steps import (
    AskStep,
    ChecklistStep,
    DrinkStep,
    DriveStep,
    ExternalTestStep,
    GuessStep,
    ReleaseStep,
    WaitStep,
    WeighStep,
)
from protocol.design.translation import format_phrase
from protocol.session import breath_samples, safety
from protocol.session.forms import (
    REASON_FIELD,
    YES_OR_NO,
    Answers,
    Form,
    FormField,
    SessionFrontend,
    get_override,
    parse_answer,
    parse_choice,
    parse_number_field,
    parse_reason,
)
from protocol.session.questionnaire_steps import QuestionnaireRunner
from protocol.session.repository import ParticipantRepository
from protocol.session.restart import make_record_check_form
from protocol.session.visit_state import VisitState
from telemetry.errors import InputError

SEX = FormField("sex", "Sex, for body water", ("female", "male"))
AGE = FormField("age", "Age, years")
HEIGHT = FormField("height", "Height: cm, or ft and in")
WEIGHT = FormField("weight", "Weight: kg, or lb, or st and lb")
NOTE = FormField("note", "Note, if any")
PLEASE_WAIT = format_phrase("Thank you. Please wait for the experimenter.")


def make_body_form(repository: ParticipantRepository, subject: str, *, is_correction: bool = False) -> Form:
    def submit(answers: Answers) -> None:
        body = Body(
            "male" if parse_choice(answers, SEX) == "male" else "female",
            parse_number_field(answers, AGE, 1 if is_correction else repository.plan.safety.min_age, 99),
            parse_answer(answers, HEIGHT, parse_height_cm),
            parse_answer(answers, WEIGHT, parse_weight_kg),
        )
        repository.record_body(
            subject, body, parse_reason(answers) if is_correction else "", get_override(answers)
        )

    fields = [SEX, AGE, HEIGHT, WEIGHT, *([REASON_FIELD] if is_correction else [])]
    text = "The dose is worked out from these. A number with no unit is in cm or kg."
    return Form("body", "Height and weight", text, fields, submit, subject)


class StepRunner:
    def __init__(self, repository: ParticipantRepository, frontend: SessionFrontend) -> None:
        self._repository, self._frontend = repository, frontend

    async def run_next_step(self, subject: str) -> None:
        """Run `subject`'s next step until it is done or a form is cancelled. A wait step ends by itself."""
        visit = self._repository.get_visit(subject)
        if visit.task is None:
            return
        if visit.is_record_check_due:
            await self._frontend.submit_form(make_record_check_form(self._repository, visit))
            return
        key, step, translate = visit.task.key, visit.task.step, visit.version.language
        questionnaire_runner = QuestionnaireRunner(self._repository, self._frontend, visit, key)
        if not isinstance(step, DriveStep):
            self._frontend.show_message("", translate(step.say))
        match step:
            case ChecklistStep():
                await self._run_checklist(visit, key, step)
            case WeighStep():
                await self._frontend.submit_form(make_body_form(self._repository, subject))
            case AskStep():
                await questionnaire_runner.run_questionnaire(step)
            case GuessStep():
                await questionnaire_runner.run_guess(step)
            case ExternalTestStep():
                await questionnaire_runner.run_external_test(step)
            case DriveStep():
                await self._run_drive(visit, key, step)
            case _ if visit.is_breath_test_due:
                refusal = safety.get_dose_refusal(visit) if isinstance(step, DrinkStep) else None
                await self.run_breath_test(subject, f"No drink yet: {refusal}." if refusal else "")
                return
            case DrinkStep():
                await self._run_drink(visit, key, step)
            case ReleaseStep():
                await self._run_release(visit)
        # Replace the finished step's instruction on the participant's screen.
        if (next_task := self._repository.get_visit(subject).task) != visit.task:
            wait_message = next_task.step.say if next_task and isinstance(next_task.step, WaitStep) else ""
            self._frontend.show_message("", translate(wait_message or PLEASE_WAIT))

    async def run_breath_test(self, subject: str, prompt: str = "") -> None:
        """Collect samples until the breath test is complete. This is allowed at any step."""
        repository = self._repository

        def submit(answers: Answers) -> None:
            breath_samples.record_breath_sample(repository, subject, answers["value"], get_override(answers))

        visit, device = repository.get_visit(subject), breath_samples.get_breathalyser(repository)
        while True:
            test = breath_samples.get_incomplete_test(visit)
            sample_number = len(test.samples_g_per_l) + 1 if test else 1
            tolerance_text = device.format_reading(visit.plan.breath.agree_within_g_per_l)
            disagreement = (
                f"The two blows differ by more than {tolerance_text} {device.unit}. Take a "
                "third, and the closest two will count. If one was mistyped, cancel and correct it."
            )
            fields = [FormField("value", f"Blow {sample_number}, in {device.unit}")]
            if not await self._submit_form(
                visit, "blow", "Breath test", disagreement if sample_number > 2 else prompt, fields, submit
            ):
                return
            visit = repository.get_visit(subject)
            if breath_samples.get_incomplete_test(visit) is None:
                break
        translate = visit.version.language
        reading = f"{device.format_reading(visit.tests[-1].g_per_l)} {device.unit}"
        is_reading_shown = "reading" in visit.plan.blinding.participant_sees
        self._frontend.show_message(
            "",
            translate(format_phrase("Your reading is {reading}.", reading=reading))
            if is_reading_shown
            else translate(PLEASE_WAIT),
        )

    async def _submit_form(
        self,
        visit: VisitState,
        topic: str,
        title: str,
        text: str,
        fields: Sequence[FormField],
        submit: Callable[[Answers], None],
    ) -> bool:
        return await self._frontend.submit_form(Form(topic, title, text, fields, submit, visit.subject))

    async def _run_checklist(self, visit: VisitState, key: str, step: ChecklistStep) -> None:
        field = FormField("passed", "Consent given?" if step.do == "consent" else "Eligible?", YES_OR_NO)

        def submit(answers: Answers) -> None:
            if parse_choice(answers, field) == "yes":
                self._repository.add_log_entry(
                    visit.subject, "done", key, detail={"gate": step.do, "checklist": step.items}
                )
            else:
                self._repository.stop_visit(visit.subject, f"{key} was not passed")

        text = "\n".join(f"- {line}" for line in step.checklist)
        await self._submit_form(visit, "gate", key.capitalize(), text, [field], submit)

    async def _run_drive(self, visit: VisitState, key: str, step: DriveStep) -> None:
        assert visit.task
        if visit.needs_fresh_reading:
            await self.run_breath_test(
                visit.subject, "The last reading is too old to label this lap. Cancel to drive without one."
            )
        translate, track = visit.version.language, visit.version.get_track(visit.task.track)
        instructions = (
            f"{translate(step.say)} {translate(track.definition.description).rstrip('.')}.".strip(" .") + "."
        )
        self._frontend.show_message(translate(format_phrase("Next drive")), instructions)
        text = f"Seat {visit.subject} at the wheel. Their screen says:\n\n{instructions}"
        if not await self._submit_form(visit, "seat", f"Start {key}", text, [], lambda _: None):
            return
        lap = await self._frontend.drive_lap(self._repository.start_lap(visit))
        self._repository.finish_lap(visit.subject, lap)

    async def _run_drink(self, visit: VisitState, key: str, step: DrinkStep) -> None:
        repository = self._repository
        subject = visit.subject
        blinding = visit.plan.blinding
        translate = visit.version.language
        if visit.open_drink:
            text = "Confirm as the last sip goes down, and note anything left in the glass."
            await self._submit_form(
                visit,
                "last sip",
                "Last sip",
                text,
                [NOTE],
                lambda answers: repository.finish_drink(subject, answers["note"]),
            )
            return
        refusal = safety.get_dose_refusal(visit) or safety.get_mixing_refusal(visit)
        if refusal or not (visit.dose and visit.treatment):
            raise InputError(f"{subject} cannot be given a drink: {refusal}.")
        if blinding.dispenser:
            text = "The dispenser brings the drink."
        elif blinding.is_blind:
            text = f"The dispenser gets the recipe with: racer dose-sheet {repository.study.path} {subject}"
        else:
            text = (
                f"Serve {format_drink_instructions(visit.compute_drink_amounts_g()[key], visit.plan.dosing)}."
            )
        if "arm" in blinding.participant_sees:
            group = translate(format_phrase("You are in the {group} group.", group=visit.treatment.name))
            self._frontend.show_message("", f"{translate(step.say)} {group}".strip())
        text += (
            f"\nIt was mixed for {subject}: {visit.body}. If that is not who is in front of you, cancel."
            f"\n\nThey have {step.minutes:g} min to drink it. Confirm at the first sip."
        )
        await self._submit_form(
            visit, "first sip", "First sip", text, [], lambda _: repository.start_drink(subject)
        )

    async def _run_release(self, visit: VisitState) -> None:
        text = "The protocol's rule for release is met. That does not mean that they are fit to drive."
        repository = self._repository
        await self._submit_form(
            visit,
            "release",
            "Release",
            text,
            [NOTE],
            lambda answers: repository.release_participant(visit.subject, answers["note"]),
        )
