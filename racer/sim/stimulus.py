"""Stimulus onset times for the Detection Response Task (ISO 17488)."""

import numpy as np

from tracks.geometry import Floats

MIN_INTERVAL_S, MAX_INTERVAL_S = 3.0, 5.0  # from one onset to the next
STIMULUS_DURATION_S = 1.0  # a response ends it earlier
ONSET_COUNT = 30_000  # more than the longest lap file holds


def generate_onsets_s(seed: int) -> Floats:
    return np.random.default_rng([seed, 3]).uniform(MIN_INTERVAL_S, MAX_INTERVAL_S, ONSET_COUNT).cumsum()
