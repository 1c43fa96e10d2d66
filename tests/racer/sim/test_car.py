import numpy as np
import pytest
from pytest import approx
from scipy import signal

from racer.sim import car
from racer.sim.kart import RATE_HZ, STATE
from racer.sim.simulation import Simulation
from telemetry.laps.channels import LEAD_CAR
from tracks.catalog import BUILT_IN_TRACKS, load_track
from tracks.errors import DefinitionError
from tracks.geometry import Track

# The published values, repeated here so that the test is independent of the model's constants.
MASS = 1462
INERTIA = 2500
FRONT_M = 1.08
REAR_M = 1.62
FRONT_STIFFNESS = 192_150
REAR_STIFFNESS = 202_500
RATIO = 15.38


def load_modified_track(name, old, new):
    return Track.from_source(BUILT_IN_TRACKS[name].read_text().replace(old, new), "mine")


def apply_controls(simulation, seconds, steering_deg=0.0, throttle=0.0, brake=0.0):
    simulation.advance(np.tile([steering_deg, throttle, brake], (round(seconds * RATE_HZ), 1)))
    return simulation.get_samples()


@pytest.mark.parametrize("wheel_deg", [-2, 8])
@pytest.mark.parametrize("speed_kmh", [60, 95, 130])
def test_car_steady_yaw_rate_matches_closed_form(speed_kmh, wheel_deg):
    track = load_modified_track("road-tracking", "speed_kmh = 95.0", f"cruise_speed_kmh = {speed_kmh}")
    samples = apply_controls(Simulation(track, 0), 1.2, wheel_deg)
    turned_rad = (
        samples["heading_rad"] + np.cumsum(samples["curvature_per_m"] * samples["speed_mps"]) / RATE_HZ
    )
    speed, wheelbase = speed_kmh / 3.6, FRONT_M + REAR_M
    understeer = (
        MASS
        * (REAR_M * REAR_STIFFNESS - FRONT_M * FRONT_STIFFNESS)
        / (wheelbase * FRONT_STIFFNESS * REAR_STIFFNESS)
    )
    expected = speed * np.radians(wheel_deg / RATIO) / (wheelbase + understeer * speed**2)
    assert not samples["contact"].any()
    assert (turned_rad[-1] - turned_rad[-25]) * RATE_HZ / 24 == approx(expected, rel=0.02)


def test_car_step_response_matches_continuous_model():
    speed, state, yaw = 95 / 3.6, np.zeros(1, STATE), []
    state["speed_mps"] = speed
    for _ in range(RATE_HZ):
        car.update_yaw(state[0], 5.0)
        yaw.append(state["yaw_rad_per_s"][0])
    coupling = REAR_M * REAR_STIFFNESS - FRONT_M * FRONT_STIFFNESS
    moment = FRONT_M**2 * FRONT_STIFFNESS + REAR_M**2 * REAR_STIFFNESS
    state_matrix = [
        [-(FRONT_STIFFNESS + REAR_STIFFNESS) / (MASS * speed), coupling / (MASS * speed) - speed],
        [coupling / (INERTIA * speed), -moment / (INERTIA * speed)],
    ]
    model = (state_matrix, [[FRONT_STIFFNESS / MASS], [FRONT_M * FRONT_STIFFNESS / INERTIA]], [[0, 1]], [[0]])
    expected = signal.step(model, T=np.arange(RATE_HZ + 1) / RATE_HZ)[1][1:] * np.radians(5 / RATIO)
    assert yaw == approx(expected, abs=0.03 * expected[-1])


def test_car_with_extreme_controls_stays_on_road():
    simulation, rng = Simulation(load_track("car-following"), 0), np.random.default_rng(0)
    for _ in range(100):
        samples = apply_controls(simulation, 3, rng.uniform(-540, 540), *rng.integers(0, 2, 2))
    assert samples["speed_mps"].min() == 0 and all(np.isfinite(values).all() for values in samples.values())
    assert np.abs(samples["lane_offset_m"]).max() < 2 * simulation.track.edge_offset_m


def test_car_slows_without_throttle_and_stays_stopped_after_braking():
    simulation = Simulation(load_track("road-tracking"), 0)
    assert 80 < apply_controls(simulation, 3)["speed_mps"][-1] * 3.6 < 92
    apply_controls(simulation, 5, brake=1)
    assert np.ptp(apply_controls(simulation, 2, steering_deg=90)["distance_m"][-RATE_HZ:]) == 0


def test_lead_car_is_seeded_and_blocks_overtaking():
    track = load_track("car-following")
    first, repeated, other = (apply_controls(Simulation(track, seed), 60, throttle=1) for seed in (1, 1, 2))
    assert first["lead_speed_mps"].mean() * 3.6 == approx(40, abs=0.01)
    assert (first["lead_speed_mps"] == repeated["lead_speed_mps"]).all()
    assert (first["lead_speed_mps"] != other["lead_speed_mps"]).any()
    assert first["gap_m"][0] == approx(18, abs=0.01) and first["gap_m"].min() == 0
    assert (first["contact"] == LEAD_CAR).any()


@pytest.mark.parametrize(
    ("name", "old", "new", "expected_message"),
    [
        ("road-tracking", "speed_kmh = 95.0", "", "a car needs speed_kmh"),
        ("road-tracking", "minutes", "cruise_speed_kmh = 90\nminutes", "not both"),
        ("road-tracking", '"car"', '"kart"', 'need vehicle = "car"'),
        ("detection", "minutes", "lead_car = true\nminutes", "lead_car needs speed_kmh"),
        ("skyline", "width_m", "minutes = 5\nwidth_m", "timed drive needs"),
    ],
)
def test_track_with_inconsistent_task_is_rejected(name, old, new, expected_message):
    with pytest.raises(DefinitionError, match=expected_message):
        load_modified_track(name, old, new)
