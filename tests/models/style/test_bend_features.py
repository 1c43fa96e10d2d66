from dataclasses import replace

import numpy as np
import pytest

from models.style.bend_features import extract_bends, extract_bends_from_laps
from models.style.bends import find_bends
from telemetry.measures import Thresholds


def make_pulse(start_s, end_s, level):
    return lambda time_s: level * ((time_s >= start_s) & (time_s < end_s))


def compute_s_bend_curvature(time_s):
    return make_pulse(5, 10, 0.02)(time_s) + make_pulse(10, 14, -0.04)(time_s)


def test_find_bends_splits_s_bend_in_two(make_lap):
    assert find_bends(make_lap(curvature_per_m=compute_s_bend_curvature)) == [(5, 10), (10, 14)]
    assert find_bends(make_lap(curvature_per_m=compute_s_bend_curvature), from_s=10) == [(10, 14)]


@pytest.mark.parametrize(
    "curvature",
    [make_pulse(5, 25, 1 / 400), make_pulse(5, 7, 0.01), make_pulse(0, 10, 0.02), make_pulse(25, 30, 0.02)],
    ids=["a motorway curve", "a kink", "begun before the lap", "unfinished"],
)
def test_find_bends_ignores_shallow_or_incomplete_bends(make_lap, curvature):
    assert find_bends(make_lap(curvature_per_m=curvature)) == []


def test_find_bends_merges_keyboard_taps(make_lap):
    lap = make_lap(rate_hz=15, steering_deg=lambda t: make_pulse(10, 16, 100)(t) * (t % 0.67 < 0.3))
    assert find_bends(lap) == [pytest.approx((10, 16), abs=1.1)]


def test_find_bends_ignores_weaving_on_straight(make_lap):
    assert find_bends(make_lap(steering_deg=lambda t: 8 * np.sin(3 * t))) == []


def test_find_bends_drops_bend_with_sampling_gap(make_lap):
    lap = make_lap(curvature_per_m=compute_s_bend_curvature, time_s=lambda t: t + 5 * (t > 7))
    assert find_bends(replace(lap, info=replace(lap.info, rate_hz=None))) == [(15, 19)]


def test_extract_bends_at_low_sample_rate_is_empty(make_lap):
    assert (
        len(extract_bends(make_lap(rate_hz=1, curvature_per_m=compute_s_bend_curvature), Thresholds())) == 0
    )
    assert len(extract_bends_from_laps([], Thresholds())) == 0


@pytest.mark.parametrize("rate_hz", [15, 100, 500])
def test_extract_bends_counts_steering_operations(make_lap, rate_hz):
    def compute_steering_deg(time_s):
        return np.interp(time_s, [6, 7, 8, 9, 11, 11.5, 12, 12.5, 13], [0, 20, 20, 0, 0, -30, -20, -30, 0])

    bends = extract_bends(
        make_lap(rate_hz, curvature_per_m=compute_s_bend_curvature, steering_deg=compute_steering_deg),
        Thresholds(),
    )
    assert bends.operations.tolist() == [2, 4]
    assert pytest.approx([np.nan, 0.75 * (1 / 4 - 1 / 2)], nan_ok=True) == bends.motion.F1


def test_extract_bends_computes_speed_and_accelerations(make_lap):
    bends = extract_bends(
        make_lap(curvature_per_m=compute_s_bend_curvature, speed_mps=lambda t: np.minimum(2 * t, 20)),
        Thresholds(),
    )
    assert bends.speed_mps == pytest.approx([15, 20], abs=0.02)
    assert bends.acceleration_mps2 == pytest.approx([2, 0])
    assert bends.sideways_mps2[1] == pytest.approx(0.04 * 20**2)


@pytest.mark.parametrize("rate_hz", [50, 500])
def test_jitter_measures_oscillation_and_ignores_ramp(make_lap, rate_hz):
    def compute_steering_deg(time_s):
        return 5 * time_s + make_pulse(10, 14, 3)(time_s) * np.sin(4 * np.pi * time_s)

    bends = extract_bends(
        make_lap(rate_hz, curvature_per_m=compute_s_bend_curvature, steering_deg=compute_steering_deg),
        Thresholds(),
    )
    assert bends.jitter_deg == pytest.approx([0, 3 / np.sqrt(2)], abs=0.02)


def test_extract_bends_after_contact_keeps_operations_and_drops_speed(make_lap):
    bends = extract_bends(
        make_lap(curvature_per_m=compute_s_bend_curvature, contact=make_pulse(6, 6.1, 1)), Thresholds()
    )
    assert np.isnan(bends.speed_mps).tolist() == [True, False]
    assert not np.isnan(bends.operations).any()


def test_extract_bends_skips_missing_speed_samples(make_lap):
    lap = make_lap(
        curvature_per_m=compute_s_bend_curvature,
        speed_mps=lambda t: np.where((t >= 5) & (t < 5.2), np.nan, 10),
    )
    assert extract_bends(lap, Thresholds()).speed_mps.tolist() == [10, 10]
