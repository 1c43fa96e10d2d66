"""The base of the console and the dispenser's screen: the subject table, the alarm and form dialogs."""

import shutil
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import ClassVar

from rich.segment import Segment
from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.color import Color
from textual.containers import Horizontal
from textual.filter import LineFilter
from textual.widgets import DataTable, Static

from protocol.readings.breathalyser import Breathalyser, read_breathalyser
from protocol.session import safety
from protocol.session.enrolment import Appointment, get_next_appointment
from protocol.session.forms import Form, format_clock_time
from protocol.session.visit_state import VisitState
from racer.console import charts, intervention_forms, reading_forms, status_text
from racer.console.controllers import RECOVERABLE_ERRORS, FormController
from racer.console.crash_log import log_crash
from racer.console.dialog import Dialog
from telemetry.errors import InputError
from telemetry.text import remove_control_characters

COLUMN_WIDTHS = {"Who": None, "Do next": 23, "Timer": 13, "Breath": 12, "Step": 100}  # title to width
READING_KEY_LABELS = {"b": "blow", "c": "correct", "d": "device", "k": "strike drink"}
REDRAW_INTERVAL_S = 0.25
BELL_INTERVAL_TICKS = 8
LOW_DISK_BYTES = 500_000_000
MAX_UPCOMING_STEPS = 8


class ControlCharacterFilter(LineFilter):
    def apply(self, segments: list[Segment], background: Color) -> list[Segment]:
        return [segment._replace(text=remove_control_characters(segment.text)) for segment in segments]


LINE_FILTER = ControlCharacterFilter()


class BaseSessionApp(App[None]):
    CSS = """
    #title { background: $primary; color: $text; text-style: bold; height: 1; padding: 0 1; }
    #alarm { background: $error; color: $text; text-style: bold; height: 3; padding: 1; display: none; }
    DataTable { height: auto; min-height: 2; max-height: 30%; overflow-x: hidden; }
    .row { height: 1fr; }
    .panel { border: round $primary; height: 100%; width: 1fr; padding: 0 1; }
    #keys { height: auto; background: $panel; padding: 0 1; }
    """
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("b", "take_breath_test"),
        Binding("c", "correct_reading"),
        Binding("k", "void_drink"),
        Binding("d", "edit_breathalyser"),
        Binding("u", "unblind"),
        Binding("q", "request_quit"),
    ]
    LOWER_PANELS: ClassVar[dict[str, str]]  # panel ID to title

    controller: FormController

    def __init__(self) -> None:
        super().__init__()
        self._visits: dict[str, VisitState] = {}
        self._appointments: dict[str, Appointment | None] = {}
        self._breathalyser: Breathalyser | None = None
        self._loaded_revision: object = None
        self._waiting_subjects: set[str] = set()
        self._redraw_count = 0
        self._table = DataTable[Text](cursor_type="row", cursor_foreground_priority="renderable")
        names = ("title", "alarm", "person", "curve", *self.LOWER_PANELS, "keys")
        self._panels = {name: Static(id=name, markup=False) for name in names}
        self._panel_contents: dict[str, object] = {}

    # Hooks for subclasses.

    def get_key_labels(self) -> dict[str, str]:
        raise NotImplementedError

    def is_hidden(self, visit: VisitState, category: str) -> bool:
        raise NotImplementedError

    def get_next_action(self, visit: VisitState) -> str:
        raise NotImplementedError

    async def advance(self, subject: str) -> None:
        raise NotImplementedError

    def draw_lower_panels(self, is_changed: bool) -> None:
        raise NotImplementedError

    def require_reading_access(self) -> None:
        """Raise InputError if only the dispenser may enter readings and drinks."""

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), LINE_FILTER]

    def _fatal_error(self) -> None:
        """Replace Textual's traceback, which prints local variables that hold treatments and doses."""
        error = self._exception or RuntimeError()
        message = log_crash(self.controller.study.path, self.TITLE or "", getattr(error, "error", error))
        self.panic(Text(f"racer crashed: {message} The same command resumes."))

    def compose(self) -> ComposeResult:
        yield from (self._panels["title"], self._panels["alarm"], self._table)
        for names in (("person", "curve"), self.LOWER_PANELS):
            yield Horizontal(*(self._panels[name].add_class("panel") for name in names), classes="row")
        yield self._panels["keys"]

    def on_mount(self) -> None:
        for column, width in COLUMN_WIDTHS.items():
            self._table.add_column(column, width=width, key=column)
        for name, title in {"curve": "Breath", **self.LOWER_PANELS}.items():
            self._panels[name].border_title = title
        self.set_interval(REDRAW_INTERVAL_S, self.redraw)
        self.call_after_refresh(self.redraw)

    @property
    def selected_subject(self) -> str:
        if not self._visits:
            raise InputError("Nobody is enrolled yet. Press e on the console.")
        return list(self._visits)[min(self._table.cursor_row, len(self._visits) - 1)]

    @property
    def alarm_subjects(self) -> list[str]:
        return [subject for subject, visit in self._visits.items() if safety.has_alarm(visit)]

    def on_data_table_row_selected(self) -> None:
        self.redraw()
        if self.alarm_subjects:
            self._run_in_worker(
                lambda: self._show_form(
                    intervention_forms.make_alarm_form(self.controller.repository, self.alarm_subjects[0])
                )
            )
        else:
            self._run_in_worker(lambda: self.advance(self.selected_subject))

    def on_data_table_row_highlighted(self) -> None:
        self.redraw()

    def action_take_breath_test(self) -> None:
        self._run_reading_action(lambda: self.controller.take_breath_test(self.selected_subject))

    def action_correct_reading(self) -> None:
        def make_form() -> Form:
            shows_values = not self.is_hidden(self._visits[self.selected_subject], "readings")
            return reading_forms.make_correction_form(
                self.controller.repository, self.selected_subject, shows_values=shows_values
            )

        self._run_reading_action(lambda: self._show_form(make_form()))

    def action_void_drink(self) -> None:
        self._run_reading_action(
            lambda: self._show_form(
                reading_forms.make_void_drink_form(self.controller.repository, self.selected_subject)
            )
        )

    def action_edit_breathalyser(self) -> None:
        self._run_reading_action(
            lambda: self._show_form(reading_forms.make_breathalyser_form(self.controller.repository))
        )

    def action_unblind(self) -> None:
        async def unblind_subject() -> None:
            results: list[str] = []
            if await self._show_form(
                intervention_forms.make_unblinding_form(
                    self.controller.repository, self.selected_subject, results.append
                )
            ):
                await self._show_text("unblinded", "What they were given", results[-1])

        self._run_in_worker(unblind_subject)

    def action_request_quit(self) -> None:
        if self.alarm_subjects:
            self._show_warning("Acknowledge the alarm first, with Enter.")
        else:
            self.exit()

    def _run_reading_action(self, action: Callable[[], Awaitable[object]]) -> None:
        async def run_if_allowed() -> None:
            self.require_reading_access()
            await action()

        self._run_in_worker(run_if_allowed)

    def _run_in_worker(self, action: Callable[[], Awaitable[object]]) -> None:
        """Run `action` in a worker, so that one participant can drive during another's breath test."""

        async def run_guarded() -> None:
            if isinstance(self.screen, Dialog):  # a key that was pressed twice
                return
            try:
                await action()
            except RECOVERABLE_ERRORS as error:
                self._show_warning(str(error))
            self.redraw()

        self.run_worker(run_guarded())

    async def _show_form(self, form: Form) -> bool:
        return await self.push_screen_wait(Dialog(form))

    async def _show_text(self, topic: str, title: str, text: str) -> None:
        await self._show_form(Form(topic, title, text, [], lambda _: None))

    def _show_warning(self, message: str) -> None:
        self.notify(message, severity="warning", timeout=8, markup=False)

    def redraw(self) -> None:
        if not self._table.is_attached or not self._table.columns:
            return
        now_s = self.controller.repository.clock()
        is_changed = self._reload_visits(now_s)
        self._draw_title(now_s)
        self._draw_alarm()
        self._draw_keys()
        self._draw_table(now_s)
        self._draw_subject()
        self.draw_lower_panels(is_changed)

    def _reload_visits(self, now_s: float) -> bool:
        """Reload the visits if the study's revision has changed, and return whether it has."""
        study, repository = self.controller.study, self.controller.repository
        if (revision := study.db.revision) == self._loaded_revision:
            self._visits |= {
                subject: replace(visit, now_s=now_s) for subject, visit in self._visits.items() if visit.task
            }
            return False
        self._loaded_revision, self._breathalyser = revision, read_breathalyser(study)
        self._visits = {subject: repository.get_visit(subject) for subject in repository.list_subjects()}
        self._appointments = {
            subject: get_next_appointment(repository, visit)
            for subject, visit in self._visits.items()
            if not visit.task
        }
        return True

    def _draw_title(self, now_s: float) -> None:
        free_bytes = shutil.disk_usage(self.controller.study.path).free
        parts = [
            format_clock_time(now_s),
            self.title,
            "SIMULATED DRY RUN" if self.controller.dry_run else "",
            f"DISK NEARLY FULL: {free_bytes / 1e6:.0f} MB" if free_bytes < LOW_DISK_BYTES else "",
            f"{self.controller.repository.plan.name} protocol",
            str(self.controller.study.path),
        ]
        self._update_panel("title", "   ".join(filter(None, parts)))

    def _draw_alarm(self) -> None:
        alarm_subjects = self.alarm_subjects
        self._panels["alarm"].display, self._redraw_count = bool(alarm_subjects), self._redraw_count + 1
        self._update_panel(
            "alarm",
            f"STOP LEVEL reached by {', '.join(alarm_subjects)}. Press Enter." if alarm_subjects else "",
        )
        if alarm_subjects and self._redraw_count % BELL_INTERVAL_TICKS == 0:
            self.bell()

    def _draw_keys(self) -> None:
        """Wrap the lines here, since automatic wrapping could separate a key from its label."""
        lines = [Text()]
        for key, label in self.get_key_labels().items():
            if len(lines[-1]) + len(key) + len(label) + 3 > self.size.width:
                lines.append(Text())
            lines[-1].append(key, "bold orange1").append(f" {label}  ")
        self._panels["keys"].styles.height = len(lines)
        self._update_panel("keys", Text("\n").join(lines))

    def _draw_table(self, now_s: float) -> None:
        table, today = self._table, self.controller.study.to_local_date(now_s)
        for removed_subject in {row.value for row in table.rows} - set(self._visits):
            table.remove_row(removed_subject or "")
        was_waiting, self._waiting_subjects = self._waiting_subjects, set()
        for subject, visit in self._visits.items():
            due_s = status_text.get_displayed_timer_s(visit, is_blind=self.is_hidden(visit, "readings"))
            timer, appointment = status_text.format_timer(visit, due_s), self._appointments.get(subject)
            if (due_s or 0) > visit.now_s or (appointment and appointment.earliest > today):
                self._waiting_subjects.add(subject)
            elif subject in was_waiting and timer.is_due:
                self.bell()
            if visit.task:
                step = ": ".join(filter(None, [visit.name, visit.task.key]))
            else:
                step = appointment.name if appointment else ""
            cells = [
                Text(subject, "bold"),
                Text(
                    status_text.format_appointment(appointment, today)
                    if appointment
                    else self.get_next_action(visit),
                    "" if subject in self._waiting_subjects else "bold",
                ),
                Text(timer.text, "bold yellow" if timer.is_due else ""),
                Text(
                    status_text.format_last_reading(visit, self._breathalyser, partial(self.is_hidden, visit))
                ),
                Text(step),
            ]
            if subject not in table.rows:
                table.add_row(*cells, key=subject)
            for column, cell in zip(COLUMN_WIDTHS, cells, strict=True):
                if table.get_cell(subject, column) != cell:
                    table.update_cell(subject, column, cell, update_width=True)

    def _draw_subject(self) -> None:
        subject_panel, size = self._panels["person"], self._panels["curve"].content_size
        if not self._visits:
            subject_panel.border_title = ""
            self._update_panel("person", "Press e on the console to enrol the first participant.")
            self._update_panel("curve", "")
            return
        visit = self._visits[self.selected_subject]
        subject_panel.border_title = visit.subject
        upcoming_steps = [
            f"{'  ' if index else '> '}{task.key}"
            for index, task in enumerate(visit.schedule_position.remaining[:MAX_UPCOMING_STEPS])
        ]
        self._update_panel(
            "person",
            "\n".join(
                [
                    *status_text.iter_status_lines(visit, self._breathalyser, partial(self.is_hidden, visit)),
                    *upcoming_steps,
                ]
            ),
        )
        if self.is_hidden(visit, "readings"):
            self._update_panel("curve", "The protocol hides readings from the console.")
        elif visit.tests and self._breathalyser:
            self._panels["curve"].border_title = f"Breath, {self._breathalyser.unit}"
            self._update_panel(
                "curve", charts.render_breath_curve(visit, self._breathalyser, size.width, size.height)
            )
        else:
            self._update_panel("curve", "No readings yet.")

    def _update_panel(self, name: str, content: str | Text) -> None:
        if self._panel_contents.get(name) != content:
            self._panel_contents[name] = content
            self._panels[name].update(content, layout=False)
