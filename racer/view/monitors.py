"""Monitor enumeration and selection. SDL's video subsystem must be initialised."""

from typing import NamedTuple

from racer.view.bindings import sdl2
from telemetry.errors import InputError

DEFAULT_REFRESH_HZ = 60  # for a monitor that reports no refresh rate


class Monitor(NamedTuple):
    number: int  # not stable between runs on Wayland
    name: str
    size: tuple[int, int]  # in desktop coordinates, like a window's size
    refresh_hz: int
    left: int  # x of its left edge, in desktop coordinates

    def __str__(self) -> str:
        return f"{self.number}: {self.name}, {self.size[0]}x{self.size[1]} at {self.refresh_hz} Hz"


def get_monitor(number: int) -> Monitor:
    bounds, mode = sdl2.SDL_Rect(), sdl2.SDL_DisplayMode()
    sdl2.SDL_GetDisplayBounds(number, bounds)
    sdl2.SDL_GetCurrentDisplayMode(number, mode)
    name = (sdl2.SDL_GetDisplayName(number) or b"").decode(errors="replace")
    return Monitor(number, name, (bounds.w, bounds.h), mode.refresh_rate or DEFAULT_REFRESH_HZ, bounds.x)


def get_connected_monitors() -> list[Monitor]:
    return [get_monitor(number) for number in range(sdl2.SDL_GetNumVideoDisplays())]


def select_monitor(selector: str, monitors: list[Monitor]) -> Monitor:
    """Match `selector` to a number, a name or a unique substring of a name.

    "left" and "right" select by position, which distinguishes identical monitors.
    """
    query = selector.strip().casefold()
    if query.isdecimal():
        matches = [monitor for monitor in monitors if monitor.number == int(query)]
    elif query in ("left", "right"):
        edge = (min if query == "left" else max)(monitor.left for monitor in monitors)
        matches = [monitor for monitor in monitors if monitor.left == edge]
    else:
        matches = [monitor for monitor in monitors if query and query in monitor.name.casefold()]
        # "DP-1" is also a substring of "eDP-1", a laptop's built-in screen.
        matches = [monitor for monitor in matches if _matches_name(monitor, query)] or matches
    if len(matches) != 1:
        problem = "Several monitors match" if matches else "There is no monitor"
        listing = "".join(f"\n  {monitor}" for monitor in monitors)
        raise InputError(
            f"{problem} {selector!r}. Give left, right, or one of these names or numbers:{listing}"
        )
    return matches[0]


def _matches_name(monitor: Monitor, query: str) -> bool:
    name = monitor.name.casefold()
    return query == name or query in (word.strip("()") for word in name.split())
