"""SDL's single event queue, shared by the window, the driving keys and the number keys."""

import ctypes
from collections import deque
from typing import NamedTuple

from racer.interfaces.controls import InputEvent, InputEventKind, get_monotonic_us
from racer.view.bindings import sdl2

EVENT_KINDS_BY_KEY: dict[int, InputEventKind] = {
    sdl2.SDLK_p: "pause_pressed",
    sdl2.SDLK_SPACE: "pause_pressed",
    sdl2.SDLK_ESCAPE: "quit",
}
X11_KEY_EVENTS = (2, 3)  # KeyPress and KeyRelease
MAX_KEY_AGE_MS = 5_000  # a greater age means that the X server uses another machine's clock
MAX_UNREAD_KEYS = 1_000  # nothing reads them when a wheel is in use


class KeyChange(NamedTuple):
    time_us: int
    held: frozenset[int]  # the scancodes that are down from now on


class _XKeyMessage(ctypes.Structure):
    """The start of an SDL_SysWMmsg that holds an XKeyEvent."""

    _fields_ = (
        ("version", ctypes.c_uint8 * 3),
        ("subsystem", ctypes.c_int),
        ("type", ctypes.c_int),
        ("serial", ctypes.c_ulong),
        ("send_event", ctypes.c_int),
        ("display", ctypes.c_void_p),
        ("windows", ctypes.c_ulong * 3),
        ("time_ms", ctypes.c_ulong),
    )


class EventQueue:
    """`poll_events` dispatches pending events into the attributes, and each consumer clears its own."""

    def __init__(self) -> None:
        self.input_events: list[InputEvent] = []
        self.camera_presses = 0
        self.has_events = False  # without an event, nothing about the window or its monitor has changed
        self.key_changes: deque[KeyChange] = deque(maxlen=MAX_UNREAD_KEYS)
        self.held: frozenset[int] = frozenset()

    def start(self) -> None:
        """Discard the previous window's events, and enable events for a new window."""
        self.input_events, self.camera_presses, self.held = [], 0, frozenset()
        self.key_changes.append(KeyChange(get_monotonic_us(), self.held))
        sdl2.SDL_StopTextInput()  # an input method would intercept WASD
        # SDL 2 timestamps a key when it is polled, once per frame. The X11 event has the actual time.
        sdl2.SDL_EventState(sdl2.SDL_SYSWMEVENT, sdl2.SDL_ENABLE)

    def poll_events(self) -> None:
        event = sdl2.SDL_Event()
        key_time_us = None
        while sdl2.SDL_PollEvent(event):
            self.has_events = True
            if event.type == sdl2.SDL_SYSWMEVENT:  # comes just before the key event made from it
                key_time_us = _get_x11_key_time_us(event)
            elif event.type in (sdl2.SDL_KEYDOWN, sdl2.SDL_KEYUP) and not event.key.repeat:
                self._record_key(event.key, key_time_us or get_monotonic_us())
            elif event.type == sdl2.SDL_WINDOWEVENT:
                if event.window.event == sdl2.SDL_WINDOWEVENT_FOCUS_LOST:
                    self.input_events.append(InputEvent(get_monotonic_us(), "focus_lost"))
                elif event.window.event == sdl2.SDL_WINDOWEVENT_CLOSE:
                    self.input_events.append(InputEvent(get_monotonic_us(), "quit"))

    def _record_key(self, key: sdl2.SDL_KeyboardEvent, time_us: int) -> None:
        pressed = key.state == sdl2.SDL_PRESSED
        self.held = self.held | {key.keysym.scancode} if pressed else self.held - {key.keysym.scancode}
        self.key_changes.append(KeyChange(time_us, self.held))
        if pressed and key.keysym.sym in EVENT_KINDS_BY_KEY:
            self.input_events.append(InputEvent(get_monotonic_us(), EVENT_KINDS_BY_KEY[key.keysym.sym]))
        elif pressed and key.keysym.sym == sdl2.SDLK_c:
            self.camera_presses += 1


def _get_x11_key_time_us(event: sdl2.SDL_Event) -> int | None:
    message = ctypes.cast(event.syswm.msg, ctypes.POINTER(_XKeyMessage)).contents
    if message.subsystem != sdl2.SDL_SYSWM_X11 or message.type not in X11_KEY_EVENTS:
        return None
    now_ms = get_monotonic_us() // 1000
    age_ms = int(now_ms - message.time_ms) % 2**32  # X11 timestamps wrap at 32 bits
    return (now_ms - age_ms) * 1000 if age_ms < MAX_KEY_AGE_MS else None


EVENT_QUEUE = EventQueue()


NUMBERS_BY_SCANCODE = {
    first + number - 1: number
    for first in (sdl2.SDL_SCANCODE_1, sdl2.SDL_SCANCODE_KP_1)
    for number in range(1, 10)
}


def pop_number_key() -> int | None:
    """Return the last number pressed since the previous call. Polling the window's events queues the keys."""
    numbers = [
        NUMBERS_BY_SCANCODE[key]
        for change in EVENT_QUEUE.key_changes
        for key in change.held
        if key in NUMBERS_BY_SCANCODE
    ]
    EVENT_QUEUE.key_changes.clear()
    return numbers[-1] if numbers else None
