from collections import Counter
from itertools import pairwise

import pytest

from protocol.catalog import load_protocol
from protocol.design.allocation import allocate_participant
from protocol.session import enrolment, safety
from protocol.session.audit import audit_study
from protocol.session.blinding import authorize_access, is_blind_active, unblind_participant
from protocol.session.refusals import Rule
from protocol.session.withdrawal import withdraw_participant
from telemetry.errors import InputError
from telemetry.study import event_log
from telemetry.study.answers import read_answers
from telemetry.study.labelled_laps import read_labelled_laps
from tracks.errors import DefinitionError

WEEK_MIN = 7 * 24 * 60


@pytest.fixture
def screened_session(start_session):
    session = start_session(("subjects = 24", "subjects = 1"), name="crossover")
    session.run_until()
    return session


def run_visit(session, number, subject="P01"):
    session.advance_clock(WEEK_MIN)
    enrolment.start_visit(session.repository, subject, number)
    session.run_until(subject=subject)


def test_crossover_allocation_balances_sequences_and_predecessors():
    plan = load_protocol("crossover").plan
    for seed in range(5):
        orders = [allocate_participant(plan, seed, position).sequence for position in range(12)]
        assert len(set(orders[:6])) == len(set(orders[6:])) == 6
        assert set(Counter(pair for order in orders for pair in pairwise(order)).values()) == {4}


def test_crossover_visits_have_separate_treatments_labels_and_baselines(screened_session):
    for number in (2, 3, 4):
        run_visit(screened_session, number)
    assert audit_study(screened_session.study) == [] and not is_blind_active(screened_session.study)
    authorize_access(screened_session.study, "A test", None)
    tests = [
        labelled_lap
        for labelled_lap in read_labelled_laps(screened_session.study)
        if labelled_lap.lap.info.role == "test"
    ]
    assert [labelled_lap.treatment for labelled_lap in tests[::4]] == list(
        screened_session.visit.allocation.sequence
    )
    for labelled_lap in tests:
        assert (labelled_lap.labels["bac"] == 0) == labelled_lap.is_placebo
        (baseline,) = labelled_lap.context.baseline.select_laps(labelled_lap.lap.info)[-1:]
        assert 0 < labelled_lap.lap.info.number - baseline.info.number <= 5
    assert [entry.step for entry in event_log.read_entries(screened_session.study, "P01")].count(
        "consent"
    ) == 1


def test_start_visit_enforces_washout_in_calendar_days(screened_session):
    run_visit(screened_session, 2)
    screened_session.advance_clock(WEEK_MIN - 24 * 60)
    with pytest.raises(InputError, match="in washout"):
        enrolment.start_visit(screened_session.repository, "P01", 3)
    screened_session.advance_clock(20 * 60)
    enrolment.start_visit(screened_session.repository, "P01", 3)
    assert not screened_session.visit.tests and "eligibility" in str(
        safety.get_dose_refusal(screened_session.visit)
    )


def test_start_visit_is_refused_during_visit_or_after_failed_screening(start_session):
    session = start_session(name="crossover")
    with pytest.raises(InputError, match="not over"):
        enrolment.start_visit(session.repository, "P01", 2)
    session.run_next_step(passed="no")
    with pytest.raises(InputError, match="not due"):
        enrolment.start_visit(session.repository, "P01", 2)


def test_missed_visit_keeps_later_treatments(screened_session):
    enrolment.record_missed_visit(screened_session.repository, "P01", "abroad")
    run_visit(screened_session, 3)
    assert screened_session.visit.treatment.name == screened_session.visit.allocation.sequence[1]


def test_repeated_visit_keeps_treatment_and_excludes_first_attempt(screened_session):
    run_visit(screened_session, 2)
    screened_session.advance_clock(WEEK_MIN)
    enrolment.start_visit(screened_session.repository, "P01", 2, "the wheel failed")
    screened_session.run_until()
    authorize_access(screened_session.study, "A test", "to assert")
    laps = [
        labelled_lap for labelled_lap in read_labelled_laps(screened_session.study) if labelled_lap.visit == 2
    ]
    assert [labelled_lap.is_set_aside for labelled_lap in laps] == [True] * 6 + [False] * 6
    assert len({labelled_lap.treatment for labelled_lap in laps}) == 1


@pytest.mark.parametrize("is_erased", [False, True])
def test_replacement_takes_vacant_sequence(screened_session, is_erased):
    order = screened_session.visit.allocation.sequence
    if is_erased:
        withdraw_participant(screened_session.study, "P01", screened_session.now_s)
    else:
        enrolment.record_dropout(screened_session.repository, "P01", "moved away")
    (vacancy,) = enrolment.find_vacancies(screened_session.repository)
    enrolment.enrol_participant(screened_session.repository, "P02", vacancy)
    enrolment.enrol_participant(screened_session.repository, "P03")
    assert screened_session.repository.get_visit("P02").allocation.sequence == order
    assert screened_session.repository.get_visit(
        "P03"
    ).allocation.position == 1 and not enrolment.find_vacancies(screened_session.repository)


def test_hold_is_equally_long_for_placebo_visit(screened_session):
    lengths_min = []
    for number in (2, 3, 4):
        run_visit(screened_session, number)
        lengths_min.append((screened_session.now_s - screened_session.visit.drinks[0].last_sip_s) / 60)
    assert min(lengths_min) >= 330 and max(lengths_min) - min(lengths_min) < 2


def test_wheel_answers_and_both_guesses_are_stored(screened_session):
    run_visit(screened_session, 2)
    assert {question.is_line for question in screened_session.questions} == {False, True}
    authorize_access(screened_session.study, "A test", "to assert")
    answers = {(answer.questionnaire, answer.item) for answer in read_answers(screened_session.study, "P01")}
    assert {("guess", "participant"), ("guess", "experimenter"), ("intoxication", "1")} <= answers
    assert ("intoxication", "total") not in answers


def test_rating_labels_nearby_laps_and_external_test_is_stored(start_session):
    steps = (
        '[[steps]]\nname = "kss"\ndo = "ask"\nquestionnaire = "sleepiness"\nlabel = "sleepy"\n'
        '[[steps]]\nname = "balance"\ndo = "outside"\nresults = ["sway_mm"]\n[[steps]]\nname = "drive"'
    )
    session = start_session(('[[steps]]\nname = "drive"', steps), name="style")
    session.answers = {"1": "7", "0": "12,5"}
    session.run_until()
    labels = [labelled_lap.labels.get("sleepy") for labelled_lap in read_labelled_laps(session.study)]
    assert labels[:5] == [7] * 5 and labels[-1] is None
    assert read_answers(session.study, "P01")[-1][2:] == ("balance", "sway_mm", 12.5)


def test_participant_screen_uses_protocol_language(start_session):
    session = start_session(("washout_days", 'language = "FR"\nwashout_days'), name="crossover")
    session.run_until()
    assert "Merci" in session.messages[-1] and session.questions[0].item == "Inconfort général"


@pytest.mark.parametrize(
    ("change", "expected_message"),
    [
        (("times = 3", "times = 2"), "3 treatments need as many visits"),
        (("must_be_zero = true", ""), "visit 'test 1': a breath step with must_be_zero"),
        (('do = "consent"', 'do = "eligibility"'), "consent"),
        (("[dosing]", '[[arms]]\nname = "a"\n[dosing]'), "either arms"),
        (('["road-tracking"]', '["skyline"]'), "cannot be used for a timed drive"),
        (("washout_days", 'language = "de"\nwashout_days'), "no language 'de'"),
    ],
)
def test_load_protocol_rejects_invalid_crossover(edit_protocol, change, expected_message):
    with pytest.raises(DefinitionError, match=expected_message):
        edit_protocol(change, name="crossover")


def test_sickness_at_screening_is_stored_and_creates_vacancy(start_session):
    session = start_session(name="crossover")
    session.run_until("sickness")
    session.run_next_step(how="typed", **{str(item): "3" for item in range(1, 17)})
    authorize_access(session.study, "A test", "to assert")
    assert session.visit.find_last_entry("stopped") and len(read_answers(session.study, "P01")) == 20
    assert enrolment.get_next_appointment(
        session.repository, session.visit
    ) is None and enrolment.find_vacancies(session.repository) == {"P01": 0}


def test_visit_stopped_before_drink_is_due_again(screened_session):
    enrolment.start_visit(screened_session.repository, "P01", 2)
    screened_session.run_next_step(passed="no")
    screened_session.run_until()
    assert enrolment.get_next_appointment(screened_session.repository, screened_session.visit).visit == 2


def test_blind_stays_active_while_allocation_is_vacant(screened_session):
    enrolment.record_dropout(screened_session.repository, "P01", "moved away")
    assert is_blind_active(screened_session.study)


def test_start_drink_requires_dispenser_dose_sheet(screened_session):
    enrolment.start_visit(screened_session.repository, "P01", 2)
    while screened_session.visit.task.key != "drink":
        screened_session.run_next_step()
    with pytest.raises(InputError, match="not opened their dose sheet"):
        screened_session.repository.start_drink("P01")


@pytest.mark.parametrize("number", [2, 3, 4])
def test_stop_keeps_the_common_hold_until_an_unblinding(screened_session, number):
    for _ in range(2, number):
        enrolment.record_missed_visit(screened_session.repository, "P01", "abroad")
    enrolment.start_visit(screened_session.repository, "P01", number)
    screened_session.run_until("block 2")
    screened_session.repository.stop_visit("P01", "by mistake")
    assert safety.get_release_refusal(screened_session.visit).rule is Rule.IN_HOLD
    unblind_participant(screened_session.repository, "P01", "felt ill")
    assert safety.get_hold_end_s(screened_session.visit) == 0
