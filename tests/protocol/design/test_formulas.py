import pytest

from protocol.design.dosing import Body, compute_dose, format_drink_instructions
from protocol.design.questionnaires import BUILT_IN
from protocol.design.schema import DosingSettings, SafetyLimits
from protocol.readings.breathalyser import Breathalyser, parse_unit
from telemetry.errors import InputError

MAN, WOMAN = Body("male", 30, 180, 80), Body("female", 30, 165, 60)


@pytest.mark.parametrize(
    ("raw_value", "unit", "ratio", "g_per_l"),
    [
        ("0.5", "g/L", None, 0.5),
        ("0,05", "g/dl", None, 0.5),
        ("0,050", "%", None, 0.5),
        (".05 %", "%", None, 0.5),
        ("50", "mg/100 ml", None, 0.5),
        ("0.05", "g/210 l", 2100, 0.5),
        ("1,000", "‰", None, 1.055),
        ("0,25", "mg/l", 2000, 0.5),
        ("0.25", "breath mg/l", 2100, 0.525),
        ("25", "µg/100 ml", 2000, 0.5),
        ("25", "ug/100ml", 2300, 0.575),
    ],
)
def test_breathalyser_converts_each_unit_to_g_per_l(raw_value, unit, ratio, g_per_l):
    assert Breathalyser(parse_unit(unit), ratio).parse_g_per_l(raw_value) == pytest.approx(g_per_l)


@pytest.mark.parametrize("raw_value", ["", "nan", "inf", "-0.1", "0.4.5", "45", "0.25 mg/l", "high"])
def test_breathalyser_rejects_invalid_reading(raw_value):
    with pytest.raises(InputError):
        Breathalyser("g/l").parse_g_per_l(raw_value)


def test_breathalyser_with_breath_unit_requires_ratio():
    with pytest.raises(InputError, match="2300 in the UK"):
        Breathalyser("mg/l")


@pytest.mark.parametrize(("body", "expected_g"), [(MAN, 35), (WOMAN, 23)])
def test_dose_for_half_g_per_l_matches_watson(body, expected_g):
    assert compute_dose(body, 0.5, DosingSettings(), SafetyLimits()) == (
        pytest.approx(expected_g, abs=0.5),
        False,
    )


def test_dose_above_protocol_limit_is_capped():
    assert compute_dose(MAN, 1.0, DosingSettings(), SafetyLimits(max_dose_g=40)) == (40, True)
    assert compute_dose(WOMAN, 1.0, DosingSettings(), SafetyLimits(max_dose_g_per_kg=0.5)) == (30, True)


def test_drink_instructions_give_spirit_volume():
    assert "100 ml at 40%" in format_drink_instructions(31.6, DosingSettings())


def test_sickness_scores_match_published_weights():
    sickness = BUILT_IN["sickness"]
    assert sickness.compute_scores([3] * 16)["total"] == 235.62
    only_nausea = [int(item == "Nausea") for item in sickness.items]
    assert sickness.compute_scores(only_nausea) == {
        "nausea": 9.54,
        "oculomotor": 0,
        "disorientation": 13.92,
        "total": 7.48,
    }
    by_item = [
        sickness.compute_scores([int(number == item) for number in range(1, 17)]) for item in range(1, 17)
    ]
    assert [number for number, score in enumerate(by_item, 1) if score["nausea"]] == [1, 6, 7, 8, 9, 15, 16]
    assert [number for number, score in enumerate(by_item, 1) if score["oculomotor"] == 7.58] == [
        1,
        2,
        3,
        4,
        5,
        9,
        11,
    ]
    assert [number for number, score in enumerate(by_item, 1) if score["disorientation"]] == [
        5,
        8,
        10,
        11,
        12,
        13,
        14,
    ]


def test_sleepiness_scale_ranges_from_1_to_9():
    sleepiness = BUILT_IN["sleepiness"]
    assert (sleepiness.lowest, sleepiness.highest, sleepiness.compute_scores([7])) == (1, 9, {"total": 7})
