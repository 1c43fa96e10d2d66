import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from scipy import signal

from telemetry.laps.lap import Device, Lap, LapInfo, TrackInfo
from telemetry.measures import MEASURES, Baseline, Window, select_measures
from telemetry.measures.signals import apply_low_pass

TRACES = Path(__file__).parents[4] / "shared/data/reversal-rate"
LANE = TrackInfo("road", lane_width_m=3.8, vehicle_width_m=1.8)  # a margin of 1 m on each side


def make_lap(rate_hz, road=LANE, number=2, **channels):
    channels = {name: np.asarray(values, float) for name, values in channels.items()}
    channels.setdefault("steering_deg", np.zeros(max(map(len, channels.values()))))
    return Lap(
        LapInfo("P01", number, "test", "import", Device("unknown", "csv"), road, rate_hz=rate_hz), channels
    )


def compute_measure(name, lap, start_s=0.0, end_s=None, baseline=()):
    return MEASURES[name](Window(lap, start_s, end_s or lap.duration_s, baseline=Baseline(baseline)))


def make_times_s(duration_s, rate_hz):
    return np.arange(round(duration_s * rate_hz) + 1) / rate_hz


def make_sine(hz, time_s):
    return np.sin(2 * np.pi * hz * time_s)


def make_lap_with_prediction_errors(errors_deg, number):
    return make_lap(1 / 0.15, number=number, steering_deg=signal.lfilter([1], [1, -2.5, 2, -0.5], errors_deg))


@pytest.mark.skipif(not TRACES.exists(), reason="needs Markkula and Engström's traces")
@pytest.mark.parametrize(
    ("trace", "large", "small"),
    [("baseline", 12.0, 64.8), ("visual-task", 19.2, 93.6), ("cognitive-task", 19.2, 132.0)],
)
def test_reversal_rates_match_published_traces(trace, large, small):
    lap = make_lap(30, steering_deg=np.loadtxt(TRACES / f"{trace}.csv", delimiter=",", skiprows=1)[:, 1])
    assert compute_measure("reversal_rate_per_min", lap) == approx(large)
    assert compute_measure("small_reversal_rate_per_min", lap) == approx(small)


@pytest.mark.parametrize(("cutoff_hz", "rate_hz"), [(0.6, 120), (2, 10)])
def test_low_pass_matches_scipy(cutoff_hz, rate_hz):
    values = np.random.default_rng(0).normal(5, 1, 500)
    expected = signal.filtfilt(*signal.butter(2, cutoff_hz, fs=rate_hz), values)
    assert apply_low_pass(values, float(cutoff_hz), 1 / rate_hz) == approx(expected)


def test_reversal_rate_counts_two_per_sine_cycle_above_gap():
    wave = make_sine(0.1, make_times_s(60, 30))
    assert compute_measure("reversal_rate_per_min", make_lap(30, steering_deg=10 * wave)) == approx(12)
    assert compute_measure("reversal_rate_per_min", make_lap(30, steering_deg=wave)) == 0
    assert compute_measure("small_reversal_rate_per_min", make_lap(30, steering_deg=wave)) == approx(12)


def test_reversal_rate_is_unchanged_by_jitter_and_gap():
    time_s = make_times_s(60, 30) + np.random.default_rng(0).uniform(0, 0.02, 1801)
    time_s = np.concatenate([time_s, time_s + 100]) - time_s[0]
    lap = make_lap(None, time_s=time_s, steering_deg=10 * make_sine(0.1, time_s))
    assert compute_measure("reversal_rate_per_min", lap) == approx(12, rel=0.01)


def test_steering_entropy_of_gaussian_errors_matches_published_value():
    baseline, similar, wider = np.random.default_rng(0).normal(size=(3, 40_000))
    sober = [make_lap_with_prediction_errors(baseline, 1)]
    assert compute_measure(
        "steering_entropy", make_lap_with_prediction_errors(similar, 2), baseline=sober
    ) == approx(0.542, abs=0.004)
    assert (
        compute_measure("steering_entropy", make_lap_with_prediction_errors(2 * wider, 2), baseline=sober)
        > 0.75
    )


def test_steering_entropy_without_usable_baseline_is_nan():
    lap = make_lap(20, steering_deg=make_sine(0.3, make_times_s(30, 20)))
    assert math.isnan(compute_measure("steering_entropy", lap))
    assert math.isnan(
        compute_measure("steering_entropy", lap, baseline=[make_lap(20, steering_deg=np.zeros(600))])
    )


def test_high_frequency_steering_is_power_fraction_and_needs_30_s():
    time_s = make_times_s(60, 20)
    lap = make_lap(20, steering_deg=7 + 2 * make_sine(0.1, time_s) + make_sine(0.45, time_s))
    assert compute_measure("high_frequency_steering", lap) == approx(1 / (4 + 1), abs=0.002)
    assert math.isnan(compute_measure("high_frequency_steering", lap, end_s=20))


def test_sdlp_is_sample_standard_deviation():
    assert compute_measure("sdlp_m", make_lap(1, lane_offset_m=[1, 2, math.nan, 3])) == approx(1)


@pytest.mark.parametrize("halt", [{"speed_mps": [0] + [20] * 7}, {"contact": [2] + [0] * 7}])
def test_sdlp_excludes_launch_that_starts_before_window(halt):
    lap = make_lap(1, lane_offset_m=[9, 9, 9, 9, 9, 1, 2, 3], **halt)
    assert compute_measure("sdlp_m", lap) == compute_measure("sdlp_m", lap, start_s=2) == approx(1)


def test_lane_departures_count_once_in_window_of_onset():
    lap = make_lap(1, lane_offset_m=[0, 1.1, 1.2, math.nan, 1.2, 0.9, -1.1, 0])
    assert [compute_measure("lane_departures", lap, *span) for span in ((0, 8), (0, 2), (2, 6))] == [2, 1, 0]


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize(
    ("offset_m", "crossing_s"),
    [
        (lambda t: 0.2 * t, 5.0),
        (lambda t: 0.125 * t**2 / 2, 4.0),
        (
            lambda t: 0.3 * t - 0.16 * t**2,
            (0.3 + math.sqrt(0.73)) / 0.32,
        ),  # turns back and crosses the other line
    ],
)
def test_tlc_matches_analytic_crossing_time(side, offset_m, crossing_s):
    lap = make_lap(10, lane_offset_m=side * offset_m(make_times_s(2, 10)))
    assert compute_measure("tlc_min_s", lap) == approx(crossing_s - 1.9)
    assert compute_measure("tlc_mean_s", lap) == approx(crossing_s - 1.0)


def test_tlc_ranges_from_0_to_20_s():
    assert compute_measure("tlc_min_s", make_lap(10, lane_offset_m=[1.2] * 9)) == 0
    assert compute_measure("tlc_mean_s", make_lap(10, lane_offset_m=[0.2] * 9)) == 20


def test_summary_statistics_match_worked_example():
    lap = make_lap(2, speed_mps=[10, 12, 11])
    names = ("speed_mean_mps", "speed_sd_mps", "speed_rate_mean_mps2", "speed_rate_sd_mps2")
    assert [compute_measure(name, lap) for name in names] == approx([11, 1, 3, math.sqrt(18)])


def test_standard_measures_unsupported_by_recording_are_nan():
    time_s = make_times_s(60, 1)
    lap = make_lap(
        1, TrackInfo("road"), steering_deg=make_sine(0.1, time_s), lane_offset_m=make_sine(0.05, time_s)
    )
    present = {
        measure.name
        for measure in select_measures("standard")
        if not math.isnan(compute_measure(measure.name, lap, baseline=[lap]))
    }
    assert {name.split("_")[0] for name in present} == {"sdlp", "steering", "lane"}
    assert not present & {"steering_entropy", "lane_departures"}


@pytest.mark.parametrize("sample_count", [1, 2, 3])
@pytest.mark.parametrize("has_constant_rate", [True, False])
def test_standard_measures_accept_very_short_lap(sample_count, has_constant_rate):
    ones = np.ones(sample_count)
    time_channel = {} if has_constant_rate else {"time_s": np.arange(sample_count) / 50}
    lap = make_lap(50 if has_constant_rate else None, steering_deg=ones, lane_offset_m=ones, **time_channel)
    values = {
        measure.name: compute_measure(measure.name, lap, end_s=1, baseline=[lap])
        for measure in select_measures("standard")
    }
    assert values["steering_mean_deg"] == 1
    assert not np.isinf(list(values.values())).any()


def test_standard_measures_ignore_samples_after_window():
    walks = np.random.default_rng(0).normal(size=(5, 120 * 60)).cumsum(axis=1)
    channels = dict(zip(("steering_deg", "throttle", "brake"), walks, strict=False))
    lap = make_lap(120, **channels, speed_mps=20 + walks[3] / 100, lane_offset_m=walks[4] / 100)
    truncated_lap = replace(lap, samples={name: values[: 120 * 40] for name, values in lap.samples.items()})
    baseline = [make_lap(120, number=1, steering_deg=walks[1])]
    for measure in select_measures("standard"):
        assert compute_measure(measure.name, truncated_lap, 5, 40, baseline) == compute_measure(
            measure.name, lap, 5, 40, baseline
        )
