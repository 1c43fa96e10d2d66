"""The controllers that connect the runner to forms and to the game. They have no user interface."""

from collections.abc import Awaitable, Callable, Sequence

from protocol.design.steps import DriveStep
from protocol.readings.breathalyser import read_breathalyser
from protocol.session import safety
from protocol.session.enrolment import get_next_appointment
from protocol.session.forms import Form, LapRequest, ParticipantQuestion
from protocol.session.repository import ParticipantRepository
from protocol.session.restart import RestartGuard
from protocol.session.runner import StepRunner
from protocol.session.visit_state import VisitState
from protocol.session.withdrawal import find_unfinished_withdrawals, withdraw_participant
from racer.console import ipc_messages, reading_forms, visit_forms
from racer.console.dry_run import DryRun
from racer.console.game_client import GameClient, Launcher, launch_game
from telemetry.errors import InputError
from telemetry.laps.lap import Lap
from telemetry.laps.lapfile import read_lap
from telemetry.study import StudyStore

RECOVERABLE_ERRORS = (InputError, OSError)
NO_GAME_MESSAGE = "That is done from the console."


class FormController:
    """A `SessionFrontend` without a game: it shows forms and records breath tests."""

    def __init__(self, study: StudyStore, show_form: Callable[[Form], Awaitable[bool]]) -> None:
        self.study, self.repository, self._show_form = study, ParticipantRepository(study), show_form
        self.dry_run = DryRun(self.repository) if study.get_setting("simulated") else None
        self._runner = StepRunner(self.repository, self)

    async def take_breath_test(self, subject: str) -> None:
        if await self._ensure_breathalyser():
            await self._runner.run_breath_test(subject)

    async def _ensure_breathalyser(self) -> bool:
        return bool(read_breathalyser(self.study)) or await self.submit_form(
            reading_forms.make_breathalyser_form(self.repository)
        )

    async def submit_form(self, form: Form) -> bool:
        if self.dry_run and form.subject:
            form = self.dry_run.prefill_form(
                form, self.repository.get_visit(form.subject), read_breathalyser(self.study)
            )
        return await self._show_form(form)

    async def drive_lap(self, order: LapRequest) -> Lap | None:
        raise InputError(NO_GAME_MESSAGE)

    async def ask_questions(self, subject: str, questions: Sequence[ParticipantQuestion]) -> list[int] | None:
        raise InputError(NO_GAME_MESSAGE)

    def show_message(self, banner: str, message: str) -> None:
        """Do nothing: only `SessionController` has access to the participant's screen."""


class SessionController(FormController):
    """A `SessionFrontend` with a game. It has no user interface, and calls `show_form` and `warn`."""

    def __init__(
        self,
        study: StudyStore,
        config: ipc_messages.GameConfig,
        show_form: Callable[[Form], Awaitable[bool]],
        warn: Callable[[str], None],
        launcher: Launcher = launch_game,
    ) -> None:
        super().__init__(study, show_form)
        self.game, self._warn = GameClient(config, self._on_lock_acquired, launcher), warn
        self.restart_guard = RestartGuard(self.repository)
        for subject in find_unfinished_withdrawals(study):
            withdraw_participant(study, subject, self.repository.clock())

    async def advance(self, subject: str) -> None:
        self.restart_guard.detect_restart()
        self.recover_if_idle()
        visit = self.repository.get_visit(subject)
        if visit.task is None:
            await self._show_form(visit_forms.make_next_visit_form(self.repository, subject))
            return
        step = visit.task.step
        if visit.is_record_check_due:
            await self._runner.run_next_step(subject)
            return
        if visit.schedule_position.due_s:
            hint = "Press f to move the clock on" if self.dry_run else "To cut the wait short, skip it with s"
            raise InputError(f"{subject} is waiting. {hint}.")
        if visit.is_breath_test_due and visit.plan.blinding.dispenser:
            raise InputError(f"{subject} is with the dispenser, who runs: racer dispense {self.study.path}")
        if isinstance(step, DriveStep):
            self._require_game_available()
        if not visit.is_breath_test_due or await self._ensure_breathalyser():
            await self._runner.run_next_step(subject)

    def _require_game_available(self) -> None:
        if self.game.active_subject:
            raise InputError(f"{self.game.active_subject} is at the wheel.")
        if not self.game.is_ready:
            raise InputError(f"The game is not ready. {self.game.status}")

    async def ask_questions(self, subject: str, questions: Sequence[ParticipantQuestion]) -> list[int] | None:
        if self.dry_run:
            return self.dry_run.get_responses(self.repository.get_visit(subject))
        self._require_game_available()
        return await self.game.ask_questions(ipc_messages.AskQuestions(subject, tuple(questions)))

    def show_message(self, banner: str, message: str) -> None:
        self.game.show_message(banner, message)

    async def drive_lap(self, order: LapRequest) -> Lap | None:
        visit = self.repository.get_visit(order.subject)
        driver_parameters = self.dry_run.get_driver_parameters(order, visit) if self.dry_run else ()
        shows_estimate = "estimate" in visit.plan.blinding.participant_sees
        if error_message := await self.game.drive_lap(
            ipc_messages.StartLap(order, shows_estimate, driver_parameters)
        ):
            self._warn(error_message)
            self.study.recover_laps()
        return self._load_finished_lap(order.subject, order.number)

    def _load_finished_lap(self, subject: str, number: int) -> Lap | None:
        path = self.study.get_lap_path(subject, number)
        lap = read_lap(path) if path.exists() else None
        if lap and lap.info.started and self.dry_run:
            self.dry_run.advance_clock_to(lap.info.started.timestamp() + lap.duration_s)
        return lap

    def recover_if_idle(self) -> None:
        """Finish any lap whose end was not logged because of a crash or a full disk."""
        if self.game.is_ready and self.game.lap_request is None:
            self._recover_laps()

    def _on_lock_acquired(self) -> None:
        try:
            self._recover_laps()
        except RECOVERABLE_ERRORS as error:
            self._warn(str(error))

    def _recover_laps(self) -> None:
        self.study.recover_laps()
        for subject, number in self.repository.list_active_laps():
            self.repository.finish_lap(subject, self._load_finished_lap(subject, number))

    def fast_forward(self) -> None:
        """Advance the clock to the next timer or appointment. Only a dry run supports this."""
        visits = [self.repository.get_visit(subject) for subject in self.repository.list_subjects()]
        timers_s = [due_s for visit in visits if (due_s := _get_active_timer_s(visit))]
        if not any(visit.task for visit in visits):
            today = self.study.to_local_date(self.repository.clock())
            appointments = (get_next_appointment(self.repository, visit) for visit in visits)
            timers_s = [
                self.repository.clock() + (appointment.earliest - today).total_seconds()
                for appointment in appointments
                if appointment and appointment.earliest > today
            ]
        if not (self.dry_run and timers_s):
            raise InputError("Nobody is waiting for a timer.")
        self.dry_run.advance_clock_to(min(timers_s))


def _get_active_timer_s(visit: VisitState) -> float | None:
    """Return the first timer still in the future. With a test overdue, that can be the end of the hold."""
    timers_s = (visit.timer_s, visit.test_deadline_s, safety.get_hold_end_s(visit) if visit.task else None)
    return next((due_s for due_s in timers_s if due_s and due_s > visit.now_s), None)
