"""The game server, which runs in a subprocess and finishes the current lap if the console exits."""

import queue
import select
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import replace
from datetime import UTC, datetime
from multiprocessing.connection import Connection

from protocol.catalog import parse_track
from protocol.design.translation import Language, format_phrase
from racer.console import ipc_messages
from racer.console.questionnaire_input import QuestionnaireInput
from racer.drivers.driver import Driver, SyntheticClock
from racer.drivers.driver_model import SIMULATED_DEVICE, DriverParameters, SimulatedDriver
from racer.game.game import Game, LapConfig, Overlay
from racer.game.markers import open_markers
from racer.game.setup import open_input_device
from racer.interfaces.controls import InputBatch, InputEvent, InputSource, get_monotonic_us
from racer.interfaces.scene import QuestionCard, Scene, Screen
from telemetry.errors import InputError
from telemetry.laps.lap import Device, Lap
from telemetry.study import StudyStore


class ObservedInputSource:
    """An `InputSource` that also passes each batch to the active `questionnaire`, if any."""

    def __init__(self, source: InputSource) -> None:
        self._source = source
        self.steering_deg: float | None = None
        self.questionnaire: QuestionnaireInput | None = None

    @property
    def device(self) -> Device:
        return self._source.device

    def poll(self) -> InputBatch:
        batch = self._source.poll()
        self.steering_deg = batch.samples[-1].steering_deg if batch.samples else self.steering_deg
        if self.questionnaire and not self.questionnaire.is_complete:
            self.questionnaire.process_batch(batch)
        return batch


class ParticipantScreen:
    """A `Screen` that translates every text of a scene into the study's language."""

    def __init__(self, screen: Screen, translate: Language) -> None:
        self._screen, self._translate = screen, translate
        self.card: QuestionCard | None = None

    @property
    def settings(self) -> Mapping[str, str]:
        return self._screen.settings

    def poll_events(self) -> list[InputEvent]:
        return self._screen.poll_events()

    def show(self, scene: Scene) -> int:
        translate, panel = self._translate, scene.estimate
        if panel:
            notes = list(map(translate, panel.notes))
            panel = replace(
                panel,
                title=translate(panel.title),
                value=translate(panel.value),
                state=translate(panel.state),
                notes=notes,
            )
        scene = replace(
            scene,
            banner=translate(scene.banner),
            message=translate(scene.message),
            tags=list(map(translate, scene.tags)),
            estimate=panel,
            card=self.card,
        )
        return self._screen.show(scene)


STATUS_INTERVAL_US = 100_000
IDLE_FRAME_INTERVAL_S = 0.02


class GameServer:
    """Run the game and serve the console's requests from `connection`."""

    def __init__(self, connection: Connection, config: ipc_messages.GameConfig, stack: ExitStack) -> None:
        self._connection, self._track = connection, parse_track(config.track_source)
        self._message_queue: queue.SimpleQueue[
            ipc_messages.ShowMessage | ipc_messages.StartLap | ipc_messages.AskQuestions | None
        ] = queue.SimpleQueue()
        self._pending_abort: ipc_messages.AbortLap | None = None
        self._last_status_us, self._translate, self._is_asking = 0, config.language, False
        study = stack.enter_context(StudyStore(config.study))
        self._window, self._screen = None, None
        if config.window:
            from racer.view.window import GameWindow

            # With a wheel, the experimenter's keystrokes must not reach the game.
            takes_keys = config.controls == "keyboard"
            self._window = stack.enter_context(
                GameWindow(monitor=config.monitor, takes_keys=takes_keys, screen_cm=config.screen_cm)
            )
            self._screen = ParticipantScreen(self._window, self._translate)
        if config.controls == "simulated":
            clock = SyntheticClock(SIMULATED_DEVICE, config.real_time)
            driver = Driver(
                "simulated",
                clock,
                lambda simulation: SimulatedDriver(
                    DriverParameters(*self._start_message.driver_parameters), simulation
                ),
            )
        else:
            driver = open_input_device(stack, config.controls, config.wheel_range_deg, config.wheel_node)
        markers = stack.enter_context(open_markers(config.lsl, config.trigger_port))
        self._controls = ObservedInputSource(driver.source)
        overlays: list[Overlay] = []
        self._get_track_warning: Callable[[str], str] = lambda _: ""
        if config.model:
            from models.live.model import load_model
            from racer.game.estimate_overlay import EstimateOverlay

            model = load_model(config.model)
            overlays.append(EstimateOverlay(model, study))
            self._get_track_warning = model.metadata.get_track_warning
        self._game = Game(
            replace(driver, source=self._controls),
            self._screen,
            study,
            [*overlays, self._send_status],
            markers,
        )

    def run(self) -> None:
        threading.Thread(target=self._receive_messages, daemon=True).start()
        self._connection.send(ipc_messages.GameReady(self._game.driver.source.device.name))
        idle_message = ipc_messages.ShowMessage(
            format_phrase("Welcome"), format_phrase("Please wait for the experimenter.")
        )
        while True:
            try:
                message = self._message_queue.get(timeout=IDLE_FRAME_INTERVAL_S)
            except queue.Empty:
                self._game.show_message(self._track, *idle_message)
                continue
            if message is None:
                return
            if isinstance(message, ipc_messages.ShowMessage):
                idle_message = message
                continue
            self._connection.send(
                self._drive_lap(message)
                if isinstance(message, ipc_messages.StartLap)
                else self._ask_questions(message)
            )
            idle_message = ipc_messages.ShowMessage("", format_phrase("Please wait for the experimenter."))

    def _receive_messages(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                message = self._connection.recv()
                if isinstance(message, ipc_messages.AbortLap):
                    self._pending_abort = message
                elif isinstance(message, ipc_messages.CancelQuestions):
                    self._is_asking = False
                else:
                    self._is_asking |= isinstance(message, ipc_messages.AskQuestions)
                    self._message_queue.put(message)
        self._is_asking = False
        self._message_queue.put(None)

    def _ask_questions(self, request: ipc_messages.AskQuestions) -> ipc_messages.QuestionsAnswered:
        controls = self._controls
        is_keyboard = controls.device.kind == "keyboard"
        questionnaire = QuestionnaireInput(
            request.questions, self._translate, is_keyboard=is_keyboard, steering_deg=controls.steering_deg
        )
        controls.questionnaire = questionnaire
        while self._is_asking and not questionnaire.is_complete:
            if self._screen:
                self._screen.card = questionnaire.make_card()
            self._game.show_message(self._track, "", "")
        if self._screen:
            self._screen.card = None
        controls.questionnaire, self._is_asking = None, False
        return ipc_messages.QuestionsAnswered(questionnaire.values if questionnaire.is_complete else None)

    def _drive_lap(self, message: ipc_messages.StartLap) -> ipc_messages.LapEnded:
        request, self._start_message = message.request, message
        self._track = parse_track(request.track_source)
        if self._window:
            self._window.camera = request.camera
            self._window.prepare(self._track)
        # Keys pressed between laps must not pause or end this one.
        self._game.show_message(self._track, "", "")
        started = datetime.fromtimestamp(request.started_s, UTC)
        try:
            self._game.drive(
                LapConfig(
                    self._track,
                    request.subject,
                    request.role,
                    seed=request.seed,
                    number=request.number,
                    started=started,
                    minutes=request.minutes,
                    shows=request.shows,
                )
            )
        except (InputError, OSError) as error:
            return ipc_messages.LapEnded(str(error))
        return ipc_messages.LapEnded()

    def _send_status(self, scene: Scene, _: Lap) -> Scene:
        if self._pending_abort and self._pending_abort.request == self._start_message.request:
            self._game.stop(self._pending_abort.reason)
            self._pending_abort = None
        # Drop the update if the pipe is full, so that a stalled console never blocks a frame.
        if (
            get_monotonic_us() - self._last_status_us >= STATUS_INTERVAL_US
            and select.select([], [self._connection], [], 0)[1]
        ):
            self._last_status_us, panel = get_monotonic_us(), scene.estimate
            state = "" if scene.running else f"{scene.banner} {scene.message}".strip()
            parts = [f"{panel.title}: {panel.value}", panel.state, *panel.notes] if panel else []
            estimate = ". ".join(filter(None, [*parts, self._get_track_warning(self._track.name)]))
            with suppress(OSError):
                self._connection.send(
                    ipc_messages.LiveStatus(
                        scene.lap_time_s, scene.steering_deg, scene.speed_mps, state, estimate
                    )
                )
        return scene if self._start_message.shows_estimate else replace(scene, estimate=None)
