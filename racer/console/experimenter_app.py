"""The experimenter's Textual app."""

from contextlib import suppress
from typing import ClassVar

from rich.text import Text
from textual.binding import Binding, BindingType

from protocol.session.visit_state import VisitState
from racer.console import charts, intervention_forms, ipc_messages, status_text, visit_forms
from racer.console.base_app import READING_KEY_LABELS, BaseSessionApp
from racer.console.controllers import SessionController
from racer.console.game_client import Launcher, launch_game
from telemetry.errors import InputError
from telemetry.study import StudyStore

MAX_LOG_LINES = 40
FORM_FACTORIES = {
    "r": intervention_forms.make_repeat_form,
    "s": intervention_forms.make_skip_form,
    "n": intervention_forms.make_note_form,
    "v": intervention_forms.make_adverse_event_form,
    "h": intervention_forms.make_body_correction_form,
    "x": intervention_forms.make_early_end_form,
    "m": visit_forms.make_visit_change_form,
    "w": intervention_forms.make_withdrawal_form,
}


class ExperimenterApp(BaseSessionApp):
    TITLE = "Console"
    LOWER_PANELS: ClassVar = {"log": "Log, newest first", "wheel": "Wheel"}
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("e", "enrol"),
        Binding("a", "abort"),
        Binding("f", "fast_forward"),
        Binding("g", "start_game"),
        *(Binding(key, f"open_form({key!r})") for key in FORM_FACTORIES),
    ]

    def __init__(
        self, study: StudyStore, config: ipc_messages.GameConfig, launcher: Launcher = launch_game
    ) -> None:
        super().__init__()
        self.controller = self.session = SessionController(
            study, config, self._show_form, self._show_warning, launcher
        )

    def get_key_labels(self) -> dict[str, str]:
        plan = self.session.repository.plan
        return {
            "Enter": "next",
            "e": "enrol",
            **({} if plan.blinding.dispenser else READING_KEY_LABELS),
            "h": "body",
            "n": "note",
            "v": "adverse event",
            "a": "abort",
            "r": "repeat",
            "s": "skip",
            "x": "end early",
            "m": "visits",
            **({"f": "fast-forward"} if self.session.dry_run else {}),
            "u": "UNBLIND",
            "w": "withdraw",
            "q": "quit",
        }

    def is_hidden(self, visit: VisitState, category: str) -> bool:
        return visit.plan.blinding.is_hidden(category)

    def get_next_action(self, visit: VisitState) -> str:
        return status_text.describe_next_action(visit, self.session.game.active_subject)

    async def advance(self, subject: str) -> None:
        await self.session.advance(subject)

    def require_reading_access(self) -> None:
        if self.session.repository.plan.blinding.dispenser:
            raise InputError(f"That is for the dispenser, who runs: racer dispense {self.session.study.path}")

    def on_mount(self) -> None:
        self.session.game.start()

    def on_unmount(self) -> None:
        self.session.game.close()

    def action_enrol(self) -> None:
        async def enrol_subject() -> None:
            if await self.session.submit_form(visit_forms.make_enrolment_form(self.session.repository)):
                self.redraw()
                self._table.move_cursor(row=len(self._visits) - 1)

        self._run_in_worker(enrol_subject)

    def action_abort(self) -> None:
        self._run_in_worker(lambda: self._show_form(intervention_forms.make_abort_form(self.session.game)))

    def action_open_form(self, key: str) -> None:
        self._run_in_worker(
            lambda: self._show_form(FORM_FACTORIES[key](self.session.repository, self.selected_subject))
        )

    def action_fast_forward(self) -> None:
        async def fast_forward() -> None:
            self.session.fast_forward()

        if self.session.dry_run:
            self._run_in_worker(fast_forward)

    def action_start_game(self) -> None:
        self.session.game.start()

    def action_request_quit(self) -> None:
        if active_subject := self.session.game.active_subject:
            self._show_warning(f"{active_subject} is at the wheel. Let them finish, or abort with a.")
        else:
            super().action_request_quit()

    def draw_lower_panels(self, is_changed: bool) -> None:
        if is_changed:
            with suppress(OSError):  # the next step retries, and reports the error
                self.session.restart_guard.detect_restart()
            self._draw_log()
        self._draw_wheel()

    def _draw_log(self) -> None:
        entries = [("", entry) for entry in self.session.repository.read_study_log()]
        entries += [(name, entry) for name, visit in self._visits.items() for entry in visit.entries]
        entries = sorted(
            (item for item in entries if item[1].kind != "lap started"), key=lambda item: item[1].time_s
        )
        lines = [
            Text(
                status_text.format_log_entry(name, entry),
                "yellow" if status_text.needs_attention(entry) else "",
            )
            for name, entry in reversed(entries[-MAX_LOG_LINES:])
        ]
        self._update_panel("log", Text("\n").join(lines))

    def _draw_wheel(self) -> None:
        game, size = self.session.game, self._panels["wheel"].content_size
        if not (game.lap_request and game.live_status):
            self._update_panel("wheel", Text(game.status, "" if game.is_running else "bold yellow"))
            return
        status = game.live_status
        lines = [
            f"{game.lap_request.subject}  {status.lap_time_s:.0f} s  {3.6 * status.speed_mps:.0f} km/h  "
            f"{status.steering_deg:+.0f}°",
            status.state,
            "" if self.session.repository.plan.blinding.is_hidden("estimate") else status.estimate,
        ]
        text = Text("\n".join(filter(None, lines)))
        chart_height = max(size.height - len(text.wrap(self.console, max(size.width, 1))), 1)
        chart = charts.render_steering_trace(list(game.steering_deg), max(size.width, 1), chart_height)
        self._update_panel("wheel", f"{text}\n{chart}")
