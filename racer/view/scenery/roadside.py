"""Meshes of roadside objects: the start gantry, bend chevrons, and posts that give a speed cue."""

import numpy as np

from racer.view.scenery.meshes import (
    Colour,
    Mesh,
    apply_lighting,
    build_box,
    build_lathe,
    join_meshes,
    make_vertices,
    scatter_instances,
    split_quads,
    transform_mesh,
    unpack_rgb,
)
from racer.view.scenery.road import CLIFF_M
from tracks.geometry import Floats, Track

STEEL, WHITE, BLACK = unpack_rgb(0x6C7482), unpack_rgb(0xF8F8F8), unpack_rgb(0x1C1E24)
RED, YELLOW = unpack_rgb(0xDC3A2C), unpack_rgb(0xFFC928)
SIGNED_RADIUS_M = 48.0  # tighter bends have chevrons
CHEVRON_SPACING_M = 9.0
POST_SPACING_M = 16.0
LAMP_SPACING_M = 28.0


def build_start_gantry(track: Track) -> Mesh:
    gantry = _build_gantry(track.edge_offset_m + 0.9, _get_support_depth_m(track))
    return apply_lighting(scatter_instances(gantry, track.to_world([0]), track.get_heading_rad(0)))


def build_roadside(track: Track) -> Mesh:
    is_raised, depth_m = track.definition.scenery == "sky", _get_support_depth_m(track)
    along_m = np.arange(CHEVRON_SPACING_M, track.length_m, CHEVRON_SPACING_M)
    curvature = np.interp(along_m, track.distance_m, track.curvature_per_m)
    spacing_m = LAMP_SPACING_M if is_raised else POST_SPACING_M
    posts_m = np.arange(spacing_m / 2, track.length_m, spacing_m)
    cap_colour = BLACK if track.definition.stimulus else RED  # red could be mistaken for the stimulus
    parts = []
    for side in (-1, 1):
        post = _build_lamp(side) if is_raised else _build_marker(depth_m, cap_colour)
        outside_of_bends_m = along_m[-side * curvature > 1 / SIGNED_RADIUS_M]
        parts += [
            apply_lighting(_scatter_along_edge(post, track, posts_m, side)),
            apply_lighting(
                _scatter_along_edge(_build_support(side, depth_m), track, outside_of_bends_m, side)
            ),
            _scatter_along_edge(
                _build_chevron(-side), track, outside_of_bends_m, side
            ),  # unlit, so bright from any side
        ]
    return join_meshes(*parts)


def _get_support_depth_m(track: Track) -> float:
    """Return how far supports extend down: to the ground or, on a raised road, to the deck."""
    return CLIFF_M + 1 if track.definition.edge == "open" and track.definition.scenery != "sky" else 0.6


def _scatter_along_edge(model: Mesh, track: Track, along_m: Floats, side: int) -> Mesh:
    return scatter_instances(
        model, track.to_world(along_m, side * (track.edge_offset_m + 0.9)), track.get_heading_rad(along_m)
    )


def _build_marker(depth_m: float, cap_colour: Colour) -> Mesh:
    return join_meshes(
        build_lathe([(0.08, -depth_m), (0.08, 1.3)], 3, WHITE),
        build_lathe([(0.09, 1.3), (0.09, 1.65)], 3, cap_colour),
    )


def _build_bracket(side: int) -> Mesh:
    return build_box((-side * 0.45, 0, -0.55), (1.2, 0.25, 0.3), STEEL)


def _build_lamp(side: int) -> Mesh:
    return join_meshes(
        _build_bracket(side),
        build_lathe([(0.12, -0.5), (0.07, 6.5)], 4, WHITE),
        build_box((-side * 0.9, 0, 6.45), (2.0, 0.12, 0.1), WHITE),
        build_box((-side * 1.7, 0, 6.32), (0.8, 0.32, 0.14), YELLOW),
    )


def _build_support(side: int, depth_m: float) -> Mesh:
    return join_meshes(
        _build_bracket(side), build_lathe([(0.06, -depth_m), (0.06, 1.2)], 3, STEEL), _build_board()
    )


def _build_board() -> Mesh:
    return build_box((0, 0, 1.1), (1.1, 0.06, 1.1), STEEL)


def _build_chevron(direction: int) -> Mesh:
    face = [[(-0.55, -0.05, -0.55), (0.55, -0.05, -0.55), (0.55, -0.05, 0.55), (-0.55, -0.05, 0.55)]]
    arrow = np.array(
        [
            [(-0.36, -0.09, -0.42), (-0.04, -0.09, -0.42), (0.36, -0.09, 0), (0.04, -0.09, 0)],
            [(0.04, -0.09, 0), (0.36, -0.09, 0), (-0.04, -0.09, 0.42), (-0.36, -0.09, 0.42)],
        ]
    )
    arrow = (arrow * (direction, 1, 1))[:, ::direction]
    return transform_mesh(
        join_meshes(split_quads(make_vertices(face, YELLOW)), split_quads(make_vertices(arrow, BLACK))),
        (0, 0, 1.65),
    )


def _build_gantry(half_span_m: float, depth_m: float) -> Mesh:
    column_count = round(2 * half_span_m / 0.6)
    square_m = 2 * half_span_m / column_count
    squares = [
        build_box(
            ((column + 0.5) * square_m - half_span_m, 0, 5.6 + row * square_m),
            (square_m, 0.3, square_m),
            (1.3, 1.3, 1.3) if (row + column) % 2 else BLACK,
        )
        for row in range(2)
        for column in range(column_count)
    ]
    legs = [build_box((side * half_span_m, 0, -depth_m), (0.6, 0.6, 7.1 + depth_m), RED) for side in (-1, 1)]
    return join_meshes(*squares, *legs, build_box((0, 0, -0.6), (2 * half_span_m, 0.6, 0.3), STEEL))
