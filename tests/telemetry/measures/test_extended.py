import weakref
from dataclasses import replace

import numpy as np
import pytest

from racer.sim.kart import RATE_HZ, compute_wheel_deg_per_curvature
from racer.sim.simulation import Simulation
from telemetry.measures import MEASURES, Window
from tracks.catalog import load_track


def simulate_linear_driver(gain, delay_s, remnant_deg, seed):
    """Simulate 60 s of steering that is a delayed sum of heading and lane offset, plus slow noise."""
    simulation = Simulation(load_track("probe"), seed)
    rng = np.random.default_rng(seed)
    noise = 0.0
    errors = []
    for tick in range(60 * RATE_HZ):
        errors.append(
            np.degrees(simulation.state["heading_rad"][0])
            + simulation.state["offset_m"][0]
            - simulation.track.lane_centre_m
        )
        noise += -noise / 60 + rng.normal() / np.sqrt(30)
        bend_deg = simulation.track.curvature_per_m.mean() * compute_wheel_deg_per_curvature(
            simulation.speed_mps
        )
        wheel_deg = bend_deg - gain * errors[max(0, tick - round(delay_s * RATE_HZ))] + remnant_deg * noise
        simulation.advance(np.array([[wheel_deg, 0, 0]]))
    return simulation.get_samples()


@pytest.mark.parametrize(("gain", "delay_s"), [(1.5, 0.2), (2.5, 0.3), (2.0, 0.45), (3.5, 0.15)])
def test_probe_measures_recover_known_gain_and_delay(make_simulated_lap, gain, delay_s):
    lap = replace(
        make_simulated_lap(load_track("probe")), samples=simulate_linear_driver(gain, delay_s, 0.2, seed=7)
    )
    assert not lap.samples["contact"].any()
    window = Window(lap, 0, 60)
    assert MEASURES["probe_gain"](window) == pytest.approx(gain, rel=0.1)
    assert MEASURES["probe_delay_s"](window) == pytest.approx(delay_s, abs=0.03)


def test_probe_remnant_increases_with_driver_noise(make_simulated_lap):
    lap = make_simulated_lap(load_track("probe"))
    quiet, noisy = (
        MEASURES["probe_remnant_deg"](
            Window(replace(lap, samples=simulate_linear_driver(2, 0.25, noise, 7)), 0, 60)
        )
        for noise in (0.3, 0.9)
    )
    assert noisy > 2 * quiet


def test_probe_gain_without_crosswind_is_nan(make_simulated_lap):
    assert np.isnan(MEASURES["probe_gain"](Window(make_simulated_lap(load_track("highway")), 0, 60)))


def test_correction_size_excludes_steering_for_curvature(make_simulated_lap):
    lap = make_simulated_lap(load_track("snowmountain"))
    demand_deg = lap.samples["curvature_per_m"] * (500 + 5 * lap.samples["speed_mps"] ** 2)
    oscillation_deg = np.sin(2 * np.pi * 0.7 * lap.time_s)

    def measure_correction_deg(steering_deg):
        steered = replace(lap, samples={**lap.samples, "steering_deg": steering_deg})
        return MEASURES["correction_size"](Window(steered, 10, 50))

    assert demand_deg.std() > 10
    assert measure_correction_deg(demand_deg + oscillation_deg) == pytest.approx(
        measure_correction_deg(oscillation_deg), rel=0.01
    )
    assert measure_correction_deg(demand_deg + 2 * oscillation_deg) == pytest.approx(
        2 * measure_correction_deg(oscillation_deg), rel=0.01
    )


def test_adjustment_measures_recover_rate_interval_and_peak(make_simulated_lap):
    lap = make_simulated_lap(load_track("highway"))
    # a 0.4 s movement of 4 degrees every 2 s, alternating in direction
    cycle, phase = np.divmod(lap.time_s / 2, 1)
    progress = np.sin(np.pi / 2 * np.minimum(phase / 0.2, 1)) ** 2
    window = Window(
        replace(lap, samples={"steering_deg": 4 * np.where(cycle % 2, 1 - progress, progress)}), 0, 40
    )
    assert MEASURES["adjustments_per_s"](window) == 0.5
    assert MEASURES["adjustment_wait_s"](window) == pytest.approx(2, abs=0.01)
    assert MEASURES["adjustment_peak_deg_per_s"](window) == pytest.approx(4 * np.pi / 0.8, rel=0.05)


def test_measures_create_no_reference_cycle_to_lap(make_simulated_lap):
    window = Window(make_simulated_lap(load_track("probe")), 0, 60)
    lap = weakref.ref(window.lap)
    for measure in MEASURES.values():
        measure(window)
    del window
    assert lap() is None
