"""Every measure gives nearly the same value, or NaN, however the same movement is sampled."""

import math

import numpy as np
import pytest
from pytest import approx

from telemetry.laps.lap import CROSSWIND_HZ, Device, Lap, LapInfo, TrackInfo
from telemetry.measures import MEASURES, Baseline, Window

DURATION_S = 600
ROAD = TrackInfo("road", lane_width_m=3.0, vehicle_width_m=1.8)
TOLERANCE = 0.1
TOLERANCE_OVERRIDES = {
    "high_frequency_steering": 0.15,  # its taper is applied separately to each segment of a paused lap
    **dict.fromkeys(("actions", "steps_per_rotation"), 0.15),  # at 12 Hz, a pause of 0.25 s is three rows
}


def make_random_signal(time_s, seed, max_hz):
    """Return a sum of sines with an SD of 1, whose amplitudes decrease toward `max_hz`."""
    rng = np.random.default_rng(seed)
    hz = np.geomspace(0.03, max_hz, 25) * rng.uniform(0.95, 1.05, 25)
    amplitudes = 1 / (1 + (4 * hz / max_hz) ** 2)
    return (
        np.sin(2 * np.pi * (np.outer(time_s, hz) + rng.random(25)))
        @ amplitudes
        / math.sqrt(amplitudes @ amplitudes / 2)
    )


def make_channels(time_s):
    def compute_wind(delay_s, phase):
        return np.sin(2 * np.pi * np.outer(time_s - delay_s, CROSSWIND_HZ) + phase * np.arange(7)).sum(1)

    heading_deg = -0.4 * compute_wind(0, 1) + 0.3 * make_random_signal(time_s, 1, 0.8)
    offset_m = 0.25 * make_random_signal(time_s, 2, 0.6) + 0.05 * compute_wind(0, 2)
    feedback_deg = 1.0 * compute_wind(0.3, 1) - 2 * make_random_signal(time_s - 0.6, 2, 0.6)
    return {
        "steering_deg": 2 + feedback_deg + 3 * make_random_signal(time_s, 3, 1.5),
        "throttle": 0.5 + 0.1 * make_random_signal(time_s, 4, 0.8),
        "brake": 0.3 + 0.05 * make_random_signal(time_s, 5, 0.8),
        "speed_mps": 25 + make_random_signal(time_s, 6, 0.4),
        "lane_offset_m": 0.1 + offset_m,
        "heading_rad": np.radians(heading_deg),
        "curvature_per_m": 0.002 * make_random_signal(time_s, 7, 0.2),
        "contact": 1.0 * (time_s % 50 > 47),
        "crosswind_deg": compute_wind(0, 0),
    }


def make_lap(samples, rate_hz=None):
    return Lap(LapInfo("P01", 2, "test", "import", Device("wheel", "csv"), ROAD, rate_hz=rate_hz), samples)


def make_constant_rate_lap(rate_hz):
    return make_lap(make_channels(np.arange(round(DURATION_S * rate_hz)) / rate_hz), rate_hz)


def make_timestamped_lap(time_s, true_times_s=None):
    return make_lap({"time_s": time_s, **make_channels(time_s if true_times_s is None else true_times_s)})


def generate_random_times_s(min_step_s, max_step_s):
    steps_s = np.random.default_rng(0).uniform(min_step_s, max_step_s, round(DURATION_S / min_step_s))
    time_s = np.append(0, steps_s.cumsum())
    return time_s[time_s < DURATION_S]


def make_repeated_frames_lap():
    frames_s = np.arange(DURATION_S * 25) / 25
    copies = np.random.default_rng(0).integers(1, 5, len(frames_s))
    true_times_s = np.repeat(frames_s, copies)
    return make_timestamped_lap(
        true_times_s + 0.002 * np.concatenate([np.arange(count) for count in copies]), true_times_s
    )


def make_dropped_frames_lap():
    time_s = np.arange(DURATION_S * 60) / 60
    time_s = time_s[(np.random.default_rng(0).random(len(time_s)) > 0.2) | (time_s == 0)]
    return make_timestamped_lap(time_s.round(3), time_s)


def make_paused_lap():
    time_s = np.arange(DURATION_S * 60) / 60
    return make_timestamped_lap(time_s + 500 * (time_s // 200), time_s)


def make_sparse_lap(rate_hz, stride):
    lap = make_constant_rate_lap(rate_hz)
    for values in lap.samples.values():
        values[np.arange(len(values)) % stride > 0] = np.nan
    return lap


def make_held_steering_lap(rate_hz, hold_row_count):
    lap = make_constant_rate_lap(rate_hz)
    lap.samples["steering_deg"][:] = np.repeat(lap.samples["steering_deg"][::hold_row_count], hold_row_count)
    return lap


SAMPLINGS = {
    **{
        f"{rate_hz} Hz": lambda rate_hz=rate_hz: make_constant_rate_lap(rate_hz)
        for rate_hz in (10, 12, 14, 17, 25, 35, 59.94, 200)
    },
    "jitter": lambda: make_timestamped_lap(generate_random_times_s(0.005, 0.03)),
    "slow jitter": lambda: make_timestamped_lap(generate_random_times_s(0.05, 0.1)),
    "changing rate": lambda: make_timestamped_lap(
        np.append(np.arange(0, 200, 1 / 144), np.arange(200, DURATION_S, 1 / 30))
    ),
    "frames repeated": make_repeated_frames_lap,
    "frames dropped": make_dropped_frames_lap,
    "paused": make_paused_lap,
    "wheel read at 25 Hz": lambda: make_held_steering_lap(100, 4),
    "wheel read at 12 Hz": lambda: make_held_steering_lap(60, 5),
    "on every fourth row": lambda: make_sparse_lap(100, 4),
}
SLOW_SAMPLINGS = {
    "5 Hz": lambda: make_constant_rate_lap(5),
    "2 Hz": lambda: make_constant_rate_lap(2),
    "bursts at 2 Hz": lambda: make_timestamped_lap(
        np.add.outer(np.arange(0, DURATION_S, 0.52), 0.002 * np.arange(9)).ravel()
    ),
    "on every thirtieth row": lambda: make_sparse_lap(60, 30),
}
# Below 10 Hz these measures use the recording's own sample period, as documented.
RATE_DEPENDENT_NAME_PARTS = (
    "_rate_mean_",
    "_rate_sd_",
    "_size",
    "_crossings",
    "_quick",
    "_hold_",
    "_twist_",
    "_depart",
)


def compute_all_measures(lap):
    window = Window(lap, 0, lap.duration_s, baseline=Baseline([lap]))
    return {name: measure.compute_model_input(window) for name, measure in MEASURES.items()}


@pytest.fixture(scope="module")
def reference_values():
    return compute_all_measures(make_constant_rate_lap(120))


def find_mismatches(values, reference_values):
    return {
        name: (value, reference_values[name])
        for name, value in values.items()
        if not math.isnan(value)
        and value != approx(reference_values[name], rel=TOLERANCE_OVERRIDES.get(name, TOLERANCE))
    }


@pytest.mark.parametrize("sampling", SAMPLINGS)
def test_measures_match_reference_or_are_nan_for_any_sampling(reference_values, sampling):
    values = compute_all_measures(SAMPLINGS[sampling]())
    assert not find_mismatches(values, reference_values)
    assert (
        np.isfinite(list(values.values())).sum()
        >= np.isfinite(list(reference_values.values())).sum() - 7
        > 70
    )


@pytest.mark.parametrize("sampling", SLOW_SAMPLINGS)
def test_measures_unsupported_by_slow_sampling_are_nan(reference_values, sampling):
    values = compute_all_measures(SLOW_SAMPLINGS[sampling]())
    assert not [
        name
        for name in find_mismatches(values, reference_values)
        if not any(map(name.count, RATE_DEPENDENT_NAME_PARTS))
    ]
    assert values["sdlp_m"] == approx(reference_values["sdlp_m"], rel=0.01)
