"""Meshes of the road surface and its boundaries: walls, cliffs or the sides of a deck."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import maximum_filter1d

from racer.view.scenery.meshes import (
    COLOUR,
    PATTERN,
    Colour,
    Mesh,
    apply_lighting,
    get_cell_corners,
    join_meshes,
    make_vertices,
    split_quads,
    unpack_rgb,
)
from racer.view.scenery.themes import SceneryTheme
from tracks.geometry import Floats, Track

SEGMENT_M = 2.0
SEGMENTS_PER_REPEAT = 6  # the road shader's markings repeat every 12 m
KERB_RADIUS_M = 70.0  # tighter bends have kerbs
KERB_M = 0.8  # the maximum kerb width that the shader draws
WALL_HEIGHT_M = 0.7
CLIFF_M = 16.0  # below an open edge
DECK_M = 1.4
CONCRETE = unpack_rgb(0xC9CBD0)


def compute_segment_ends_m(track: Track) -> Floats:
    """Use a whole number of marking periods, scaled slightly so that they meet at the start line."""
    repeat_count = round(track.length_m / (SEGMENT_M * SEGMENTS_PER_REPEAT))
    return np.linspace(0, track.length_m, repeat_count * SEGMENTS_PER_REPEAT + 1)


def build_surface(track: Track) -> Mesh:
    distance_m = compute_segment_ends_m(track)[:, None]
    inside_kerb_m = track.definition.width_m / 2 - KERB_M
    offset_m = np.array([-track.edge_offset_m, -inside_kerb_m, inside_kerb_m, track.edge_offset_m])
    is_bend = np.abs(np.interp(distance_m, track.distance_m, track.curvature_per_m)) > 1 / KERB_RADIUS_M
    kerb = maximum_filter1d(is_bend * 1.0, 9, axis=0, mode="wrap")
    if track.definition.edge == "open" and not track.definition.verge_m:
        kerb[:] = 1  # the only warning of the drop
    along_m = np.arange(len(distance_m))[:, None] * SEGMENT_M
    pattern = np.stack(np.broadcast_arrays(along_m, offset_m, kerb), axis=-1)
    corners = get_cell_corners(make_vertices(track.to_world(distance_m, offset_m), 0.0, pattern))
    corners[len(corners) // 2 :, ..., PATTERN.start] -= along_m[-1]  # so the start line is 0 from both sides
    return split_quads(corners)


def find_unmarked_triangles(mesh: Mesh, track: Track) -> NDArray[np.bool_]:
    """Return a mask of the triangles between the kerbs that touch no start line or lane line."""
    along_m, offset_m, _ = np.abs(mesh[..., PATTERN]).T
    is_clear = (along_m > SEGMENT_M) & (offset_m < track.definition.width_m / 2 - KERB_M / 2)
    return np.asarray(is_clear.all(0) & (track.definition.lanes == 1))


def build_edges(track: Track, theme: SceneryTheme) -> Mesh:
    parts = []
    if track.definition.edge == "wall":
        outline = [(0, 0), (0.1, WALL_HEIGHT_M), (0.35, WALL_HEIGHT_M), (0.45, -0.6)]
        parts.append(_extrude_outline(track, outline, theme.wall))
    if track.definition.scenery == "sky":
        parts.append(
            _extrude_outline(track, [(0, 0), (0, -0.6), (-track.edge_offset_m, -DECK_M)], [CONCRETE])
        )
    elif track.definition.edge == "open":
        parts.append(_extrude_outline(track, [(0, 0), (0.3, -CLIFF_M - 1)], [theme.rock, CONCRETE]))
    return apply_lighting(join_meshes(*parts))


def _extrude_outline(track: Track, outline: Sequence[tuple[float, float]], colours: Sequence[Colour]) -> Mesh:
    """Extrude `outline`, in (metres beyond the edge, metres up), along both sides of the road."""
    distance_m = compute_segment_ends_m(track)[:, None]
    beyond_m, up_m = np.array(outline).T
    paint = np.array(colours)[np.arange(len(distance_m) - 1) // 3 % len(colours)]
    sides = []
    for side in (1, -1):
        points = track.to_world(distance_m, side * (track.edge_offset_m + beyond_m))
        points[..., 2] += up_m
        corners = get_cell_corners(make_vertices(points[:, ::side], 0.0))
        corners[..., COLOUR] = paint[:, None, None]
        sides.append(split_quads(corners))
    return join_meshes(*sides)
