"""Control the kart with a clone, in a window or headless, and save its laps in a study."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from models.pilotnet.clone import Clone
from models.pilotnet.network import HEIGHT, WIDTH, Frames, limit_threads
from racer.clones.steering_conversion import (
    STEERING_FRACTION_PER_FRAME,
    TICKS_PER_FRAME,
    compute_deg_per_turn,
)
from racer.drivers.driver import Driver, SyntheticClock
from racer.game.game import Game, LapConfig
from racer.game.setup import DisplayOptions, stop_on_signals
from racer.interfaces.scene import Pose
from racer.sim import kart
from racer.sim.simulation import Simulation
from racer.view.front_camera import FrontCamera
from telemetry.errors import InputError
from telemetry.laps.lap import Device, Floats, Lap
from telemetry.status_output import print_status
from telemetry.study import StudyStore
from tracks.catalog import load_track
from tracks.geometry import Track

FrameRenderer = Callable[[Pose], Frames]  # returns one frame

# Standard deviations between laps. Without this noise, all laps of a track would be identical.
CAMERA_OFFSET_SD_M, CAMERA_YAW_SD_RAD, RELATIVE_SPEED_SD = 0.25, 0.01, 0.015

PEDAL_LOOKAHEAD_S = 0.5
TIMEOUT_FACTOR = 3.0  # a lap's time limit, as a multiple of its expected duration


class CloneAutopilot:
    """Drive one lap. The network sets the steering, and the clone's speed profile sets the pedals."""

    def __init__(self, clone: Clone, render_frame: FrameRenderer, simulation: Simulation) -> None:
        self._network, self._render_frame, self._simulation = clone.network, render_frame, simulation
        rng = np.random.default_rng([simulation.seed, 2])
        self._camera_offset_m, self._camera_yaw_rad, relative_speed_change = rng.normal(
            0, (CAMERA_OFFSET_SD_M, CAMERA_YAW_SD_RAD, RELATIVE_SPEED_SD)
        )
        self._target_speeds_mps = clone.description.pace.compute_speeds_mps(simulation.track) * (
            1 + relative_speed_change
        )
        self._wheel_deg = 0.0
        self._planned_controls = self._plan_controls()

    def drive(self, ticks: int) -> None:
        """Advance by `ticks`. Frames are rendered on fixed ticks, so the frame rate does not affect a lap."""
        simulation, last_tick = self._simulation, self._simulation.tick_count + ticks
        simulation.advance(self._planned_controls[:0])  # loads the physics before the first tick is due
        while simulation.tick_count < last_tick and not simulation.finished:
            simulation.advance(
                self._planned_controls[simulation.tick_count % TICKS_PER_FRAME :][
                    : last_tick - simulation.tick_count
                ]
            )
            if simulation.tick_count % TICKS_PER_FRAME == 0:
                self._planned_controls = self._plan_controls()

    def _plan_controls(self) -> Floats:
        """Return the controls for each tick until the next frame."""
        state = self._simulation.state[0]
        pose = Pose(
            state["distance_m"],
            state["offset_m"] + self._camera_offset_m,
            state["heading_rad"] + self._camera_yaw_rad,
            state["drop_m"],
        )
        target_deg = self._network.predict_turns(self._render_frame(pose)[None]) * compute_deg_per_turn(
            self._simulation.state["speed_mps"]
        )
        change_deg = STEERING_FRACTION_PER_FRAME * (
            target_deg.clip(-kart.LOCK_DEG, kart.LOCK_DEG) - self._wheel_deg
        )
        controls = np.empty((TICKS_PER_FRAME, 3))
        controls[:, 0] = self._wheel_deg + change_deg * np.arange(1, TICKS_PER_FRAME + 1) / TICKS_PER_FRAME
        controls[:, 1:] = self._compute_pedals(state["distance_m"], state["speed_mps"])
        self._wheel_deg = controls[-1, 0]
        return controls

    def _compute_pedals(self, distance_m: float, speed_mps: float) -> tuple[float, float]:
        track = self._simulation.track
        if track.definition.cruise_speed_kmh:
            return 0.0, 0.0
        target_mps = np.interp(
            distance_m + speed_mps * PEDAL_LOOKAHEAD_S, track.distance_m, self._target_speeds_mps
        )
        required_mps2 = (
            (target_mps - speed_mps) / PEDAL_LOOKAHEAD_S + kart.ROLLING_MPS2 + kart.DRAG_PER_M * speed_mps**2
        )
        required_mps2 += kart.GRAVITY_MPS2 * np.interp(distance_m, track.distance_m, track.grade)
        engine_mps2 = kart.ENGINE_MPS2 * max(1 - speed_mps / kart.ENGINE_FADE_MPS, 0.01)
        return min(max(required_mps2 / engine_mps2, 0.0), 1.0), min(
            max(-required_mps2 / kart.BRAKE_MPS2, 0.0), 1.0
        )


def render_blank_frame(_: Pose) -> Frames:
    """Return a black frame, for the baseline in which the clone has no visual input."""
    return np.zeros((HEIGHT, WIDTH, 3), np.uint8)


def create_clone_driver(clone: Clone, render_frame: FrameRenderer, real_time: bool = False) -> Driver:
    settings = {
        "sha256": clone.sha256,
        "cloned_from": " ".join(clone.description.origin.subjects),
        "camera": "blank" if render_frame is render_blank_frame else "front",
    }
    clock = SyntheticClock(Device("software", "PilotNet clone", settings), real_time)
    return Driver("clone", clock, lambda simulation: CloneAutopilot(clone, render_frame, simulation))


def load_training_track(clone: Clone) -> Track:
    origin = clone.description.origin
    if not origin.track_source:
        raise InputError("This clone was trained on a Udacity log, so it has no default track. Give --track.")
    return Track.from_source(origin.track_source, "The clone's track")


def build_lap_config(clone: Clone, track: Track, subject: str, lap_number: int, seed: int) -> LapConfig:
    """Build a lap's configuration. It has a time limit, because a poor clone may never finish."""
    cruise_mps = (track.definition.cruise_speed_kmh or 0.0) / 3.6
    expected_s = track.length_m / (
        cruise_mps or float(clone.description.pace.compute_speeds_mps(track).mean())
    )
    if track.definition.minutes:
        expected_s = 60 * track.definition.minutes
    return LapConfig(
        track,
        subject,
        seed=seed * 100_000 + lap_number,
        seconds=TIMEOUT_FACTOR * expected_s,
        number=lap_number,
    )


def drive_clone_laps(
    clone: Clone,
    track_name: str | None,
    lap_count: int,
    study_directory: Path,
    subject: str,
    seed: int,
    is_camera_blank: bool,
    display_options: DisplayOptions,
) -> list[Lap]:
    track = load_track(track_name) if track_name else load_training_track(clone)
    if track.definition.vehicle == "car":
        raise InputError(f"{track.name} is driven in the car, and a clone drives only the kart. Try highway.")
    if clone.description.origin.camera == "udacity":
        print_status("This clone learnt from another simulator's pictures, so expect it to drive badly here.")
    driven_laps: list[Lap] = []
    with ExitStack() as stack:
        screen = display_options.open_screen(stack, track)
        render_frame = (
            render_blank_frame if is_camera_blank else stack.enter_context(FrontCamera(track)).render
        )
        store = stack.enter_context(StudyStore.open_or_create(study_directory))
        store.require_matching_driver(subject, "clone")  # before a lap is reserved
        game = Game(
            create_clone_driver(clone, render_frame, real_time=not display_options.headless), screen, store
        )
        stack.enter_context(stop_on_signals(game))
        stack.enter_context(limit_threads(1))  # a single frame is too small to parallelise
        while len(driven_laps) < lap_count and not game.quit:
            lap_config = build_lap_config(clone, track, subject, store.reserve_lap(subject), seed)
            lap = game.drive(replace(lap_config, caption=f"Lap {len(driven_laps) + 1} of {lap_count}"))
            if lap.duration_s:
                driven_laps.append(lap)
                status = "clone" if lap.complete else "clone; not finished"
                print_status(
                    f"Saved {store.get_lap_path(subject, lap.info.number)}: {lap.duration_s:.2f} s ({status})"
                )
    display_options.save_last_frame(game)
    return driven_laps
