"""Keyboard input: arrow keys or WASD to drive, Enter to respond. Requires an open window."""

import math

from racer.interfaces.controls import ButtonEvent, ControlSample, InputBatch, get_monotonic_us
from racer.view.bindings import sdl2
from racer.view.event_queue import EVENT_QUEUE
from telemetry.laps.lap import Device

# Scancodes are physical key positions, so WASD is ZQSD on a French layout.
LEFT_KEYS = {sdl2.SDL_SCANCODE_LEFT, sdl2.SDL_SCANCODE_A}
RIGHT_KEYS = {sdl2.SDL_SCANCODE_RIGHT, sdl2.SDL_SCANCODE_D}
THROTTLE_KEYS = {sdl2.SDL_SCANCODE_UP, sdl2.SDL_SCANCODE_W}
BRAKE_KEYS = {sdl2.SDL_SCANCODE_DOWN, sdl2.SDL_SCANCODE_S}
RESPONSE_KEYS = {sdl2.SDL_SCANCODE_RETURN, sdl2.SDL_SCANCODE_KP_ENTER}

LOCK_DEG = 60.0
TURN_DEG_PER_S = 110.0
RETURN_DEG_PER_S = 240.0
REPORT_PERIOD_US = 4_000


class Keyboard:
    """Ramps the steering angle while a key is held, and returns it to centre on release."""

    def __init__(self) -> None:
        self._held_keys: frozenset[int] = frozenset()
        self._steering_deg = 0.0
        self._time_us = 0
        self._is_responding = False
        self._last_controls: tuple[float, float, float] | None = None

    @property
    def device(self) -> Device:
        ramp = {"lock_deg": LOCK_DEG, "turn_deg_per_s": TURN_DEG_PER_S, "return_deg_per_s": RETURN_DEG_PER_S}
        return Device("keyboard", "Keyboard", {name: f"{value:g}" for name, value in ramp.items()})

    def poll(self) -> InputBatch:
        EVENT_QUEUE.poll_events()
        batch = InputBatch(get_monotonic_us())
        if self._last_controls is None:
            EVENT_QUEUE.key_changes.clear()
            self._time_us, self._held_keys = batch.until_us, EVENT_QUEUE.held
            self._append_sample(batch)
        while EVENT_QUEUE.key_changes:
            change = EVENT_QUEUE.key_changes.popleft()
            self._advance_steering(change.time_us, batch)
            self._held_keys = change.held
            self._append_sample(batch)
            if bool(self._held_keys & RESPONSE_KEYS) != self._is_responding:
                self._is_responding = not self._is_responding
                batch.button_events.append(ButtonEvent(self._time_us, self._is_responding))
        self._advance_steering(batch.until_us, batch)
        return batch

    def _advance_steering(self, until_us: int, batch: InputBatch) -> None:
        target_deg = LOCK_DEG * (self._get_key_value(RIGHT_KEYS) - self._get_key_value(LEFT_KEYS))
        while self._time_us < until_us and self._steering_deg != target_deg:
            step_us = min(REPORT_PERIOD_US, until_us - self._time_us)
            self._time_us += step_us
            self._steering_deg = _ramp_steering(self._steering_deg, target_deg, step_us / 1e6)
            self._append_sample(batch)
        self._time_us = max(self._time_us, until_us)

    def _append_sample(self, batch: InputBatch) -> None:
        controls = (self._steering_deg, self._get_key_value(THROTTLE_KEYS), self._get_key_value(BRAKE_KEYS))
        if controls != self._last_controls:
            batch.samples.append(ControlSample(self._time_us, *controls))
            self._last_controls = controls

    def _get_key_value(self, keys: set[int]) -> float:
        return float(bool(self._held_keys & keys))


def _ramp_steering(steering_deg: float, target_deg: float, duration_s: float) -> float:
    remaining_deg = target_deg - steering_deg
    is_returning = remaining_deg * steering_deg < 0
    step_deg = (RETURN_DEG_PER_S if is_returning else TURN_DEG_PER_S) * duration_s
    if abs(remaining_deg) <= step_deg:
        return target_deg
    return steering_deg + math.copysign(step_deg, remaining_deg)
