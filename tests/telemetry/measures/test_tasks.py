"""Detection response and car-following measures, on synthetic laps with known values."""

import math

import numpy as np
import pytest
from pytest import approx

from racer.sim import car
from racer.sim.kart import RATE_HZ
from racer.sim.simulation import Simulation
from racer.sim.track_arrays import sum_sines
from telemetry.laps.channels import LEAD_CAR
from telemetry.laps.lap import Device, Lap, LapEvent, LapInfo, TrackInfo
from telemetry.laps.quality import get_quality_warnings
from telemetry.measures import MEASURES, MeasureContext, Window, select_measures
from tracks.catalog import load_track

INFO = LapInfo("S", 1, "test", "person", Device("wheel", ""), TrackInfo("road"), rate_hz=RATE_HZ)
ONSETS_S = np.random.default_rng(0).uniform(3, 5, 70).cumsum()


def compute_measure(name, lap, start_s=0, end_s=None):
    return MEASURES[name](Window(lap, start_s, end_s or lap.duration_s))


def make_detection_lap(presses_s, *extra_events):
    events = [
        *(LapEvent(time_s, "stimulus") for time_s in ONSETS_S),
        *(LapEvent(time_s, "response") for time_s in presses_s),
        *extra_events,
    ]
    return Lap(INFO, {"steering_deg": np.zeros(300 * RATE_HZ)}, events=tuple(sorted(events)))


@pytest.mark.parametrize(("delay_s", "hit_fraction"), [(0.09, 0), (0.11, 1), (2.49, 1), (2.51, 0)])
def test_detection_hit_requires_100_to_2500_ms(delay_s, hit_fraction):
    lap = make_detection_lap(ONSETS_S + delay_s)
    assert compute_measure("detection_hit_share", lap) == hit_fraction
    assert compute_measure("detection_time_s", lap) == approx(
        delay_s if hit_fraction else math.nan, nan_ok=True
    )


def test_detection_miss_lowers_hit_share_but_not_time():
    lap = make_detection_lap(ONSETS_S[::2] + 0.4)
    assert (compute_measure("detection_hit_share", lap), compute_measure("detection_time_s", lap)) == approx(
        (0.5, 0.4)
    )


@pytest.mark.parametrize("period_s", [0.03, 0.15, 0.5, 1.4, 1000])
def test_detection_repeated_or_held_press_gives_no_hits_and_warns(period_s):
    lap = make_detection_lap(np.arange(0, 300, period_s))
    assert compute_measure("detection_hit_share", lap) == 0 and math.isnan(
        compute_measure("detection_time_s", lap)
    )
    assert get_quality_warnings(lap) == ["only 0 of 70 lights answered"]


def test_detection_switch_bounce_counts_as_single_press():
    lap = make_detection_lap([*(ONSETS_S + 0.4), *(ONSETS_S + 0.41)])
    assert (compute_measure("detection_hit_share", lap), compute_measure("detection_time_s", lap)) == approx(
        (1, 0.4)
    )


def test_detection_stimulus_interrupted_by_pause_is_not_miss():
    lap = make_detection_lap(np.delete(ONSETS_S, 5) + 0.4, LapEvent(ONSETS_S[5] + 0.2, "go"))
    assert compute_measure("detection_hit_share", lap) == 1


def test_detection_measures_ignore_events_after_window():
    presses_s = ONSETS_S + np.random.default_rng(1).uniform(0, 2.8, len(ONSETS_S))
    lap = make_detection_lap(presses_s)
    for window in MeasureContext().iter_windows(lap, 20):
        truncated_lap = Lap(
            INFO, lap.samples, events=tuple(event for event in lap.events if event.time_s <= window.end_s)
        )
        for name in ("detection_hit_share", "detection_time_s"):
            assert compute_measure(name, truncated_lap, window.start_s, window.end_s) == approx(
                MEASURES[name](window), nan_ok=True
            )


def simulate_follower(gain, delay_s, noise_mps=0.0):
    """Simulate a driver whose pedals make the speed track the lead car's, scaled by `gain` and delayed."""
    track, rng = load_track("car-following"), np.random.default_rng(0)
    simulation, error_mps = Simulation(track, 3, minutes=3), 0.0
    simulation.state["lead_m"] += 100
    while not simulation.finished:
        speed_mps, state = simulation.speed_mps, simulation.state[0]
        error_mps += (noise_mps * rng.normal() * 10 - error_mps) / 50
        swing_mps = sum_sines(
            simulation.track_arrays.lead, simulation.tick_count + 4 - round(delay_s * RATE_HZ)
        )
        target_mps2 = (40 / 3.6 + gain * swing_mps + error_mps - speed_mps) * RATE_HZ / 4
        coasting_mps2 = car.compute_acceleration_mps2(speed_mps, 0.0)
        throttle = (target_mps2 - coasting_mps2) / (
            car.compute_acceleration_mps2(speed_mps, 1.0) - coasting_mps2
        )
        pedals = np.clip([throttle, (coasting_mps2 - target_mps2) / car.BRAKE_MPS2], 0, 1)
        steering_deg = -300 * state["heading_rad"] - 10 * (state["offset_m"] - track.lane_centre_m)
        simulation.advance(np.tile([steering_deg, *pedals], (4, 1)))
    return Lap(INFO, simulation.get_samples())


@pytest.mark.parametrize(("gain", "delay_s", "noise_mps"), [(1, 0.6, 0), (0.7, 1.5, 0.2), (1.3, 4.5, 0.2)])
def test_following_measures_recover_known_gain_and_delay(gain, delay_s, noise_mps):
    lap = simulate_follower(gain, delay_s, noise_mps)
    assert compute_measure("following_gain", lap) == approx(gain, rel=0.05)
    assert compute_measure("following_delay_s", lap) == approx(delay_s, abs=0.05)
    assert compute_measure("following_coherence", lap) > 0.9
    assert compute_measure("following_gain", lap, 150, 170) == approx(gain, rel=0.05)
    assert math.isnan(compute_measure("following_gain", lap, 20, 40))


def test_following_gain_and_delay_are_nan_at_low_coherence():
    lap = simulate_follower(0, 0, noise_mps=0.5)
    assert compute_measure("following_coherence", lap) < 0.3
    assert math.isnan(compute_measure("following_gain", lap)) and math.isnan(
        compute_measure("following_delay_s", lap)
    )


def test_headway_uses_lead_front_and_lead_collisions_exclude_walls():
    contact = np.zeros(60 * RATE_HZ)
    contact[[100, 110, 2000]], contact[4000] = LEAD_CAR, 1
    constant_values = {"steering_deg": 0.0, "speed_mps": 10.0, "gap_m": 15.5}
    lap = Lap(
        INFO,
        {name: np.full(len(contact), value) for name, value in constant_values.items()}
        | {"contact": contact},
    )
    assert compute_measure("time_headway_s", lap) == 2
    assert (compute_measure("lead_collisions", lap), compute_measure("collisions", lap)) == (2, 3)


def test_task_measures_without_task_are_nan(make_simulated_lap):
    lap = make_simulated_lap(load_track("highway"))
    assert all(math.isnan(compute_measure(measure.name, lap)) for measure in select_measures("task"))


@pytest.mark.parametrize(("count", "expected_warnings"), [(3, []), (100, ["collisions: 100"])])
def test_quality_warnings_flag_excessive_collisions(count, expected_warnings):
    contact = np.tile(np.repeat([1.0, 0.0], [30, 2 * RATE_HZ]), count)
    assert get_quality_warnings(Lap(INFO, {"steering_deg": contact, "contact": contact})) == expected_warnings
