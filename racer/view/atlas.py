"""A texture atlas of glyphs and discs, each rasterised by Pillow at its exact pixel size on first use."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from racer.view.bindings import GL

FONT_DIRECTORY = Path(__file__).parent / "fonts"
ATLAS_SIZE_PX = 2048
PADDING_PX = 2  # prevents texture filtering from sampling an adjacent image
SOLID_UV = (2.0, 2.0)  # the centre of an opaque white block
SOLID_SIZE_PX = 4


class AtlasFullError(Exception):
    """The caller must clear the atlas, discard cached coordinates, and lay out the frame again."""


class Glyph(NamedTuple):
    left: int  # relative to the pen position on the baseline
    top: int
    width: int
    height: int
    u: int
    v: int
    advance: float


@lru_cache(maxsize=64)
def load_font(size_px: int, bold: bool) -> ImageFont.FreeTypeFont:
    path = FONT_DIRECTORY / ("DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf")
    return ImageFont.truetype(path, size_px, layout_engine=ImageFont.Layout.BASIC)


class GlyphAtlas:
    def __init__(self) -> None:
        GL.glBindTexture(GL.GL_TEXTURE_2D, GL.glGenTextures(1))  # the only texture, so it stays bound
        GL.glPixelStorei(GL.GL_UNPACK_ALIGNMENT, 1)
        for name in (GL.GL_TEXTURE_MIN_FILTER, GL.GL_TEXTURE_MAG_FILTER):
            GL.glTexParameteri(GL.GL_TEXTURE_2D, name, GL.GL_LINEAR)
        self.clear()

    def clear(self) -> None:
        blank = np.zeros((ATLAS_SIZE_PX, ATLAS_SIZE_PX), np.uint8)
        GL.glTexImage2D(
            GL.GL_TEXTURE_2D,
            0,
            GL.GL_R8,
            ATLAS_SIZE_PX,
            ATLAS_SIZE_PX,
            0,
            GL.GL_RED,
            GL.GL_UNSIGNED_BYTE,
            blank,
        )
        self._glyphs: dict[tuple[str, int, bool], Glyph] = {}
        self._discs: dict[int, tuple[int, int]] = {}
        self._u = self._v = self._shelf_height = 0
        self._insert_image(Image.new("L", (SOLID_SIZE_PX, SOLID_SIZE_PX), 255))

    def get_glyph(self, character: str, size_px: int, bold: bool) -> Glyph:
        key = (character, size_px, bold)
        if key not in self._glyphs:
            face = load_font(size_px, bold)
            left, top, right, bottom = map(int, face.getbbox(character, anchor="ls"))
            image = Image.new("L", (right - left, bottom - top))
            ImageDraw.Draw(image).text((-left, -top), character, 255, face, anchor="ls")
            self._glyphs[key] = Glyph(
                left, top, *image.size, *self._insert_image(image), face.getlength(character)
            )
        return self._glyphs[key]

    def get_disc(self, radius_px: int) -> tuple[int, int]:
        """Return the texture coordinates of the top left corner of an antialiased disc."""
        if radius_px not in self._discs:
            offsets_px = np.arange(-radius_px, radius_px) + 0.5
            coverage = (radius_px + 0.55 - np.hypot(offsets_px, offsets_px[:, None])).clip(0, 1)
            self._discs[radius_px] = self._insert_image(Image.fromarray((255 * coverage).astype(np.uint8)))
        return self._discs[radius_px]

    def _insert_image(self, image: Image.Image) -> tuple[int, int]:
        if self._u + image.width > ATLAS_SIZE_PX:
            self._u, self._v, self._shelf_height = 0, self._v + self._shelf_height + PADDING_PX, 0
        if self._v + image.height > ATLAS_SIZE_PX:
            raise AtlasFullError
        u, v = self._u, self._v
        if image.width and image.height:
            GL.glTexSubImage2D(
                GL.GL_TEXTURE_2D, 0, u, v, *image.size, GL.GL_RED, GL.GL_UNSIGNED_BYTE, image.tobytes()
            )
        self._u += image.width + PADDING_PX
        self._shelf_height = max(self._shelf_height, image.height)
        return u, v
