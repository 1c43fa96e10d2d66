"""A 2D overlay on the 3D scene, rendered in one draw call.

Lengths are in units that scale with the window, which is always at least MIN_WIDTH by MIN_HEIGHT.
"""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from racer.view.atlas import SOLID_SIZE_PX, SOLID_UV, AtlasFullError, GlyphAtlas
from racer.view.bindings import GL
from racer.view.gl_objects import ShaderProgram, VertexBuffer

Paint = tuple[float, float, float, float]
Vertices = NDArray[np.float32]

MIN_WIDTH, MIN_HEIGHT = 1100, 720
SHAPE_CACHE_SIZE = 256
QUAD_CORNERS = [[0, 1, 4, 5], [2, 1, 6, 5], [2, 3, 6, 7], [0, 1, 4, 5], [2, 3, 6, 7], [0, 3, 4, 7]]
LEFT, CENTRE, RIGHT = 0.0, 0.5, 1.0


class TextStyle(NamedTuple):
    size: float
    paint: Paint
    bold: bool = False


class Canvas:
    def __init__(self) -> None:
        self._atlas, self._program = GlyphAtlas(), ShaderProgram("canvas", "canvas")
        self._vertex_buffer = VertexBuffer((2, 2, 4))
        self._vertex_chunks: list[Vertices] = []
        self._scale = 1.0
        self.width, self.height = float(MIN_WIDTH), float(MIN_HEIGHT)
        # Most shapes are unchanged between frames.
        self._get_text_vertices = lru_cache(SHAPE_CACHE_SIZE)(self._build_text)
        self._get_panel_vertices = lru_cache(SHAPE_CACHE_SIZE)(self._build_panel)
        self._get_group_vertices = lru_cache(SHAPE_CACHE_SIZE)(self._build_group)
        self.measure = lru_cache(SHAPE_CACHE_SIZE)(self._measure)
        self.wrap = lru_cache(SHAPE_CACHE_SIZE)(self._wrap)

    def draw(self, size_px: tuple[int, int], compose: Callable[[Canvas], None]) -> None:
        scale = min(size_px[0] / MIN_WIDTH, size_px[1] / MIN_HEIGHT)
        self.width, self.height = size_px[0] / scale, size_px[1] / scale
        if scale != self._scale:
            self._scale = scale
            self._clear_caches()
        self._vertex_chunks = []
        try:
            compose(self)
        except AtlasFullError:
            self._clear_caches()
            compose(self)
        GL.glDisable(GL.GL_DEPTH_TEST)
        GL.glDisable(GL.GL_CULL_FACE)
        GL.glEnable(GL.GL_BLEND)
        GL.glBlendFuncSeparate(GL.GL_SRC_ALPHA, GL.GL_ONE_MINUS_SRC_ALPHA, GL.GL_ZERO, GL.GL_ONE)
        self._program.use(size=size_px)
        self._vertex_buffer.upload(np.concatenate(self._vertex_chunks))
        self._vertex_buffer.draw()

    def draw_text(self, x: float, baseline: float, text: str, style: TextStyle, align: float = LEFT) -> None:
        self._vertex_chunks.append(self._get_text_vertices(x, baseline, text, style, align))

    def draw_panel(
        self, x: float, y: float, width: float, height: float, paint: Paint, radius: float = 0
    ) -> None:
        self._vertex_chunks.append(self._get_panel_vertices(x, y, width, height, paint, radius))

    def draw_cached(self, compose: Callable[..., None], *arguments: Hashable) -> None:
        """Call `compose(canvas, *arguments)` and cache its vertices, for a group that rarely changes."""
        vertices = self._get_group_vertices(compose, arguments, self.width, self.height)
        self._vertex_chunks.append(vertices)

    def draw_line(self, x: ArrayLike, y: ArrayLike, thickness: float, paint: Paint) -> None:
        """Draw an antialiased polyline, with a gap at each NaN point."""
        points = (np.asarray(x) + 1j * np.asarray(y)) * self._scale
        start, end = points[:-1], points[1:]
        is_drawn = np.abs(end - start) > 0
        start, end = start[is_drawn, None], end[is_drawn, None]
        # Each half fades out across the edge of the atlas's white block, over one pixel.
        half_width_px = (thickness * self._scale + 1) / 2
        normal = 1j * (end - start) / np.abs(end - start) * half_width_px
        along, across = np.tile([0, 1, 1, 0, 1, 0], 2), np.outer([1, -1], [0, 0, 1, 0, 1, 1]).ravel()
        corners = start + along * (end - start) + across * normal
        vertices = np.empty((*corners.shape, 8), np.float32)
        vertices[..., 0], vertices[..., 1], vertices[..., 4:] = corners.real, corners.imag, paint
        vertices[..., 2] = np.where(
            across, SOLID_SIZE_PX + 0.5, max(0.5, SOLID_SIZE_PX + 0.5 - half_width_px)
        )
        vertices[..., 3] = SOLID_UV[1]
        self._vertex_chunks.append(vertices.reshape(-1, 8))

    def scale_to_width(self, text: str, style: TextStyle, width: float) -> TextStyle:
        """Return `style`, with its size reduced if `text` would be wider than `width`."""
        return style._replace(size=style.size * min(1, width / max(self.measure(text, style), 1)))

    def _measure(self, text: str, style: TextStyle) -> float:
        size_px = self._get_size_px(style)
        return (
            sum(self._atlas.get_glyph(character, size_px, style.bold).advance for character in text)
            / self._scale
        )

    def _wrap(self, text: str, style: TextStyle, width: float) -> tuple[str, ...]:
        lines = []
        for paragraph in text.splitlines():
            line = ""
            for word in paragraph.split():
                if line and self._measure(f"{line} {word}", style) > width:
                    lines.append(line)
                    line = ""
                line = f"{line} {word}".lstrip()
            lines.append(line)
        return tuple(lines)

    def _get_size_px(self, style: TextStyle) -> int:
        return max(1, round(style.size * self._scale))

    def _build_group(
        self, compose: Callable[..., None], arguments: tuple[Hashable, ...], *_size: float
    ) -> Vertices:
        start_index = len(self._vertex_chunks)
        compose(self, *arguments)
        self._vertex_chunks, group_chunks = (
            self._vertex_chunks[:start_index],
            self._vertex_chunks[start_index:],
        )
        return np.concatenate(group_chunks)

    def _build_text(self, x: float, baseline: float, text: str, style: TextStyle, align: float) -> Vertices:
        pen, size_px = (x - align * self.measure(text, style)) * self._scale, self._get_size_px(style)
        boxes = []
        for character in text:
            left, top, width, height, u, v, advance = self._atlas.get_glyph(character, size_px, style.bold)
            left, top = left + round(pen), top + round(baseline * self._scale)  # snap to avoid blur
            boxes.append((left, top, left + width, top + height, u, v, u + width, v + height))
            pen += advance
        return _build_rectangles(boxes, style.paint)

    def _build_panel(
        self, x: float, y: float, width: float, height: float, paint: Paint, radius: float
    ) -> Vertices:
        left, top = round(x * self._scale), round(y * self._scale)
        right, bottom = left + max(1, round(width * self._scale)), top + max(1, round(height * self._scale))
        radius_px = min(round(radius * self._scale), (right - left) // 2, (bottom - top) // 2)
        solid = (*SOLID_UV, *SOLID_UV)
        if not radius_px:
            return _build_rectangles([(left, top, right, bottom, *solid)], paint)
        u, v = self._atlas.get_disc(radius_px)
        corners = [
            (cx, cy, cx + radius_px, cy + radius_px, cu, cv, cu + radius_px, cv + radius_px)
            for cx, cu in ((left, u), (right - radius_px, u + radius_px))
            for cy, cv in ((top, v), (bottom - radius_px, v + radius_px))
        ]
        bands = [
            (left + radius_px, top, right - radius_px, top + radius_px, *solid),
            (left, top + radius_px, right, bottom - radius_px, *solid),
            (left + radius_px, bottom - radius_px, right - radius_px, bottom, *solid),
        ]
        return _build_rectangles([*corners, *bands], paint)

    def _clear_caches(self) -> None:
        self._vertex_chunks = []
        self._atlas.clear()
        for cache in (
            self._get_text_vertices,
            self._get_panel_vertices,
            self._get_group_vertices,
            self.measure,
            self.wrap,
        ):
            cache.cache_clear()


def _build_rectangles(boxes: ArrayLike, paint: Paint) -> Vertices:
    """Each row of `boxes` is left, top, right and bottom in screen pixels, then in atlas pixels."""
    corners = np.reshape(boxes, (-1, 8))[:, QUAD_CORNERS].reshape(-1, 4)
    vertices = np.empty((len(corners), 8), np.float32)
    vertices[:, :4], vertices[:, 4:] = corners, paint
    return vertices
