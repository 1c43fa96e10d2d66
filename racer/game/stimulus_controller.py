"""Schedule the Detection Response Task's stimulus, and record its actual onsets and the responses."""

import math

import numpy as np

from racer.drivers.driver import Responder
from racer.game.lap_clock import LapClock
from racer.game.recorder import LapRecorder
from racer.interfaces.controls import ButtonEvent
from racer.sim.stimulus import STIMULUS_DURATION_S, generate_onsets_s
from telemetry.laps.task_events import RESPONSE, STIMULUS


class StimulusController:
    """`responder` supplies the response times of a simulated driver, which has no button."""

    def __init__(
        self, seed: int, clock: LapClock, recorder: LapRecorder, responder: Responder | None
    ) -> None:
        self._clock, self._recorder, self._responder = clock, recorder, responder
        self._planned_s = generate_onsets_s(seed)
        self._due_count = self._shown_count = 0  # planned onsets that are due, and that were displayed
        self._onset_s = self._off_s = -math.inf
        self._simulated_presses: list[ButtonEvent] = []

    def is_on(self, now_us: int) -> bool:
        """Return whether the next frame shows the stimulus. Call only while the lap clock is running."""
        time_s = self._clock.to_lap_time_s(now_us)
        self._due_count = int(np.searchsorted(self._planned_s, time_s, "right"))
        return self._due_count > self._shown_count or time_s < self._off_s

    def record_flip(self, flip_us: int | None) -> None:
        """Call after each frame. Records a new onset at `flip_us`, or as planned if that is None."""
        if self._due_count <= self._shown_count:
            return
        trial, self._shown_count = self._due_count - 1, self._due_count
        onset_us = self._clock.to_timestamp_us(self._planned_s[trial]) if flip_us is None else flip_us
        self._onset_s = self._clock.to_lap_time_s(onset_us)
        self._off_s = self._onset_s + STIMULUS_DURATION_S
        self._recorder.add_event(STIMULUS, onset_us, str(trial + 1), self._onset_s)
        if self._responder and math.isfinite(response_s := self._responder.get_response_time_s(trial)):
            self._simulated_presses.append(ButtonEvent(onset_us + round(response_s * 1e6), is_down=True))

    def pop_simulated_presses(self, until_us: int) -> list[ButtonEvent]:
        due = [press for press in self._simulated_presses if press.time_us < until_us]
        self._simulated_presses = [press for press in self._simulated_presses if press.time_us >= until_us]
        return due

    def handle_press(self, press: ButtonEvent) -> None:
        if not (press.is_down and self._clock.is_running(press.time_us)):
            return
        time_s = self._clock.to_lap_time_s(press.time_us)
        self._recorder.add_event(RESPONSE, press.time_us, "", time_s)
        if time_s >= self._onset_s:
            self._off_s = time_s
