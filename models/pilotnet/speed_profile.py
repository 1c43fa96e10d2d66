"""A four-parameter model of a driver's speed that transfers to any track."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares

from telemetry.laps.lap import Floats
from tracks.geometry import Track

SPEED_ERROR_MPS = 1.0  # larger residuals are down-weighted as outliers
PRIOR_WEIGHT = 0.05


class SpeedProfile(NamedTuple):
    top_speed_mps: float = 20.0
    corner_mps2: float = 5.5  # lateral acceleration
    braking_mps2: float = 2.5
    accelerating_mps2: float = 2.5

    def compute_speeds_mps(self, track: Track) -> Floats:
        """Return the speed at each station of `track`."""
        max_speed_squared = np.minimum(
            self.corner_mps2 / (np.abs(track.curvature_per_m) + 1e-9), self.top_speed_mps**2
        )
        # Squared speed changes linearly with distance under constant acceleration.
        braking_term, acceleration_term = (
            2 * rate * track.distance_m for rate in (self.braking_mps2, self.accelerating_mps2)
        )
        max_speed_squared = (
            np.minimum.accumulate((max_speed_squared + braking_term)[::-1])[::-1] - braking_term
        )
        return np.sqrt(np.minimum.accumulate(max_speed_squared - acceleration_term) + acceleration_term)


MIN_PROFILE, MAX_PROFILE = SpeedProfile(2.0, 0.5, 0.1, 0.1), SpeedProfile(60.0, 15.0, 10.0, 10.0)


class SpeedSamples(NamedTuple):
    """A driver's observed speeds on one track."""

    track: Track
    distance_m: Floats
    speed_mps: Floats


def fit_speed_profile(observed: Sequence[SpeedSamples]) -> SpeedProfile:
    """A parameter that `observed` does not constrain stays at its prior.

    An example is `corner_mps2` on a track with no bends.
    """
    prior = np.log(fit_top_speed_profile(np.concatenate([samples.speed_mps for samples in observed])))
    self_paced = [samples for samples in observed if not samples.track.definition.cruise_speed_kmh]
    weight = PRIOR_WEIGHT * np.sqrt(max(1, sum(len(samples.speed_mps) for samples in self_paced)))

    def compute_residuals(log_parameters: Floats) -> Floats:
        profile = SpeedProfile(*np.exp(log_parameters))
        residuals = [
            np.interp(distance_m, track.distance_m, profile.compute_speeds_mps(track)) - speed_mps
            for track, distance_m, speed_mps in self_paced
        ]
        return np.concatenate([*residuals, weight * (log_parameters - prior)])

    bounds = np.log(MIN_PROFILE), np.log(MAX_PROFILE)
    solution = least_squares(compute_residuals, prior, bounds=bounds, loss="soft_l1", f_scale=SPEED_ERROR_MPS)
    return SpeedProfile(*np.exp(solution.x).round(3).tolist())


def fit_top_speed_profile(speed_mps: Floats) -> SpeedProfile:
    """Fit only `top_speed_mps`, for a recording with no track geometry."""
    if np.isnan(speed_mps).all():
        return SpeedProfile()
    top_speed_mps = np.clip(
        np.nanpercentile(speed_mps, 95), MIN_PROFILE.top_speed_mps, MAX_PROFILE.top_speed_mps
    )
    return SpeedProfile(top_speed_mps=float(top_speed_mps))
