"""Everything that one frame shows, as plain data. The game fills it in and the view draws it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from racer.interfaces.controls import InputEvent
from tracks.geometry import Track


class ScaleMark(NamedTuple):
    position: float
    label: str


@dataclass(frozen=True)
class EstimateScale:
    """Positions run from 0 to 1 over the range that the model was trained on."""

    ends: tuple[ScaleMark, ScaleMark]
    band: tuple[float, float] | None = None  # infinite at an unbounded end
    pointer: float | None = None
    limit: ScaleMark | None = None
    truth: ScaleMark | None = None  # of a simulated driver


@dataclass(frozen=True)
class EstimatePanel:
    """The live estimate. The caller supplies all text, and the view only lays it out."""

    title: str  # "Estimated BAC"
    value: str  # "0.45 to 0.90 g/l", or why there is none
    state: str  # "Over 0.40 g/l"
    alert: bool  # draws attention; its absence must not look like approval, so nothing is green
    notes: Sequence[str]  # footnotes, such as the true BAC of a simulated driver
    scale: EstimateScale | None = None
    warmup_fraction: float = 1.0  # fraction driven of the time that the first estimate needs


@dataclass(frozen=True)
class QuestionCard:
    heading: str
    item: str
    lowest: int
    highest: int
    anchors: Mapping[int, str]
    is_line: bool  # a visual-analogue scale
    has_numbers: bool
    choice: int | None  # None until the wheel has moved, so that no answer is suggested
    hint: str


Camera = Literal["chase", "bonnet"]

Readout = Literal["stopwatch", "progress"]
READOUTS: frozenset[Readout] = frozenset({"stopwatch", "progress"})


class Pose(NamedTuple):
    distance_m: float  # along the centre line
    offset_m: float  # to the right of the centre line
    heading_rad: float  # to the right of the road's direction
    drop_m: float  # below the road, while falling


class LeadCarState(NamedTuple):
    distance_m: float  # of its rear bumper, along the centre line
    is_braking: bool


@dataclass(frozen=True)
class Scene:
    track: Track
    pose: Pose
    steering_deg: float
    speed_mps: float
    throttle: float
    touching: bool  # wall contact at any tick since the last frame
    lap_time_s: float
    lap_label: str  # "Lap 2 of 3"
    running: bool  # false during the countdown and pauses
    banner: str = ""  # large and central: "3", "Go!", "Paused"
    message: str = ""  # a paragraph under the banner: instructions, or what to do about a pause
    tags: Sequence[str] = ()  # always visible: "SIMULATED DRIVER", "KEYBOARD", "REPLAY"
    estimate: EstimatePanel | None = None
    steering_trace_deg: Sequence[float] = ()  # the last few seconds, oldest first; drawn if not empty
    ends_at_s: float | None = None  # in a timed drive, whose road has no start or finish
    shows: frozenset[Readout] = READOUTS
    lead: LeadCarState | None = None
    stimulus: bool = False  # the Detection Response Task's stimulus is on
    card: QuestionCard | None = None  # covers everything else


class Screen(Protocol):
    @property
    def settings(self) -> Mapping[str, str]:
        """The display settings to record in the lap file."""

    def poll_events(self) -> list[InputEvent]:
        """Return pause, focus and quit events since the last call. Call it before each poll of input."""

    def show(self, scene: Scene) -> int:
        """Draw one frame and wait for the next. Return the buffer swap's time in monotonic microseconds."""
