"""The amplitude and frequency of the fluctuations of each signal, and of its first three differences.

Size is the square of the mean root of the deviations. Like a median it ignores one swerve, and unlike a
median it does not stick at zero when a control is mostly still.
"""

import math

import numpy as np

from telemetry.jit import compile_cached
from telemetry.laps.lap import Floats
from telemetry.measures.extended.downsampling import downsample_window
from telemetry.measures.extended.steering_feedback import compute_corrections_deg
from telemetry.measures.registry import measure
from telemetry.measures.window import Window

FEATURE_GROUP = "texture"
DIFFERENCE_S = 0.5  # or one sample, in a slower recording
ORDERS = ("", "_d1", "_d2", "_d3")
SIGNALS = {  # name: channel, unit
    "correction": ("steering_deg", "deg"),
    "lane": ("lane_offset_m", "m"),
    "speed": ("speed_mps", "m/s"),
    "throttle": ("throttle", "pedal"),
}
COLUMNS = ("size", "crossings", "quickness")
SIZE, CROSSINGS, QUICKNESS = range(len(COLUMNS))


def _compute_variability(window: Window, channel: str) -> Floats:
    downsampled = downsample_window(window)
    values = window.shared(compute_corrections_deg) if channel == "steering_deg" else downsampled(channel)
    return _summarise_differences(
        values, downsampled.count_samples(DIFFERENCE_S), downsampled.period_s, len(ORDERS)
    )


@compile_cached()
def _summarise_differences(values: Floats, lag: int, period_s: float, order_count: int) -> Floats:
    """Return a table with a row per order of difference, and the columns SIZE, CROSSINGS and QUICKNESS."""
    table = np.full((order_count, 3), np.nan)
    values = values - np.nanmedian(values)
    for order in range(order_count):
        root_sum, count, crossings, last_nonzero = 0.0, 0, 0, 0.0
        for value in values:
            if not math.isnan(value):
                root_sum, count = root_sum + math.sqrt(abs(value)), count + 1
                crossings += value * last_nonzero < 0
                last_nonzero = value or last_nonzero
        if count < 2:
            break
        table[order, SIZE] = (root_sum / count) ** 2
        table[order, CROSSINGS] = crossings / (count * period_s)
        if order and table[order - 1, SIZE] > 0:
            table[order - 1, QUICKNESS] = table[order, SIZE] / table[order - 1, SIZE]
        values = values[lag:] - values[: max(0, len(values) - lag)]
    return table


def _register_statistic(signal: str, order: int, column: int, description_template: str, unit: str) -> None:
    channel = SIGNALS[signal][0]

    def compute(window: Window) -> float:
        return float(window.shared(_compute_variability, channel)[order, column])

    signal_description = (
        f"{signal} differenced over 0.5 s (order {order})" if order else f"{signal} about its median"
    )
    compute.__name__ = f"{signal}{ORDERS[order]}_{COLUMNS[column]}"
    compute.__doc__ = description_template.format(signal_description)
    measure("extended", unit, needs=(channel,), feature_group=FEATURE_GROUP)(compute)


for _signal, (_, _unit) in SIGNALS.items():
    for _order in range(len(ORDERS)):
        _register_statistic(_signal, _order, SIZE, "Robust size of {}.", _unit)
        _register_statistic(_signal, _order, CROSSINGS, "Changes of sign a second of {}.", "1/s")
        if _order + 1 < len(ORDERS):
            _register_statistic(
                _signal, _order, QUICKNESS, "Size of the next difference over that of {}.", "ratio"
            )
