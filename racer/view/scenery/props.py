"""Meshes of props: trees, rocks and houses."""

import numpy as np
from numpy.random import Generator

from racer.view.scenery.meshes import (
    Colour,
    Mesh,
    apply_lighting,
    build_box,
    build_lathe,
    build_sphere,
    join_meshes,
    scatter_instances,
    transform_mesh,
    unpack_rgb,
)
from racer.view.scenery.terrain import Terrain
from tracks.definition import Scenery

BARK, NEEDLES, SNOW = unpack_rgb(0x5E4430), unpack_rgb(0x245C3C), unpack_rgb(0xF6F9FF)


def build_props(scenery: Scenery, terrain: Terrain, rng: Generator) -> Mesh:
    """The last two pattern values of each vertex are the map position of its prop."""
    # Each entry is a model, its count per km, and its minimum and maximum distance from the road edge.
    prop_specs: dict[Scenery, list[tuple[Mesh, float, float, float]]] = {
        "snow": [
            (_build_pine(SNOW), 480, 3.5, 110),
            (_build_rock(), 50, 3, 40),
            (_build_house(unpack_rgb(0x8A5A38), SNOW), 9, 12, 35),
        ],
        "mountain": [
            (_build_pine(unpack_rgb(0x4C9150)), 520, 3.5, 120),
            (_build_broadleaf(unpack_rgb(0xA9B040)), 50, 4.5, 40),
            (_build_rock(), 70, 3, 40),
        ],
        "plain": [
            (_build_broadleaf(unpack_rgb(0x4E9440)), 170, 5, 130),
            (_build_pine(unpack_rgb(0x4C9150)), 50, 5, 130),
            (_build_house(unpack_rgb(0xF0E6D2), unpack_rgb(0xB5503A)), 7, 18, 90),
        ],
    }
    parts = []
    for model, per_km, near_m, far_m in prop_specs[scenery]:
        positions = terrain.sample_positions(per_km, near_m, far_m, rng)
        heading_rad, scale, tint = rng.uniform((0, 0.7, 0.88), (2 * np.pi, 1.35, 1.1), (len(positions), 3)).T
        parts.append(scatter_instances(model, positions, heading_rad, scale, tint))
        parts[-1][..., -2:] = np.repeat(positions[:, None, :2], len(model), axis=0)
    return apply_lighting(join_meshes(*parts))


def _build_pine(tip_colour: Colour) -> Mesh:
    tiers = [(2.1, 1.2, 4.6), (1.65, 3.1, 6.2), (1.15, 4.9, 8.0)]
    boughs = [
        build_lathe([(radius, low), (0, high)], 6, [NEEDLES, tip_colour]) for radius, low, high in tiers
    ]
    return join_meshes(*boughs, build_lathe([(0.3, -1), (0.2, 2.6)], 3, BARK))


def _build_broadleaf(leaf_colour: Colour) -> Mesh:
    shades = np.outer([0.7, 0.85, 1.0, 1.12, 1.2], leaf_colour)
    crown = build_lathe([(0, 1.8), (2.0, 2.6), (2.6, 4.3), (1.7, 6.0), (0, 6.7)], 6, shades)
    return join_meshes(crown, build_lathe([(0.35, -1), (0.22, 2.4)], 4, BARK))


def _build_rock() -> Mesh:
    return transform_mesh(
        build_sphere(1, unpack_rgb(0x8F9096), 5, 3),
        (0, 0, 0.1),
        [[1.3, 0.2, 0.3], [0, 0.9, 0], [0.2, 0, 0.9]],
    )


def _build_house(wall_colour: Colour, roof_colour: Colour) -> Mesh:
    glass = unpack_rgb(0x35506B)
    return join_meshes(
        build_box((0, 0, -2), (6, 8, 5.2), wall_colour),
        build_box((0, 0, 3.2), (7.2, 9, 2.4), roof_colour, taper=(0.02, 0.9)),
        build_box((1.5, 1.5, 4), (0.7, 0.7, 2), unpack_rgb(0x7A7470)),
        *(build_box((0, y, 1.3), (6.1, 1.2, 1.1), glass) for y in (-2, 2)),
        *(build_box((x, 0, 1.3), (1.1, 8.1, 1.1), glass) for x in (-1.4, 1.4)),
    )
