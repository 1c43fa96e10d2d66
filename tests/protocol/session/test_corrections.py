"""A correction gets the same plausibility checks as a new value, and needs an `Override` of any warning."""

import pytest

from protocol.readings.breathalyser import Breathalyser
from protocol.session.breath_samples import SampleCorrection, correct_breath_sample, correct_unit
from protocol.session.enrolment import enrol_participant
from protocol.session.forms import (
    OVERRIDE_REASON,
    SHOWN_WARNING,
    ConfirmationRequiredError,
    FormField,
    format_clock_time,
    parse_clock_time,
    submit_with_override,
)
from protocol.session.runner import make_body_form
from telemetry.errors import InputError
from tests.protocol.session.test_runner import TWO_DRINKS

WOMAN = {"sex": "female", "age": "30", "height": "160", "weight": "52"}
ONE_TARGET = ("[0.25, 0.4, 0.55, 0.7, 0.85, 1.0, 1.15]", "[0.85]")


@pytest.mark.parametrize(
    "extra_answers",
    [{}, {OVERRIDE_REASON: "typed in advance"}, {OVERRIDE_REASON: "sure", SHOWN_WARNING: "another warning"}],
)
def test_body_correction_requires_override_of_its_own_warning(session, extra_answers):
    session.run_until("height")
    session.run_next_step(**WOMAN)
    form = make_body_form(session.repository, "P01", is_correction=True)
    answers = WOMAN | {"weight": "115", "reason": "weighed again"}
    with pytest.raises(ConfirmationRequiredError, match=r"body mass index of 45.*recorded before"):
        form.submit(answers | extra_answers)
    assert session.visit.body.weight_kg == 52
    submit_with_override(form, answers, "the scale is in kg")
    assert session.visit.find_last_entry("body corrected").text == "weighed again; the scale is in kg"


def test_identical_body_raises_warning_despite_many_later_enrolments(session):
    session.run_until("height")
    session.run_next_step(**WOMAN)
    for index in range(20):
        enrol_participant(session.repository, f"Q{index}")
    with pytest.raises(ConfirmationRequiredError, match="P01 has the very same figures"):
        make_body_form(session.repository, "Q19").submit(WOMAN)


def test_body_corrected_to_under_age_refuses_the_drink(session):
    session.run_until("drink")
    answers = {"sex": "male", "age": "17", "height": "180", "weight": "80", "reason": "saw their ID"}
    make_body_form(session.repository, "P01", is_correction=True).submit(answers)
    assert not session.visit.is_breath_test_due and not session.visit.is_dose_sheet_due
    with pytest.raises(InputError, match="younger than"):
        session.repository.start_drink("P01")


@pytest.mark.parametrize(
    ("correction", "warning"),
    [
        (SampleCorrection("0.06"), "too low for the drink"),
        (SampleCorrection(owner="P02"), "have been served nothing"),
    ],
)
def test_implausible_sample_correction_raises_warning(start_session, correction, warning):
    session = start_session(ONE_TARGET)
    enrol_participant(session.repository, "P02")
    session.run_until("practice", "P02")
    session.run_until("block 1, drive")
    before = session.repository.read_breath_samples("P01")
    with pytest.raises(ConfirmationRequiredError, match=warning):
        correct_breath_sample(session.repository, "P01", max(before), correction, "mistyped")
    assert session.repository.read_breath_samples("P01") == before


def test_voiding_stop_level_sample_warns_that_dosing_could_resume(start_session):
    session = start_session(*TWO_DRINKS)
    session.run_until("check")
    session.record_samples(1.3, reason="checked")
    with pytest.raises(ConfirmationRequiredError, match="another drink"):
        correct_breath_sample(
            session.repository,
            "P01",
            max(session.repository.read_breath_samples("P01")),
            SampleCorrection(is_void=True),
            "mistyped",
        )


def test_implausible_unit_correction_raises_warning(start_session):
    session = start_session(ONE_TARGET)
    session.run_until("block 2")
    with pytest.raises(ConfirmationRequiredError, match="P01's readings would not fit"):
        correct_unit(session.repository, Breathalyser("mg/100ml"), "it was set wrongly")
    assert session.visit.tests[-1].g_per_l > 0.4


@pytest.mark.parametrize(("text", "expected"), [("2:05", "14:05"), ("14:05", "14:05"), ("2:05 am", "02:05")])
def test_parse_clock_time_resolves_12_hour_time_to_nearest(session, text, expected):
    near_s = parse_clock_time("14:30", session.now_s, FormField("time", "Time"))
    assert format_clock_time(parse_clock_time(text, near_s, FormField("time", "Time"))) == expected
