import asyncio

from textual import events

from racer.console.dialog import Dialog

KEY_NAMES = {"\n": "enter", "\x1b": "escape"}
BREATHALYSER_ANSWERS = "mg/l\n2100\nA123\n"


class ConsoleDriver:
    """Drive a real Textual app with key events."""

    def __init__(self, console):
        self.console, self.repository = console, console.controller.repository

    async def wait_until(self, condition):
        async with asyncio.timeout(60):
            while not condition():
                await asyncio.sleep(0.003)

    @property
    def dialog(self):
        screen = self.console.screen
        return screen if isinstance(screen, Dialog) and screen.is_mounted else None

    def type(self, text):
        for key in text:
            self.console.post_message(events.Key(KEY_NAMES.get(key, key), None if key in KEY_NAMES else key))

    async def open_dialog(self, key):
        self.type(key)
        await self.wait_until(lambda: self.dialog)

    async def confirm(self, text="\n"):
        dialog = self.dialog
        self.type(text)
        await self.wait_until(lambda: self.console.screen is not dialog)
        await self.wait_until(lambda: self.dialog or len(self.console.workers) <= self.is_lap_under_way)

    async def submit_expecting_error(self, text):
        label = self.dialog.query_one("#error")
        label.update("")
        self.type(text)
        await self.wait_until(lambda: str(label.content))
        return str(label.content)

    is_lap_under_way = False

    def select(self, subject):
        self.console.redraw()
        self.console.query_one("DataTable").move_cursor(row=self.repository.list_subjects().index(subject))

    def read_panel(self, name):
        self.console.redraw()
        return str(self.console.query_one(f"#{name}").content)


class ExperimenterDriver(ConsoleDriver):
    """A driver for the console, which runs the real game in a subprocess."""

    @property
    def game(self):
        return self.console.session.game

    @property
    def is_lap_under_way(self):
        return bool(self.game.lap_request)

    async def enrol(self, subject):
        await self.open_dialog("e")
        await self.confirm(f"{subject}\n")

    async def run_step(self, subject):
        self.select(subject)
        await self.open_dialog("\n")
        while self.dialog:
            await self.confirm(BREATHALYSER_ANSWERS if self.dialog.form.topic == "device" else "\n")

    async def enrol_until_first_drive(self, subject):
        await self.enrol(subject)
        while not self.repository.get_visit(subject).task.track:
            await self.run_step(subject)

    async def run_day(self, subjects, is_finished=lambda visits: not any(visit.task for visit in visits)):
        """Enrol `subjects` one after another, and always advance a subject who is ready."""
        pending_subjects = list(subjects)
        while (
            not is_finished(
                visits := [self.repository.get_visit(name) for name in self.repository.list_subjects()]
            )
            or pending_subjects
        ):
            ready_visits = [
                visit
                for visit in visits
                if visit.task and (visit.timer_s or 0) <= visit.now_s and not visit.active_lap
            ]
            ready_visits = [
                visit for visit in ready_visits if not (visit.task.track and self.game.lap_request)
            ]
            if pending_subjects and (not visits or len(visits[-1].outcomes) > 12):
                await self.enrol(pending_subjects.pop(0))
            elif ready_visits:
                await self.run_step(min(ready_visits, key=lambda visit: not visit.drinks).subject)
            elif self.game.lap_request:
                await self.wait_until(lambda: not self.console.workers)
            else:
                before_s = self.repository.clock()
                next_s = min(visit.timer_s for visit in visits if visit.task)
                self.type("f")
                await self.wait_until(lambda: self.repository.clock() >= max(before_s, next_s))  # noqa: B023
