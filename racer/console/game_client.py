"""The console's client for the game subprocess."""

import asyncio
import subprocess
import sys
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection

from protocol.session.forms import LapRequest
from racer.console import ipc_messages
from racer.console.crash_log import CRASH_LOG_NAME

TRACE_LENGTH = 200

Launcher = Callable[[Connection], object]


def launch_game(game_connection: Connection) -> subprocess.Popen[bytes]:
    """Start the game in a new process session, so that Ctrl-C or a closed terminal cannot end a lap."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "racer.console.game_main", str(game_connection.fileno())],
        pass_fds=[game_connection.fileno()],
        start_new_session=True,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )


class GameClient:
    """Send requests to the game subprocess and track its state.

    `on_lock_acquired` is called once the game holds its lock, so no earlier game is still driving a lap.
    """

    def __init__(
        self,
        config: ipc_messages.GameConfig,
        on_lock_acquired: Callable[[], None],
        launcher: Launcher = launch_game,
    ) -> None:
        self._config, self._on_lock_acquired, self._launcher = config, on_lock_acquired, launcher
        self._connection: Connection | None = None
        self._lap_future: asyncio.Future[str] | None = None
        self._answers_future: asyncio.Future[list[int] | None] | None = None
        self.answering_subject: str | None = None
        self.process: object = None
        self.status = "Not started"
        self.is_ready = False
        self.lap_request: LapRequest | None = None
        self.live_status: ipc_messages.LiveStatus | None = None
        self.steering_deg: deque[float] = deque(maxlen=TRACE_LENGTH)

    @property
    def is_running(self) -> bool:
        return self._connection is not None

    @property
    def active_subject(self) -> str | None:
        """The subject who is driving or answering, or None."""
        return self.lap_request.subject if self.lap_request else self.answering_subject

    def start(self) -> None:
        if self._connection:
            return
        self._connection, game_connection = Pipe()
        with game_connection:
            self.process = self._launcher(game_connection)
        asyncio.get_running_loop().add_reader(self._connection.fileno(), self._receive_message)
        self.status = "Starting. If an earlier game is still open, this waits for its lap to end."
        self._send_message(self._config)

    def close(self) -> None:
        if self._connection:
            asyncio.get_running_loop().remove_reader(self._connection.fileno())
            self._connection.close()
        self._connection, self.is_ready = None, False

    def show_message(self, banner: str, message: str) -> None:
        if self.active_subject is None:  # otherwise `message` is for a subject who is not at the wheel
            self._send_message(ipc_messages.ShowMessage(banner, message))

    async def drive_lap(self, message: ipc_messages.StartLap) -> str:
        """Wait for the lap to end, and return an error message, or "" on success."""
        if not self.is_ready:
            return self.status
        self.lap_request, self._lap_future = message.request, asyncio.get_running_loop().create_future()
        self.steering_deg.clear()
        self._send_message(message)
        try:
            return await self._lap_future
        finally:
            self.lap_request = self.live_status = self._lap_future = None

    async def ask_questions(self, questions: ipc_messages.AskQuestions) -> list[int] | None:
        self.answering_subject = questions.subject
        self._answers_future = asyncio.get_running_loop().create_future()
        self._send_message(questions)
        try:
            return await self._answers_future
        finally:
            self.answering_subject = self._answers_future = None

    def cancel_questions(self) -> None:
        self._send_message(ipc_messages.CancelQuestions())

    def abort_lap(self, request: LapRequest, reason: str) -> None:
        self._send_message(ipc_messages.AbortLap(request, reason))

    def _send_message(self, message: ipc_messages.MessageToGame) -> None:
        if self._connection:
            with suppress(OSError):  # _receive_message detects that the game has exited
                self._connection.send(message)

    def _receive_message(self) -> None:
        assert self._connection
        message: ipc_messages.MessageToConsole
        try:
            message = self._connection.recv()
        except EOFError, OSError:
            message = ipc_messages.GameStopped(
                f"it closed unexpectedly. See {self._config.study / CRASH_LOG_NAME}."
            )
        match message:
            case ipc_messages.LockAcquired():
                self.status = "Starting"
                self._on_lock_acquired()
            case ipc_messages.GameReady(device):
                self.status, self.is_ready = f"Ready: {device}", True
            case ipc_messages.LiveStatus():
                self.live_status = message
                self.steering_deg.append(message.steering_deg)
            case ipc_messages.LapEnded(error_message):
                self._resolve_lap(error_message)
            case ipc_messages.QuestionsAnswered(values):
                self._resolve_questions(values)
            case ipc_messages.GameStopped(error_message):
                self._resolve_questions(None)
                self.close()
                self.status = f"The game has stopped: {error_message} Press g to start it again."
                self._resolve_lap(self.status)

    def _resolve_lap(self, error_message: str) -> None:
        if self._lap_future and not self._lap_future.done():
            self._lap_future.set_result(error_message)

    def _resolve_questions(self, values: list[int] | None) -> None:
        if self._answers_future and not self._answers_future.done():
            self._answers_future.set_result(values)
