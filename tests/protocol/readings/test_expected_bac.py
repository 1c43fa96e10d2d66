"""The conservative estimate of a breathalyser's scale, on curves with known kinetics."""

import pytest

from protocol.design.dosing import Body
from protocol.readings.expected_bac import TYPICAL_KINETICS, ExpectedBac, Kinetics
from telemetry.study.readings import BreathTest, Drink

EXPECTED = ExpectedBac((Drink(3600, 4200, 50.0),), Body("male", 30, 180, 80))
HIGH_BAC_KINETICS = Kinetics(1.35, 6.0, 0.11)


def make_tests(kinetics, scale=1.0, minutes=range(100, 330, 30)):
    readings = {60 * minute: scale * EXPECTED.predict_g_per_l(60 * minute, kinetics) for minute in minutes}
    return [BreathTest(time_s, time_s, value, (value, value), False) for time_s, value in readings.items()]


@pytest.mark.parametrize("kinetics", [TYPICAL_KINETICS, HIGH_BAC_KINETICS, Kinetics(0.9, 2.8, 0.16)])
def test_correct_unit_has_scale_one(kinetics):
    assert EXPECTED.estimate_min_scale(make_tests(kinetics)) == 1


@pytest.mark.parametrize("kinetics", [TYPICAL_KINETICS, HIGH_BAC_KINETICS])
@pytest.mark.parametrize("scale", [0.5, 1 / 2.1, 0.1, 0.021, 0.01])
def test_wrong_unit_is_never_underestimated(kinetics, scale):
    assert scale / 3 < EXPECTED.estimate_min_scale(make_tests(kinetics, scale)) <= scale


def test_low_peak_with_a_typical_decline_gives_its_fraction_of_the_typical_bac():
    tests = make_tests(Kinetics(0.8, 2.8, 0.18), minutes=[130, 330])  # only the first is near the peak
    fraction = tests[0].g_per_l / EXPECTED.predict_g_per_l(tests[0].time_s)
    assert 0.7 < fraction < 0.8
    assert EXPECTED.estimate_min_scale(tests) == pytest.approx(fraction)


def test_tests_far_from_the_peak_give_scale_one():
    assert EXPECTED.estimate_min_scale(make_tests(TYPICAL_KINETICS, 0.1, minutes=[10, 400])) == 1
