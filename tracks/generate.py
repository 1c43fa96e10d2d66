"""Seeded random tracks, for testing whether a result generalises to an unseen track."""

import numpy as np

from tracks.errors import DefinitionError
from tracks.geometry import Track

POINT_COUNT = 36
HARMONICS = np.arange(2, 7)
MEAN_RADIUS_M = 135.0
MIN_BEND_RADIUS_M = 20.0


def generate_track(seed: int) -> Track:
    """Perturb a ring's radius and height at random, until it is valid and meets `MIN_BEND_RADIUS_M`."""
    rng = np.random.default_rng(seed)
    while True:
        try:
            track = Track.from_source(_generate_source(seed, rng), f"generated-{seed}")
        except DefinitionError:
            continue
        if np.abs(track.curvature_per_m).max() < 1 / MIN_BEND_RADIUS_M:
            return track


def _generate_source(seed: int, rng: np.random.Generator) -> str:
    angle_rad = np.linspace(0, 2 * np.pi, POINT_COUNT, endpoint=False) * rng.choice([-1, 1])
    waves = np.sin(np.outer(angle_rad, HARMONICS) + rng.uniform(0, 2 * np.pi, len(HARMONICS)))
    radius_m = MEAN_RADIUS_M * (1 + waves @ (rng.uniform(0.2, 0.7, len(HARMONICS)) / HARMONICS))
    height_m = rng.uniform(2, 5) * (1 + np.sin(2 * angle_rad + rng.uniform(0, 2 * np.pi)))
    points_m = np.column_stack([radius_m * np.cos(angle_rad), radius_m * np.sin(angle_rad), height_m])
    rows = "".join(f"    [{x:.1f}, {y:.1f}, {z:.1f}],\n" for x, y, z in points_m)
    return (
        f'name = "generated-{seed}"\ndescription = "Generated from seed {seed}"\n'
        f'scenery = "mountain"\nwidth_m = 9.0\nverge_m = 1.5\npoints_m = [\n{rows}]\n'
    )
