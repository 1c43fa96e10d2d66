"""The refusal that each rule returns on each side of each threshold. Times count from the visit's start."""

from dataclasses import replace
from datetime import UTC, date, datetime

import pytest

from protocol.catalog import ProtocolVersion
from protocol.design.allocation import Allocation
from protocol.design.dosing import BLOOD_WATER_FRACTION, Body
from protocol.design.schedule import build_schedule
from protocol.design.schema import ProtocolDefinition
from protocol.readings.expected_bac import UPPER_BOUND_KINETICS, ExpectedBac
from protocol.session import safety
from protocol.session.refusals import Rule
from protocol.session.visit import Visit
from telemetry.study.event_log import LogEntry
from telemetry.study.readings import BreathTest, Drink, average_closest_samples

MINUTE, HOUR, DAY = 60, 3600, 86400
START_S = datetime(2027, 3, 10, tzinfo=UTC).timestamp()
BODY = Body("male", 30, 180, 80)
STEPS = [
    {"name": "consent", "do": "consent"},
    {"name": "eligibility", "do": "eligibility"},
    {"name": "weigh", "do": "weigh"},
    {"name": "zero", "do": "breath", "must_be_zero": True},
    {"name": "extra test", "do": "breath"},
    {"name": "drive", "do": "drive", "tracks": ["skyline"]},
    {"name": "drink", "do": "drink", "share": 0.5},
    {"name": "check", "do": "breath"},
    {"name": "top up", "do": "drink", "share": 0.5},
    {"name": "after", "do": "breath"},
    {"name": "release", "do": "release"},
]
INTAKE = ("consent", "eligibility", "weigh", "zero")
ONE_DRINK, BOTH_DRINKS = (*INTAKE, "drink"), (*INTAKE, "drink", "top up")
SIP_S = HOUR  # the last sip of every drink below


def make_test(time_s, *samples, is_imported=False):
    """Return a breath test. One value gives two equal samples, and None omits the second sample."""
    samples = samples * 2 if len(samples) == 1 else tuple(sample for sample in samples if sample is not None)
    return BreathTest(int(time_s), START_S + time_s, average_closest_samples(samples), samples, is_imported)


def make_drink(g_per_l=None, last_sip_s=SIP_S):
    """`g_per_l` is the BAC if absorbed instantly. None is an unknown amount, which no rule can use."""
    ethanol_g = g_per_l and g_per_l * BODY.water_l / BLOOD_WATER_FRACTION
    return Drink(START_S + SIP_S - 10 * MINUTE, last_sip_s and START_S + last_sip_s, ethanol_g)


def make_entry(time_s, kind, step="", **detail):
    return LogEntry(START_S + time_s, kind, step, "", detail)


def make_visit(
    now_s,
    *,
    done=INTAKE,
    tests=(),
    drinks=(),
    entries=(),
    body=BODY,
    restarted_s=None,
    previous=None,
    **fields,
):
    steps = fields.pop("steps", STEPS)
    arms = [{"name": "all", "targets_g_per_l": [0.8]}] if steps is STEPS else [{"name": "all"}]
    plan = ProtocolDefinition(name="test", arms=arms, steps=steps, **fields)
    version = ProtocolVersion(plan, "", {})
    allocation = Allocation(0, "all", False, 0.8 * (steps is STEPS), 0)
    log = [make_entry(0, "enrolled"), *(make_entry(0, "done", step) for step in done), *entries]
    log += [make_entry(0, "body corrected", body=body._asdict())] if body else []
    tasks = build_schedule(plan.calendar[0], allocation, 0)
    restarted_s = restarted_s and START_S + restarted_s
    return Visit(
        "P01",
        START_S + now_s,
        UTC,
        version,
        version,
        allocation,
        1,
        tasks,
        previous,
        log,
        list(tests),
        list(drinks),
        restarted_s,
    )


def get_rule(refusal):
    return refusal and refusal.rule


def patch_meter_scale(monkeypatch, scale):
    monkeypatch.setattr(ExpectedBac, "estimate_min_scale", lambda *_: scale)


@pytest.mark.parametrize(
    ("weight_kg", "has_warning"), [(65.9, True), (66, False), (140, False), (140.1, True)]
)
def test_body_mass_index_outside_range_raises_warning(weight_kg, has_warning):
    assert bool(safety.get_body_warnings(Body("male", 30, 200, weight_kg), None)) == has_warning


def test_body_warnings_name_the_values():
    assert safety.get_body_warnings(Body("female", 30, 160, 115), Body("female", 30, 160, 52)) == [
        "115 kg at 160 cm is a body mass index of 45. "
        "If the scale shows pounds or stones, name the unit, as in 115 lb.",
        "They were recorded before as female, 30 years, 160 cm, 52 kg. Is it the right person?",
    ]


@pytest.mark.parametrize(
    ("change", "has_warning"),
    [
        *(({"weight_kg": value}, False) for value in (72, 80, 88)),
        *(({"weight_kg": value}, True) for value in (71.9, 88.1)),
        *(({"height_cm": value}, False) for value in (175, 185)),
        *(({"height_cm": value}, True) for value in (174.9, 185.1)),
        ({"sex": "female"}, True),
    ],
)
def test_body_differing_from_record_raises_warning(change, has_warning):
    assert bool(safety.get_body_warnings(BODY._replace(**change), BODY)) == has_warning


@pytest.mark.parametrize(
    ("test", "last_sip_s", "is_found"),
    [
        (make_test(2 * HOUR, 0.99), SIP_S, False),
        (make_test(2 * HOUR, 1.0), SIP_S, True),
        (make_test(2 * HOUR, 0.97, 1.01), SIP_S, False),
        (make_test(2 * HOUR, 0.5, 1.0), SIP_S, True),
        (make_test(2 * HOUR, 0.5, 1.0, 0.5), SIP_S, False),
        (make_test(SIP_S + 20 * MINUTE - 1, 1.5), SIP_S, False),
        (make_test(SIP_S + 20 * MINUTE, 1.5), SIP_S, True),
        (make_test(SIP_S + 25 * MINUTE - 1, 1.5), None, False),
        (make_test(SIP_S + 25 * MINUTE, 1.5), None, True),
    ],
)
def test_stop_level_counts_each_test_free_of_mouth_alcohol(test, last_sip_s, is_found):
    visit = make_visit(3 * HOUR, tests=[test], drinks=[make_drink(last_sip_s=last_sip_s)])
    assert safety.find_stop_level_tests(visit) == [test] * is_found


@pytest.mark.parametrize(
    ("now_s", "g_per_l", "acknowledged", "expected"),
    [
        (HOUR, 0.49, None, False),
        (HOUR, 0.5, None, True),
        (HOUR + DAY - 1, 0.5, None, True),
        (HOUR + DAY, 0.5, None, False),
        (HOUR, 0.6, {"test": HOUR, "g_per_l": 0.6}, False),
        (HOUR, 0.61, {"test": HOUR, "g_per_l": 0.6}, True),
        (HOUR, 0.6, {"test": 1, "g_per_l": 0.9}, True),
    ],
)
def test_alarm_lasts_until_its_reading_is_acknowledged(now_s, g_per_l, acknowledged, expected):
    entries = [make_entry(HOUR, "alarm acknowledged", **acknowledged)] if acknowledged else []
    visit = make_visit(now_s, tests=[make_test(HOUR, g_per_l)], entries=entries)
    plan = visit.plan.model_copy(update={"safety": visit.safety.model_copy(update={"stop_g_per_l": 0.5})})
    assert safety.has_alarm(replace(visit, version=replace(visit.version, plan=plan))) == expected


CONFIRMED = [make_entry(2 * HOUR, "record confirmed")]


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        ({"restarted_s": None}, False),
        ({"restarted_s": None, "tests": [make_test(HOUR, 0.5)]}, False),
        ({"restarted_s": None, "done": INTAKE[:3]}, False),
        ({"restarted_s": None, "done": INTAKE[:3], "tests": [make_test(HOUR, 0.5)]}, True),
        ({}, True),
        ({"done": ONE_DRINK}, True),
        ({"done": BOTH_DRINKS}, False),
        ({"entries": CONFIRMED}, False),
        ({"entries": CONFIRMED, "restarted_s": 2 * HOUR + 1}, True),
        ({"entries": CONFIRMED, "tests": [make_test(3 * HOUR, 0.05)]}, False),
        ({"entries": CONFIRMED, "tests": [make_test(3 * HOUR, 0.051)]}, True),
        ({"entries": CONFIRMED, "tests": [make_test(2 * HOUR, 0.5)]}, False),
    ],
)
def test_record_check_is_needed_after_a_restart_while_a_drink_is_unserved(state, expected):
    assert safety.needs_record_check(make_visit(4 * HOUR, **{"restarted_s": 2 * HOUR} | state)) is expected


@pytest.mark.parametrize(("excess_g_per_l", "expected"), [(0.049, False), (0.051, True)])
def test_record_check_is_repeated_when_a_reading_exceeds_the_recorded_drink(excess_g_per_l, expected):
    drinks = [make_drink(0.5)]
    test = make_test(
        3 * HOUR,
        ExpectedBac(drinks, BODY).predict_g_per_l(START_S + 3 * HOUR, UPPER_BOUND_KINETICS) + excess_g_per_l,
    )
    visit = make_visit(
        4 * HOUR, done=ONE_DRINK, drinks=drinks, tests=[test], entries=CONFIRMED, restarted_s=HOUR
    )
    assert safety.needs_record_check(visit) is expected


def make_previous_visit(days_ago):
    return make_visit(0, done=BOTH_DRINKS, drinks=[Drink(*[START_S - days_ago * DAY] * 2, 10.0)])


def test_washout_runs_from_the_last_visit_with_a_drink():
    assert safety.get_washout_end(make_visit(0), 7) == date.min
    assert safety.get_washout_end(make_visit(0, previous=make_previous_visit(2)), 7) == date(2027, 3, 15)


@pytest.mark.parametrize(
    ("now_s", "state", "expected"),
    [
        (0, {}, None),
        (0, {"done": INTAKE[:3]}, None),
        (0, {"entries": [make_entry(0, "stopped")]}, Rule.VISIT_ENDED),
        (0, {"dosing": {"peak_after_min": 600}}, Rule.FORBIDDEN_SETTING),
        (HOUR, {"restarted_s": 1}, Rule.RECORD_UNCONFIRMED),
        (2 * HOUR, {"drinks": [make_drink()]}, Rule.UNMATCHED_DRINK),
        (0, {"done": INTAKE[1:]}, Rule.NO_CONSENT),
        (0, {"done": ["consent"]}, Rule.STEP_NOT_PASSED),
        (
            0,
            {"done": ["consent"], "entries": [make_entry(0, "skipped", "eligibility")]},
            Rule.STEP_NOT_PASSED,
        ),
        (18 * HOUR, {}, None),
        (18 * HOUR + 1, {}, Rule.ELIGIBILITY_EXPIRED),
        (19 * HOUR, {"entries": [make_entry(HOUR, "done", "eligibility")]}, None),
        (0, {"body": None}, Rule.NOT_WEIGHED),
        (0, {"safety": {"min_age": 30}}, None),
        (0, {"safety": {"min_age": 31}}, Rule.UNDER_AGE),
        (0, {"previous": make_previous_visit(7), "washout_days": 7}, None),
        (0, {"previous": make_previous_visit(6), "washout_days": 7}, Rule.IN_WASHOUT),
        (HOUR, {"tests": [make_test(HOUR, 1.0)]}, Rule.STOP_LEVEL),
    ],
)
def test_dose_sheet_refusal_names_its_rule(now_s, state, expected):
    assert get_rule(safety.get_dose_sheet_refusal(make_visit(now_s, **state))) is expected


@pytest.mark.parametrize(
    ("has_dispenser", "sheet", "expected"),
    [
        (False, None, None),
        (True, None, Rule.NO_DOSE_SHEET),
        (True, {"from": make_visit(0).dose_inputs}, None),
        (False, {"from": make_visit(0, dosing={"spirit_percent": 95}).dose_inputs}, Rule.DOSE_SHEET_OUTDATED),
        (False, {}, Rule.DOSE_SHEET_OUTDATED),
    ],
)
def test_mixing_refusal_names_its_rule(has_dispenser, sheet, expected):
    entries = [] if sheet is None else [make_entry(0, "dose sheet shown", **sheet)]
    visit = make_visit(0, entries=entries, blinding={"dispenser": has_dispenser})
    assert get_rule(safety.get_mixing_refusal(visit)) is expected


ZERO = make_test(HOUR, 0)
SKIPPED_DRINK = [make_entry(HOUR, "skipped", "drink")]


@pytest.mark.parametrize(
    ("now_s", "state", "expected"),
    [
        (HOUR, {}, None),
        (HOUR, {"body": None}, Rule.NOT_WEIGHED),
        (HOUR, {"done": INTAKE[:3]}, Rule.STEP_NOT_PASSED),
        (HOUR, {"tests": []}, Rule.NO_TEST),
        (HOUR, {"tests": [make_test(HOUR, 0, is_imported=True)]}, Rule.NO_TEST),
        (HOUR, {"entries": SKIPPED_DRINK}, None),
        (HOUR, {"entries": SKIPPED_DRINK, "tests": [make_test(HOUR - 1, 0)]}, Rule.NO_TEST_SINCE_DRINK),
        (2 * HOUR, {"entries": CONFIRMED, "restarted_s": HOUR}, None),
        (2 * HOUR, {"entries": CONFIRMED, "restarted_s": HOUR + 1}, Rule.NO_TEST_SINCE_RESTART),
        (HOUR, {"tests": [make_test(1, 0), make_test(2, 0), make_test(HOUR, 0.01)]}, Rule.NOT_ZERO),
        (HOUR, {"tests": [make_test(1, 0.01), ZERO]}, None),
        (2 * HOUR, {"tests": [ZERO, make_test(HOUR + 1, 0.01, is_imported=True)]}, Rule.NOT_ZERO),
        (2 * HOUR, {}, None),
        (2 * HOUR + 1, {}, Rule.ZERO_EXPIRED),
    ],
)
def test_first_dose_refusal_names_its_rule(now_s, state, expected):
    assert get_rule(safety.get_dose_refusal(make_visit(now_s, **{"tests": [ZERO]} | state))) is expected


TESTED_S = SIP_S + HOUR
HALF_DOSED = make_test(TESTED_S, 0.5)


@pytest.mark.parametrize(
    ("age_s", "tests", "scale", "expected"),
    [
        (0, [HALF_DOSED], 1, None),
        (0, [make_test(1, 0), make_test(2, 0), HALF_DOSED], 1, None),
        (0, [make_test(1, 0)], 1, Rule.NO_TEST_SINCE_DRINK),
        (1, [HALF_DOSED, make_test(TESTED_S + 1, 0.5, None)], 1, Rule.LAST_TEST_UNUSABLE),
        (1, [HALF_DOSED, make_test(TESTED_S + 1, 0.5, is_imported=True)], 1, Rule.LAST_TEST_UNUSABLE),
        (30 * MINUTE, [HALF_DOSED], 1, None),
        (30 * MINUTE + 1, [HALF_DOSED], 1, Rule.TEST_EXPIRED),
        (0, [HALF_DOSED], 0.501, None),
        (0, [HALF_DOSED], 0.5, Rule.METER_READS_LOW),
    ],
)
def test_further_dose_refusal_names_its_rule(monkeypatch, age_s, tests, scale, expected):
    patch_meter_scale(monkeypatch, scale)
    visit = make_visit(TESTED_S + age_s, done=ONE_DRINK, drinks=[make_drink(0.5)], tests=tests)
    assert get_rule(safety.get_dose_refusal(visit)) is expected


def make_dosed_visit(tests, age_s=0, **state):
    """`tests` holds (minutes after the last sip, g/l) pairs or tests. `age_s` is the age of the last."""
    tests = [
        test if isinstance(test, BreathTest) else make_test(SIP_S + MINUTE * test[0], test[1])
        for test in tests
    ]
    state = {"done": BOTH_DRINKS, "drinks": [make_drink()]} | state
    return make_visit(tests[-1].time_s - START_S + age_s, tests=tests, **state)


LOW_PAIR = [(110, 0.2), (120, 0.2)]
PAIR_END_S = SIP_S + 120 * MINUTE


@pytest.mark.parametrize(
    ("tests", "state", "expected"),
    [
        (LOW_PAIR, {}, None),
        (LOW_PAIR, {"safety": {"release_g_per_l": 0.8}}, Rule.FORBIDDEN_SETTING),
        (LOW_PAIR, {"safety": {"release_gap_min": 0.1}}, Rule.FORBIDDEN_SETTING),
        (LOW_PAIR, {"breath": {"mouth_alcohol_min": 0}}, Rule.FORBIDDEN_SETTING),
        (LOW_PAIR, {"breath": {"agree_within_g_per_l": 0.5}}, Rule.FORBIDDEN_SETTING),
        (LOW_PAIR, {"dosing": {"peak_after_min": 600}}, None),
        (LOW_PAIR, {"done": ONE_DRINK, "restarted_s": 1}, Rule.RECORD_UNCONFIRMED),
        (LOW_PAIR, {"blinding": {"hold_min": 120}}, None),
        (LOW_PAIR, {"blinding": {"hold_min": 120.02}}, Rule.IN_HOLD),
        ([(120, 0.2)], {}, Rule.NO_PAIR_UNDER_LEVEL),
        ([(110, 0.201), (120, 0.2)], {}, Rule.NO_PAIR_UNDER_LEVEL),
        ([(110.02, 0.2), (120, 0.2)], {}, Rule.NO_PAIR_UNDER_LEVEL),
        ([(100, 0.2), (110, 0.201), (120, 0.2)], {}, Rule.NO_PAIR_UNDER_LEVEL),
        ([(-50, 0), (120, 0)], {}, Rule.NO_PAIR_UNDER_LEVEL),
        ([(19, 0.2), (120, 0.2)], {}, Rule.NO_PAIR_UNDER_LEVEL),
        ([make_test(2 * HOUR, 0.2, is_imported=True), (120, 0.2)], {}, Rule.NO_PAIR_UNDER_LEVEL),
        ([(0, 0), (120, 0)], {"drinks": [], "entries": SKIPPED_DRINK}, None),
        ([*LOW_PAIR, make_test(PAIR_END_S + 1, 0.1, None)], {}, Rule.LAST_TEST_UNUSABLE),
        ([(110, 0.19), (120, 0.191)], {}, Rule.MAY_BE_RISING),
        ([(90, 0.1), (100, 0.1), (110, 0.19), (120, 0.15)], {}, None),
        ([(90, 0.2), (100, 0.2), (110, 0.1), (120, 0.15)], {}, Rule.MAY_BE_RISING),
        ([(30, 0.1), (45, 0.1)], {}, None),
        ([(30, 0.1), (44.99, 0.1)], {}, Rule.MAY_BE_RISING),
        (LOW_PAIR, {"restarted_s": PAIR_END_S}, None),
        (LOW_PAIR, {"restarted_s": PAIR_END_S + 1, "age_s": 2}, Rule.NO_TEST_SINCE_RESTART),
        (LOW_PAIR, {"age_s": 30 * MINUTE}, None),
        (LOW_PAIR, {"age_s": 30 * MINUTE + 1}, Rule.TEST_EXPIRED),
    ],
)
def test_release_refusal_after_a_drink_names_its_rule(tests, state, expected):
    assert get_rule(safety.get_release_refusal(make_dosed_visit(tests, **state))) is expected


@pytest.mark.parametrize(
    ("scale", "g_per_l", "expected"),
    [
        (0.5, 0.1, None),
        (0.5, 0.101, Rule.NO_PAIR_UNDER_LOWERED_LEVEL),
        (1, 0.2, None),
        (1, 0.201, Rule.NO_PAIR_UNDER_LEVEL),
    ],
)
def test_release_level_is_lowered_by_the_meter_scale(monkeypatch, scale, g_per_l, expected):
    patch_meter_scale(monkeypatch, scale)
    visit = make_dosed_visit([(110, g_per_l), (120, g_per_l)], drinks=[make_drink(0.5)])
    assert get_rule(safety.get_release_refusal(visit)) is expected


@pytest.mark.parametrize(("scale", "rate_g_per_l_h"), [(1, 0.22), (0.05, 0.22), (0.049, 0.10)])
def test_release_waits_until_the_dose_could_be_eliminated(monkeypatch, scale, rate_g_per_l_h):
    patch_meter_scale(monkeypatch, scale)
    drinks = [make_drink(0.5), make_drink(0.5)._replace(first_sip_s=START_S + SIP_S - 1)]
    end_s = safety.get_elimination_end_s(make_visit(0, drinks=drinks))
    assert end_s - drinks[0].first_sip_s == pytest.approx(HOUR * 0.8 / rate_g_per_l_h)
    minutes = (end_s - START_S - SIP_S) // MINUTE
    visit = make_dosed_visit([(minutes - 20, 0), (minutes - 10, 0)], drinks=drinks)
    assert get_rule(safety.get_release_refusal(replace(visit, now_s=end_s - 1))) is Rule.NOT_ELIMINATED
    assert safety.get_release_refusal(replace(visit, now_s=end_s)) is None


@pytest.mark.parametrize(("g_per_l", "expected"), [(0.2, None), (0.201, Rule.NO_PAIR_UNDER_LEVEL)])
def test_release_level_is_unscaled_without_a_body_to_predict_from(g_per_l, expected):
    visit = make_dosed_visit([(110, g_per_l), (120, g_per_l)], body=None)
    assert get_rule(safety.get_release_refusal(visit)) is expected


def test_dead_meter_is_recognised_from_its_readings():
    visit = make_dosed_visit([(50, 0), (60, 0)], drinks=[make_drink(1.0)])
    assert safety.get_elimination_end_s(visit) - visit.drinks[0].first_sip_s == pytest.approx(8 * HOUR)
    assert get_rule(safety.get_release_refusal(visit)) is Rule.NOT_ELIMINATED


STOPPED_AT_DRINK = [make_entry(HOUR, "stopped", "drink")]
NO_DRINK_STEPS = [STEPS[0], STEPS[5], STEPS[-1]]


@pytest.mark.parametrize(
    ("state", "expected"),
    [
        ({"tests": [ZERO]}, None),
        ({}, Rule.NO_TEST),
        ({"done": []}, None),
        ({"steps": NO_DRINK_STEPS}, None),
        ({"tests": [ZERO], "restarted_s": 1}, Rule.RECORD_UNCONFIRMED),
        ({"done": [], "entries": CONFIRMED, "restarted_s": 1}, Rule.NO_TEST),
        (
            {"tests": [make_test(1, 0), make_test(2, 0), ZERO], "entries": CONFIRMED, "restarted_s": HOUR},
            None,
        ),
        ({"tests": [ZERO], "entries": CONFIRMED, "restarted_s": HOUR + 1}, Rule.NO_TEST_SINCE_RESTART),
        ({"tests": [ZERO], "entries": STOPPED_AT_DRINK}, Rule.NO_TEST_SINCE_STOP),
        ({"tests": [make_test(1, 0), ZERO, make_test(HOUR + 1, 0)], "entries": STOPPED_AT_DRINK}, None),
        ({"tests": [make_test(2 * HOUR - 2, 0), make_test(2 * HOUR, 0.01)]}, Rule.NO_PAIR_UNDER_LEVEL),
        ({"tests": [make_test(HOUR - 2, 0), make_test(HOUR - 1, 0.2), ZERO]}, None),
        ({"tests": [make_test(HOUR - 1, 0.201), ZERO]}, Rule.NO_PAIR_UNDER_LEVEL),
        ({"tests": [make_test(1, 0.3), make_test(110 * MINUTE, 0.1), make_test(2 * HOUR, 0.1)]}, None),
    ],
)
def test_release_refusal_with_no_drink_on_record_names_its_rule(state, expected):
    assert get_rule(safety.get_release_refusal(make_visit(2 * HOUR, **state))) is expected


@pytest.mark.parametrize(
    ("kinds", "is_held"),
    [([], True), (["stopped"], True), (["unblinded"], True), (["stopped", "unblinded"], False)],
)
def test_hold_is_lifted_only_by_a_stop_and_an_unblinding(kinds, is_held):
    visit = make_dosed_visit(
        LOW_PAIR, entries=[make_entry(SIP_S, kind) for kind in kinds], blinding={"hold_min": 330}
    )
    assert safety.get_hold_end_s(visit) == (START_S + SIP_S + 330 * MINUTE) * is_held


def test_timers_are_zero_before_any_drink():
    visit = make_visit(0, blinding={"hold_min": 330})
    timers = (safety.get_hold_end_s, safety.get_absorption_end_s, safety.get_elimination_end_s)
    assert [get_timer_s(visit) for get_timer_s in timers] == [0, 0, 0]


DOSED = {"done": BOTH_DRINKS, "drinks": [make_drink()]}
LEFT_EARLY = [make_entry(2 * HOUR, "left early")]


@pytest.mark.parametrize(
    ("now_s", "state", "expected"),
    [
        (HOUR, {"tests": [ZERO]}, None),
        (HOUR, {}, Rule.NOT_RELEASED),
        (HOUR, {"steps": NO_DRINK_STEPS[:2], "tests": [make_test(HOUR, 0.5)]}, None),
        (2 * HOUR, DOSED, Rule.NOT_RELEASED),
        (3 * HOUR, DOSED | {"tests": make_dosed_visit(LOW_PAIR).tests}, Rule.NOT_RELEASED),
        (2 * HOUR, DOSED | {"done": (*BOTH_DRINKS, "release")}, None),
        (2 * HOUR, DOSED | {"entries": [make_entry(2 * HOUR, "withdrawing")]}, None),
        (2 * HOUR, {"entries": LEFT_EARLY}, None),
        (SIP_S + DAY - 1, DOSED | {"entries": LEFT_EARLY}, Rule.LEFT_RECENTLY),
        (SIP_S + DAY, DOSED | {"entries": LEFT_EARLY}, None),
    ],
)
def test_erasure_refusal_names_its_rule(now_s, state, expected):
    assert get_rule(safety.get_erasure_refusal(make_visit(now_s, **state))) is expected


@pytest.mark.parametrize(
    ("function_name", "visit", "expected_text"),
    [
        ("get_dose_refusal", make_visit(0, dosing={"peak_after_min": 600}), "protocol's peak_after_min is"),
        ("get_dose_refusal", make_visit(0, done=["consent"]), "'eligibility' has not"),
        ("get_dose_refusal", make_visit(0, done=INTAKE[:3]), "'zero' has not"),
        ("get_dose_refusal", make_visit(0, safety={"min_age": 31}), "min_age of 31"),
        (
            "get_dose_refusal",
            make_visit(0, previous=make_previous_visit(6), washout_days=7),
            "Thu 11 Mar 2027",
        ),
        ("get_release_refusal", make_dosed_visit([(60, 0.5)]), "below 0.2 g/l, at least 10 min"),
        (
            "get_release_refusal",
            make_dosed_visit(LOW_PAIR, safety={"release_g_per_l": 0.8}),
            "'s release_g_per_l",
        ),
    ],
)
def test_refusal_message_names_the_value(function_name, visit, expected_text):
    assert expected_text in str(getattr(safety, function_name)(visit))
