import math
import shutil

import numpy as np
import pytest

from telemetry.laps.lap import Device, Lap, LapInfo, TrackInfo
from telemetry.measures import MEASURES, Baseline
from telemetry.study import StudyStore
from telemetry.study.labelled_laps import load_subject_context, read_labelled_laps, read_lap_with_context
from telemetry.study.visits import LapVisitStep, assign_lap_to_step


def make_lap(number, role="baseline", track="highway", device="wheel", subject="P01"):
    info = LapInfo(subject, number, role, "person", Device(device, "device"), TrackInfo(track), rate_hz=20)
    return Lap(info, {"steering_deg": np.random.default_rng(number).normal(size=400)})


@pytest.mark.parametrize(
    ("baseline", "chosen"),
    [
        ([make_lap(1), make_lap(2), make_lap(3), make_lap(4)], [1, 2]),
        ([make_lap(3), make_lap(4)], [4]),
        ([make_lap(3)], [3]),
        ([make_lap(1, track="skyline"), make_lap(2)], [2]),
        ([make_lap(1, track="skyline")], [1]),
        ([make_lap(1, device="keyboard")], []),
    ],
)
def test_baseline_selects_matching_laps(baseline, chosen):
    assert [lap.info.number for lap in Baseline(baseline).select_laps(make_lap(3).info)] == chosen


def test_lap_context_has_a_baseline_only_inside_its_study(tmp_path):
    with StudyStore.open_or_create(tmp_path / "study") as study:
        for subject, role in (("P01", "baseline"), ("P01", "test"), ("P02", "test")):
            study.save_lap(make_lap(study.reserve_lap(subject), role, subject=subject))
        windows = [
            next(labelled.context.iter_windows(labelled.lap, None)) for labelled in read_labelled_laps(study)
        ]
        _, with_baseline, without = map(MEASURES["steering_entropy"], windows)
    assert 0.4 < with_baseline < 0.7
    assert math.isnan(without)

    def compute_entropy(path):
        lap, context = read_lap_with_context(path)
        return MEASURES["steering_entropy"](context.make_window(lap, 0, lap.duration_s))

    assert compute_entropy(study.get_lap_path("P01", 2)) == with_baseline
    assert math.isnan(compute_entropy(shutil.copy(study.get_lap_path("P01", 2), tmp_path / "lap.xml")))


def test_baseline_excludes_repeated_and_non_sober_laps(tmp_path):
    with StudyStore.open_or_create(tmp_path) as study:
        for labels in ({}, {"bac": 0.9}, {"bac": 0}, {}):
            study.save_lap(make_lap(study.reserve_lap("P01", labels)))
        study.exclude_lap("P01", 1, "sneezed")
        assert [lap.info.number for lap in load_subject_context(study, "P01").baseline.laps] == [3, 4]


def test_baseline_prefers_the_same_visit(tmp_path):
    with StudyStore.open_or_create(tmp_path) as study:
        for visit, role in [(1, "baseline"), (2, "test"), (3, "baseline"), (3, "test")]:
            study.save_lap(make_lap(number := study.reserve_lap("P01"), role))
            assign_lap_to_step(study, "P01", number, LapVisitStep(visit))
        baseline = load_subject_context(study, "P01").baseline
        assert [[lap.info.number for lap in baseline.select_laps(make_lap(n).info)] for n in (2, 4)] == [
            [1],
            [3],
        ]
