"""The messages between the console and the game subprocess."""

from pathlib import Path
from typing import Literal, NamedTuple

from protocol.design.translation import Language
from protocol.session.forms import LapRequest, ParticipantQuestion


class GameConfig(NamedTuple):
    study: Path
    controls: Literal["wheel", "keyboard", "simulated"]
    track_source: str  # the track shown behind the welcome message
    window: bool = True
    real_time: bool = True
    monitor: str | None = None
    wheel_range_deg: float | None = None
    wheel_node: Path | None = None
    model: Path | None = None
    language: Language = Language()
    screen_cm: tuple[float, float] | None = None
    lsl: bool = False
    trigger_port: Path | None = None


class ShowMessage(NamedTuple):
    banner: str
    message: str


class StartLap(NamedTuple):
    request: LapRequest
    shows_estimate: bool  # to the participant
    driver_parameters: tuple[float, ...] = ()  # of a simulated driver


class AskQuestions(NamedTuple):
    subject: str
    questions: tuple[ParticipantQuestion, ...]


class CancelQuestions(NamedTuple):
    """Cancel the current questions and discard their answers."""


class QuestionsAnswered(NamedTuple):
    values: list[int] | None  # None if the questions were cancelled


class AbortLap(NamedTuple):
    request: LapRequest
    reason: str


class LockAcquired(NamedTuple):
    """The game holds its lock, so no earlier game is still driving a lap in this study."""


class GameReady(NamedTuple):
    device: str


class LiveStatus(NamedTuple):
    lap_time_s: float
    steering_deg: float
    speed_mps: float
    state: str  # the text on the participant's screen while the lap is not running
    estimate: str


class LapEnded(NamedTuple):
    error_message: str = ""


class GameStopped(NamedTuple):
    error_message: str


MessageToGame = GameConfig | ShowMessage | StartLap | AskQuestions | CancelQuestions | AbortLap
MessageToConsole = LockAcquired | GameReady | LiveStatus | LapEnded | QuestionsAnswered | GameStopped
