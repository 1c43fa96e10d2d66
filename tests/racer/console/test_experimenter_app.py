import asyncio
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from protocol.catalog import load_protocol
from protocol.session.audit import audit_study
from protocol.session.blinding import authorize_access
from protocol.session.breath_samples import get_breathalyser
from protocol.session.repository import ParticipantRepository
from protocol.session.study_setup import acquire_console_lock, prepare_study
from racer.cli.main import app as racer
from racer.console import status_text
from racer.console.base_app import COLUMN_WIDTHS
from racer.console.experimenter_app import ExperimenterApp
from racer.console.ipc_messages import GameConfig
from racer.simulated_lab.cohort import Cohort, simulate_study
from telemetry.errors import InputError
from telemetry.study import StudyStore
from telemetry.study.labels import LabelIndex
from tests.racer.console.console_driver import ExperimenterDriver


@asynccontextmanager
async def open_console(path, protocol="paper", size=(80, 24), **changes):
    with StudyStore.open_or_create(path) as study:
        version = prepare_study(study, load_protocol(protocol), dry_run=True)
        study.add_setting("allocation_seed", 1)
        config = GameConfig(
            path, "simulated", version.track_sources["skyline"], window=False, real_time=False
        )
        console = ExperimenterApp(study, config._replace(**changes))
        async with console.run_test(size=size):
            driver = ExperimenterDriver(console)
            await driver.wait_until(lambda: driver.game.is_ready or not driver.game.is_running)
            yield driver
        driver.game.process.wait(120)


def test_console_with_overlapping_participants_produces_trainable_study(tmp_path):
    path, subjects = tmp_path / "study", ["P01", "P02", "P03"]

    async def run_session():
        async with open_console(path, "controlled") as driver:
            await driver.run_day(subjects)
            assert "Arm: hidden" in driver.read_panel("person") and "Dose" not in driver.read_panel("person")
            return [driver.repository.get_visit(subject) for subject in subjects]

    visits = asyncio.run(run_session())
    assert max(visit.entries[0].time_s for visit in visits) < min(
        visit.entries[-1].time_s for visit in visits
    )
    with StudyStore(path) as study:
        assert [finding for finding in audit_study(study) if finding.kind in ("damaged", "missing")] == []
        authorize_access(study, "A test", "to assert")
        labels = LabelIndex(study)
        bacs = [labels.get_labels(lap)["bac"] for lap in study.iter_laps() if lap.info.role == "test"]
        assert len(bacs) == 3 * 12 and max(bacs) > 0.4
    train_result = CliRunner().invoke(
        racer, ["train", str(path), "--out", str(tmp_path / "model.net"), "--unblind", "a test"]
    )
    assert train_result.exit_code == 0, train_result.exception
    withdraw_result = CliRunner().invoke(racer, ["withdraw", str(path), "P02", "--yes"])
    assert str(tmp_path / "model.net") in withdraw_result.stdout


def test_console_recovers_from_operator_errors_and_interruptions(tmp_path):
    async def run_session():
        async with open_console(tmp_path, real_time=True) as driver:
            await driver.enrol_until_first_drive("P01")
            await driver.open_dialog("e")
            assert "already has P01" in await driver.submit_expecting_error("p01\n")
            assert "cannot be a subject ID" in await driver.submit_expecting_error("../x\n")
            await driver.confirm("\x1b")

            await driver.open_dialog("b")
            assert "decimal point" in await driver.submit_expecting_error("1,25\n")
            await driver.confirm("0,01\n")
            await driver.confirm("\x1b")
            await driver.open_dialog("c")
            await driver.confirm("x\n\n\nwrong person\n")
            assert [test.g_per_l for test in driver.repository.get_visit("P01").tests] == [0]

            await driver.open_dialog("n")
            await driver.confirm("[red]wears glasses[/]\n")
            assert "[red]wears glasses[/]" in driver.read_panel("log")

            await driver.run_step("P01")
            await driver.wait_until(
                lambda: driver.game.live_status and driver.game.live_status.lap_time_s > 0.2
            )
            assert "km/h" in driver.read_panel("wheel")
            await driver.open_dialog("a")
            await driver.confirm("phone rang\n")
            await driver.wait_until(lambda: not driver.console.workers)
            assert "phone rang" in driver.read_panel("log")
            assert [lap.complete for lap in driver.repository.study.iter_laps()] == [False]

            await driver.open_dialog("s")
            assert "Give a reason" in await driver.submit_expecting_error("\n")
            await driver.confirm("knows the track\n")
            assert driver.repository.get_visit("P01").task.key == "practice: snowmountain"

            driver.game.process.kill()
            await driver.wait_until(lambda: not driver.game.is_running)
            assert "Press g" in driver.read_panel("wheel")
            await driver.open_dialog("w")
            await driver.confirm("P01\n")
            assert "Press e" in driver.read_panel("person") and not driver.repository.study.list_lap_paths()

    asyncio.run(run_session())


def test_console_lock_rejects_second_console(tmp_path):
    with (
        acquire_console_lock(tmp_path),
        pytest.raises(InputError, match="already open"),
        acquire_console_lock(tmp_path),
    ):
        pass
    with acquire_console_lock(tmp_path):
        pass


def test_study_setup_rejects_mixing_real_and_simulated_subjects(tmp_path):
    paper = load_protocol("paper")
    for name, dry_run, expected_message in [
        ("real", False, "is a real study"),
        ("dry", True, "is simulated"),
    ]:
        with StudyStore.open_or_create(tmp_path / name) as study:
            prepare_study(study, paper, dry_run=dry_run)
            with pytest.raises(InputError, match=expected_message):
                prepare_study(study, paper, dry_run=not dry_run)


@pytest.mark.parametrize("hidden", [[], ["arm", "dose", "readings"]])
def test_status_text_omits_what_protocol_hides(tmp_path, hidden):
    version = load_protocol("controlled")
    simulate_study(tmp_path, Cohort(version, 1))
    with StudyStore(tmp_path) as study:
        repository = ParticipantRepository(study)
        plan = version.plan.model_copy(update={"blinding": type(version.plan.blinding)(console_hides=hidden)})
        visit = replace(repository.get_visit("sim01"), version=replace(version, plan=plan))
        is_hidden = plan.blinding.is_hidden
        shown_text = " ".join(
            [
                *status_text.iter_status_lines(visit, None, is_hidden),
                status_text.format_last_reading(visit, get_breathalyser(repository), is_hidden),
            ]
        )
    assert [word in shown_text for word in (visit.allocation.arm, "Dose", "g/l")] == [not hidden] * 3


def test_body_correction_shows_its_warning_again_for_each_new_value(tmp_path):
    async def correct_body():
        async with open_console(tmp_path) as driver:
            await driver.enrol_until_first_drive("P01")
            await driver.open_dialog("h")
            assert "body mass index of 45" in await driver.submit_expecting_error(
                "female\n30\n160\n115\nweighed again\n"
            )
            inputs = {box.name: box for box in driver.dialog.query("Input")}
            inputs["weight"].value, inputs["override_reason"].value = "150", "checked"
            assert "body mass index of 59" in await driver.submit_expecting_error("\n")
            await driver.confirm()
            assert (
                driver.repository.get_visit("P01").find_last_entry("body corrected").text
                == "weighed again; checked"
            )

    asyncio.run(correct_body())


def test_log_panel_removes_control_characters_from_note(tmp_path):
    async def read_log_lines():
        async with open_console(tmp_path) as driver:
            await driver.enrol("P01")
            driver.repository.add_log_entry("P01", "note", text="a\x1b[2Jb\x9bc")
            driver.console.redraw()
            panel = driver.console.query_one("#log")
            return "".join(strip.text for strip in panel.render_lines(panel.outer_size.region))

    assert "a[2Jbc" in asyncio.run(read_log_lines())


@pytest.mark.parametrize(
    ("duration_s", "expected"),
    [(59.5, "1:00"), (3599, "59:59"), (10230, "2:50:30"), (86399, "23:59:59"), (9e6, "104 d")],
)
def test_timer_fits_its_column(duration_s, expected):
    assert (
        status_text.format_duration(duration_s) == expected
        and len(f"due +{expected}") <= COLUMN_WIDTHS["Timer"]
    )
