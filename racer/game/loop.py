"""The per-frame loop of one lap: poll the input, step the simulation and build the scene."""

import math
from dataclasses import replace

from protocol.design.translation import format_phrase, join_lines
from racer.drivers.driver import Driver, Responder
from racer.game.lap_clock import COUNTDOWN_US, RUN_UP_US, HeldControls, LapClock
from racer.game.recorder import LapRecorder
from racer.game.scene_builder import build_lap_scene, build_run_up_scene, get_task_instructions
from racer.game.stimulus_controller import StimulusController
from racer.interfaces.controls import ButtonEvent, InputEvent
from racer.interfaces.scene import Scene
from racer.sim.kart import RATE_HZ, TICK_S
from racer.sim.simulation import Simulation

GO_BANNER_US = 700_000


class LapLoop:
    def __init__(
        self,
        simulation: Simulation,
        driver: Driver,
        controls: HeldControls,
        recorder: LapRecorder,
        seconds: float | None,
    ) -> None:
        self._simulation = simulation
        self._source = driver.source
        self._controls = controls
        self._recorder = recorder
        self._autopilot = driver.autopilot(simulation) if driver.autopilot else None
        self._last_tick = round(seconds * RATE_HZ) if seconds else None
        self._clock = LapClock(RUN_UP_US if simulation.start_speed_mps else COUNTDOWN_US)
        responder = self._autopilot if isinstance(self._autopilot, Responder) else None
        has_stimulus = simulation.track.definition.stimulus
        self._stimulus = (
            StimulusController(simulation.seed, self._clock, recorder, responder) if has_stimulus else None
        )
        self._now_us: int | None = None
        self.quit = False
        self._load_compiled_code()

    @property
    def is_over(self) -> bool:
        return self.quit or self._simulation.finished or self._simulation.tick_count == self._last_tick

    @property
    def is_running(self) -> bool:
        return self._now_us is not None and self._clock.is_running(self._now_us)

    def advance(self, screen_notices: list[InputEvent]) -> None:
        """Simulate up to the input's `until_us`, applying each event and press at its own timestamp."""
        batch = self._source.poll()
        self._recorder.add_raw(batch.raw_events)
        notices = self._controls.consume_batch(batch)
        if self._now_us is None:  # of the input before the lap, only the control positions matter
            notices = [InputEvent(batch.until_us, "ready")] if self._controls.is_known else []
        presses = (
            [*batch.button_events, *self._stimulus.pop_simulated_presses(batch.until_us)]
            if self._stimulus
            else []
        )
        events: list[InputEvent | ButtonEvent] = [*notices, *screen_notices, *presses]
        for event in sorted(events, key=lambda event: event.time_us):
            self._simulate_until(min(event.time_us, batch.until_us))
            if self.is_over:
                break
            if isinstance(event, InputEvent):
                self._handle_event(event)
            elif self._stimulus:
                self._stimulus.handle_press(event)
        self._simulate_until(batch.until_us)
        self._now_us = batch.until_us

    def build_scene(self) -> Scene:
        now_us, simulation = self._now_us or 0, self._simulation
        # The scene lags by one tick, interpolated between the last two states.
        time_s = (
            min(self._clock.to_lap_time_s(now_us) - TICK_S, simulation.time_s)
            if self.is_running
            else simulation.time_s
        )
        banner, message = self._get_banner_and_message(now_us)
        scene = build_lap_scene(
            self._recorder.get_partial_lap(), simulation.track, time_s, simulation.minutes
        )
        if simulation.start_speed_mps and not simulation.tick_count:
            remaining_us = RUN_UP_US if self._clock.holds else max(0, self._clock.go_us - now_us)
            scene = build_run_up_scene(scene, simulation.start_speed_mps, 1 - remaining_us / RUN_UP_US)
        running = self.is_running and not self.is_over
        is_lit = running and self._stimulus is not None and self._stimulus.is_on(now_us)
        return replace(scene, running=running, banner=banner, message=message, stimulus=is_lit)

    def record_flip(self, flip_us: int | None) -> None:
        """Record that the last scene was displayed at `flip_us`, which is None without a screen."""
        if self._stimulus:
            self._stimulus.record_flip(flip_us)

    def _load_compiled_code(self) -> None:
        """Advance by zero ticks to compile or load the physics, so that the first tick is on time."""
        if self._autopilot:
            self._autopilot.drive(0)
        else:
            self._simulation.advance(self._controls.sample_controls(self._clock.get_due_timestamps(0, 0)))

    def _simulate_until(self, until_us: int) -> None:
        stamps_us = self._clock.get_due_timestamps(self._simulation.tick_count, until_us)
        if self._last_tick:
            stamps_us = stamps_us[: self._last_tick - self._simulation.tick_count]
        if self.is_over or not len(stamps_us):
            return
        if stamps_us[0] == self._clock.go_us:  # aligns lap time with the raw events' timestamps
            self._recorder.add_event("go", self._clock.go_us)
        first_tick = self._simulation.tick_count
        if self._autopilot:
            self._autopilot.drive(len(stamps_us))
        else:
            self._simulation.advance(self._controls.sample_controls(stamps_us))
        self._recorder.add_ticks(first_tick, stamps_us)

    def _handle_event(self, notice: InputEvent) -> None:
        kind, clock = str(notice.kind), self._clock
        match notice.kind:
            case "ready":
                clock.release("controls", notice.time_us, self._simulation.tick_count)
            case "unplugged":
                clock.holds.add("controls")
            case "pause_pressed" if "pause" in clock.holds:
                kind = "resumed"
                clock.release("pause", notice.time_us, self._simulation.tick_count)
            case "pause_pressed" | "focus_lost" if "pause" not in clock.holds:
                kind, notice = "paused", notice._replace(detail=notice.kind.replace("_", " "))
                clock.holds.add("pause")
            case "quit":
                self.quit = True
        self._recorder.add_event(kind, notice.time_us, notice.detail)

    def _get_banner_and_message(self, now_us: int) -> tuple[str, str]:
        if self._simulation.finished:
            lap_time = "" if self._simulation.minutes else f"{self._simulation.time_s:.2f} s"
            return format_phrase("Finished"), lap_time
        instructions = get_task_instructions(self._simulation.track.definition)
        if "controls" in self._clock.holds:
            if self._simulation.tick_count:
                prompt = format_phrase("The wheel is unplugged. Plug it in, centre it and press a pedal.")
                return format_phrase("Paused"), prompt
            prompt = format_phrase("Centre the wheel and press a pedal to start.")
            return format_phrase("Ready"), join_lines(*instructions, prompt)
        if self._clock.holds:
            return format_phrase("Paused"), format_phrase("Press P to carry on, or Esc to stop.")
        if now_us < self._clock.go_us - COUNTDOWN_US and self._simulation.start_speed_mps:
            return "", join_lines(*instructions, format_phrase("Take over when the countdown ends."))
        if now_us < self._clock.go_us:
            return str(min(3, math.ceil((self._clock.go_us - now_us) / 1e6))), ""
        return format_phrase("Go!") if now_us < self._clock.go_us + GO_BANNER_US else "", ""
