"""One recorded lap, in memory."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from importlib.metadata import version
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from telemetry.laps.sampling import estimate_period_s

Floats = NDArray[np.float64]
Channels = Mapping[str, Floats]

Role = Literal["practice", "baseline", "test"]
DriverKind = Literal["person", "simulated", "clone", "import"]
DeviceKind = Literal["wheel", "keyboard", "software", "unknown"]

SOFTWARE = f"racer {version('racer')}"

# The sines of a `crosswind_deg` channel.
# Whole cycles in 60 s, none a multiple of another: a minute separates them exactly, and no rhythm shows.
CROSSWIND_HZ = np.array([3, 5, 8, 13, 19, 28, 41]) / 60


@dataclass(frozen=True)
class Device:
    kind: DeviceKind
    name: str
    settings: Mapping[str, str] = field(default_factory=dict)  # calibration, and whatever was changed


MAX_GAP_IN_DRIVE_S = 120  # between two laps, for the second to continue the first one's drive


@dataclass(frozen=True)
class TrackInfo:
    name: str
    sha256: str | None = None
    lane_width_m: float | None = None  # only where the task is to hold a lane
    vehicle_width_m: float | None = None
    source: str = ""  # the track file, so that the lap replays without it


@dataclass(frozen=True)
class LapInfo:
    """A lap's metadata, all of which is known before it is driven."""

    subject: str
    number: int  # position among the subject's laps, from 1
    role: Role
    driver: DriverKind
    device: Device
    road: TrackInfo
    started: datetime | None = None
    seed: int | None = None
    rate_hz: float | None = None  # without it, the samples have a `time_s` channel
    software: str = SOFTWARE

    @property
    def name(self) -> str:
        return format_lap_name(self.subject, self.number)


def format_lap_name(subject: str, number: int) -> str:
    return f"{subject}-{number:03d}"


class LapEvent(NamedTuple):
    time_s: float  # on the lap's clock, which stands still during the countdown and pauses
    kind: str
    stamp_us: int | None = None  # on the clock of the raw stream
    detail: str = ""


@dataclass(frozen=True, eq=False)
class Lap:
    info: LapInfo
    samples: (
        Channels  # equal lengths; a missing value is NaN, as is all of a steering_deg that was not logged
    )
    complete: bool = True
    events: tuple[LapEvent, ...] = ()
    raw: Channels = field(default_factory=dict)
    quality: Mapping[str, float] = field(default_factory=dict)

    @property
    def follows(self) -> int | None:
        """The number of the lap that this one was driven straight after."""
        numbers = (event.detail for event in self.events if event.kind == "follows")
        return next((int(number) for number in numbers if number.isdecimal()), None)

    @cached_property
    def time_s(self) -> Floats:
        if self.info.rate_hz is None:
            return self.samples["time_s"]
        return np.arange(len(self.samples["steering_deg"])) / self.info.rate_hz

    @cached_property
    def sample_period_s(self) -> float:
        if self.info.rate_hz is not None:
            return 1 / self.info.rate_hz
        return estimate_period_s(self.time_s)

    @property
    def duration_s(self) -> float:
        """The last sample holds for one period, like every other."""
        if self.info.rate_hz is not None:
            return len(self.samples["steering_deg"]) / self.info.rate_hz
        return float(self.time_s[-1]) + self.sample_period_s if len(self.time_s) else 0.0


def describe_source(info: LapInfo) -> str:
    """The driver and device. Laps of different sources are not comparable, and are pooled only on request."""
    if info.driver != "import":
        return f"person, {info.device.kind}" if info.driver == "person" else info.driver
    device = info.device.kind if info.device.kind != "unknown" else None
    return ", ".join(
        filter(None, (f"{info.device.name} import", info.device.settings.get("simulator"), device))
    )
