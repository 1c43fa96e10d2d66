"""The fraction of time that a clone drove without intervention (Bojarski et al. 2016)."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from telemetry.laps.lap import Channels, Floats, Lap
from telemetry.measures import Thresholds

INTERVENTION_COST_S = 6.0


def detect_accidents(samples: Channels) -> NDArray[np.bool_]:
    """Return a mask of the samples against a wall, falling, or facing backwards before a rescue."""
    return (samples["contact"] > 0) | (np.abs(samples["heading_rad"]) > math.pi / 2)


def _detect_lane_departures(lap: Lap) -> NDArray[np.bool_]:
    """Return a mask of the samples with a side of the vehicle beyond a lane line.

    On a single-lane road, the lines are the road's edges.
    """
    track = lap.info.road
    if not (track.lane_width_m and track.vehicle_width_m):
        return np.zeros(len(lap.time_s), bool)
    return np.abs(lap.samples["lane_offset_m"]) > (track.lane_width_m - track.vehicle_width_m) / 2


def count_accidents(lap: Lap) -> int:
    return _count_episodes(lap.time_s[detect_accidents(lap.samples)])


def count_interventions(lap: Lap) -> int:
    """Count a safety driver's takeovers. A lane departure that ends in an accident counts once."""
    return _count_episodes(lap.time_s[detect_accidents(lap.samples) | _detect_lane_departures(lap)])


def compute_autonomy(laps: Sequence[Lap]) -> float:
    """Return the fraction of time without intervention, from 0 to 1."""
    return max(
        0.0,
        1 - INTERVENTION_COST_S * sum(map(count_interventions, laps)) / sum(lap.duration_s for lap in laps),
    )


def _count_episodes(times_s: Floats) -> int:
    """Count the runs of `times_s`, plus one for each `INTERVENTION_COST_S` that a run lasts.

    Without that penalty, wall contact for a whole lap would score well.
    """
    episodes = np.split(times_s, 1 + np.flatnonzero(np.diff(times_s) > Thresholds().accident_gap_s))
    return sum(
        1 + int((episode[-1] - episode[0]) / INTERVENTION_COST_S) for episode in episodes if len(episode)
    )
