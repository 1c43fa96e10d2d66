"""Rendering a track and its surroundings."""

import numpy as np

from racer.view.bindings import GL
from racer.view.cameras import Viewpoint
from racer.view.gl_objects import ShaderProgram, VertexBuffer
from racer.view.mesh_tiles import TiledMesh, TiledProps
from racer.view.scenery import city, road
from racer.view.scenery.meshes import VERTEX_LAYOUT
from racer.view.scenery.props import build_props
from racer.view.scenery.roadside import build_roadside, build_start_gantry
from racer.view.scenery.sky import build_backdrop
from racer.view.scenery.terrain import Terrain
from racer.view.scenery.themes import THEMES, VISIBILITY_M
from tracks.geometry import Track

BARE_VISIBILITY_M = 160.0
PROP_VARIANT_COUNT = 3  # for a timed drive, reshuffled on each lap
NO_FADE = (0.0, 0.0, 0.0)


class Shaders:
    def __init__(self) -> None:
        self.plain, self.road, self.facade = (
            ShaderProgram("world", name) for name in ("plain", "road", "facade")
        )
        self.unmarked_road = ShaderProgram("world", "road", "UNMARKED")


class WorldRenderer:
    """The scenery is seeded by the track, so every participant drives past the same trees.

    A `bare` world has only the road, its edges and the terrain, in thicker fog.
    """

    def __init__(self, track: Track, shaders: Shaders, *, bare: bool = False) -> None:
        self.track, self._shaders = track, shaders
        definition, theme = track.definition, THEMES[track.definition.scenery]
        self._haze, self._visibility_m = theme.haze, BARE_VISIBILITY_M if bare else VISIBILITY_M
        rng = np.random.default_rng(int(track.sha256, 16))
        terrain = Terrain(track, theme, rng)
        road_mesh = road.build_surface(track)
        # kerbs blur into it at low resolution
        is_unmarked = road.find_unmarked_triangles(road_mesh, track) & (not bare)
        self._layers = [
            TiledMesh(road.build_edges(track, theme), shaders.plain, 40, 420),
            TiledMesh(road_mesh[~is_unmarked], shaders.road, 40, VISIBILITY_M),
        ]
        if is_unmarked.any():
            self._layers.append(TiledMesh(road_mesh[is_unmarked], shaders.unmarked_road, 40, VISIBILITY_M))
        self._backdrop = self._gantry = self._props = None
        if not bare:
            self._layers.append(TiledMesh(build_roadside(track), shaders.plain, 50, 260))
            self._gantry = TiledMesh(build_start_gantry(track), shaders.plain, 50, 260)
            if definition.scenery == "sky":
                self._layers.append(TiledMesh(city.build_piers(track), shaders.plain, 200, VISIBILITY_M))
                self._layers.append(
                    TiledMesh(city.build_buildings(track, terrain, rng), shaders.facade, 88, VISIBILITY_M)
                )
            else:
                generators = (
                    [rng, *rng.spawn(PROP_VARIANT_COUNT - 1)] if track.supports_timed_drive else [rng]
                )
                variants = [build_props(definition.scenery, terrain, generator) for generator in generators]
                self._props = TiledProps(variants, shaders.plain, terrain, track.length_m)
            self._backdrop = VertexBuffer(VERTEX_LAYOUT, build_backdrop(theme, rng))
        self._terrain = TiledMesh(terrain.mesh, shaders.plain, 70, VISIBILITY_M)

        wall_shade = 0.35 if definition.edge == "wall" else 0
        sizes = (definition.width_m / 2, track.lane_width_m, track.edge_offset_m, wall_shade)
        for program in (shaders.road, shaders.unmarked_road):
            program.use(road=sizes, verge=theme.verge, haze=theme.haze)
        shaders.plain.use(haze=theme.haze)
        shaders.facade.use(haze=theme.haze)

    def clear(self) -> None:
        GL.glEnable(GL.GL_DEPTH_TEST)
        GL.glEnable(GL.GL_CULL_FACE)
        GL.glDisable(GL.GL_BLEND)
        GL.glClearColor(*self._haze, 1)
        GL.glClear(GL.GL_COLOR_BUFFER_BIT | GL.GL_DEPTH_BUFFER_BIT)

    def draw(self, view: Viewpoint, driven_m: float | None = None) -> None:
        """`driven_m` is the distance covered in a timed drive, which shows no start or finish; else None."""
        self._shaders.road.use(start_line=(float(driven_m is None),))
        for layer in self._layers:
            layer.draw(view, self._visibility_m)
        if self._gantry and driven_m is None:
            self._gantry.draw(view, self._visibility_m)
        if self._props:
            self._props.select_variants(driven_m)
            self._props.draw(view, self._visibility_m)
        self._terrain.draw(view, self._visibility_m)
        if self._backdrop:
            self._shaders.plain.use(eye=(0, 0, 0), to_clip=view.to_clip, fade=NO_FADE)
            self._backdrop.draw()

    def delete(self) -> None:
        for layer in filter(None, [*self._layers, self._gantry, self._props, self._terrain]):
            layer.vertex_buffer.delete()
        if self._backdrop:
            self._backdrop.delete()
