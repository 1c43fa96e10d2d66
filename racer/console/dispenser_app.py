"""The dispenser's Textual app: drinks, breath tests and everything else that would reveal a treatment."""

from typing import ClassVar

from protocol.session.audit import iter_reading_warnings
from protocol.session.dose_sheet import show_dose_sheet
from protocol.session.visit_state import VisitState
from racer.console import status_text
from racer.console.base_app import READING_KEY_LABELS, BaseSessionApp
from racer.console.controllers import FormController
from telemetry.errors import InputError
from telemetry.study import StudyStore, event_log


class DispenserApp(BaseSessionApp):
    TITLE = "DISPENSER ONLY"
    LOWER_PANELS: ClassVar = {"warnings": "Readings to look at again"}
    BINDINGS: ClassVar = [("s", "show_dose_sheet")]

    def __init__(self, study: StudyStore) -> None:
        super().__init__()
        self.controller = FormController(study, self._show_form)

    def on_mount(self) -> None:
        entry = event_log.LogEntry(self.controller.repository.clock(), "dispenser screen opened")
        try:
            event_log.add_entry(self.controller.study, None, entry)
        except OSError as error:
            self._show_warning(f"The opening of this screen could NOT be logged: {error}")

    def get_key_labels(self) -> dict[str, str]:
        return {"Enter": "next", "s": "dose sheet", **READING_KEY_LABELS, "u": "UNBLIND", "q": "quit"}

    def is_hidden(self, visit: VisitState, category: str) -> bool:
        """Hide only the dose, which is shown only on the dose sheet, where access is logged."""
        return category == "dose"

    def get_next_action(self, visit: VisitState) -> str:
        if visit.is_breath_test_due:
            return "Breath test DUE" if status_text.is_test_overdue(visit) else "Breath test"
        if visit.is_dose_sheet_due:
            return "Mix the drink"
        return "With the experimenter" if visit.task else "Finished"

    async def advance(self, subject: str) -> None:
        visit = self.controller.repository.get_visit(subject)
        if visit.is_breath_test_due:
            await self.controller.take_breath_test(subject)
        elif visit.is_dose_sheet_due:
            await self._show_dose_sheet(subject)
        else:
            raise InputError(f"{subject} needs nothing from you just now.")

    def action_show_dose_sheet(self) -> None:
        self._run_in_worker(lambda: self._show_dose_sheet(self.selected_subject))

    async def _show_dose_sheet(self, subject: str) -> None:
        await self._show_text("sheet", "Dose sheet", show_dose_sheet(self.controller.repository, subject))

    def draw_lower_panels(self, is_changed: bool) -> None:
        if is_changed:
            active_visits = [visit for visit in self._visits.values() if visit.task]
            warnings = [
                f"{visit.subject}: {warning}."
                for visit in active_visits
                for warning in iter_reading_warnings(visit)
            ]
            self._update_panel("warnings", "\n".join(warnings) or "None.")
