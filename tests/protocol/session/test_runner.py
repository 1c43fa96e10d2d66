import stat

import pytest

from protocol.session.breath_samples import SampleCorrection, correct_breath_sample
from protocol.session.dose_sheet import show_dose_sheet
from protocol.session.enrolment import enrol_participant
from protocol.session.forms import ConfirmationRequiredError
from protocol.session.withdrawal import withdraw_participant
from telemetry.errors import InputError
from telemetry.study.labels import LabelIndex
from telemetry.study.readings import read_breath_samples

TWO_DRINKS = (
    ('do = "drink"', 'do = "drink"\nshare = 0.5'),
    (
        '[[steps]]\nname = "block"',
        '[[steps]]\nname = "check"\ndo = "breath"\n[[steps]]\nname = "top up"\ndo = "drink"\nshare = 0.5\n'
        '[[steps]]\nname = "block"',
    ),
)


@pytest.mark.parametrize(
    ("subject", "expected_message"),
    [("../x", "cannot be a subject ID"), ("Ann Smith", "pseudonym"), ("p01", "has P01"), ("P01", "has P01")],
)
def test_enrol_rejects_unsafe_and_duplicate_ids(session, subject, expected_message):
    with pytest.raises(InputError, match=expected_message):
        enrol_participant(session.repository, subject)
    assert session.study.list_subjects() == ["P01"]


def test_study_directory_is_private_to_owner(study):
    assert stat.S_IMODE(study.path.stat().st_mode) == 0o700


@pytest.mark.parametrize("key", ["consent", "eligibility", "height and weight", "zero reading", "release"])
def test_skip_rejects_safeguard_steps(session, key):
    session.run_until(key)
    with pytest.raises(InputError, match="cannot be skipped"):
        session.repository.skip_task("P01", key, "in a hurry")


def test_dose_is_refused_without_consent(session):
    session.run_next_step(passed="No")
    assert session.visit.task.key == "release"
    for attempt in (
        session.repository.start_drink,
        lambda subject: show_dose_sheet(session.repository, subject),
    ):
        with pytest.raises(InputError, match="has ended"):
            attempt("P01")


def test_nonzero_reading_blocks_zero_step_until_corrected(session):
    session.run_until("zero reading")
    session.record_samples(0.03, 0)
    assert session.visit.task.key == "zero reading"
    correct_breath_sample(session.repository, "P01", 1, SampleCorrection("0"), "mistyped")
    assert session.visit.task.key == "practice: skyline"
    assert session.study.db.execute("SELECT typed, reason FROM readings") == [
        ("0.03", ""),
        ("0", ""),
        ("0", "mistyped"),
    ]


def test_start_drink_rejects_later_nonzero_reading(session):
    session.run_until("drink")
    session.record_samples(0.1, 0.1)
    with pytest.raises(InputError, match="not zero"):
        session.repository.start_drink("P01")


def test_wait_step_starts_at_last_sip(session):
    session.run_until("absorb")
    session.advance_clock(19.9)
    assert session.visit.timer_s == session.visit.drinks[0].last_sip_s + 20 * 60
    session.advance_clock(0.2)
    assert session.visit.task.key == "block 1, reading"


def test_repeat_blocks_are_spaced_from_start_to_start(session):
    session.run_until("wait for block 2")
    assert session.visit.timer_s == session.visit.outcomes["block 1, reading"].time_s + 17 * 60


def test_drive_after_long_wait_requires_fresh_reading(session):
    session.run_until("block 1, drive")
    session.advance_clock(12)
    session.run_next_step(value="0.7")
    assert [form.topic for form in session.forms[-3:]] == ["blow", "blow", "seat"]
    assert LabelIndex(session.study).get_labels(list(session.study.iter_laps())[-1]) == {"bac": 0.7}


def test_breath_test_with_disagreeing_samples_requires_third(session):
    session.run_until("block 1, reading")
    session.record_samples(0.5, 0.6)
    assert session.visit.task.key == "block 1, reading"
    session.run_next_step(value="0,52")
    assert "differ by more than 0.05" in session.forms[-1].text
    assert session.visit.tests[-1].g_per_l == pytest.approx(0.51)
    assert session.visit.task.track


@pytest.mark.parametrize(
    ("key", "value", "expected_warning"),
    [
        ("absorb", 0.4, "mouth alcohol"),
        ("block 1", 4.5, "decimal point"),
        ("sober", 0.9, "faster than a body"),
    ],
)
def test_implausible_reading_is_stored_only_with_reason(session, key, value, expected_warning):
    session.run_until(key)
    before = len(read_breath_samples(session.study, "P01"))
    with pytest.raises(ConfirmationRequiredError, match=expected_warning):
        session.record_samples(value)
    session.record_samples(value, reason="checked")
    assert [sample.reason for sample in read_breath_samples(session.study, "P01").values()][before:] == [
        "checked"
    ]


@pytest.mark.parametrize(("value", "expected_key"), [(0.5, "top up"), (1.2, "block 1, reading")])
def test_stop_level_reading_ends_dosing(start_session, value, expected_key):
    session = start_session(*TWO_DRINKS)
    session.run_until("check")
    session.record_samples(value, value, reason="checked")
    assert session.visit.task.key == expected_key


def test_second_drink_requires_reading_since_first(start_session):
    session = start_session(*TWO_DRINKS)
    session.run_until("check")
    session.repository.skip_task("P01", "check", "flat battery")
    with pytest.raises(InputError, match="no breath test since"):
        session.repository.start_drink("P01")


def test_repeat_rejects_drink_step(session):
    session.run_until("absorb")
    with pytest.raises(InputError, match="never served twice"):
        session.repository.repeat_task("P01", "drink", "spilt")


def test_repeated_lap_is_kept_but_not_labelled(session):
    session.run_until("sober: snowmountain")
    session.repository.repeat_task("P01", "sober: skyline", "sneezed")
    session.run_until("drink")
    labels = LabelIndex(session.study)
    assert [labels.get_labels(lap) for lap in session.study.iter_laps()][2:] == [{}, {"bac": 0}, {"bac": 0}]


@pytest.mark.parametrize(
    ("lap_times_s", "expected_lap_count"), [([80, 79], 2), ([80, 70, 69], 3), ([90, 80, 70, 60], 4)]
)
def test_practice_continues_until_plateau(start_session, lap_times_s, expected_lap_count):
    session = start_session(
        ('tracks = ["skyline", "snowmountain"]', 'tracks = ["skyline"]\nlaps = 2\nmax_laps = 4')
    )
    session.lap_times_s = lap_times_s
    session.run_until("sober")
    assert len(session.study.list_lap_paths()) == expected_lap_count


def test_sickness_above_limit_stops_visit(start_session):
    session = start_session(name="controlled")
    session.run_until("sickness before")
    session.run_next_step(**{str(item): "2" for item in range(1, 17)})
    assert [task.key for task in session.visit.schedule_position.remaining] == ["release"]


def test_user_defined_scale_is_validated_and_has_no_implicit_total(start_session):
    scale = (
        '[questionnaires.mood]\ntitle = "Mood"\nitems = ["Calm", "Glad"]\nlowest = 0\nhighest = 4\n[dosing]'
    )
    session = start_session(
        ("[dosing]", scale), ('do = "wait"\nminutes = 20', 'do = "ask"\nquestionnaire = "mood"')
    )
    session.run_until("absorb")
    with pytest.raises(InputError, match="Glad: type a whole number from 0 to 4"):
        session.run_next_step(**{"2": "5"})
    session.run_next_step(**{"2": "4"})
    assert dict(session.study.db.execute("SELECT item, value FROM answers")) == {"1": 1, "2": 4}


@pytest.mark.parametrize(
    ("tests", "expected_refusal"),
    [
        ([(60, 0.19)], "two breath tests"),
        ([(60, 0.19), (1, 0.18)], "10 min apart"),
        ([(60, 0.25), (15, 0.19)], "two breath tests"),
        ([(60, 0.19), (15, 0.25), (15, 0.18)], "two breath tests"),
        ([(60, 0.12), (15, 0.18)], "rising"),
        ([(60, 0.12), (15, 0.18), (1, 0.18)], "rising"),
        ([(21, 0.15), (11, 0.15)], "rising"),
        ([(60, 0.19), (15, 0.16)], None),
    ],
)
def test_release_requires_two_low_readings_that_are_not_rising(start_session, tests, expected_refusal):
    session = start_session(
        ("[0.25, 0.4, 0.55, 0.7, 0.85, 1.0, 1.15]", "[0.15]\n[reasons]\ntarget_g_per_l = 'low dose'")
    )
    session.run_until("absorb")
    session.repository.stop_visit("P01", "felt ill")
    for minutes, value in tests:
        session.advance_clock(minutes)
        session.record_samples(value, value)
    if expected_refusal:
        with pytest.raises(InputError, match=expected_refusal):
            session.repository.release_participant("P01")
    else:
        session.repository.release_participant("P01")
    assert (session.visit.task is None) == (expected_refusal is None)


def test_release_is_refused_on_estimate_alone(session):
    session.run_until("absorb")
    session.repository.stop_visit("P01", "felt ill")
    session.advance_clock(60)
    session.record_samples(0.5, 0.5)
    assert session.visit.estimate_time_at_level_s(0.2) == pytest.approx(
        session.visit.tests[-1].time_s + 2 * 3600
    )
    session.advance_clock(600)
    with pytest.raises(InputError, match="cannot be released"):
        session.repository.release_participant("P01")
    session.repository.record_early_departure("P01", "took a taxi")
    assert session.visit.task is None


def test_placebo_visit_shows_same_text_as_alcohol_visit(start_session):
    session, texts_by_arm = start_session(name="controlled"), {}
    for subject in ("P02", "P03", "P04"):
        enrol_participant(session.repository, subject)
    for subject in session.repository.list_subjects():
        session.forms, session.messages = [], []
        session.run_until(subject=subject)
        texts = [form.text for form in session.forms] + session.messages
        texts_by_arm[session.repository.get_visit(subject).allocation.arm] = sorted(
            text.replace(subject, "") for text in texts
        )
    assert texts_by_arm["placebo"] == texts_by_arm["alcohol"]


@pytest.mark.parametrize("visible_values", [[], ["reading", "arm"]])
def test_participant_screen_shows_only_permitted_values(start_session, visible_values):
    session = start_session(("[dosing]", f"[blinding]\nparticipant_sees = {visible_values}\n[dosing]"))
    session.run_until("absorb")
    shown = " ".join(session.messages)
    assert ("Your reading is 0 g/l" in shown) == ("alcohol group" in shown) == bool(visible_values)


def test_dose_sheet_is_logged(session):
    session.run_until("practice")
    assert f"{session.visit.dose.ethanol_g:.1f} g of ethanol" in show_dose_sheet(session.repository, "P01")
    assert session.visit.find_last_entry("dose sheet shown")


def test_withdrawal_erases_all_bytes_and_returns_trained_models(session):
    enrol_participant(session.repository, "Zq77")
    session.run_until(subject="Zq77")
    session.repository.add_log_entry("Zq77", "note", text="a private remark " * 500)
    session.study.get_lap_path("Zq77", 99).with_suffix(".journal").write_text("Zq77")
    session.run_until("drink")
    session.study.add_setting("model", {"path": "both.net", "subjects": ["P01", "Zq77"]})
    session.study.add_setting("model", {"path": "other.net", "subjects": ["P01"]})
    assert withdraw_participant(session.study, "Zq77", session.now_s) == ["both.net"]
    for path in session.study.path.rglob("*"):
        content = path.name.encode() + (path.read_bytes() if path.is_file() else b"")
        assert b"Zq77" not in content and b"private remark" not in content
    enrol_participant(session.repository, "P03")
    assert (len(session.study.list_lap_paths()), session.repository.get_visit("P03").allocation.position) == (
        4,
        2,
    )
