"""The modal dialog for a `Form`. It closes only after the answers are saved."""

from typing import ClassVar

from textual.actions import SkipAction
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Input, Label

from protocol.session.forms import (
    OVERRIDE_REASON,
    SHOWN_WARNING,
    ConfirmationRequiredError,
    FieldError,
    Form,
    FormField,
)
from telemetry.errors import InputError

MAX_ANSWER_LENGTH = 1_000


class Dialog(ModalScreen[bool]):
    DEFAULT_CSS = """
    Dialog { align: center middle; background: $background 40%; }
    Dialog > Vertical { width: 76; max-width: 100%; height: auto; max-height: 100%; padding: 0 1;
        border: round $accent; background: $surface; }
    Dialog Label { width: 100%; }
    Dialog #fields { height: auto; max-height: 70vh; margin-top: 1; }
    Dialog Horizontal { height: 1; }
    Dialog Horizontal Label { width: auto; min-width: 36; max-width: 52; padding-right: 1; }
    Dialog Input { width: 1fr; background: $panel; }
    Dialog Input:focus { background: $primary 50%; }
    Dialog #error { color: $text-warning; text-style: bold; }
    """
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss(False)"),
        Binding("enter", "next_field", priority=True),
        Binding("down", "app.focus_next", priority=True),
        Binding("up", "app.focus_previous", priority=True),
    ]

    def __init__(self, form: Form) -> None:
        super().__init__()
        self.form = form
        self._is_saved = False
        self._warned_values: dict[str, str] = {}
        self._shown_warning = ""

    def compose(self) -> ComposeResult:
        with Vertical() as container:
            title = Label(": ".join(filter(None, [self.form.subject, self.form.title])), markup=False)
            title.styles.text_style = "bold"
            yield title
            container.border_subtitle = "Enter confirms, Esc cancels"
            if self.form.text:
                yield Label(self.form.text, markup=False)
            with VerticalScroll(id="fields", can_focus=False):
                yield from map(_make_field_row, self.form.fields)
            yield Label(id="error", markup=False)

    def on_mount(self) -> None:
        inputs = list(self.query(Input))
        if inputs:
            self.set_focus(next((widget for widget in inputs if not widget.value), inputs[-1]))

    async def action_next_field(self) -> None:
        """Handle Enter as a priority binding, so that focus moves before the next key is delivered."""
        if not self.form.fields:
            await self._submit()
        elif self._shown_warning or self.focused is self.query(Input).last():
            raise SkipAction  # the Input may have queued keys, and submits after handling them
        else:
            self.focus_next()

    async def on_input_submitted(self) -> None:
        await self._submit()

    async def _submit(self) -> None:
        if self._is_saved:  # a second Enter that was already queued
            return
        inputs = {widget.name or "": widget for widget in self.query(Input)}
        answers = {name: widget.value for name, widget in inputs.items()}
        values = {name: value for name, value in answers.items() if name != OVERRIDE_REASON}
        is_resubmitted = values == self._warned_values
        try:
            self.form.submit(answers | {SHOWN_WARNING: self._shown_warning if is_resubmitted else ""})
        except ConfirmationRequiredError as warning:
            if OVERRIDE_REASON not in inputs:
                await self.query_one("#fields").mount(
                    _make_field_row(FormField(OVERRIDE_REASON, "Reason to keep it"))
                )
            self._warned_values, self._shown_warning = values, str(warning)
            self._select_input(self.query(Input).last() if is_resubmitted else self.query(Input).first())
            self._show_error(f"{warning}\nRetype it, or give a reason to keep it.")
        except InputError as error:
            self._show_error(str(error))
            if isinstance(error, FieldError):
                self._select_input(inputs[error.field.name])
            elif inputs:
                self._select_input(self.query(Input).first())
        except OSError as error:
            self._show_error(f"NOT SAVED: {error}. Enter tries again.")
        else:
            self._is_saved = True
            self.dismiss(True)

    def _select_input(self, widget: Input) -> None:
        self.set_focus(widget)
        widget.select_all()

    def _show_error(self, message: str) -> None:
        self.query_one("#error", Label).update(message)
        self.app.bell()


def _make_field_row(field: FormField) -> Horizontal:
    widget = Input(
        field.value, " or ".join(field.choices), name=field.name, compact=True, max_length=MAX_ANSWER_LENGTH
    )
    return Horizontal(Label(field.label, markup=False), widget)
