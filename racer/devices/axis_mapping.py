"""Map axis positions to degrees and pedal depths under a wheel's current configuration."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

from racer.devices.discovery import WheelDevice
from racer.devices.profiles import PedalProfile, SteeringProfile
from racer.devices.reader_messages import DeviceConfig

RangeSource = Literal["option", "calibration", "driver", "assumed"]


@dataclass(frozen=True)
class AxisMapping:
    steering: SteeringProfile
    throttle: PedalProfile
    brake: PedalProfile
    range_deg: float
    range_source: RangeSource

    @classmethod
    def from_device(
        cls, wheel_device: WheelDevice, setups: Sequence[DeviceConfig], stated_range_deg: float | None = None
    ) -> Self:
        throttle, brake = wheel_device.profile.throttle, wheel_device.profile.brake
        if setups[-1].combined_pedals or brake.axis not in setups[-1].axes:
            throttle = PedalProfile(axis=throttle.axis, released=0.5, pressed=0)
            brake = PedalProfile(axis=throttle.axis, released=0.5, pressed=1)
        return cls(
            wheel_device.profile.steering,
            throttle,
            brake,
            *get_steering_range(wheel_device, setups[0].range_deg, stated_range_deg),
        )


def is_range_adjustable(wheel_device: WheelDevice, driver_range_deg: int | None) -> bool:
    return driver_range_deg is not None and not wheel_device.profile.fixed_range


def get_steering_range(
    wheel_device: WheelDevice, driver_deg: int | None, stated_deg: float | None = None
) -> tuple[float, RangeSource]:
    """Return the lock-to-lock range in degrees and its source. The axis's counts do not depend on it."""
    profile = wheel_device.profile
    if stated_deg is not None and profile.fixed_range:
        return stated_deg, "option"
    if driver_deg and profile.driver_range_deg:
        return profile.range_deg * driver_deg / profile.driver_range_deg, "calibration"
    if driver_deg and not (wheel_device.calibrated and profile.fixed_range):
        return driver_deg, "driver"
    return profile.range_deg, "calibration" if wheel_device.calibrated else "assumed"
