"""Rendering and audio. Importing this package alone loads neither SDL nor OpenGL."""

import os
import sys


def has_display() -> bool:
    """Return whether a desktop is available to open a window on."""
    if os.environ.get("SDL_VIDEODRIVER") in ("offscreen", "dummy"):
        return False
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))
