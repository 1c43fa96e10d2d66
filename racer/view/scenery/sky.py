"""The backdrop, which moves with the camera: distant mountains, clouds and the sky dome."""

import numpy as np
from numpy.random import Generator

from racer.view.scenery.meshes import (
    COLOUR,
    Mesh,
    apply_lighting,
    get_cell_corners,
    join_meshes,
    make_vertices,
    split_quads,
    unpack_rgb,
)
from racer.view.scenery.themes import SceneryTheme
from tracks.geometry import Floats

MOUNTAINS_M, CLOUDS_M, DOME_M = 2000.0, 2800.0, 3200.0
SNOW = unpack_rgb(0xFFFFFF)


def build_backdrop(theme: SceneryTheme, rng: Generator) -> Mesh:
    """Order the meshes front to back, so that occluded pixels are not shaded."""
    return join_meshes(
        _build_mountains(theme, rng), *(_build_cloud(theme, rng) for _ in range(16)), _build_dome(theme)
    )


def _to_cartesian(bearing_rad: Floats, elevation_rad: Floats, distance_m: Floats | float) -> Floats:
    horizontal = np.cos(elevation_rad)
    x, y, z = horizontal * np.sin(bearing_rad), horizontal * np.cos(bearing_rad), np.sin(elevation_rad)
    return np.stack(np.broadcast_arrays(x * distance_m, y * distance_m, z * distance_m), axis=-1)


def _compute_sky_colour(theme: SceneryTheme, elevation_rad: Floats) -> Floats:
    zenith_weight = 1 - np.exp(-elevation_rad.clip(0) / 0.24)[..., None]
    return np.asarray((1 - zenith_weight) * theme.haze + zenith_weight * theme.zenith)


def _build_dome(theme: SceneryTheme) -> Mesh:
    elevation = np.radians([0, 3, 7, 12, 19, 28, 45, 90])[:, None]
    points = _to_cartesian(np.linspace(0, 2 * np.pi, 17), elevation, DOME_M)
    return split_quads(get_cell_corners(make_vertices(points, _compute_sky_colour(theme, elevation))))


def _build_mountains(theme: SceneryTheme, rng: Generator) -> Mesh:
    column_count = 110
    bearing = np.linspace(0, 2 * np.pi, column_count, endpoint=False)
    ridges = sum(np.abs(np.sin(n * bearing / 2 + rng.uniform(0, np.pi))) / n**0.5 for n in (5, 11, 17, 29))
    crest = 1 - 0.7 * (ridges - np.min(ridges)) / np.ptp(ridges)
    rows = np.array([0, 0.3, 0.55, 0.78, 1])[:, None]
    height_fraction = rows * crest * rng.uniform(0.92, 1.08, (len(rows), column_count))
    points = _to_cartesian(
        bearing + rng.uniform(-0.016, 0.016, height_fraction.shape),
        height_fraction * np.radians(theme.peaks_deg),
        MOUNTAINS_M * (0.7 + 0.3 * rows + rng.uniform(-0.025, 0.025, height_fraction.shape)),
    )
    grid = make_vertices(points, theme.rock, height_fraction[..., None])
    mesh = split_quads(get_cell_corners(np.concatenate([grid, grid[:, :1]], axis=1)))
    height = mesh[..., -1:]
    mesh[height.mean(axis=(1, 2)) + rng.uniform(-0.1, 0.1, len(mesh)) > theme.snow_line, :, COLOUR] = SNOW
    mesh = apply_lighting(mesh)
    opacity = (height * 1.3).clip(0, 0.68)
    mesh[..., COLOUR] = opacity * mesh[..., COLOUR] + (1 - opacity) * np.array(theme.haze)
    return mesh


def _build_cloud(theme: SceneryTheme, rng: Generator) -> Mesh:
    """Return a flat base under the outline of four overlapping semicircles."""
    bearing, elevation, half_width = rng.uniform((0, 0.11, 0.06), (2 * np.pi, 0.38, 0.15))
    across = -np.cos(np.linspace(0, np.pi, 29))
    centres = np.array([-0.7, -0.3, 0.2, 0.68])[:, None]
    radii = np.array([0.3, rng.uniform(0.4, 0.6), rng.uniform(0.4, 0.6), 0.32])[:, None]
    top = np.sqrt((radii**2 - (across - centres) ** 2).clip(0)).max(axis=0) * half_width * 0.65
    elevations = elevation + np.stack([-0.08 * top, top])
    whiteness = 0.5 + 0.45 * (elevations - elevation)[..., None] / top.max()
    colours = whiteness + (1 - whiteness) * _compute_sky_colour(theme, elevations)
    points = _to_cartesian(bearing + across * half_width, elevations, CLOUDS_M * rng.uniform(0.9, 1))
    return split_quads(get_cell_corners(make_vertices(points, colours)))
