"""The rules on whether a participant may be dosed, start a visit, be released or be erased.

Each is evaluated on the visit's current protocol version at the time of the action. None uses a trained
model. A breath test imported from a spreadsheet can forbid an action, but only a console test can allow it.
"""

import math
from datetime import date, timedelta

from protocol.design.dosing import Body
from protocol.design.schema import ProtocolDefinition
from protocol.design.steps import ChecklistStep
from protocol.readings import breathalyser
from protocol.readings.expected_bac import UPPER_BOUND_KINETICS
from protocol.session.refusals import Refusal, Rule
from protocol.session.visit import Visit
from telemetry.study.readings import METER_ERROR_G_PER_L, BreathTest

MIN_MASS_INDEX, MAX_MASS_INDEX = 16.5, 35.0  # pounds typed as kilograms put even a thin person above this
MAX_WEIGHT_CHANGE_FRACTION, MAX_HEIGHT_CHANGE_CM = 0.1, 5.0
MAX_ZERO_READING_AGE_S = 60 * 60
MAX_READING_AGE_S = 30 * 60
MAX_ELIGIBILITY_AGE_S = 18 * 3600
ALARM_DURATION_S = 24 * 3600
ERASURE_DELAY_S = 24 * 3600  # after the drink of someone who left without being released
ASSUMED_DRINKING_S = 15 * 60  # where the last sip has not been recorded
ABSORPTION_S = 45 * 60  # for this long after the last sip, a low reading may still rise
MAX_ELIMINATION_G_PER_L_H, MIN_ELIMINATION_G_PER_L_H = 0.22, 0.10
MIN_WORKING_SCALE = 0.05  # below it, readings are too near the meter's resolution to show a decline
RELEASE_SETTINGS = ("release_g_per_l", "release_gap_min", "mouth_alcohol_min", "agree_within_g_per_l")


def get_body_warnings(body: Body, previous: Body | None) -> list[str]:
    """Return plausibility warnings for `body` before it is used for a dose. `previous` is on record."""
    warnings = []
    if not MIN_MASS_INDEX <= body.mass_index <= MAX_MASS_INDEX:
        warnings.append(
            f"{body.weight_kg:g} kg at {body.height_cm:g} cm is a body mass index of {body.mass_index:.0f}. "
            "If the scale shows pounds or stones, name the unit, as in 115 lb."
        )
    if previous and (
        body.sex != previous.sex
        or abs(body.weight_kg - previous.weight_kg) > MAX_WEIGHT_CHANGE_FRACTION * previous.weight_kg
        or abs(body.height_cm - previous.height_cm) > MAX_HEIGHT_CHANGE_CM
    ):
        warnings.append(f"They were recorded before as {previous}. Is it the right person?")
    return warnings


def find_stop_level_tests(visit: Visit) -> list[BreathTest]:
    """Return the tests at or above the stop level of any version that `visit` has run under.

    An amendment therefore cancels none. An incomplete test counts by its highest sample. A drink with no
    recorded last sip is assumed to last ASSUMED_DRINKING_S, which bounds its mouth alcohol period.
    """
    drinks = [
        drink._replace(last_sip_s=drink.last_sip_s or drink.first_sip_s + ASSUMED_DRINKING_S)
        for drink in visit.drinks
    ]

    def is_at_stop_level(test: BreathTest, plan: ProtocolDefinition) -> bool:
        g_per_l = test.g_per_l if breathalyser.is_complete(test, plan.breath) else max(test.samples_g_per_l)
        return g_per_l >= plan.safety.stop_g_per_l and not any(
            drink.has_mouth_alcohol_at(test.time_s, plan.breath.mouth_alcohol_min) for drink in drinks
        )

    plans = (visit.plan, *visit.earlier_plans)
    return [test for test in visit.tests if any(is_at_stop_level(test, plan) for plan in plans)]


def has_alarm(visit: Visit) -> bool:
    """Return whether a stop-level test in the last ALARM_DURATION_S is unacknowledged.

    While an acknowledged test remains at the stop level, only a higher reading raises the alarm again.
    """
    highest_by_test = {
        test.number: max(test.samples_g_per_l)
        for test in find_stop_level_tests(visit)
        if visit.now_s - test.time_s < ALARM_DURATION_S
    }
    acknowledged = [
        entry.detail["g_per_l"]
        for entry in visit.entries
        if entry.kind == "alarm acknowledged" and entry.detail["test"] in highest_by_test
    ]
    return max(highest_by_test.values(), default=0) > max(acknowledged, default=0)


def needs_record_check(visit: Visit) -> bool:
    """Return whether the experimenter must confirm that no drink is missing from the record.

    The study may have been restored from a backup before any restart. Alcohol that no recorded drink explains
    invalidates a confirmation. It also triggers the check before the zero reading, in case the participant
    was enrolled again.
    """
    is_record_complete = visit.restarted_s is None and any(map(visit.has_passed, visit.zero_reading_tasks))
    if not visit.unserved_drinks or is_record_complete:
        return False
    confirmed_s = (
        confirmation.time_s if (confirmation := visit.find_last_entry("record confirmed")) else -math.inf
    )
    if visit.restarted_s is not None and confirmed_s < visit.restarted_s:
        return True
    expected_bac = visit.expected_bac
    return any(
        test.g_per_l
        > (expected_bac.predict_g_per_l(test.time_s, UPPER_BOUND_KINETICS) if expected_bac else 0)
        + METER_ERROR_G_PER_L
        for test in visit.console_tests
        if test.time_s > confirmed_s
    )


def get_washout_end(visit: Visit | None, washout_days: int) -> date:
    """Return the first date on which a visit may follow `visit`. It is the same after a placebo."""
    if visit is None:
        return date.min
    if visit.last_drank_s is None:
        return get_washout_end(visit.previous, washout_days)
    return visit.to_local_date(visit.last_drank_s) + timedelta(washout_days)


def get_dose_sheet_refusal(visit: Visit) -> Refusal | None:
    """Return why no dose sheet may be shown, or None. Mixing may precede the pre-drink breath test."""
    if visit.ending:
        return Refusal(Rule.VISIT_ENDED)
    if violations := visit.version.violations:
        return Refusal(Rule.FORBIDDEN_SETTING, violations[0].setting)
    if needs_record_check(visit):
        return Refusal(Rule.RECORD_UNCONFIRMED)
    if visit.has_unmatched_drink:
        return Refusal(Rule.UNMATCHED_DRINK)
    if not visit.has_consented:
        return Refusal(Rule.NO_CONSENT)
    for task in visit.prerequisites:
        if isinstance(task.step, ChecklistStep) and not visit.has_passed(task):
            return Refusal(Rule.STEP_NOT_PASSED, task.key)
        if (
            task.step.do == "eligibility"
            and visit.now_s - visit.outcomes[task.key].time_s > MAX_ELIGIBILITY_AGE_S
        ):
            return Refusal(Rule.ELIGIBILITY_EXPIRED)
    if visit.body is None:
        return Refusal(Rule.NOT_WEIGHED)
    if visit.body.age < visit.safety.min_age:
        return Refusal(Rule.UNDER_AGE, visit.safety.min_age)
    if visit.to_local_date(visit.now_s) < (
        washout_end := get_washout_end(visit.previous, visit.plan.washout_days)
    ):
        return Refusal(Rule.IN_WASHOUT, washout_end)
    return Refusal(Rule.STOP_LEVEL) if find_stop_level_tests(visit) else None


def get_mixing_refusal(visit: Visit) -> Refusal | None:
    """Return a refusal if a required dose sheet was never shown, or `visit.dose_inputs` has since changed.

    The drink was mixed from the last sheet, regardless of later corrections and amendments.
    """
    sheet = visit.find_last_entry("dose sheet shown")
    if sheet is None:
        return Refusal(Rule.NO_DOSE_SHEET) if visit.plan.blinding.dispenser else None
    return None if sheet.detail.get("from") == visit.dose_inputs else Refusal(Rule.DOSE_SHEET_OUTDATED)


def get_dose_refusal(visit: Visit) -> Refusal | None:
    if refusal := get_dose_sheet_refusal(visit):
        return refusal
    for task in visit.zero_reading_tasks:
        if not visit.has_passed(task):
            return Refusal(Rule.STEP_NOT_PASSED, task.key)
    if not visit.console_tests:
        return Refusal(Rule.NO_TEST)
    last_test = visit.console_tests[-1]
    if visit.is_before_drink(last_test):
        return Refusal(Rule.NO_TEST_SINCE_DRINK)
    if visit.is_before_restart(last_test):
        return Refusal(Rule.NO_TEST_SINCE_RESTART)
    if not visit.drinks:
        if any(test.g_per_l for test in visit.tests if test.time_s >= last_test.time_s):
            return Refusal(Rule.NOT_ZERO)
        return Refusal(Rule.ZERO_EXPIRED) if visit.now_s - last_test.time_s > MAX_ZERO_READING_AGE_S else None
    if last_test != visit.tests[-1]:
        return Refusal(Rule.LAST_TEST_UNUSABLE)
    if visit.now_s - last_test.time_s > MAX_READING_AGE_S:
        return Refusal(Rule.TEST_EXPIRED)
    if last_test.g_per_l >= visit.safety.stop_g_per_l * _estimate_meter_scale(visit):
        return Refusal(Rule.METER_READS_LOW)
    return None


def get_release_refusal(visit: Visit) -> Refusal | None:
    """Return why release is refused, or None. Only readings permit it; the dose served can only delay it."""
    if not _may_have_drunk(visit):
        return _get_undosed_release_refusal(visit)
    for violation in visit.version.violations:
        if violation.setting in RELEASE_SETTINGS:
            return Refusal(Rule.FORBIDDEN_SETTING, violation.setting)
    if needs_record_check(visit):
        return Refusal(Rule.RECORD_UNCONFIRMED)
    if visit.now_s < get_hold_end_s(visit):
        return Refusal(Rule.IN_HOLD)
    scale, gap_min = _estimate_meter_scale(visit), visit.safety.release_gap_min
    level_g_per_l = visit.safety.release_g_per_l * scale
    low_tests: list[BreathTest] = []  # the consecutive low tests that end with the latest
    for test in visit.tests:
        if test.g_per_l > level_g_per_l or visit.is_before_drink(test):
            low_tests.clear()
        elif test in visit.console_tests:
            low_tests.append(test)
    earlier_tests = [test for test in low_tests if low_tests[-1].time_s - test.time_s >= 60 * gap_min]
    if not earlier_tests:
        rule = Rule.NO_PAIR_UNDER_LOWERED_LEVEL if scale < 1 else Rule.NO_PAIR_UNDER_LEVEL
        return Refusal(rule, level_g_per_l, gap_min)
    if (last_test := low_tests[-1]) != visit.tests[-1]:
        return Refusal(Rule.LAST_TEST_UNUSABLE)
    if last_test.g_per_l > earlier_tests[-1].g_per_l or last_test.time_s < get_absorption_end_s(visit):
        return Refusal(Rule.MAY_BE_RISING)
    if visit.now_s < get_elimination_end_s(visit):
        return Refusal(Rule.NOT_ELIMINATED)
    if visit.is_before_restart(last_test):
        return Refusal(Rule.NO_TEST_SINCE_RESTART)
    return Refusal(Rule.TEST_EXPIRED) if visit.now_s - last_test.time_s > MAX_READING_AGE_S else None


def _may_have_drunk(visit: Visit) -> bool:
    """Return whether there is a drink on record, a test above the release level, or a nonzero last test."""
    return (
        visit.last_drank_s is not None
        or any(test.g_per_l > visit.safety.release_g_per_l for test in visit.tests)
        or any(test.g_per_l for test in visit.console_tests[-1:])
    )


def _get_undosed_release_refusal(visit: Visit) -> Refusal | None:
    """If a drink was planned, require a breath test that confirms that none was served."""
    if needs_record_check(visit):
        return Refusal(Rule.RECORD_UNCONFIRMED)
    if not visit.unserved_drinks or (not visit.has_consented and visit.restarted_s is None):
        return None
    if not visit.console_tests:
        return Refusal(Rule.NO_TEST)
    if (stop := visit.stop_at_drink) and visit.console_tests[-1].time_s <= stop.time_s:
        return Refusal(Rule.NO_TEST_SINCE_STOP)
    return Refusal(Rule.NO_TEST_SINCE_RESTART) if visit.is_before_restart(visit.console_tests[-1]) else None


def get_erasure_refusal(visit: Visit) -> Refusal | None:
    """Return why erasure is refused, or None. Release and emergency unblinding need the rows it deletes."""
    if visit.is_released or visit.find_last_entry("withdrawing"):
        return None
    if visit.find_last_entry("left early"):
        is_recent = visit.last_drank_s is not None and visit.now_s - visit.last_drank_s < ERASURE_DELAY_S
        return Refusal(Rule.LEFT_RECENTLY) if is_recent else None
    is_at_risk = visit.has_release_step and (_may_have_drunk(visit) or get_release_refusal(visit))
    return Refusal(Rule.NOT_RELEASED) if is_at_risk else None


def get_absorption_end_s(visit: Visit) -> float:
    return 0.0 if visit.last_drank_s is None else visit.last_drank_s + ABSORPTION_S


def get_hold_end_s(visit: Visit) -> float:
    """Return when the hold ends, which is the same for every treatment, or 0 if there is no hold.

    A stop lifts the hold only once the treatment has been unblinded.
    """
    if visit.last_drank_s is None or (visit.ending and visit.find_last_entry("unblinded")):
        return 0.0
    return visit.last_drank_s + 60 * visit.plan.blinding.hold_min


def get_elimination_end_s(visit: Visit) -> float:
    """Return the earliest time at which the dose could have fallen to the release level.

    If the meter's scale is below MIN_WORKING_SCALE, assume the slowest elimination instead.
    """
    if not (expected_bac := visit.expected_bac):
        return 0.0
    is_meter_dead = _estimate_meter_scale(visit) < MIN_WORKING_SCALE
    rate_g_per_l_h = MIN_ELIMINATION_G_PER_L_H if is_meter_dead else MAX_ELIMINATION_G_PER_L_H
    excess_g_per_l = expected_bac.total_g_per_l - visit.safety.release_g_per_l
    return visit.drinks[0].first_sip_s + 3600 * excess_g_per_l / rate_g_per_l_h


def _estimate_meter_scale(visit: Visit) -> float:
    """Return reading / true BAC. It multiplies the stop and release levels, as the unit may be wrong."""
    return visit.expected_bac.estimate_min_scale(visit.console_tests) if visit.expected_bac else 1.0
