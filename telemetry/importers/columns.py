"""The schema of COLUMNS.toml, which maps a recording's columns to signals and units."""

import math
import re
from datetime import UTC, datetime
from typing import Annotated, ClassVar, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    field_validator,
    model_validator,
)

from telemetry.importers.recording import SPEED_RANGE_MPS
from telemetry.laps.channels import CHANNELS
from telemetry.tabular.dates import get_time_zone
from telemetry.tabular.spreadsheet import MAX_COLUMNS

Positive = Annotated[float, Field(ge=0.001, le=100_000)]
CaseInsensitive = BeforeValidator(
    lambda raw_value: raw_value.strip().lower() if isinstance(raw_value, str) else raw_value
)
SEPARATOR_NAMES = {"space": " ", "tab": "\t", "\\t": "\t"}


def _validate_column_name(raw_value: object) -> str | int:
    if isinstance(raw_value, str) and re.search(r"[^\W_]", raw_value):
        return raw_value
    if type(raw_value) is int and 1 <= raw_value <= MAX_COLUMNS:
        return raw_value
    raise ValueError(f"give a heading in quotes, or a position from 1 to {MAX_COLUMNS:,}")


ColumnReference = Annotated[str | int, PlainValidator(_validate_column_name)]
CellValue = str | bool | float


class _StrictMapping(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class SignalColumn(_StrictMapping):
    FACTORS: ClassVar[dict[str, float]]  # conversion factor from each unit to the channel's unit
    VALID_RANGE: ClassVar[tuple[float, float]] = (-math.inf, math.inf)  # in the channel's unit

    column: ColumnReference
    unit: Annotated[str, CaseInsensitive]

    @field_validator("unit")
    @classmethod
    def _validate_unit(cls, unit: str) -> str:
        if unit not in cls.FACTORS:
            raise ValueError(f"the unit must be one of {', '.join(cls.FACTORS)}")
        return unit

    @property
    def factor(self) -> float:
        return self.FACTORS[self.unit]

    @property
    def origin(self) -> float:
        """The value in the file that maps to zero in the channel."""
        return 0.0

    @property
    def limits(self) -> tuple[float, float]:
        """The range of valid values, in the file's unit."""
        low, high = sorted(limit / self.factor + self.origin for limit in self.VALID_RANGE)
        return low, high


class TimeColumn(SignalColumn):
    FACTORS: ClassVar = {"s": 1, "ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60, "clock": 1}

    format: str | None = None

    @model_validator(mode="after")
    def _validate_format(self) -> Self:
        if self.format is not None:
            if self.unit != "clock":
                raise ValueError('format goes with unit = "clock"')
            try:
                datetime.strptime(datetime(2000, 1, 1, tzinfo=UTC).strftime(self.format), self.format)
            except (ValueError, re.error) as error:
                raise ValueError(f"strptime cannot read this format: {error}") from error
            if "%" not in self.format:
                raise ValueError('write the format as strptime reads it, as in "%Y%m%d %H:%M:%S:%f"')
        return self


class LateralColumn(SignalColumn):
    positive: Annotated[Literal["right", "left"], CaseInsensitive] = "right"

    @property
    def factor(self) -> float:
        return super().factor * (1 if self.positive == "right" else -1)


class SteeringColumn(LateralColumn):
    FACTORS: ClassVar = {
        "deg": 1,
        "degrees": 1,
        "rad": 180 / math.pi,
        "radians": 180 / math.pi,
        "fraction": 1,
    }
    VALID_RANGE: ClassVar = (-1080, 1080)

    full_lock_deg: Positive | None = None

    @model_validator(mode="after")
    def _validate_full_lock(self) -> Self:
        if (self.unit == "fraction") != (self.full_lock_deg is not None):
            raise ValueError(
                'unit = "fraction" and full_lock_deg, the rim angle that 1 stands for, go together'
            )
        return self

    @property
    def factor(self) -> float:
        return super().factor * (self.full_lock_deg or 1)

    @property
    def limits(self) -> tuple[float, float]:
        return (-1.05, 1.05) if self.unit == "fraction" else super().limits


class SpeedColumn(SignalColumn):
    FACTORS: ClassVar = {"m/s": 1, "km/h": 1 / 3.6, "kph": 1 / 3.6, "mph": 0.44704, "ft/s": 0.3048}
    VALID_RANGE: ClassVar = SPEED_RANGE_MPS


class PedalColumn(SignalColumn):
    FACTORS: ClassVar = {"fraction": 1, "percent": 0.01, "%": 0.01, "raw": 1}
    VALID_RANGE: ClassVar = (-0.05, 1.05)

    @property
    def limits(self) -> tuple[float, float]:
        return (-1e12, 1e12) if self.unit == "raw" else super().limits


class LaneOffsetColumn(LateralColumn):
    FACTORS: ClassVar = {"m": 1, "cm": 0.01, "mm": 0.001, "ft": 0.3048}
    VALID_RANGE: ClassVar = (-50, 50)

    centre: float = 0.0

    @property
    def origin(self) -> float:
        return self.centre


class ContactColumn(SignalColumn):
    FACTORS: ClassVar = {"flag": 1}
    VALID_RANGE: ClassVar = (0, 1)

    unit: Annotated[str, CaseInsensitive] = "flag"


class DistanceColumn(SignalColumn):
    FACTORS: ClassVar = {"m": 1, "km": 1000, "ft": 0.3048, "mi": 1609.344}
    VALID_RANGE: ClassVar = (-1e9, 1e9)


class CurvatureColumn(LateralColumn):
    FACTORS: ClassVar = {"1/m": 1, "1/km": 0.001, "1/ft": 1 / 0.3048}
    VALID_RANGE: ClassVar = (-1, 1)


class ColumnMap(_StrictMapping):
    time: TimeColumn | None = None
    rate_hz: Positive | None = None
    steering: SteeringColumn | None = None
    speed: SpeedColumn | None = None
    throttle: PedalColumn | None = None
    brake: PedalColumn | None = None
    lane_offset: LaneOffsetColumn | None = None
    contact: ContactColumn | None = None
    distance: DistanceColumn | None = None
    curvature: CurvatureColumn | None = None
    lane_width_m: Positive | None = None
    vehicle_width_m: Positive | None = None
    missing: tuple[float, ...] = ()  # sentinel numbers that the logger writes for a missing value
    simulator: str | None = None
    device: Annotated[Literal["wheel", "keyboard"] | None, CaseInsensitive] = None
    separator: str | None = None
    where: dict[str, CellValue | list[CellValue]] = {}
    split_on: ColumnReference | None = None
    timezone: str | None = None

    @field_validator("separator")
    @classmethod
    def _validate_separator(cls, raw_value: str) -> str:
        if separator := SEPARATOR_NAMES.get(raw_value.lower()):
            return separator
        if not raw_value or re.search(r'[\d"\r\n\0]', raw_value):
            raise ValueError('give the text between two cells, such as "#" or " "')
        return raw_value.strip(" ") or " "

    @field_validator("timezone")
    @classmethod
    def _validate_timezone(cls, name: str) -> str:
        if not get_time_zone(name):
            raise ValueError("give a time zone such as Europe/Paris")
        return name

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        if (self.time is None) == (self.rate_hz is None):
            raise ValueError(
                'give either time = { column = "Time", unit = "s" } or rate_hz = 60, and not both'
            )
        if not self.signals:
            raise ValueError('give a signal, such as steering = { column = "Steer", unit = "deg" }')
        for name in self.row_filters:
            _validate_column_name(name)
        if (self.lane_width_m is None) != (self.vehicle_width_m is None):
            raise ValueError("lane_width_m and vehicle_width_m go together")
        if self.lane_width_m and self.vehicle_width_m and self.lane_width_m <= self.vehicle_width_m:
            raise ValueError(
                f"lane_width_m must be more than vehicle_width_m, "
                f"got {self.lane_width_m:g} and {self.vehicle_width_m:g}"
            )
        return self

    @property
    def signals(self) -> dict[str, SignalColumn]:
        """The mapped signals by channel name, excluding time."""
        mapped = {name: value for name, value in self if isinstance(value, SignalColumn) and name != "time"}
        return {_get_channel_name(name): signal for name, signal in mapped.items()}

    @property
    def mapped_columns(self) -> list[str | int]:
        """The columns of the time and the signals."""
        return list(dict.fromkeys(signal.column for signal in (self.time, *self.signals.values()) if signal))

    @property
    def timestamp_column(self) -> str | int | None:
        return self.time.column if self.time and self.time.unit == "clock" else None

    @property
    def row_filters(self) -> dict[str | int, list[CellValue]]:
        """The accepted values of `where`, by column.

        TOML keys are strings, so a key of digits is a position only if every signal is mapped by position.
        """
        by_position = all(isinstance(column, int) for column in self.mapped_columns)
        return {
            int(name) if by_position and name.isdecimal() else name: accepted
            if isinstance(accepted, list)
            else [accepted]
            for name, accepted in self.where.items()
        }


def _get_channel_name(setting: str) -> str:
    """Return the channel whose name, without its unit suffix, is `setting`."""
    return next(name for name in CHANNELS if f"{name}_".startswith(f"{setting}_"))
