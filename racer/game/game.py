"""The game's interface for commands and the lab console: drive a lap, or show a message."""

import secrets
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from racer.drivers.driver import Driver
from racer.game.lap_clock import HeldControls
from racer.game.loop import LapLoop
from racer.game.markers import MarkerPublisher
from racer.game.recorder import LapRecorder
from racer.game.scene_builder import build_idle_scene
from racer.interfaces.controls import InputEvent, get_monotonic_us
from racer.interfaces.scene import READOUTS, Readout, Scene, Screen
from racer.sim.kart import RATE_HZ
from racer.sim.simulation import Simulation, make_track_info
from telemetry.laps.lap import MAX_GAP_IN_DRIVE_S, Lap, LapInfo, Role
from telemetry.study import StudyStore
from tracks.geometry import Track

# Returns an updated scene, given the partial lap. It is called on every frame, so it must be fast.
Overlay = Callable[[Scene, Lap], Scene]

FINISH_BANNER_US = 1_500_000
HEADLESS_FRAME_S = 1 / 60


@dataclass(frozen=True)
class LapConfig:
    """The parameters of one lap or one timed drive."""

    track: Track
    subject: str = "guest"
    role: Role = "test"
    labels: Mapping[str, float] = field(default_factory=dict)
    seed: int = field(default_factory=lambda: secrets.randbelow(2**32))
    caption: str = ""  # "Lap 2 of 3"
    seconds: float | None = None  # stop after this much driving, as incomplete
    number: int | None = None  # a lap number that the caller has already reserved
    started: datetime | None = None  # overrides the start time
    minutes: float | None = None  # duration of a timed drive; None uses the track's setting
    shows: frozenset[Readout] = READOUTS


class Game:
    """Runs headless if `screen` is None, and saves nothing if `study` is None."""

    def __init__(
        self,
        driver: Driver,
        screen: Screen | None = None,
        study: StudyStore | None = None,
        overlays: Sequence[Overlay] = (),
        markers: MarkerPublisher | None = None,
    ) -> None:
        self.driver, self.screen, self.study, self.overlays = driver, screen, study, list(overlays)
        self.markers = markers
        self.quit = False  # the user ended the last lap or message
        self.last_scene: Scene | None = None
        self._controls = HeldControls()
        self._pending_events: list[InputEvent] = []
        self._last_lap: tuple[LapInfo, int] | None = None  # the last complete lap and its end time

    def stop(self, reason: str = "") -> None:
        """End the current lap as incomplete. Safe to call from a signal handler or another thread."""
        self._pending_events.append(InputEvent(get_monotonic_us(), "quit", reason))

    def show_message(self, track: Track, banner: str, message: str) -> None:
        """Draw one frame with `banner` and `message` between laps."""
        self.quit = any(notice.kind == "quit" for notice in self._drain_events())
        self._controls.consume_batch(self.driver.source.poll())
        self._show_scene(build_idle_scene(track, banner, message))

    def drive(self, config: LapConfig) -> Lap:
        """Run one lap, and return it once it is saved. The samples so far are saved on any error."""
        simulation = Simulation(config.track, config.seed, config.minutes)
        info = self._build_lap_info(config)
        journal = self.study.start_journal(info, simulation.minutes) if self.study else None
        recorder = LapRecorder(info, simulation, journal, self.markers)
        if number := self._get_preceding_lap_number(info):
            recorder.add_event("follows", None, str(number))
        try:
            loop = LapLoop(simulation, self.driver, self._controls, recorder, config.seconds)
            while not loop.is_over:
                if journal and journal.is_out_of_space:
                    self.stop("the disk is full")
                was_running = loop.is_running
                loop.advance(self._drain_events())
                scene = replace(loop.build_scene(), lap_label=config.caption, shows=config.shows)
                for overlay in self.overlays:
                    scene = overlay(scene, recorder.get_partial_lap())
                loop.record_flip(self._show_scene(scene))
                recorder.end_frame(was_seen_moving=was_running and self.screen is not None)
        finally:
            lap, save_future = recorder.finish()
        self.quit, self._last_lap = loop.quit, (info, get_monotonic_us()) if lap.complete else None
        shown_until_us = get_monotonic_us() + FINISH_BANNER_US
        while self.screen and lap.complete and get_monotonic_us() < shown_until_us:
            self._pending_events += [notice for notice in self.screen.poll_events() if notice.kind == "quit"]
            self._show_scene(scene)
        if save_future:
            save_future.result()
        return lap

    def _get_preceding_lap_number(self, info: LapInfo) -> int | None:
        """Return the previous lap's number if it has just ended and has the same subject and role."""
        if self._last_lap is None:
            return None
        last, ended_us = self._last_lap
        is_same_drive = (last.subject, last.role) == (info.subject, info.role)
        return (
            last.number
            if is_same_drive and get_monotonic_us() - ended_us < 1e6 * MAX_GAP_IN_DRIVE_S
            else None
        )

    def _build_lap_info(self, config: LapConfig) -> LapInfo:
        study, subject, device = self.study, config.subject, self.driver.source.device
        screen_settings = dict(self.screen.settings) if self.screen else {}
        if config.track.definition.vehicle == "car":  # a car has only the driver's-seat camera
            screen_settings.pop("screen_camera", None)
        return LapInfo(
            subject,
            config.number or (study.reserve_lap(subject, config.labels) if study else 1),
            config.role,
            self.driver.kind,
            replace(device, settings={**device.settings, **screen_settings}),
            make_track_info(config.track),
            config.started or (study.get_time() if study else datetime.now(UTC)),
            config.seed,
            RATE_HZ,
        )

    def _drain_events(self) -> list[InputEvent]:
        pending, self._pending_events = self._pending_events, []
        return pending + (self.screen.poll_events() if self.screen else [])

    def _show_scene(self, scene: Scene) -> int | None:
        """Draw `scene`. Return the timestamp of the buffer flip, or None if there is no screen."""
        self.last_scene = scene
        if self.screen:
            return self.screen.show(scene)
        if self.driver.autopilot is None or self.markers:
            time.sleep(HEADLESS_FRAME_S)
        return None
