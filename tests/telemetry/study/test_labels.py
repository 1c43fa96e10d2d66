import time
from datetime import UTC, datetime

import numpy as np
import pytest

from telemetry.laps.lap import Device, Lap, LapInfo, TrackInfo
from telemetry.study import StudyStore
from telemetry.study.labels import LabelIndex, add_arm
from telemetry.study.readings import BreathSample, Drink, add_breath_sample, add_drink, get_next_test_number
from telemetry.study.visits import VisitRecord, add_visit_record, find_visit_record


@pytest.fixture
def study(tmp_path):
    with StudyStore.open_or_create(tmp_path) as opened:
        opened.add_subject("P01")
        yield opened


def add_readings(study, *tests):
    for minute, g_per_l in tests:
        add_breath_sample(
            study,
            BreathSample(
                "P01", get_next_test_number(study, "P01"), 60 * minute, g_per_l, "", "g/l", None, ""
            ),
        )


def make_lap(minute, role="test", minutes=1):
    started = datetime.fromtimestamp(60 * minute - 30 * minutes, UTC)
    info = LapInfo("P01", 1, role, "person", Device("wheel", ""), TrackInfo("road"), started, rate_hz=1.0)
    return Lap(info, {"steering_deg": np.zeros(60 * minutes)})


@pytest.mark.parametrize(
    ("minute", "bac", "limb"),
    [
        (25, 0.0, None),  # no drink yet, however long ago the zero reading was
        (45, None, None),  # after the drink, where only mouth alcohol was measured
        (58, 0.4, "rising"),
        (65, 0.45, "rising"),
        (90, 0.55, "peak"),
        (96, 0.52, "falling"),
        (120, None, None),
        (145, 0.4, "falling"),
        (151, None, None),
    ],
)
def test_label_comes_from_nearby_readings(study, minute, bac, limb):
    add_drink(study, "P01", Drink(30 * 60, 40 * 60, 30.0))
    add_readings(study, (0, 0.0), (44, 1.5), (60, 0.4), (80, 0.6), (100, 0.5), (140, 0.4))
    labels = LabelIndex(study)
    assert (labels.get_labels(make_lap(minute)).get("bac"), labels.get_limb(make_lap(minute))) == (bac, limb)


def test_label_is_not_interpolated_across_a_second_drink(study):
    add_drink(study, "P01", Drink(0, 0, 20.0))
    add_drink(study, "P01", Drink(36 * 60, 37 * 60, 20.0))
    add_readings(study, (30, 0.3), (60, 0.7))
    assert [LabelIndex(study).get_labels(make_lap(minute)) for minute in (35, 38)] == [{"bac": 0.3}, {}]


def test_label_is_not_interpolated_across_an_unrecorded_drink(study):
    add_readings(study, (0, 0.0), (40, 0.6))
    laps = [make_lap(8, "baseline"), make_lap(8), make_lap(35)]
    assert [LabelIndex(study).get_labels(lap) for lap in laps] == [{"bac": 0.0}, {}, {"bac": 0.6}]


def test_label_ignores_a_zero_reading_from_another_day(study):
    add_drink(study, "P01", Drink(3000 * 60, 3000 * 60, 20.0))
    add_readings(study, (0, 0.0))
    assert LabelIndex(study).get_labels(make_lap(1440)) == {}


def test_label_follows_a_correction_unless_given_directly(study):
    add_readings(study, (10, 0.5))
    add_breath_sample(
        study, BreathSample("P01", 1, 600, 0.3, "0.3", "g/l", None, "", corrects=1, reason="misread")
    )
    assert (LabelIndex(study).names, LabelIndex(study).get_labels(make_lap(10))) == (["bac"], {"bac": 0.3})
    study.reserve_lap("P01", {"bac": 0.8})
    assert LabelIndex(study).get_labels(make_lap(10)) == {"bac": 0.8}


@pytest.mark.parametrize("shift_s", [-7200, 86400])
def test_changing_the_wall_clock_or_zone_shifts_no_label(study, monkeypatch, shift_s):
    minute, true_time = study.get_time().timestamp() / 60, time.time
    add_readings(study, (minute - 10, 0.6), (minute + 10, 0.4))
    zone = study.get_setting("timezone")
    with monkeypatch.context() as changed:
        changed.setattr(time, "time", lambda: true_time() + shift_s)
        changed.setenv("TZ", "Pacific/Auckland")
        time.tzset()
        with StudyStore(study.path) as reopened:
            label = LabelIndex(reopened).get_labels(make_lap(reopened.get_time().timestamp() / 60))
            assert reopened.get_setting("timezone") == zone
    time.tzset()
    assert label == {"bac": pytest.approx(0.5, abs=0.01)}


def test_label_varies_within_a_long_lap(study):
    add_readings(study, (9, 0.8), (31, 0.58))
    labels, lap = LabelIndex(study), make_lap(20, minutes=20)
    assert [labels.get_labels(lap, at_s)["bac"] for at_s in (0, None, 1200)] == [0.79, 0.69, 0.59]


def test_label_ignores_readings_of_another_visit(study):
    add_arm(study, "P01", "all", False)
    for visit, minute in ((1, 0), (2, 15)):
        add_visit_record(study, "P01", VisitRecord(visit, started_s=60 * minute))
    add_readings(study, (12, 0.3))
    assert [LabelIndex(study).get_labels(make_lap(minute)) for minute in (14, 16)] == [{"bac": 0.3}, {}]


def test_find_visit_record_includes_time_before_an_imported_first_lap():
    visits = [VisitRecord(2, started_s=7 * 86400), VisitRecord(1, started_s=0)]
    assert [find_visit_record(visits, time_s).visit for time_s in (-600, 9 * 3600, 7 * 86400 - 600)] == [
        1,
        1,
        2,
    ]


@pytest.mark.parametrize(
    ("drink_min", "values", "limb"),
    [
        (0, (0.6, 0.58), "peak"),
        (-200, (0.6, 0.58), None),
        (-200, (0.6, 0.53), "falling"),
        (0, (0.53, 0.6), "rising"),
    ],
)
def test_limb_ignores_differences_within_meter_error(study, drink_min, values, limb):
    add_drink(study, "P01", Drink(60 * drink_min, 60 * drink_min, 30.0))
    add_readings(study, *zip((50, 65), values, strict=True))
    assert LabelIndex(study).get_limb(make_lap(58)) == limb
