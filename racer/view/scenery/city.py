"""The city under a raised road. Only buildings well clear of the road rise above it."""

import numpy as np
from numpy.random import Generator

from racer.view.scenery.meshes import (
    Mesh,
    apply_lighting,
    build_box,
    get_cell_corners,
    join_meshes,
    make_vertices,
    split_quads,
    unpack_rgb,
)
from racer.view.scenery.road import CONCRETE, DECK_M
from racer.view.scenery.terrain import CITY_BELOW_M, Terrain, compute_city_level_m
from tracks.geometry import Floats, Track

BLOCK_M = 44.0
EXTENT_M = 480.0
BAY_M, STOREY_M = 3.0, 3.6
PIER_SPACING_M = 48.0
FACADES = np.array(
    [unpack_rgb(code) for code in (0xE8DCC8, 0xB9CDE0, 0xD9A98A, 0xF0EEE8, 0x8FB0C8, 0xC9C2BC)]
)
SQUARE = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1], [-1, -1]])


def build_buildings(track: Track, terrain: Terrain, rng: Generator) -> Mesh:
    """Return a mesh for the facade shader, which draws the windows."""
    steps = np.arange(-EXTENT_M // BLOCK_M, EXTENT_M // BLOCK_M + 1)
    neighbour_offsets = (steps[:, None] + 1j * steps).ravel()
    blocks = np.unique(np.round(track.centre_m[::40, :2] / BLOCK_M) @ (1, 1j) + neighbour_offsets[:, None])
    xy_m = np.column_stack([blocks.real, blocks.imag]) * BLOCK_M
    clearance_m = terrain.compute_clearance_m(xy_m)
    has_building = (clearance_m > 8) & (clearance_m < EXTENT_M)
    xy_m, clearance_m = xy_m[has_building], clearance_m[has_building]

    is_tower = (clearance_m > 32) & (rng.random(len(xy_m)) < np.where(clearance_m < 110, 0.2, 0.09))
    height_m = CITY_BELOW_M * np.where(
        is_tower, rng.uniform(1, 2, len(xy_m)), rng.uniform(0.2, 0.75, len(xy_m))
    )
    half_m = rng.uniform(9, 16, xy_m.shape) * np.where(is_tower, 0.85, 1)[:, None]
    colour = FACADES[rng.integers(len(FACADES), size=len(xy_m))]
    glass = rng.choice(np.array([0.55, 0.7, 1.2]), len(xy_m))
    ground_m = np.full(len(xy_m), compute_city_level_m(track))
    crown_m = np.where(is_tower, rng.uniform(2, 4, len(xy_m)), 1) * STOREY_M
    return join_meshes(
        _build_blocks(xy_m, half_m, ground_m, height_m, colour, glass),
        _build_blocks(
            xy_m, half_m * np.where(is_tower, 0.65, 0.3)[:, None], ground_m + height_m, crown_m, colour, glass
        ),
    )


def build_piers(track: Track) -> Mesh:
    ground_m = compute_city_level_m(track)
    return apply_lighting(
        join_meshes(
            *(
                build_box((x, y, ground_m), (4, 4, z - DECK_M / 2 - ground_m), CONCRETE, taper=(0.6, 0.6))
                for x, y, z in track.to_world(np.arange(0, track.length_m, PIER_SPACING_M))
            )
        )
    )


def _build_blocks(
    xy_m: Floats, half_m: Floats, base_m: Floats, height_m: Floats, colour: Floats, glass: Floats
) -> Mesh:
    """The arrays built here have axes level (floor, roof), corner and building."""
    x, y = np.moveaxis(xy_m + SQUARE[:, None] * half_m, -1, 0)
    level = np.array([0, 1])[:, None, None]
    position = np.stack(np.broadcast_arrays(x, y, base_m + level * height_m), axis=-1)
    bays = np.round(2 * half_m / BAY_M).T[[1, 0, 1, 0, 1]].cumsum(axis=0)
    pattern = np.stack(np.broadcast_arrays(bays, level * np.round(height_m / STOREY_M), glass), axis=-1)
    shade = (0.72 + 0.28 * level)[..., None]  # streets are darker than rooftops
    walls = split_quads(get_cell_corners(make_vertices(position, colour * shade, pattern)))
    roofs = split_quads(make_vertices(position[1, :4], 0.35 * colour + 0.36).swapaxes(0, 1))
    return apply_lighting(join_meshes(walls, roofs))
