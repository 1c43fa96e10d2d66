"""Three subjects through every visit of a short crossover, on the real console and dispenser's screen."""

import asyncio
import re
from contextlib import asynccontextmanager

from protocol.catalog import BUILT_IN_PROTOCOLS, load_protocol
from protocol.session import safety
from protocol.session.audit import audit_study
from protocol.session.blinding import authorize_access
from protocol.session.enrolment import get_next_appointment
from protocol.session.study_setup import prepare_study
from racer.console.dispenser_app import DispenserApp
from racer.console.experimenter_app import ExperimenterApp
from racer.console.ipc_messages import GameConfig
from telemetry.study import StudyStore, event_log
from telemetry.study.labelled_laps import read_labelled_laps
from telemetry.study.readings import read_breath_samples
from tests.racer.console.console_driver import BREATHALYSER_ANSWERS, ConsoleDriver, ExperimenterDriver

UNBLINDING_PATTERN = re.compile(r"placebo|g/l|\d g\b|ethanol|0\.\d\d")


def make_short_protocol(directory):
    source = re.sub(
        r'\[\[visits.steps]]\nname = "detection \w+"\n.*?\n\n',
        "",
        BUILT_IN_PROTOCOLS["crossover"].read_text(),
        flags=re.S,
    )
    source = (
        re.sub(r'    \{ name = "detection".*\n', "", source)
        .replace("laps = 3", "laps = 1")
        .replace("times = 2", "times = 1")
    )
    (directory / "short.toml").write_text(
        re.sub(r"minutes = (20|5)\b", "minutes = 0.1", source).replace("hold_min = 330", "hold_min = 150")
    )
    return load_protocol(str(directory / "short.toml"))


class TwoScreenDriver:
    def __init__(self, experimenter, dispenser, shown_texts):
        self.experimenter = experimenter
        self.dispenser = dispenser
        self.repository = experimenter.repository
        self.shown_texts = shown_texts

    def record_texts(self):
        """Add every text on the blinded console to `shown_texts`."""
        driver = self.experimenter
        table = driver.console.query_one("DataTable")
        self.shown_texts.update(driver.read_panel(name) for name in ("person", "curve", "log", "alarm"))
        self.shown_texts.update(str(cell) for row in table.rows for cell in table.get_row(row))
        if driver.dialog and driver.dialog.form.topic != "guess":  # its text lists every treatment
            self.shown_texts.add(driver.dialog.form.text)

    async def run_step(self):
        """Run one step. Return False once no subject has a step or an appointment left."""
        visits = [self.repository.get_visit(name) for name in self.repository.list_subjects()]
        today = self.repository.study.to_local_date(self.repository.clock())
        appointments = {
            visit.subject: appointment
            for visit in visits
            if not visit.task and (appointment := get_next_appointment(self.repository, visit))
        }
        ready_visits = [visit for visit in visits if visit.task and (visit.timer_s or 0) <= visit.now_s]
        ready_visits += [
            visit
            for visit in visits
            if visit.subject in appointments and appointments[visit.subject].earliest <= today
        ]
        if not ready_visits:
            if appointments or any(visit.task for visit in visits):
                self.experimenter.console.session.fast_forward()
                return True
            return False
        driver = (
            self.dispenser
            if ready_visits[0].is_breath_test_due or ready_visits[0].is_dose_sheet_due
            else self.experimenter
        )
        driver.select(ready_visits[0].subject)
        await driver.open_dialog("\n")
        while driver.dialog:
            self.record_texts()
            await driver.confirm(BREATHALYSER_ANSWERS if driver.dialog.form.topic == "device" else "\n")
        await driver.wait_until(lambda: not driver.console.workers)
        return True

    async def run_until(self, condition):
        while not condition() and await self.run_step():
            pass


@asynccontextmanager
async def open_screens(path, shown_texts):
    """Open both screens. On exit, kill the game and close them without finishing any step."""
    with StudyStore(path) as study, StudyStore(path) as dispenser_study:
        track = next(iter(prepare_study(study, None, dry_run=True).track_sources.values()))
        console = ExperimenterApp(study, GameConfig(path, "simulated", track, window=False, real_time=False))
        dispenser_app = DispenserApp(dispenser_study)
        async with console.run_test(size=(100, 30)), dispenser_app.run_test(size=(100, 30)):
            screens = TwoScreenDriver(ExperimenterDriver(console), ConsoleDriver(dispenser_app), shown_texts)
            await screens.experimenter.wait_until(lambda: screens.experimenter.game.is_ready)
            yield screens
            screens.experimenter.game.process.kill()
        screens.experimenter.game.process.wait(120)


def test_crossover_stays_blind_through_kills_dropout_alarm_and_unblinding(tmp_path):
    path, shown_texts = tmp_path / "study", set()
    with StudyStore.open_or_create(path) as study:
        prepare_study(study, make_short_protocol(tmp_path), dry_run=True)
        study.add_setting("allocation_seed", 1)

    async def run_study():
        async with open_screens(path, shown_texts) as screens:
            for subject in ("P01", "P02", "P03"):
                await screens.experimenter.enrol(subject)
            await screens.run_until(lambda: screens.repository.get_visit("P02").open_drink)
            screens.experimenter.type("b")
            await screens.experimenter.wait_until(
                lambda: any(
                    "dispenser" in notification.message
                    for notification in screens.experimenter.console._notifications
                )
            )
        async with open_screens(path, shown_texts) as screens:
            await screens.run_until(
                lambda: (
                    not any(
                        screens.repository.get_visit(name).task for name in screens.repository.list_subjects()
                    )
                )
            )
            screens.experimenter.select("P03")
            await screens.experimenter.open_dialog("m")
            await screens.experimenter.confirm("dropout\nmoved away\n")
            assert "Due " in str(screens.experimenter.console.query_one("DataTable").get_row("P01")[1])
        async with open_screens(path, shown_texts) as screens:
            await screens.run_until(
                lambda: (
                    "block 1, reading after" in screens.repository.get_visit("P02").outcomes
                    and screens.repository.get_visit("P02").number == 3
                )
            )
            screens.dispenser.select("P02")
            await screens.dispenser.open_dialog("b")
            assert "reason to keep it" in await screens.dispenser.submit_expecting_error("0.7\n")
            await screens.dispenser.submit_expecting_error("\n")
            await screens.dispenser.confirm("checked\n")
            await screens.dispenser.confirm("\x1b")
            screens.experimenter.select("P01")
            assert "STOP LEVEL reached by P02" in screens.experimenter.read_panel("alarm")
            await screens.experimenter.open_dialog("\n")
            await screens.experimenter.confirm("seated and watched\n")
            assert not screens.experimenter.read_panel("alarm") and not screens.dispenser.read_panel("alarm")
            screens.experimenter.select("P02")
            await screens.experimenter.open_dialog("u")
            await screens.experimenter.confirm("P02\nfelt faint\n")
            assert "g of ethanol" in screens.experimenter.dialog.form.text
            await screens.experimenter.confirm()
            await screens.dispenser.open_dialog("c")
            await screens.dispenser.confirm("x\n\n\nthe mouthpiece was reused\n")
            await screens.run_until(lambda: False)

    asyncio.run(run_study())
    assert len(shown_texts) > 100 and not [text for text in shown_texts if UNBLINDING_PATTERN.search(text)]
    with StudyStore(path) as study:
        assert [finding for finding in audit_study(study) if finding.kind in ("damaged", "missing")] == []
        authorize_access(study, "A test", "to assert")
        test_laps = [
            labelled_lap for labelled_lap in read_labelled_laps(study) if labelled_lap.lap.info.role == "test"
        ]
        assert [labelled_lap.lap.info.subject for labelled_lap in test_laps] == ["P01"] * 3 + ["P02"] * 3 + [
            "P03"
        ]
        assert all((labelled_lap.labels["bac"] == 0) == labelled_lap.is_placebo for labelled_lap in test_laps)
        assert (
            event_log.find_subjects_with_entry(study, "unblinded") == ["P02"]
            and len(read_breath_samples(study, "P01")) > 24
        )


def test_fast_forward_with_overdue_test_reaches_end_of_hold(tmp_path):
    with StudyStore.open_or_create(path := tmp_path / "study") as study:
        prepare_study(study, make_short_protocol(tmp_path), dry_run=True)

    async def run_visit():
        async with open_screens(path, set()) as screens:
            await screens.experimenter.enrol("P01")
            await screens.run_until(lambda: "guess" in screens.repository.get_visit("P01").outcomes)
            hold_end_s = safety.get_hold_end_s(screens.repository.get_visit("P01"))
            while screens.repository.clock() < hold_end_s:
                screens.experimenter.console.session.fast_forward()
            assert (
                screens.repository.clock() < hold_end_s + 60
                and screens.repository.get_visit("P01").is_breath_test_due
            )

    asyncio.run(run_visit())


def test_blind_console_shows_an_overdue_test_during_the_hold(tmp_path):
    with StudyStore.open_or_create(path := tmp_path / "study") as study:
        prepare_study(study, make_short_protocol(tmp_path), dry_run=True)

    async def read_rows():
        async with open_screens(path, set()) as screens:
            await screens.experimenter.enrol("P01")
            await screens.run_until(lambda: "guess" in screens.repository.get_visit("P01").outcomes)
            for minutes in (29, 200):
                screens.experimenter.console.session.dry_run.advance_clock_to(
                    screens.repository.get_visit("P01").tests[-1].time_s + 60 * minutes
                )
                screens.experimenter.console.redraw()
                rows.append(
                    " ".join(map(str, screens.experimenter.console.query_one("DataTable").get_row("P01")))
                )

    rows = []
    asyncio.run(read_rows())
    assert "Wait for release" in rows[0] and "Breath test DUE due +2:50:0" in rows[1]
