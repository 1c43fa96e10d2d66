"""Shader programs, vertex buffers and framebuffers. Each belongs to the context current at its creation."""

import ctypes
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from racer.view.bindings import GL

SHADER_DIRECTORY = Path(__file__).parent / "shaders"
FLOAT_BYTES = 4

Uniform = tuple[float, ...] | NDArray[np.float64]  # a vector, or a 4 by 4 matrix


class ShaderProgram:
    def __init__(self, vertex: str, fragment: str, define: str = "DEFAULT") -> None:
        self._id = GL.glCreateProgram()
        for kind, name in (
            (GL.GL_VERTEX_SHADER, f"{vertex}.vert"),
            (GL.GL_FRAGMENT_SHADER, f"{fragment}.frag"),
        ):
            shader = GL.glCreateShader(kind)
            version, body = (SHADER_DIRECTORY / f"{name}.glsl").read_text(encoding="utf-8").split("\n", 1)
            GL.glShaderSource(shader, f"{version}\n#define {define}\n{body}")
            GL.glCompileShader(shader)
            if not GL.glGetShaderiv(shader, GL.GL_COMPILE_STATUS):
                raise RuntimeError(f"{name}.glsl: {GL.glGetShaderInfoLog(shader)!r}")
            GL.glAttachShader(self._id, shader)
        GL.glLinkProgram(self._id)
        if not GL.glGetProgramiv(self._id, GL.GL_LINK_STATUS):
            raise RuntimeError(f"{vertex} with {fragment}: {GL.glGetProgramInfoLog(self._id)!r}")
        self._locations: dict[str, int] = {}
        self._values: dict[str, Uniform] = {}

    def use(self, **uniforms: Uniform) -> None:
        """Uniforms keep their values between calls. An array in `uniforms` must not be mutated afterwards."""
        GL.glUseProgram(self._id)
        for name, value in uniforms.items():
            previous = self._values.get(name)
            # Skip unchanged values: PyOpenGL calls dominate the Python time per frame.
            if value is previous or (
                isinstance(value, tuple) and isinstance(previous, tuple) and value == previous
            ):
                continue
            if previous is None:
                self._locations[name] = GL.glGetUniformLocation(self._id, name)
            self._values[name] = value
            if isinstance(value, np.ndarray) and value.ndim == 2:
                GL.glUniformMatrix4fv(self._locations[name], 1, True, value.astype(np.float32).tobytes())
            else:
                floats = value if isinstance(value, tuple) else value.tolist()
                getattr(GL, f"glUniform{len(floats)}f")(self._locations[name], *floats)


class VertexBuffer:
    """A vertex buffer of floats. `layout` gives the length of each attribute."""

    def __init__(self, layout: Sequence[int], vertices: ArrayLike = ()) -> None:
        self._floats_per_vertex = sum(layout)
        self._array, self._buffer = GL.glGenVertexArrays(1), GL.glGenBuffers(1)
        GL.glBindVertexArray(self._array)
        self.upload(vertices, GL.GL_STATIC_DRAW)
        for index, length in enumerate(layout):
            start = ctypes.c_void_p(FLOAT_BYTES * sum(layout[:index]))
            GL.glEnableVertexAttribArray(index)
            GL.glVertexAttribPointer(index, length, GL.GL_FLOAT, False, FLOAT_BYTES * sum(layout), start)

    def upload(self, vertices: ArrayLike, usage: int = GL.GL_STREAM_DRAW) -> None:
        floats = np.ascontiguousarray(vertices, np.float32)
        self._vertex_count = floats.size // self._floats_per_vertex
        GL.glBindBuffer(GL.GL_ARRAY_BUFFER, self._buffer)
        GL.glBufferData(GL.GL_ARRAY_BUFFER, floats.nbytes, floats, usage)

    def draw(self) -> None:
        GL.glBindVertexArray(self._array)
        GL.glDrawArrays(GL.GL_TRIANGLES, 0, self._vertex_count)

    def draw_ranges(self, start_indices: NDArray[np.int32], counts: NDArray[np.int32]) -> None:
        GL.glBindVertexArray(self._array)
        GL.glMultiDrawArrays(GL.GL_TRIANGLES, start_indices, counts, len(start_indices))

    def delete(self) -> None:
        GL.glDeleteVertexArrays(1, [self._array])
        GL.glDeleteBuffers(1, [self._buffer])


class Framebuffer:
    """An offscreen render target."""

    def __init__(self, size: tuple[int, int], samples: int = 0) -> None:
        self.size = size
        self._id, self._renderbuffers = GL.glGenFramebuffers(1), GL.glGenRenderbuffers(2)
        self.bind()
        attachments = (
            (GL.GL_COLOR_ATTACHMENT0, GL.GL_RGBA8),
            (GL.GL_DEPTH_ATTACHMENT, GL.GL_DEPTH_COMPONENT24),
        )
        for renderbuffer, (attachment, storage) in zip(self._renderbuffers, attachments, strict=True):
            GL.glBindRenderbuffer(GL.GL_RENDERBUFFER, renderbuffer)
            GL.glRenderbufferStorageMultisample(GL.GL_RENDERBUFFER, samples, storage, *size)
            GL.glFramebufferRenderbuffer(GL.GL_FRAMEBUFFER, attachment, GL.GL_RENDERBUFFER, renderbuffer)

    def bind(self) -> None:
        GL.glBindFramebuffer(GL.GL_FRAMEBUFFER, self._id)

    def copy_to(self, target: Framebuffer | None) -> None:
        """Resolve the samples into `target`, which has the same size, or into the window if it is None."""
        GL.glBindFramebuffer(GL.GL_READ_FRAMEBUFFER, self._id)
        GL.glBindFramebuffer(GL.GL_DRAW_FRAMEBUFFER, target._id if target else 0)
        GL.glBlitFramebuffer(0, 0, *self.size, 0, 0, *self.size, GL.GL_COLOR_BUFFER_BIT, GL.GL_NEAREST)

    def read(self) -> NDArray[np.uint8]:
        """Return the RGB pixels, top row first."""
        width, height = self.size
        pixels = np.empty((height, width, 4), np.uint8)
        self.bind()
        GL.glReadPixels(0, 0, width, height, GL.GL_RGBA, GL.GL_UNSIGNED_BYTE, pixels)
        return pixels[::-1, :, :3]

    def delete(self) -> None:
        GL.glDeleteFramebuffers(1, [self._id])
        GL.glDeleteRenderbuffers(2, self._renderbuffers)
