"""A terrain mesh that meets the edges of any road, and gets coarser with distance from it."""

import numpy as np
from numpy.random import Generator
from scipy.spatial import Delaunay, KDTree

from racer.view.scenery.meshes import (
    COLOUR,
    POSITION,
    Mesh,
    apply_lighting,
    compute_unit_normals,
    make_vertices,
)
from racer.view.scenery.road import CLIFF_M, compute_segment_ends_m
from racer.view.scenery.themes import VISIBILITY_M, SceneryTheme
from tracks.geometry import Floats, Track

RINGS_M = (3.0, 8.0, 16.0, 28.0, 45.0, 70.0, 105.0, 150.0, 210.0, 290.0, 400.0, 540.0, 720.0)
CITY_BELOW_M = 58.0


class Terrain:
    def __init__(self, track: Track, theme: SceneryTheme, rng: Generator) -> None:
        self._track, self._theme = track, theme
        self._stations = KDTree(track.centre_m[:, :2])
        is_raised = track.definition.scenery == "sky"
        xy_m = self._sample_rings(RINGS_M[4:] if is_raised else RINGS_M, rng)
        if is_raised:
            points = np.column_stack([xy_m, np.full(len(xy_m), compute_city_level_m(track))])
        else:
            # Points this close along each edge leave no triangle partly on the road and partly off it.
            kerbside = track.to_world(
                compute_segment_ends_m(track)[:-1, None], np.array([-1, 1]) * track.edge_offset_m
            )
            points = np.vstack(
                [kerbside.reshape(-1, 3), np.column_stack([xy_m, self._compute_height_m(xy_m, rng)])]
            )
            points[:, 2] -= CLIFF_M if track.definition.edge == "open" else 0
        blend = (0.5 + 0.45 * _generate_smooth_noise(points[:, :2], 90, rng)).clip(0, 1)[:, None]
        colours = (1 - blend) * theme.ground[0] + blend * theme.ground[1]
        mesh = make_vertices(points, colours)[Delaunay(points[:, :2]).simplices]
        self._clearance_m = self.compute_clearance_m(mesh[..., POSITION].mean(axis=1))
        mask = (is_raised | (self._clearance_m > 0)) & (self._clearance_m < VISIBILITY_M)
        mesh, self._clearance_m = mesh[mask], self._clearance_m[mask]
        self._normal_z = compute_unit_normals(mesh)[:, 2]
        rock_weight = ((0.80 - self._normal_z) / 0.12).clip(0, 1)[:, None, None]
        mesh[..., COLOUR] = (1 - rock_weight) * mesh[..., COLOUR] + rock_weight * np.array(theme.rock)
        mesh[..., COLOUR] *= rng.uniform(0.975, 1.025, (len(mesh), 1, 1))
        self.mesh: Mesh = apply_lighting(mesh)

    def compute_clearance_m(self, positions: Floats | Mesh) -> Floats:
        """Return the horizontal distance from each of `positions` to the nearest road edge."""
        return np.asarray(self._stations.query(positions[:, :2])[0] - self._track.edge_offset_m)

    def find_track_distance_m(self, positions: Floats) -> Floats:
        """Return the track distance of the station nearest to each of `positions`."""
        return np.asarray(self._track.distance_m[self._stations.query(positions[:, :2])[1]])

    def sample_positions(self, per_km: float, near_m: float, far_m: float, rng: Generator) -> Floats:
        """Sample low-slope positions `near_m` to `far_m` from the road, more densely near it."""
        corners = self.mesh[..., POSITION].astype(float)
        area = np.linalg.norm(np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]), axis=1)
        is_suitable = (self._clearance_m > near_m) & (self._clearance_m < far_m) & (self._normal_z > 0.75)
        if not is_suitable.any():
            return np.empty((0, 3))
        weight = area * is_suitable / (self._clearance_m.clip(0) + 12)
        triangle_indices = rng.choice(
            len(corners), round(per_km * self._track.length_m / 1000), p=weight / weight.sum()
        )
        positions: Floats = np.einsum(
            "nc,ncx->nx", rng.dirichlet([1, 1, 1], len(triangle_indices)), corners[triangle_indices]
        )
        return positions[self.compute_clearance_m(positions) > near_m]

    def _sample_rings(self, rings_m: tuple[float, ...], rng: Generator) -> Floats:
        """Sample map points in bands around the road, spaced about as far apart as the bands."""
        bands = []
        for ring_m in rings_m:
            spacing_m = 4 + 0.3 * ring_m
            along_m = np.arange(0, self._track.length_m, spacing_m / 3)
            angle = np.linspace(0, 2 * np.pi, 24, endpoint=False)
            circle = np.column_stack([np.cos(angle), np.sin(angle)]) * (self._track.edge_offset_m + ring_m)
            candidates = (self._track.to_world(along_m)[:, None, :2] + circle).reshape(-1, 2)
            candidates += rng.uniform(-0.1, 0.1, candidates.shape) * ring_m
            candidates = candidates[self.compute_clearance_m(candidates) > 0.8 * ring_m]
            cell = np.floor(candidates / spacing_m) @ (1, 1j)
            bands.append(candidates[np.unique(cell, return_index=True)[1]])
        return np.vstack(bands)

    def _compute_height_m(self, xy_m: Floats, rng: Generator) -> Floats:
        coarse = self._track.centre_m[::4]
        distance_m, nearest = KDTree(coarse[:, :2]).query(xy_m, k=24)
        weight = (np.asarray(distance_m) - self._track.edge_offset_m).clip(0.5) ** -4.0
        road_m = (weight * coarse[nearest, 2]).sum(axis=1) / weight.sum(axis=1)
        clearance_m = self.compute_clearance_m(xy_m)
        hills = (
            0.55 + 0.5 * _generate_smooth_noise(xy_m, 330, rng) + 0.16 * _generate_smooth_noise(xy_m, 80, rng)
        )
        rise = 1 - np.exp(-((clearance_m / 85) ** 1.5))
        return np.asarray(road_m - 0.2 + self._theme.relief_m * rise * hills * 0.7)


def compute_city_level_m(track: Track) -> float:
    return float(track.centre_m[:, 2].min()) - CITY_BELOW_M


def _generate_smooth_noise(xy_m: Floats, wavelength_m: float, rng: Generator) -> Floats:
    """Return a sum of random sinusoids, mostly within -1 to 1."""
    direction = rng.uniform(0, 2 * np.pi, 8)
    wave = (
        np.stack([np.cos(direction), np.sin(direction)]) * rng.uniform(0.6, 1.6, 8) * 2 * np.pi / wavelength_m
    )
    return np.asarray(np.sin(xy_m @ wave + rng.uniform(0, 2 * np.pi, 8)).sum(axis=1) / 3)
