import shutil

import pytest

from protocol.session import drink_receipts, enrolment, safety
from protocol.session.audit import audit_study
from protocol.session.blinding import unblind_participant
from protocol.session.dose_sheet import show_dose_sheet
from protocol.session.forms import format_clock_time
from protocol.session.refusals import Rule
from protocol.session.restart import RestartGuard, make_record_check_form
from protocol.session.withdrawal import withdraw_participant
from telemetry.errors import InputError
from telemetry.study import DATABASE
from tests.protocol.session.test_runner import TWO_DRINKS


@pytest.fixture
def restore_backup(start_session, tmp_path):
    """Return a function that backs up at `step`, serves the drink, and restores the backup 30 min later."""

    def restore_from(step, *, restarts=True):
        session = start_session(("[0.25, 0.4, 0.55, 0.7, 0.85, 1.0, 1.15]", "[0.85]"))
        session.run_until(step)
        shutil.copy(session.study.path / DATABASE, tmp_path / "backup")
        session.run_until("absorb")
        (session.lost_drink,) = session.visit.drinks
        session.guard = RestartGuard(session.repository)
        session.guard.detect_restart()
        session.advance_clock(30)
        shutil.copy(tmp_path / "backup", session.study.path / DATABASE)
        if restarts:
            session.restart()
        return session

    return restore_from


@pytest.mark.parametrize("restarts", [True, False])
def test_restored_backup_blocks_drink_release_and_erasure(restore_backup, restarts):
    session = restore_backup("drink", restarts=restarts)
    session.guard.detect_restart()
    assert not session.visit.drinks and "planned dose is 57.3 g" in unblind_participant(
        session.repository, "P01", "a test"
    )
    for action in (
        session.repository.start_drink,
        session.repository.release_participant,
        lambda subject: show_dose_sheet(session.repository, subject),
    ):
        with pytest.raises(InputError, match="has not been confirmed"):
            action("P01")
    with pytest.raises(InputError, match="cannot be erased"):
        withdraw_participant(session.study, "P01", session.now_s)
    session.repository.stop_visit("P01", "to release them")
    assert safety.get_release_refusal(session.visit).rule is Rule.RECORD_UNCONFIRMED


@pytest.mark.parametrize(("step", "skipped_count"), [("drink", 0), ("sober", 2)])
def test_recovered_drink_resumes_the_visit_with_its_timers(restore_backup, step, skipped_count):
    session = restore_backup(step)
    session.run_next_step(is_missing="yes", last_sip=format_clock_time(session.lost_drink.last_sip_s + 60))
    (drink,) = session.visit.drinks
    assert drink.ethanol_g == session.lost_drink.ethanol_g
    assert drink.last_sip_s == pytest.approx(session.lost_drink.last_sip_s, abs=60)
    assert session.visit.task.key == "block 1, reading"
    session.run_until()
    texts = [finding.text for finding in audit_study(session.study)]
    assert sum("missing from the record" in text for text in texts) == skipped_count
    assert len(session.visit.drinks) == 1 and any("drink recovered" in text for text in texts)


def test_wrong_confirmation_is_invalidated_by_new_test(restore_backup):
    session = restore_backup("drink")
    drink_receipts.remove_receipts(session.study, "P01")  # as on another computer
    session.run_next_step(is_missing="no")
    assert safety.get_dose_refusal(session.visit).rule is Rule.NO_TEST_SINCE_RESTART
    session.record_samples(0.6, 0.6, reason="checked")
    session.run_next_step(is_missing="yes")
    assert session.forms[-1].topic == "record" and session.visit.drinks[0].last_sip_s == session.now_s


@pytest.mark.parametrize("minutes", [-60, 60])
def test_recovered_drink_must_lie_within_the_visit(restore_backup, minutes):
    session = restore_backup("drink")
    with pytest.raises(InputError, match="must lie between"):
        session.run_next_step(is_missing="yes", last_sip=format_clock_time(session.now_s + 60 * minutes))


def test_restart_requires_one_record_check_and_one_test(session):
    session.run_until("drink")
    session.restart()
    session.forms.clear()
    session.run_until("absorb")
    assert [form.topic for form in session.forms] == ["record", "blow", "blow", "first sip", "last sip"]


@pytest.mark.parametrize("missed_count", [0, 1, 2])
def test_backup_from_before_visit_triggers_record_check_for_every_treatment(start_session, missed_count):
    session = start_session(name="crossover")
    session.run_until()
    for _ in range(missed_count):
        enrolment.record_missed_visit(session.repository, "P01", "abroad")
    session.advance_clock(120)
    session.restart()
    enrolment.start_visit(session.repository, "P01", 2 + missed_count)
    session.run_next_step(is_missing="yes", last_sip=format_clock_time(session.now_s - 3600))
    assert session.forms[-1].topic == "record" and session.visit.task.key == "eligibility"
    session.run_until()
    assert "first sip" not in [form.topic for form in session.forms] and len(session.visit.drinks) == 1
    assert session.now_s - session.visit.entries[0].time_s >= 330 * 60


def test_alcohol_before_zero_reading_triggers_record_check(session):
    session.run_until("zero reading")
    session.record_samples(0.6, 0.6)
    session.run_next_step(is_missing="yes")
    assert len(session.visit.drinks) == 1 and session.visit.task.key == "absorb"


def test_drink_recovered_after_the_stop_level_leaves_the_release_step(start_session):
    session = start_session(*TWO_DRINKS)
    session.run_until("check")
    session.record_samples(1.3, 1.3, reason="checked")
    session.restart()
    session.run_next_step(is_missing="yes")
    assert len(session.visit.drinks) == 2 and session.visit.schedule_position.remaining[-1].key == "release"
    assert not session.visit.find_last_entry("skipped")


def test_withdraw_command_refuses_when_drink_may_be_missing(restore_backup, run_cli_expecting_error):
    session = restore_backup("drink", restarts=False)
    session.study.db.execute("DELETE FROM settings WHERE name = 'console_started_s'")
    assert "have not been released" in run_cli_expecting_error("withdraw", session.study.path, "P01", "--yes")


def test_sample_after_restart_starts_new_test(session):
    session.run_until("drink")
    session.record_samples(0)
    session.restart()
    session.record_samples(0)
    assert [len(test.samples_g_per_l) for test in session.visit.tests] == [2, 1, 1]


def test_record_check_refuses_no_while_this_computer_has_a_receipt(restore_backup):
    session = restore_backup("drink")
    form = make_record_check_form(session.repository, session.visit)
    with pytest.raises(InputError, match=f"drink at {format_clock_time(session.lost_drink.first_sip_s)}"):
        form.submit({"is_missing": "no", "last_sip": ""})
    form.submit({"is_missing": "yes", "last_sip": ""})
    assert len(session.visit.drinks) == 1 and not drink_receipts.list_receipts(session.study, "P01")
