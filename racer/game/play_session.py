"""Run a play session: assemble the driver, screen, study and model, and drive the laps."""

import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from models.live.model import TrainedModel, load_model
from models.style.clusters import load_style_model
from racer.drivers.driver import Driver, SyntheticClock
from racer.drivers.driver_model import SIMULATED_DEVICE, DriverParameters, SimulatedDriver
from racer.drivers.population import STYLE_PARAMETERS, Conditions, SimulatedPerson
from racer.game.estimate_overlay import EstimateCallback, EstimateOverlay
from racer.game.game import Game, LapConfig
from racer.game.markers import MarkerPublisher, open_markers
from racer.game.setup import DisplayOptions, open_input_device, stop_on_signals
from racer.game.style_overlay import StyleOverlay
from racer.interfaces.scene import Scene
from racer.sim.simulation import resolve_drive_minutes
from telemetry.errors import InputError
from telemetry.laps.lap import Lap, Role
from telemetry.laps.quality import get_quality_warnings
from telemetry.status_output import print_status
from telemetry.study import StudyStore
from telemetry.study.labelled_laps import load_subject_context
from tracks.catalog import BUILT_IN_TRACKS, load_track
from tracks.geometry import Track

GUEST = "guest"
DEFAULT_TRACK = "skyline"
ENROLMENT_LAPS = 2
ENROLMENT_MESSAGE = "The first laps are your sober baseline. If you have had any alcohol, stop now with Esc."
RECEIVER_TIMEOUT_S = 60
PRACTISED_LAPS = 6  # a simulated driver is past the steep part of the practice curve


@dataclass(frozen=True, kw_only=True)
class PlayConfig:
    study: Path
    subject: str
    track: str | None = None  # by default, one that the model was trained on
    driver: str = "sim"
    bac_g_per_l: float | None = None
    model: Path | None = None
    window_s: float | None = None
    role: Role = "test"
    laps: int = 1
    minutes: float | None = None
    seconds: float | None = None
    effect: float = 1.0
    style: str = "general"
    style_model: Path | None = None
    seed: int = 0
    wheel_range_deg: float | None = None
    wheel_node: Path | None = None
    view: DisplayOptions
    labels: Mapping[str, float] = field(default_factory=dict)  # besides BAC
    bare_output: bool = False
    lsl: bool = False
    trigger_port: Path | None = None

    def __post_init__(self) -> None:
        if self.role == "baseline" and self.bac_g_per_l:
            raise InputError(
                f"--role baseline requires a sober driver, got --bac {self.bac_g_per_l:g} g/l. "
                "Leave out --bac, or use --role test."
            )

    @property
    def bac_label(self) -> float | None:
        """The BAC label in g/l. A simulated driver's defaults to 0."""
        return (self.bac_g_per_l or 0.0) if self.driver == "sim" else self.bac_g_per_l


def play_laps(
    config: PlayConfig, create_listener: Callable[[TrainedModel], EstimateCallback] | None = None
) -> None:
    """Drive the laps of `config`. `create_listener` returns the callback that receives each estimate."""
    model = load_model(config.model) if config.model else None
    track = load_track(config.track or _get_default_track(model))
    config = replace(config, minutes=resolve_drive_minutes(track, config.minutes))
    if config.view.headless and config.driver == "keyboard":
        raise InputError("--driver keyboard reads keys from the window, so it cannot run with --headless.")
    if model and (warning := model.metadata.get_track_warning(track.name)):
        print_status(warning)
    style_overlay = StyleOverlay(load_style_model(config.style_model), track) if config.style_model else None
    with ExitStack() as stack:
        # A missing wheel is reported before a window opens, but the keyboard needs the window first.
        driver = None if config.driver == "keyboard" else _create_driver(stack, config)
        markers = stack.enter_context(open_markers(config.lsl, config.trigger_port))
        _wait_for_receiver(markers)
        screen = config.view.open_screen(stack, track)
        study = stack.enter_context(StudyStore.open_or_create(config.study))
        game = Game(driver or _create_driver(stack, config), screen, study, markers=markers)
        study.require_matching_driver(config.subject, game.driver.kind)  # before a lap is reserved
        stack.enter_context(stop_on_signals(game))
        if model and _needs_baseline(model, config):
            _record_baseline(game, config, track, study)
        game.overlays = (
            [_create_estimate_overlay(model, config, study, create_listener and create_listener(model))]
            if model
            else []
        )
        if style_overlay:
            game.overlays.append(style_overlay)
        if config.driver == "sim" and config.effect != 1:
            game.overlays.append(partial(_add_tag, f"EFFECT {config.effect:g} TIMES THE PUBLISHED"))
        _drive_laps(game, config, track, study, "Drive" if config.minutes else "Lap")
        if style_overlay:
            print_status(style_overlay.status_text)
    config.view.save_last_frame(game)


def _get_default_track(model: TrainedModel | None) -> str:
    """Prefer a training track of `model`: on an unseen one it can mistake bends for impairment."""
    training_tracks = [name for name in model.metadata.tracks if name in BUILT_IN_TRACKS] if model else []
    return training_tracks[0] if training_tracks and DEFAULT_TRACK not in training_tracks else DEFAULT_TRACK


def _needs_baseline(model: TrainedModel, config: PlayConfig) -> bool:
    """A guest has no baseline, and gets the wider no-baseline interval if `model` has one."""
    runs_without_baseline = config.subject == GUEST and model.metadata.stranger_meter
    return model.metadata.recipe.personal_baseline and config.role == "test" and not runs_without_baseline


def _wait_for_receiver(markers: MarkerPublisher | None) -> None:
    """Wait up to `RECEIVER_TIMEOUT_S` for an LSL receiver: none can connect before the streams exist."""
    if not (markers and markers.streams):
        return
    print_status(
        f"Waiting up to {RECEIVER_TIMEOUT_S} s for a receiver of the streams racer and racer-markers."
    )
    deadline_s = time.monotonic() + RECEIVER_TIMEOUT_S
    while not markers.streams.has_receiver:
        if time.monotonic() > deadline_s:
            print_status("None has come. One that joins later gets the drive from then on.")
            return
        time.sleep(0.05)


def _create_driver(stack: ExitStack, config: PlayConfig) -> Driver:
    if config.driver != "sim":
        return open_input_device(stack, config.driver, config.wheel_range_deg, config.wheel_node)
    is_real_time = not config.view.headless or config.lsl or config.trigger_port is not None
    clock = SyntheticClock(SIMULATED_DEVICE, real_time=is_real_time)
    return Driver("simulated", clock, partial(SimulatedDriver, _get_driver_parameters(config)))


def _get_driver_parameters(config: PlayConfig) -> DriverParameters:
    person = SimulatedPerson(config.seed, Conditions(config.effect), STYLE_PARAMETERS[config.style])
    return person.get_parameters(config.bac_label or 0.0, PRACTISED_LAPS, hours=0.0)


def _create_estimate_overlay(
    model: TrainedModel, config: PlayConfig, study: StudyStore, on_estimate: EstimateCallback | None
) -> EstimateOverlay:
    return EstimateOverlay(
        model,
        study,
        window_s=config.window_s,
        bare_output=config.bare_output,
        truth=config.bac_label if config.driver == "sim" else None,
        on_estimate=on_estimate,
    )


def _record_baseline(game: Game, config: PlayConfig, track: Track, study: StudyStore) -> None:
    """Drive sober baseline laps, unless the subject has some on this track and device kind."""
    driver, is_simulated = game.driver, config.driver == "sim"
    if config.subject == GUEST:
        raise InputError(
            "This model compares drivers with their own sober laps. Specify the driver with --subject ID."
        )
    study.add_subject(config.subject)
    baseline_laps = load_subject_context(study, config.subject).baseline.laps
    if any(
        (lap.info.road.name, lap.info.device.kind) == (track.name, driver.source.device.kind)
        for lap in baseline_laps
    ):
        return
    if config.bac_g_per_l and not is_simulated:
        raise InputError(
            f"This model needs sober laps of {config.subject} on {track.name}, and there are none. "
            "They must be driven before drinking: racer play --role baseline."
        )
    lap_count = 1 if config.minutes else ENROLMENT_LAPS
    baseline_config = replace(
        config, role="baseline", laps=lap_count, seconds=None, bac_g_per_l=None, labels={}
    )
    if is_simulated:
        game.driver = replace(
            driver, autopilot=partial(SimulatedDriver, _get_driver_parameters(baseline_config))
        )
    print_status(f"Enrolling {config.subject}. {ENROLMENT_MESSAGE}")
    game.overlays = [_add_enrolment_message]
    _drive_laps(game, baseline_config, track, study, "Baseline drive" if config.minutes else "Baseline lap")
    game.driver = driver


def _add_tag(tag: str, scene: Scene, _: Lap) -> Scene:
    return replace(scene, tags=(*scene.tags, tag))


def _add_enrolment_message(scene: Scene, lap: Lap) -> Scene:
    return scene if lap.duration_s else replace(scene, message=f"{ENROLMENT_MESSAGE} {scene.message}".strip())


def _drive_laps(game: Game, config: PlayConfig, track: Track, study: StudyStore, caption: str) -> None:
    labels = {**config.labels, **({} if config.bac_label is None else {"bac": config.bac_label})}
    for index in range(config.laps):
        if game.quit:
            return
        number = study.reserve_lap(config.subject, labels)
        lap_config = LapConfig(
            track,
            config.subject,
            config.role,
            caption=f"{caption} {index + 1} of {config.laps}",
            seconds=config.seconds,
            number=number,
            minutes=config.minutes,
        )
        if config.driver == "sim":
            lap_config = replace(lap_config, seed=config.seed * 100_000 + number)
        _print_lap_summary(game.drive(lap_config), study)


def _print_lap_summary(lap: Lap, study: StudyStore) -> None:
    if not lap.duration_s:
        return
    notes = (["simulated driver"] if lap.info.driver == "simulated" else []) + get_quality_warnings(lap)
    path = study.get_lap_path(lap.info.subject, lap.info.number)
    print_status(f"Saved {path}: {lap.duration_s:.2f} s" + (f" ({'; '.join(notes)})" if notes else ""))
