import numpy as np
import pytest

from racer.drivers.population import TYPICAL_PARAMETERS, Conditions, SimulatedPerson, drive_lap
from racer.sim.kart import RATE_HZ
from tracks.catalog import load_track

NO_PRACTICE_OR_DRIFT = {"practice": False, "drift": False}


def compute_sdlp_m(parameters, seed):
    return drive_lap(parameters, load_track("highway"), seed)["lane_offset_m"][10 * RATE_HZ :].std()


@pytest.mark.parametrize("track", ["skyline", "snowmountain"])
def test_typical_driver_finishes_lap_in_about_one_minute_without_contact(track):
    samples = drive_lap(TYPICAL_PARAMETERS, load_track(track), seed=0)
    assert 50 < len(samples["contact"]) / RATE_HZ < 75
    assert not samples["contact"].any()


def test_steering_is_constant_between_adjustments():
    steering_deg = drive_lap(TYPICAL_PARAMETERS, load_track("highway"), seed=0)["steering_deg"]
    assert 0.1 < np.mean(np.diff(steering_deg) == 0) < 0.9


def test_lap_depends_only_on_seed():
    first, repeated, other = (
        drive_lap(TYPICAL_PARAMETERS, load_track("skyline"), seed) for seed in (1, 1, 2)
    )
    np.testing.assert_equal(first, repeated)
    assert not np.array_equal(first["steering_deg"][:5000], other["steering_deg"][:5000])


def test_parameters_at_zero_effect_ignore_alcohol():
    person = SimulatedPerson(3, Conditions(0, **NO_PRACTICE_OR_DRIFT))
    assert person.get_parameters(0.8, laps_driven=9, hours=3) == person.get_parameters(
        0, laps_driven=0, hours=0
    )


def test_sdlp_sober_and_at_half_g_per_l_matches_published_values():
    people = [SimulatedPerson(seed, Conditions(1, **NO_PRACTICE_OR_DRIFT)) for seed in range(60)]
    sober, dosed = (
        np.mean([compute_sdlp_m(person.get_parameters(bac, 9, 0), person.seed) for person in people])
        for bac in (0, 0.5)
    )
    assert 0.15 < sober < 0.25
    assert 1.08 < dosed / sober < 1.2


def test_response_time_rises_20_percent_per_g_per_l():
    people = [SimulatedPerson(seed, Conditions(1, **NO_PRACTICE_OR_DRIFT)) for seed in range(300)]
    sober, *dosed = (
        np.mean([person.get_parameters(bac, 9, 0).response_s for person in people]) for bac in (0, 0.5, 1)
    )
    assert np.array(dosed) / sober == pytest.approx([1.1, 1.2], abs=0.015)


@pytest.mark.parametrize("correlation", [0, 0.5, 0.9])
def test_task_drift_and_susceptibility_correlate_with_steering(correlation):
    people = [SimulatedPerson(seed, Conditions(task_correlation=correlation)) for seed in range(400)]

    def compute_correlation(**overrides):
        defaults = {"bac_g_per_l": 0, "laps_driven": 9, "hours": 1}
        shifts = np.log(
            [
                np.divide(person.get_parameters(**defaults | overrides), person.get_parameters(**defaults))
                for person in people
            ]
        )
        return np.corrcoef(shifts[:, 1], shifts[:, -2])[0, 1]

    assert [compute_correlation(bac_g_per_l=1), compute_correlation(day=1)] == pytest.approx(
        [correlation] * 2, abs=0.12
    )
    assert people[0].get_parameters(0.5, 3, 1)[:7] == SimulatedPerson(0).get_parameters(0.5, 3, 1)[:7]
