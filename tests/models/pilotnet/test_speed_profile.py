import numpy as np
import pytest

from models.pilotnet.speed_profile import SpeedProfile, SpeedSamples, fit_speed_profile, fit_top_speed_profile
from tracks.catalog import load_track

PROFILE = SpeedProfile(17.0, 4.0, 3.0, 1.5)


def test_speed_profile_reaches_all_four_limits():
    track = load_track("skyline")
    speed_mps = PROFILE.compute_speeds_mps(track)
    acceleration_mps2 = np.diff(speed_mps**2) / (2 * np.diff(track.distance_m))
    lateral_mps2 = speed_mps**2 * np.abs(track.curvature_per_m)
    maxima = speed_mps.max(), lateral_mps2.max(), -acceleration_mps2.min(), acceleration_mps2.max()
    assert maxima == pytest.approx(PROFILE)


def test_fit_speed_profile_recovers_parameters_from_noisy_speeds():
    track = load_track("skyline")
    noise_mps = np.random.default_rng(0).normal(0, 0.3, len(track.distance_m))
    fitted = fit_speed_profile(
        [SpeedSamples(track, track.distance_m, PROFILE.compute_speeds_mps(track) + noise_mps)]
    )
    assert fitted == pytest.approx(PROFILE, rel=0.1)


def test_fit_speed_profile_with_cruise_control_keeps_default_accelerations():
    track = load_track("highway")
    fitted = fit_speed_profile([SpeedSamples(track, track.distance_m, np.full_like(track.distance_m, 25.0))])
    assert fitted == SpeedProfile(top_speed_mps=25.0)


def test_fit_top_speed_profile_without_speed_returns_default():
    assert fit_top_speed_profile(np.full(5, np.nan)) == SpeedProfile()
