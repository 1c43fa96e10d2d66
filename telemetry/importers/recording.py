"""The types that every importer yields, and the checks that the importers share."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from telemetry.errors import InputError
from telemetry.laps.lap import Device, Floats, Lap, LapInfo, Role, TrackInfo

IntArray = NDArray[np.int64]
BoolArray = NDArray[np.bool_]

FULL_LOCK_DEG = 120.0  # the rim angle at a steering axis value of 1: the full lock of racer's kart
SPEED_RANGE_MPS = (-50.0, 150.0)
MAX_INVALID_FRACTION = 0.5
MAX_LISTED_ROWS = 20


@dataclass(frozen=True)
class RecordingSpec:
    """A recording's path and the metadata that the user supplies for it."""

    path: Path
    subject: str
    role: Role = "test"
    track: str | None = None
    labels: Mapping[str, float] = field(default_factory=dict)
    visit: int | None = None
    treatment: str | None = None
    started: datetime | None = None  # a naive value is in the study's time zone
    step: str | None = None  # None if the run list has no such column, and empty if the cell is
    conditions: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.role == "baseline" and self.labels.get("bac", 0) > 0:
            raise InputError(
                f"A baseline is driven sober, and this one has a BAC of {self.labels['bac']:g} g/l. "
                "Correct the BAC, or set the role to test."
            )


@dataclass(frozen=True, eq=False)
class ImportedRecording:
    """One lap, before a study assigns its number."""

    run: RecordingSpec
    identity: str  # identifies the drive, independently of the file's format and column map
    samples: dict[str, Floats]
    device: Device
    road: TrackInfo
    rate_hz: float | None = None
    started: datetime | None = None
    complete: bool = True

    def as_lap(self, number: int) -> Lap:
        run = self.run
        info = LapInfo(
            run.subject,
            number,
            run.role,
            "import",
            self.device,
            self.road,
            self.started,
            rate_hz=self.rate_hz,
        )
        recorded_channels = {
            name: values
            for name, values in self.samples.items()
            if name == "steering_deg" or not np.isnan(values).all()
        }
        return Lap(info, recorded_channels, self.complete)


@dataclass(frozen=True)
class ImportDiagnostics:
    """Reports the unusable data in a file to the user, by row number."""

    path: Path
    warn: Callable[[str], None]

    def report_rows(self, rows: IntArray, message: str) -> None:
        if len(rows):
            row_list = ", ".join(map(str, rows[:MAX_LISTED_ROWS]))
            suffix = f" and {len(rows) - MAX_LISTED_ROWS:,} more" if len(rows) > MAX_LISTED_ROWS else ""
            self.warn(f"{self.path}, {'rows' if len(rows) > 1 else 'row'} {row_list}{suffix}: {message}.")

    def mask_out_of_range(
        self, limits: tuple[float, float], values: Floats, rows: IntArray, name: str
    ) -> Floats:
        """Return `values` with NaN for each one outside `limits`. Raise InputError if most are outside."""
        is_invalid = (values < limits[0]) | (values > limits[1]) | np.isinf(values)
        if not is_invalid.any():
            return values
        example = f"{values[is_invalid][0]:g}, outside {limits[0]:.4g} to {limits[1]:.4g}"
        if is_invalid.sum() > MAX_INVALID_FRACTION * np.count_nonzero(np.nan_to_num(values)) > 1:
            raise InputError(
                f"{self.path}: most values of {name} are impossible "
                f"(row {rows[is_invalid][0]} has {example}). Check its column and its unit."
            )
        self.report_rows(rows[is_invalid], f"impossible {name} ({example}), treated as missing")
        return np.where(is_invalid, np.nan, values)


def compute_digest(*channels: Floats) -> str:
    """Hash `channels` in single precision, so that a spreadsheet's rounding does not change the digest."""
    hasher = hashlib.sha256()
    for values in channels:
        hasher.update((np.fmax(values, -1e30).clip(max=1e30).astype(np.float32) + np.float32(0)).data)
    return hasher.hexdigest()[:32]
