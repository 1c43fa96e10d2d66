"""The camera that feeds a clone: the road ahead, with no kart and no HUD."""

from typing import Self

import numpy as np
from numpy.typing import NDArray

from racer.interfaces.scene import Pose
from racer.view.bindings import GL
from racer.view.cameras import WorldPose
from racer.view.gl_context import GLContext
from racer.view.gl_objects import Framebuffer
from racer.view.world import Shaders, WorldRenderer
from tracks.geometry import Track

HEIGHT, WIDTH = 66, 200


class FrontCamera:
    """Needs no display, and can be open at the same time as a window."""

    def __init__(self, track: Track) -> None:
        self._track = track

    def __enter__(self) -> Self:
        self._context = GLContext((WIDTH, HEIGHT), hidden=True)
        self._world = WorldRenderer(self._track, Shaders(), bare=True)
        self._framebuffer = Framebuffer((WIDTH, HEIGHT))
        return self

    def __exit__(self, *_: object) -> None:
        self._context.close()

    def render(self, pose: Pose) -> NDArray[np.uint8]:
        """Return an RGB frame of shape (66, 200, 3), top row first."""
        self._context.make_current()
        self._framebuffer.bind()
        self._world.clear()
        GL.glViewport(0, 0, WIDTH, HEIGHT)
        self._world.draw(WorldPose(self._track, pose).compute_viewpoint("front", WIDTH / HEIGHT))
        return np.ascontiguousarray(self._framebuffer.read())
