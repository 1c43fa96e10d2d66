"""Large meshes, partitioned into square map tiles for distance and frustum culling."""

import math

import numpy as np
from numpy.typing import NDArray

from racer.view.cameras import Viewpoint
from racer.view.gl_objects import ShaderProgram, VertexBuffer
from racer.view.scenery.meshes import POSITION, VERTEX_LAYOUT, Mesh, join_meshes
from racer.view.scenery.terrain import Terrain
from telemetry.jit import compile_cached
from tracks.geometry import Floats

Indices = NDArray[np.intp]

PROP_TILE_M = 50.0
VARIANT_UPDATE_INTERVAL_M = 50.0


class TiledMesh:
    """Draws the nearest tiles first. `tiles` overrides each triangle's position-based tile index."""

    def __init__(
        self,
        mesh: Mesh,
        program: ShaderProgram,
        tile_m: float,
        max_distance_m: float,
        sink_m: float = 0,
        tiles: Indices | None = None,
    ) -> None:
        self._program, self._max_distance_m, self._sink_m = program, max_distance_m, sink_m
        tiles = _get_tile_indices(mesh[..., :2].mean(axis=1), tile_m) if tiles is None else tiles
        mesh = mesh[np.argsort(tiles, kind="stable")]
        self._tiles, start_indices, counts = np.unique(np.sort(tiles), return_index=True, return_counts=True)
        self._start_indices = (3 * start_indices).astype(np.int32)
        self._counts = (3 * counts).astype(np.int32)
        corners = mesh[..., POSITION].reshape(-1, 3)
        low = np.minimum.reduceat(corners, self._start_indices)
        high = np.maximum.reduceat(corners, self._start_indices)
        self._centres_m, self._half_sizes_m = (low + high) / 2.0, (high - low) / 2.0
        self._is_enabled = np.ones(len(start_indices), bool)
        self.vertex_buffer = VertexBuffer(VERTEX_LAYOUT, mesh)

    def draw(self, view: Viewpoint, visibility_m: float) -> None:
        max_distance_m = float(min(self._max_distance_m, visibility_m))
        visible = _find_visible_tiles(
            self._centres_m, self._half_sizes_m, self._is_enabled, *view, max_distance_m
        )
        if len(visible):
            fade = (1 / visibility_m, 1 / self._max_distance_m, self._sink_m)
            self._program.use(eye=view.eye_m, to_clip=view.to_clip, fade=fade)
            self.vertex_buffer.draw_ranges(self._start_indices[visible], self._counts[visible])


class TiledProps(TiledMesh):
    """Several variants of the prop placement on the same terrain. An ordinary lap shows the first.

    In a timed drive, each tile takes a pseudo-random variant on each lap, and switches while the driver is
    on the far side of the loop.
    """

    def __init__(
        self, variants: list[Mesh], program: ShaderProgram, terrain: Terrain, lap_length_m: float
    ) -> None:
        self._variant_count, self._lap_length_m = len(variants), lap_length_m
        mesh = join_meshes(*variants)
        origins_m = mesh[:, 0, -2:].astype(float)  # tiling by origin keeps each prop in one tile
        cell_indices = _get_tile_indices(origins_m, PROP_TILE_M)
        variant = np.repeat(np.arange(len(variants)), list(map(len, variants)))
        super().__init__(mesh, program, PROP_TILE_M, 330, 12, cell_indices * len(variants) + variant)
        self._cell, self._variant = np.divmod(self._tiles, len(variants))
        self._track_distance_m = terrain.find_track_distance_m(
            origins_m[np.unique(cell_indices, return_index=True)[1]]
        )[self._cell]
        self._segment: float | None = math.nan

    def select_variants(self, driven_m: float | None) -> None:
        segment = None if driven_m is None else driven_m // VARIANT_UPDATE_INTERVAL_M
        if segment == self._segment:
            return
        self._segment = segment
        if segment is None:
            self._is_enabled = self._variant == 0
            return
        lap_index = np.rint(
            (segment * VARIANT_UPDATE_INTERVAL_M - self._track_distance_m) / self._lap_length_m
        )
        pseudo_random = ((self._cell + 1) * math.sqrt(2) + lap_index * math.sqrt(3)) ** 2 % 1
        self._is_enabled = self._variant == (pseudo_random * self._variant_count).astype(int)


def _get_tile_indices(positions_m: Floats | Mesh, tile_m: float) -> Indices:
    return np.unique(np.floor(positions_m / tile_m) @ (1, 1j), return_inverse=True)[1]


@compile_cached()
def _find_visible_tiles(
    centres_m: Mesh,
    half_sizes_m: Mesh,
    is_enabled: NDArray[np.bool_],
    eye_m: Floats,
    to_clip: Floats,
    max_distance_m: float,
) -> Indices:
    """Return the visible tiles, nearest first. Compiled, since a motorway has ten thousand tiles."""
    visible, distances_m2, count = np.empty(len(centres_m), np.intp), np.empty(len(centres_m)), 0
    for tile in range(len(centres_m)):
        distance_m2 = 0.0
        for axis in range(3):
            distance_m2 += max(abs(centres_m[tile, axis] - eye_m[axis]) - half_sizes_m[tile, axis], 0.0) ** 2
        if distance_m2 >= max_distance_m**2 or not is_enabled[tile]:
            continue
        is_inside = True
        for row, side in ((0, 1), (0, -1), (1, 1), (1, -1)):  # the frustum's four side planes
            depth = 0.0
            for axis in range(3):
                normal = to_clip[3, axis] + side * to_clip[row, axis]
                depth += (centres_m[tile, axis] - eye_m[axis]) * normal
                depth += half_sizes_m[tile, axis] * abs(normal)
            is_inside &= depth > 0
        if is_inside:
            rank = count
            while rank and distances_m2[rank - 1] > distance_m2:
                visible[rank], distances_m2[rank] = visible[rank - 1], distances_m2[rank - 1]
                rank -= 1
            visible[rank], distances_m2[rank] = tile, distance_m2
            count += 1
    return visible[:count]
