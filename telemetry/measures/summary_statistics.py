"""The mean and standard deviation of each signal, and of its rate of change."""

import math
from collections.abc import Callable

import numpy as np

from telemetry.laps.lap import Floats
from telemetry.measures.registry import MEASURES, Measure
from telemetry.measures.resampling import LATERAL_POSITION
from telemetry.measures.signals import (
    compute_sd,
    compute_within_clip_sd,
    concatenate_segments,
    count_samples,
    get_segments,
)
from telemetry.measures.window import Window

FEATURE_GROUP = "summaries"
RATE_STEP_S = 0.1  # differences between neighbouring samples would be mostly rounding

Summary = Callable[[Window, str], float]


def _get_valid_values(window: Window, channel: str) -> Floats:
    values = window[channel]
    return values[~np.isnan(values)]


def _compute_rates(window: Window, channel: str) -> Floats:
    """Return the change per second, over 0.1 s or, in a slower recording, over one sample."""
    if channel == "lane_offset_m" and LATERAL_POSITION in window.lap.samples:
        channel = LATERAL_POSITION
    step = count_samples(RATE_STEP_S, window)
    step_s = step * window.lap.sample_period_s
    return concatenate_segments(
        [(segment[step:] - segment[:-step]) / step_s for segment in get_segments(window, channel)]
    )


def _compute_mean(values: Floats) -> float:
    return float(values.sum()) / len(values) if len(values) else math.nan


def _compute_mean_absolute(values: Floats) -> float:
    return _compute_mean(np.abs(values))


def _make_summary(series: Callable[[Window, str], Floats], statistic: Callable[[Floats], float]) -> Summary:
    return lambda window, channel: statistic(window.shared(series, channel))


def _compute_channel_sd(window: Window, channel: str) -> float:
    return compute_within_clip_sd(window, window[channel])


def _register_summary(name: str, unit: str, description: str, channel: str, summary: Summary) -> None:
    def compute(window: Window) -> float:
        return summary(window, channel)

    name += {"pedal": "", "pedal/s": "_per_s", "m/s": "_mps", "m/s2": "_mps2"}.get(
        unit, f"_{unit.replace('/', '_per_')}"
    )
    MEASURES[name] = Measure(
        name,
        compute,
        description,
        "standard",
        unit,
        (channel,),
        0.0,
        is_count=False,
        feature_group=FEATURE_GROUP,
    )


def _register_signal(
    name: str, channel: str, unit: str, rate_unit: str, description: str, *, include_sd: bool = True
) -> None:
    rate = f"rate of change of {description}, over 0.1 s or one sample if that is longer."
    _register_summary(
        f"{name}_mean",
        unit,
        f"Mean of {description}.",
        channel,
        _make_summary(_get_valid_values, _compute_mean),
    )
    if include_sd:
        _register_summary(
            f"{name}_sd",
            unit,
            f"Standard deviation of {description}, with N - 1.",
            channel,
            _compute_channel_sd,
        )
    _register_summary(
        f"{name}_rate_mean",
        rate_unit,
        f"Mean absolute {rate}",
        channel,
        _make_summary(_compute_rates, _compute_mean_absolute),
    )
    _register_summary(
        f"{name}_rate_sd",
        rate_unit,
        f"Standard deviation of the {rate}",
        channel,
        _make_summary(_compute_rates, compute_sd),
    )


_register_signal("steering", "steering_deg", "deg", "deg/s", "the steering angle")
_register_signal("speed", "speed_mps", "m/s", "m/s2", "the speed")
_register_signal("throttle", "throttle", "pedal", "pedal/s", "the throttle")
_register_signal("brake", "brake", "pedal", "pedal/s", "the brake")
# that is SDLP
_register_signal("lane_offset", "lane_offset_m", "m", "m/s", "the lane offset", include_sd=False)
