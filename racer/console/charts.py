"""Text charts drawn with Braille characters."""

from collections.abc import Sequence

import numpy as np

from protocol.readings.breathalyser import Breathalyser
from protocol.session.forms import format_clock_time
from protocol.session.visit_state import VisitState

BRAILLE_BASE = 0x2800
DOT_BITS = ((0x01, 0x08), (0x02, 0x10), (0x04, 0x20), (0x40, 0x80))  # by row and column within a character
AXIS_WIDTH = 6
MIN_STEERING_SCALE_DEG = 5.0


def render_line(
    x_values: Sequence[float], y_values: Sequence[float], width: int, height: int
) -> list[list[str]]:
    """Return rows of characters that join the points. `x_values` and `y_values` run from 0 to 1."""
    cells = np.zeros((height, width), int)
    if len(x_values):
        positions = np.linspace(0, len(x_values) - 1, 8 * (width + len(x_values)))
        xs, ys = (
            np.interp(positions, np.arange(len(x_values)), values).clip(0, 1)
            for values in (x_values, y_values)
        )
        columns = (xs * (2 * width - 1)).round().astype(int)
        rows = ((1 - ys) * (4 * height - 1)).round().astype(int)
        np.bitwise_or.at(cells, (rows // 4, columns // 2), np.array(DOT_BITS)[rows % 4, columns % 2])
    return [[chr(BRAILLE_BASE + cell) for cell in row] for row in cells.tolist()]


def render_breath_curve(visit: VisitState, device: Breathalyser, width: int, height: int) -> str:
    """Plot ● for a valid test, ? for one that is unfinished or too soon after a sip, and ▲ for a drink."""
    tests, width, height = visit.tests, max(width - AXIS_WIDTH, 12), max(height - 2, 2)
    first_s = tests[0].time_s
    span_s = max((visit.now_s if visit.task else tests[-1].time_s) - first_s, 1800)
    # A power of ten in the device's unit.
    tick_step = device.g_per_l_per_unit * 10 ** np.round(np.log10(0.1 / device.g_per_l_per_unit))
    max_g_per_l = tick_step * np.ceil(max(0.5, *(test.g_per_l for test in tests)) / tick_step)

    def get_column(time_s: float) -> int:
        return min(max(round((time_s - first_s) / span_s * (2 * width - 1)) // 2, 0), width - 1)

    valid_tests = visit.valid_tests
    rows = render_line(
        [(test.time_s - first_s) / span_s for test in valid_tests],
        [test.g_per_l / max_g_per_l for test in valid_tests],
        width,
        height,
    )
    for test in tests:
        row = round((1 - test.g_per_l / max_g_per_l) * (4 * height - 1)) // 4
        rows[row][get_column(test.time_s)] = "●" if test in valid_tests else "?"
    x_axis = ["─"] * width
    for drink in visit.drinks:
        x_axis[get_column(drink.first_sip_s)] = "▲"
    ticks = {0: device.format_reading(max_g_per_l), height - 1: "0"}
    lines = [f"{ticks.get(index, ''):>{AXIS_WIDTH - 1}.5}│{''.join(row)}" for index, row in enumerate(rows)]
    time_labels = f"{format_clock_time(first_s)}{format_clock_time(first_s + span_s):>{width - 5}}"
    return "\n".join([*lines, f"{'└':>{AXIS_WIDTH}}{''.join(x_axis)}", " " * AXIS_WIDTH + time_labels])


def render_steering_trace(steering_deg: Sequence[float], width: int, height: int) -> str:
    """Plot `steering_deg` with the newest sample on the right. Up is a turn to the right."""
    recent_deg = np.array(steering_deg)[-2 * width :]
    scale_deg = np.abs(recent_deg).max(initial=MIN_STEERING_SCALE_DEG)
    x_values = 1 - np.arange(len(recent_deg))[::-1] / (2 * width)
    return "\n".join(
        map(
            "".join,
            render_line(x_values.tolist(), (0.5 + recent_deg / scale_deg / 2).tolist(), width, height),
        )
    )
