import numpy as np
import pytest

from racer.drivers.population import TYPICAL_PARAMETERS, drive_lap
from racer.sim.kart import GRIP_MPS2, RATE_HZ
from racer.sim.simulation import Simulation
from telemetry.laps.channels import FALL, WALL
from tracks.catalog import load_track


def apply_controls(simulation, seconds, steering_deg=0.0, throttle=0.0, brake=0.0):
    first_tick = simulation.tick_count
    simulation.advance(np.tile([steering_deg, throttle, brake], (round(seconds * RATE_HZ), 1)))
    return simulation.get_samples(first_tick)


def make_simulation(track):
    return Simulation(load_track(track), seed=0)


def test_kart_at_rest_ignores_steering():
    samples = apply_controls(make_simulation("snowmountain"), 5, steering_deg=90)
    assert not samples["distance_m"].any() and not samples["heading_rad"].any()


def test_brake_stops_kart_without_reversing():
    simulation = make_simulation("skyline")
    assert apply_controls(simulation, 2, throttle=1)["speed_mps"][-1] > 8
    braking = apply_controls(simulation, 3, brake=1)
    assert braking["speed_mps"][-1] == 0 and (np.diff(braking["distance_m"]) >= 0).all()


def test_steering_is_progressive_and_limited_by_grip():
    def measure_lateral_mps2(steering_deg):
        simulation = make_simulation("highway")
        simulation.state["speed_mps"] = 20
        apply_controls(simulation, 0.4, steering_deg)
        return simulation.state["yaw_rad_per_s"][0] * simulation.speed_mps

    accelerations = [measure_lateral_mps2(angle) for angle in (5, 10, 30, 60, 120)]
    assert accelerations == sorted(accelerations) and accelerations[1] == pytest.approx(
        2 * accelerations[0], rel=0.02
    )
    assert accelerations[-1] < GRIP_MPS2 and measure_lateral_mps2(-30) == pytest.approx(-accelerations[2])


def test_kart_past_open_edge_falls_and_resets_to_same_distance():
    samples = apply_controls(make_simulation("skyline"), 8, steering_deg=60, throttle=1)
    fall_tick = np.argmax(samples["contact"] == FALL)
    reset_tick = fall_tick + np.argmax(samples["contact"][fall_tick:] == 0)
    assert samples["drop_m"][reset_tick - 2] > 5
    assert samples["lane_offset_m"][reset_tick] == 0
    assert samples["distance_m"][reset_tick] == pytest.approx(samples["distance_m"][fall_tick], abs=0.5)


def test_kart_after_wall_contact_stays_on_track_and_finishes():
    simulation = make_simulation("snowmountain")
    samples = apply_controls(simulation, 400, throttle=1)
    assert (samples["contact"] == WALL).any()
    assert np.abs(samples["lane_offset_m"]).max() < simulation.track.edge_offset_m
    assert simulation.finished and simulation.state["distance_m"][0] >= simulation.track.length_m


def test_driving_in_circles_finishes_no_lap():
    simulation = make_simulation("skyline")
    apply_controls(simulation, 200, steering_deg=120, throttle=0.4)
    assert not simulation.finished


def test_cruise_control_holds_set_speed():
    track = load_track("highway")
    speed_mps = drive_lap(TYPICAL_PARAMETERS, track, 0)["speed_mps"][20 * RATE_HZ :]
    assert speed_mps == pytest.approx(track.definition.cruise_speed_kmh / 3.6, abs=0.01)


def test_samples_are_independent_of_tick_batching():
    controls = np.random.default_rng(0).uniform([-30, 0, 0], [30, 1, 0.1], (3000, 3))
    single_batch, many_batches = make_simulation("probe"), make_simulation("probe")
    single_batch.advance(controls)
    for batch in np.array_split(controls, 377):
        many_batches.advance(batch)
    np.testing.assert_equal(single_batch.get_samples(), many_batches.get_samples())
