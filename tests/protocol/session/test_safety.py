"""The dose and release rules, tested by the operator error that each one guards against."""

from datetime import UTC, datetime

import pytest

from protocol.design.dosing import parse_height_cm, parse_weight_kg
from protocol.readings.breathalyser import Breathalyser
from protocol.readings.sheet_import import import_sheet
from protocol.readings.sheet_parser import ImportOptions
from protocol.session import safety
from protocol.session.audit import audit_study
from protocol.session.blinding import unblind_participant
from protocol.session.breath_samples import (
    SampleCorrection,
    correct_breath_sample,
    correct_unit,
    get_day_start_s,
)
from protocol.session.dose_sheet import show_dose_sheet
from protocol.session.enrolment import enrol_participant, undo_ending
from protocol.session.forms import ConfirmationRequiredError
from protocol.session.refusals import Rule
from telemetry.errors import InputError
from telemetry.study.readings import BreathSample, add_breath_sample, read_breath_samples
from tests.protocol.overrides import call_with_override

TARGETS = "[0.25, 0.4, 0.55, 0.7, 0.85, 1.0, 1.15]"


@pytest.fixture
def dosed_session(start_session):
    """A session with an 80 kg man, 25 minutes after 58 g of ethanol."""
    session = start_session((TARGETS, "[0.85]"))
    session.run_until("absorb")
    session.advance_clock(25)
    return session


def test_wrong_breathalyser_unit_warns_blocks_release_and_is_correctable(dosed_session):
    with pytest.raises(ConfirmationRequiredError, match="too low for the drink"):
        dosed_session.record_samples(0.06)
    dosed_session.repository.stop_visit("P01", "felt ill")
    for minutes, displayed_value in [(10, 0.075), (15, 0.085), (15, 0.083), (200, 0.033), (15, 0.03)]:
        dosed_session.advance_clock(minutes)
        dosed_session.record_samples(displayed_value, displayed_value, reason="looks right")
        assert safety.get_release_refusal(dosed_session.visit).rule is Rule.NO_PAIR_UNDER_LOWERED_LEVEL
    assert any(
        "Check the breathalyser's unit" in finding.text for finding in audit_study(dosed_session.study)
    )
    correct_unit(dosed_session.repository, Breathalyser("%"), "it shows %")
    assert [test.g_per_l for test in dosed_session.visit.tests] == pytest.approx(
        [0, 0.75, 0.85, 0.83, 0.33, 0.3]
    )


def test_release_is_refused_before_elimination_end(dosed_session):
    dosed_session.record_samples(0.7, 0.7)
    dosed_session.repository.stop_visit("P01", "felt ill")
    dosed_session.advance_clock(130)
    for _ in range(2):
        dosed_session.advance_clock(11)
        dosed_session.record_samples(0.02, 0.02, reason="looks right")
    assert safety.get_release_refusal(dosed_session.visit).rule is Rule.NOT_ELIMINATED
    assert safety.get_elimination_end_s(dosed_session.visit) > dosed_session.now_s


def test_elimination_end_uses_slowest_rate_when_readings_are_zero(dosed_session):
    dosed_session.record_samples(0, 0, reason="looks right")
    assert safety.get_elimination_end_s(dosed_session.visit) - dosed_session.visit.drinks[
        0
    ].first_sip_s == pytest.approx(8 * 3600, rel=0.01)


def test_nonzero_reading_after_placebo_raises_warning(start_session):
    session = start_session((f"targets_g_per_l = {TARGETS}", "placebo = true"))
    session.run_until("block 1")
    with pytest.raises(ConfirmationRequiredError, match="more than their drink can explain"):
        session.record_samples(0.45)


def test_weight_in_pounds_warns_unless_unit_is_given(start_session):
    session = start_session((TARGETS, "[1.0]"))
    session.run_until("height and weight")
    with pytest.raises(ConfirmationRequiredError, match="name the unit"):
        session.run_next_step(sex="female", height="160", weight="115")
    session.run_next_step(weight="115 lb")
    assert session.visit.dose.ethanol_g == pytest.approx(40, abs=0.5)


@pytest.mark.parametrize(
    ("parse", "text", "expected"),
    [
        *(
            (parse_height_cm, text, 162.6)
            for text in ("162,6", "5 ft 4 in", "5'4\"", "5'4", "64 inches", "1.626 m", "5FT 4")
        ),
        *((parse_weight_kg, text, 52.2) for text in ("52.2 KG", "115lbs", "8 st 3 lb", "8 stone 3")),
    ],
)
def test_body_parsers_convert_named_units(parse, text, expected):
    assert parse(text) == expected


@pytest.mark.parametrize("text", ["", "8.2", "60 cm", "60 70", "8 st 3 kg", "1 1 1", "nan"])
def test_parse_weight_rejects_invalid_text(text):
    with pytest.raises(InputError, match="name the unit"):
        parse_weight_kg(text)


@pytest.mark.parametrize("hours", [24, 0])
def test_release_ignores_imported_and_future_zero_readings(dosed_session, hours):
    dosed_session.record_samples(0.7, 0.7)
    dosed_session.repository.stop_visit("P01", "felt ill")
    dosed_session.advance_clock(400)
    for test, ago_s in ((8, 700), (9, 0)):
        for _ in range(2):
            time_s = dosed_session.now_s + 3600 * hours - ago_s
            add_breath_sample(
                dosed_session.study,
                BreathSample(
                    "P01", test, time_s, 0.0, "0", "g/l", None, "", import_number=None if hours else 1
                ),
            )
    assert safety.get_release_refusal(dosed_session.visit).rule is Rule.NO_PAIR_UNDER_LEVEL


def test_incomplete_test_above_stop_level_ends_dosing_and_raises_alarm(start_session):
    session = start_session(
        ('do = "drink"', 'do = "drink"\nshare = 0.5'),
        (
            'name = "block"',
            'name = "check"\ndo = "breath"\n'
            '[[steps]]\nname = "more"\ndo = "drink"\nshare = 0.5\n[[steps]]\nname = "block"',
        ),
    )
    session.run_until("more")
    session.record_samples(1.25, 1.33, reason="checked")
    assert session.visit.task.key == "block 1, reading" and safety.has_alarm(session.visit)
    session.repository.acknowledge_alarm("P01", "seated, doctor called")
    assert not safety.has_alarm(session.visit)
    session.record_samples(1.4, reason="checked")
    assert safety.has_alarm(session.visit)


def test_release_treats_skipped_drink_as_drunk(session):
    session.run_until("drink")
    session.repository.skip_task("P01", "drink", "by mistake")
    session.repository.stop_visit("P01", "no drink")
    for minutes, expected_rule in [(0, Rule.NO_PAIR_UNDER_LEVEL), (11, Rule.MAY_BE_RISING), (35, None)]:
        session.advance_clock(minutes)
        session.record_samples(0, 0)
        assert getattr(safety.get_release_refusal(session.visit), "rule", None) is expected_rule


def test_release_after_stop_at_drink_requires_new_test(session):
    session.run_until("drink")
    session.repository.stop_visit("P01", "changed their mind")
    assert safety.get_release_refusal(session.visit).rule is Rule.NO_TEST_SINCE_STOP
    session.record_samples(0, 0)
    session.repository.release_participant("P01")


def test_start_drink_rejects_stale_zero_reading(session):
    session.run_until("drink")
    session.advance_clock(2 * 60)
    with pytest.raises(InputError, match="too old"):
        session.repository.start_drink("P01")
    session.run_next_step()
    assert session.forms[-1].topic == "blow"
    session.repository.start_drink("P01")


def test_unblind_reports_dose_and_is_logged(dosed_session):
    dosed_session.record_samples(1.3, 1.3, reason="checked")
    report = unblind_participant(dosed_session.repository, "P01", "collapsed")
    assert (
        "0.85 g/l" in report
        and f"{dosed_session.visit.drinks[0].ethanol_g:.1f} g of ethanol" in report
        and "1.30 g/l" in report
    )
    assert dosed_session.visit.find_last_entry("unblinded").text == "collapsed"


def test_unblind_succeeds_on_read_only_database(dosed_session):
    dosed_session.study.db.execute("PRAGMA query_only = ON")
    assert (
        "g of ethanol" in (report := unblind_participant(dosed_session.repository, "P01", ""))
        and "NOT be logged" in report
    )


def test_sample_correction_changes_time_and_owner(dosed_session):
    enrol_participant(dosed_session.repository, "P02")
    dosed_session.record_samples(0.6, 0.62, subject="P02")
    for sample_id in read_breath_samples(dosed_session.study, "P02"):
        correct_breath_sample(
            dosed_session.repository, "P02", sample_id, SampleCorrection(owner="p01"), "wrong row"
        )
    assert not dosed_session.repository.get_visit("P02").tests and dosed_session.visit.tests[
        -1
    ].samples_g_per_l == (
        0.6,
        0.62,
    )
    assert dosed_session.visit.task.track
    last_sample_id = max(read_breath_samples(dosed_session.study, "P01"))
    true_s = dosed_session.now_s - 240
    correct_breath_sample(
        dosed_session.repository, "P01", last_sample_id, SampleCorrection(time_s=true_s), "typed late"
    )
    assert read_breath_samples(dosed_session.study, "P01")[last_sample_id].time_s == true_s
    with pytest.raises(InputError, match="and now"):
        correct_breath_sample(
            dosed_session.repository,
            "P01",
            last_sample_id,
            SampleCorrection(time_s=dosed_session.now_s + 60),
            "later",
        )


def test_void_drink_requires_test_showing_it_was_not_drunk(dosed_session):
    with pytest.raises(InputError, match="must first show"):
        dosed_session.repository.void_drink("P01", "wrong row")
    dosed_session.record_samples(0, 0, reason="never served")
    dosed_session.repository.void_drink("P01", "wrong row")
    assert not dosed_session.visit.drinks and dosed_session.visit.task.key == "drink"


def test_drink_instruction_is_replaced_after_last_sip(start_session):
    session = start_session(('do = "drink"', 'do = "drink"\nsay = "Drink up."'))
    session.run_until("absorb")
    assert session.messages[-2:] == ["Drink up.", "Thank you. Please wait for the experimenter."]


def test_dose_is_refused_after_eligibility_expires(session):
    session.run_until("drink")
    session.advance_clock(26 * 60)
    session.record_samples(0, 0)
    assert safety.get_dose_refusal(session.visit).rule is Rule.ELIGIBILITY_EXPIRED


@pytest.mark.parametrize("change", ["body", "cap"])
def test_start_drink_requires_new_sheet_after_dose_inputs_change(session, edit_protocol, change):
    session.run_until("drink")
    show_dose_sheet(session.repository, "P01")
    if change == "body":
        call_with_override(
            "checked",
            session.repository.record_body,
            "P01",
            session.visit.body._replace(weight_kg=60),
            "misread",
        )
    else:
        session.amend(edit_protocol(("max_dose_g = 80", "max_dose_g = 30")))
    with pytest.raises(InputError, match="mixed again"):
        session.repository.start_drink("P01")
    assert (
        f"{session.visit.dose.ethanol_g:.1f} g" in show_dose_sheet(session.repository, "P01")
        and session.visit.dose.ethanol_g < 50
    )
    session.repository.start_drink("P01")


def test_skipped_drink_that_was_drunk_is_not_served_again(session):
    session.run_until("drink")
    session.advance_clock(1)
    session.repository.skip_task("P01", "drink", "by mistake")
    session.repository.repeat_task("P01", "drink", "to mend that")
    assert safety.get_dose_refusal(session.visit).rule is Rule.NO_TEST_SINCE_DRINK
    session.advance_clock(30)
    session.record_samples(0.6, 0.6, reason="checked")
    assert safety.get_dose_refusal(session.visit).rule is Rule.NOT_ZERO


def test_alarm_is_raised_again_after_acknowledged_sample_is_discarded(dosed_session):
    dosed_session.record_samples(1.35, reason="checked")
    dosed_session.repository.acknowledge_alarm("P01", "watched")
    dosed_session.record_samples(1.0, 1.0, reason="checked")
    dosed_session.advance_clock(20)
    dosed_session.record_samples(1.3, 1.32, reason="checked")
    assert safety.has_alarm(dosed_session.visit)


def test_alarm_is_raised_despite_unrecorded_last_sip(session):
    session.run_until("drink")
    session.run_next_step()
    session.advance_clock(60)
    session.record_samples(1.5, reason="checked")
    assert safety.has_alarm(session.visit)


def test_alcohol_after_stop_at_drink_applies_full_release_rule(session):
    session.run_until("drink")
    session.repository.stop_visit("P01", "by mistake")
    session.record_samples(0.15, 0.15, reason="checked")
    assert safety.get_release_refusal(session.visit).rule is Rule.NO_PAIR_UNDER_LEVEL


def test_undo_ending_reverts_early_departure(dosed_session):
    dosed_session.repository.record_early_departure("P01", "wrong row")
    undo_ending(dosed_session.repository, "P01", "they never left")
    assert dosed_session.visit.task.key == "block 1, reading"


def test_unit_correction_since_day_start_keeps_earlier_readings(dosed_session):
    dosed_session.record_samples(0.7, 0.7)
    dosed_session.repository.record_early_departure("P01", "collected")
    dosed_session.advance_clock(48 * 60)
    enrol_participant(dosed_session.repository, "P02")
    dosed_session.record_samples(0.01, subject="P02")
    correct_unit(
        dosed_session.repository,
        Breathalyser("%"),
        "it was switched",
        get_day_start_s(dosed_session.repository),
    )
    assert [dosed_session.repository.get_visit(subject).tests[-1].g_per_l for subject in ("P01", "P02")] == [
        0.7,
        0.1,
    ]


def test_import_sheet_checks_reading_against_dose(dosed_session, tmp_path):
    (tmp_path / "sheet.csv").write_text(
        f"subject,time,value\nP01,{datetime.fromtimestamp(dosed_session.now_s, UTC):%F %T},0.06\n"
    )
    with pytest.raises(InputError, match="too low for the drink"):
        import_sheet(dosed_session.study, tmp_path / "sheet.csv", ImportOptions())


def test_drink_cut_short_by_a_stop_is_not_served_again_after_an_undo(session):
    session.run_until("drink")
    session.run_next_step()
    session.repository.stop_visit("P01", "wrong row")
    undo_ending(session.repository, "P01", "wrong row")
    session.run_until()
    assert len(session.visit.drinks) == 1


def test_stop_cannot_be_undone_after_release(session):
    session.run_until("drink")
    session.repository.stop_visit("P01", "felt ill")
    session.run_until()
    with pytest.raises(InputError, match="has been released"):
        undo_ending(session.repository, "P01", "wrong row")
