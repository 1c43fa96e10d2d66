"""Wheel profiles, which assign the axes: the built-in catalog and the user's calibrations."""

from functools import cache
from pathlib import Path
from typing import Annotated, Self

import tomli_w
from platformdirs import user_config_path
from pydantic import AfterValidator, Field, model_validator

from racer.devices.sysfs import AXES
from telemetry.files import write_atomically
from tracks.toml_loader import StrictModel, parse_toml, read_source

MIN_RANGE_DEG, MAX_RANGE_DEG = 40, 3600
PEDAL_DEAD_ZONE = 0.04  # real pedals rest a few counts off their stop


def _validate_axis_name(name: str) -> str:
    if name not in AXES:
        raise ValueError(f"should be one of {', '.join(AXES)}")
    return name


AxisName = Annotated[str, AfterValidator(_validate_axis_name)]
AxisFraction = Annotated[float, Field(ge=0, le=1)]  # 0 at an axis's minimum, 1 at its maximum
UsbId = Annotated[str, Field(pattern="^[0-9a-f]{4}:[0-9a-f]{4}$")]


class SteeringProfile(StrictModel):
    axis: AxisName = "X"
    left: AxisFraction = 0.0
    centre: AxisFraction = 0.5
    right: AxisFraction = 1.0

    @model_validator(mode="after")
    def _validate_centre(self) -> Self:
        if (self.centre - self.left) * (self.right - self.centre) <= 0:
            raise ValueError("centre should lie between left and right")
        return self

    def get_turn_fraction(self, position: float) -> float:
        """Return the offset of `position` right of centre, as a fraction of the lock-to-lock travel."""
        return (position - self.centre) / (self.right - self.left)

    def is_at_lock(self, position: float) -> bool:
        return not min(self.left, self.right) < position < max(self.left, self.right)


class PedalProfile(StrictModel):
    axis: AxisName
    released: AxisFraction = 1.0
    pressed: AxisFraction = 0.0

    @model_validator(mode="after")
    def _validate_travel(self) -> Self:
        if self.released == self.pressed:
            raise ValueError("released and pressed should differ")
        return self

    def get_depth(self, position: float) -> float:
        depth = (position - self.released) / (self.pressed - self.released)
        return min(depth, 1.0) if depth > PEDAL_DEAD_ZONE else 0.0


class WheelProfile(StrictModel):
    name: str
    usb_ids: list[UsbId]
    range_deg: float = Field(ge=MIN_RANGE_DEG, le=MAX_RANGE_DEG)  # from lock to lock
    driver_range_deg: int | None = Field(None, gt=0)  # the driver's range at calibration
    range_measured: bool = False  # measured from a quarter turn, not entered
    fixed_range: bool = False  # the range is not adjustable
    range_driver: str | None = None  # the driver that reads and sets the range
    spring: AxisFraction = 0.3
    steering: SteeringProfile = SteeringProfile()
    throttle: PedalProfile
    brake: PedalProfile
    pedals_usb_id: UsbId | None = None  # set if the pedals are a separate device


class UnsupportedMode(StrictModel):
    """A USB identity that a wheel presents in a mode that is unusable on Linux."""

    name: str
    usb_id: UsbId
    releases: list[tuple[int, int]] = Field(default_factory=list)  # inclusive bcdDevice; empty for any
    problem: str

    def matches(self, usb_id: str, release: int | None) -> bool:
        if usb_id != self.usb_id:
            return False
        return not self.releases or any(low <= (release or 0) <= high for low, high in self.releases)


class WheelCatalog(StrictModel):
    wheel: list[WheelProfile]
    wrong_mode: list[UnsupportedMode]


@cache
def load_catalog() -> WheelCatalog:
    path = Path(__file__).with_suffix(".toml")
    return parse_toml(WheelCatalog, read_source(path), str(path))


def get_builtin_profile(usb_id: str) -> WheelProfile | None:
    return next((profile for profile in load_catalog().wheel if usb_id in profile.usb_ids), None)


def get_calibration_path(usb_id: str) -> Path:
    return user_config_path("racer") / "wheels" / f"{usb_id.replace(':', '-')}.toml"


def load_calibration(usb_id: str) -> WheelProfile | None:
    path = get_calibration_path(usb_id)
    return parse_toml(WheelProfile, read_source(path), str(path)) if path.exists() else None


def save_calibration(profile: WheelProfile) -> Path:
    path = get_calibration_path(profile.usb_ids[0])
    write_atomically(path, tomli_w.dumps(profile.model_dump(exclude_none=True)).encode(), overwrite=True)
    return path
