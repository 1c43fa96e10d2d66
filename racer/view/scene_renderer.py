"""Renders a scene into the bound framebuffer: the world, the vehicles, and the HUD."""

from racer.interfaces.scene import Camera, Pose, Scene
from racer.view import hud
from racer.view.bindings import GL
from racer.view.cameras import WorldPose
from racer.view.canvas import Canvas
from racer.view.vehicles import CarRenderer, KartRenderer
from racer.view.world import Shaders, WorldRenderer
from tracks.geometry import Track


class SceneRenderer:
    def __init__(self) -> None:
        self._shaders, self._canvas = Shaders(), Canvas()
        self._kart, self._cars = KartRenderer(self._shaders.plain), CarRenderer(self._shaders.plain)
        self._world: WorldRenderer | None = None
        self.field_of_view_deg: float | None = None  # horizontal; None if the screen size is unknown

    def prepare(self, track: Track, size: tuple[int, int], camera: Camera) -> None:
        self.draw(Scene(track, Pose(0, 0, 0, 0), 0, 0, 0, False, 0, "", False), size, camera)
        hud.cache_digit_glyphs(self._canvas)

    def _get_world(self, track: Track) -> WorldRenderer:
        if self._world is None or self._world.track.source != track.source:
            if self._world:
                self._world.delete()
            self._world = WorldRenderer(track, self._shaders)
        return self._world

    def draw(self, scene: Scene, size: tuple[int, int], camera: Camera) -> None:
        world = self._get_world(scene.track)
        width, height = size
        placement = WorldPose(scene.track, scene.pose)
        is_car = scene.track.definition.vehicle == "car"
        view = placement.compute_viewpoint(
            "seat" if is_car else camera, width / height, self.field_of_view_deg
        )
        GL.glViewport(0, 0, width, height)
        world.clear()
        world.draw(view, scene.pose.distance_m if scene.ends_at_s else None)
        if is_car:
            self._cars.draw(scene, placement, view)
        else:
            self._kart.draw(scene, placement, view, with_driver=camera == "chase")
        self._canvas.draw((width, height), lambda canvas: hud.draw_hud(canvas, scene))
