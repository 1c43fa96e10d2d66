"""SDL and OpenGL, imported with the settings that they only read at import."""

import os
import warnings
from importlib import import_module
from typing import Any

from racer.view import has_display
from telemetry.errors import InputError

__all__ = ["GL", "INSTALL_OPENGL", "sdl2"]

INSTALL_OPENGL = "On Debian or Ubuntu: sudo apt-get install libgl1 libegl1 libgl1-mesa-dri"

if not has_display():
    os.environ.setdefault("PYOPENGL_PLATFORM", "egl")

with warnings.catch_warnings(action="ignore"):  # pysdl2 warns about the location of its binaries
    import sdl2

_requested_video_driver = os.environ.get("SDL_VIDEODRIVER")
try:
    import OpenGL

    OpenGL.ERROR_CHECKING = False  # a glGetError after every call
    OpenGL.ERROR_LOGGING = False
    GL: Any = import_module("OpenGL.GL")  # its type stubs reject NumPy arrays, which it accepts
except (ImportError, AttributeError, OSError) as error:
    raise InputError(f"The OpenGL library could not be loaded ({error}). {INSTALL_OPENGL}") from error
# In a Wayland session PyOpenGL sets this to "wayland", which would keep SDL from trying X.
if not _requested_video_driver:
    os.environ.pop("SDL_VIDEODRIVER", None)
