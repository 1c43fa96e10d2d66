"""An SDL window with an OpenGL 3.3 core context. Several may be open at once."""

import ctypes
import os
import sys
import time
from contextlib import ExitStack

from racer.view import has_display, monitors
from racer.view.bindings import GL, INSTALL_OPENGL, sdl2
from telemetry.errors import InputError

XA_ATOM, XA_CARDINAL = 4, 6
PROP_MODE_APPEND, ITEM_BITS = 2, 32


def disable_initial_focus(window: object) -> None:
    """Call before `window` is shown. X11 only: on Wayland the compositor decides."""
    info = sdl2.SDL_SysWMinfo()
    sdl2.SDL_GetVersion(info.version)
    if not sdl2.SDL_GetWindowWMInfo(window, info) or info.subsystem != sdl2.SDL_SYSWM_X11:
        return
    xlib, display = ctypes.CDLL("libX11.so.6"), ctypes.c_void_p(info.info.x11.display)
    xlib.XInternAtom.restype = ctypes.c_ulong

    def add_property(name: bytes, property_type: int, value: int) -> None:
        x_ids = map(
            ctypes.c_ulong, (info.info.x11.window, xlib.XInternAtom(display, name, False), property_type)
        )
        xlib.XChangeProperty(
            display, *x_ids, ITEM_BITS, PROP_MODE_APPEND, ctypes.byref(ctypes.c_ulong(value)), 1
        )

    add_property(b"_NET_WM_USER_TIME", XA_CARDINAL, 0)  # 0 tells the window manager not to focus it
    if sdl2.SDL_GetWindowFlags(window) & sdl2.SDL_WINDOW_FULLSCREEN:
        # SDL would request this after mapping the window, and some window managers then focus it.
        add_property(b"_NET_WM_STATE", XA_ATOM, xlib.XInternAtom(display, b"_NET_WM_STATE_FULLSCREEN", False))


SOFTWARE_RENDERERS = ("llvmpipe", "softpipe", "swiftshader", "software")
MIN_WINDOW_SIZE = (480, 270)
WAYLAND_STARTUP_FRAMES = 6
# Wayland is tried first: Xwayland loses monitor names, and may put a fullscreen window on the wrong one.
DESKTOP_DRIVERS = {"wayland": "WAYLAND_DISPLAY", "x11": "DISPLAY"}


class GLContext:
    def __init__(
        self, size: tuple[int, int], *, hidden: bool, monitor: str | None = None, takes_focus: bool = True
    ) -> None:
        with ExitStack() as cleanup:
            _start_video(hidden)
            cleanup.callback(sdl2.SDL_QuitSubSystem, sdl2.SDL_INIT_VIDEO)
            self.window = _create_window(size, hidden, monitor)
            cleanup.callback(sdl2.SDL_DestroyWindow, self.window)
            self._gl = sdl2.SDL_GL_CreateContext(self.window)
            if not self._gl:
                raise InputError(f"OpenGL 3.3 is not available ({_get_sdl_error()}). {INSTALL_OPENGL}")
            cleanup.callback(sdl2.SDL_GL_DeleteContext, self._gl)
            self.renderer: str = GL.glGetString(GL.GL_RENDERER).decode(errors="replace")
            if not hidden:
                if not takes_focus:
                    disable_initial_focus(self.window)
                self._show_window()
            self._cleanup = cleanup.pop_all()

    def _show_window(self) -> None:
        """Wayland assigns a monitor and scale only after the first frames, and a lap must record both."""
        sdl2.SDL_ShowWindow(self.window)
        for _ in range(WAYLAND_STARTUP_FRAMES if sdl2.SDL_GetCurrentVideoDriver() == b"wayland" else 0):
            GL.glClear(GL.GL_COLOR_BUFFER_BIT)
            sdl2.SDL_GL_SwapWindow(self.window)
            time.sleep(1 / self.monitor.refresh_hz)
            sdl2.SDL_PumpEvents()

    def close(self) -> None:
        """Also frees every buffer, texture and program made in this context."""
        self._cleanup.close()

    def make_current(self) -> None:
        sdl2.SDL_GL_MakeCurrent(self.window, self._gl)

    @property
    def size(self) -> tuple[int, int]:
        """The drawable size in pixels, which exceeds the requested size on a high-DPI monitor."""
        width, height = ctypes.c_int(), ctypes.c_int()
        sdl2.SDL_GL_GetDrawableSize(self.window, width, height)
        return max(width.value, 1), max(height.value, 1)

    @property
    def renders_in_software(self) -> bool:
        return any(name in self.renderer.lower() for name in SOFTWARE_RENDERERS)

    @property
    def monitor(self) -> monitors.Monitor:
        return monitors.get_monitor(max(sdl2.SDL_GetWindowDisplayIndex(self.window), 0))

    @property
    def monitor_width_fraction(self) -> float:
        """The window's width as a fraction of the monitor's width."""
        width = ctypes.c_int()
        sdl2.SDL_GetWindowSize(self.window, width, None)
        return width.value / (self.monitor.size[0] or width.value)


def list_monitors() -> list[monitors.Monitor]:
    _start_video(hidden=False)
    try:
        return monitors.get_connected_monitors()
    finally:
        sdl2.SDL_QuitSubSystem(sdl2.SDL_INIT_VIDEO)


def _start_video(hidden: bool) -> None:
    # Otherwise SDL turns SIGTERM into an event, which a run with no window never reads.
    sdl2.SDL_SetHint(sdl2.SDL_HINT_NO_SIGNAL_HANDLERS, b"1")
    # SDL runs one video driver at a time, so hidden contexts use the desktop's too: a window may follow.
    failures = []
    for driver in _list_desktop_drivers():
        if _start_driver(driver):
            return
        failures.append(_get_sdl_error())
    if failures and not hidden:
        raise InputError(
            f"Cannot connect to the display server (SDL says: {'; '.join(failures)}). "
            "Run this from a terminal on the desktop itself, as its user, or add --headless."
        )
    if not hidden:
        raise InputError(
            "There is no display to open a window on. Run this from a desktop session "
            "(check DISPLAY or WAYLAND_DISPLAY), or add --headless."
        )
    if not _start_driver("offscreen"):
        raise InputError(f"Offscreen rendering failed ({_get_sdl_error()}). {INSTALL_OPENGL}")


def _list_desktop_drivers() -> list[str]:
    """List drivers explicitly, since SDL's default falls back to offscreen and discards the errors."""
    if not has_display():
        return []
    if requested_driver := os.environ.get("SDL_VIDEODRIVER"):
        return [requested_driver]
    drivers = [driver for driver, variable in DESKTOP_DRIVERS.items() if os.environ.get(variable)]
    return drivers if sys.platform == "linux" else [""]


def _start_driver(name: str) -> bool:
    sdl2.SDL_SetHintWithPriority(b"SDL_VIDEODRIVER", name.encode(), sdl2.SDL_HINT_OVERRIDE)
    has_started = sdl2.SDL_InitSubSystem(sdl2.SDL_INIT_VIDEO) == 0
    sdl2.SDL_ResetHint(b"SDL_VIDEODRIVER")
    return bool(has_started)


def _create_window(size: tuple[int, int], hidden: bool, monitor: str | None) -> object:
    sdl2.SDL_GL_SetAttribute(sdl2.SDL_GL_CONTEXT_MAJOR_VERSION, 3)
    sdl2.SDL_GL_SetAttribute(sdl2.SDL_GL_CONTEXT_MINOR_VERSION, 3)
    sdl2.SDL_GL_SetAttribute(sdl2.SDL_GL_CONTEXT_PROFILE_MASK, sdl2.SDL_GL_CONTEXT_PROFILE_CORE)
    sdl2.SDL_GL_SetAttribute(sdl2.SDL_GL_DEPTH_SIZE, 24)
    for channel in (sdl2.SDL_GL_RED_SIZE, sdl2.SDL_GL_GREEN_SIZE, sdl2.SDL_GL_BLUE_SIZE):
        sdl2.SDL_GL_SetAttribute(channel, 8)
    flags, monitor_index = sdl2.SDL_WINDOW_OPENGL | sdl2.SDL_WINDOW_HIDDEN, 0
    if not hidden:
        flags |= sdl2.SDL_WINDOW_RESIZABLE | sdl2.SDL_WINDOW_ALLOW_HIGHDPI
    if monitor is not None:
        selected_monitor = monitors.select_monitor(monitor, monitors.get_connected_monitors())
        monitor_index, size = selected_monitor.number, selected_monitor.size
        flags |= sdl2.SDL_WINDOW_FULLSCREEN_DESKTOP
    centre_position = sdl2.SDL_WINDOWPOS_CENTERED_DISPLAY(monitor_index)
    window = sdl2.SDL_CreateWindow(b"racer", centre_position, centre_position, *size, flags)
    if not window:
        raise InputError(f"An OpenGL window could not be opened ({_get_sdl_error()}). {INSTALL_OPENGL}")
    if not hidden:
        sdl2.SDL_SetWindowMinimumSize(window, *MIN_WINDOW_SIZE)
    return window


def _get_sdl_error() -> str:
    return str(sdl2.SDL_GetError().decode(errors="replace"))
