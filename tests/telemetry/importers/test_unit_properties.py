import math

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pytest import approx

from telemetry.importers.columns import ColumnMap
from telemetry.importers.time_series import read_time_series
from telemetry.tabular.number_parsing import detect_decimal_marks, parse_number

deterministic_settings = settings(derandomize=True, deadline=None, database=None)
FOOT_M = 12 * 0.0254
MILE_M = 5280 * FOOT_M
# Each signal's channel, and the factor from the channel's unit to each file unit.
SIGNALS = {
    "steering": ("steering_deg", {"deg": 1, "rad": math.pi / 180}),
    "speed": ("speed_mps", {"m/s": 1, "km/h": 3.6, "mph": 3600 / MILE_M, "ft/s": 1 / FOOT_M}),
    "throttle": ("throttle", {"fraction": 1, "percent": 100, "raw": 1}),
    "lane_offset": ("lane_offset_m", {"m": 1, "cm": 100, "mm": 1000, "ft": 1 / FOOT_M}),
    "distance": ("distance_m", {"m": 1, "km": 0.001, "ft": 1 / FOOT_M, "mi": 1 / MILE_M}),
    "curvature": ("curvature_per_m", {"1/m": 1, "1/km": 1000, "1/ft": FOOT_M}),
}
PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9, "min": 1 / 60}


@pytest.mark.parametrize("signal", SIGNALS)
@settings(deterministic_settings, max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.floats(0, 1), min_size=3, max_size=6, unique=True),
    st.sampled_from(list(PER_SECOND)),
    st.booleans(),
)
def test_read_time_series_gives_same_values_in_every_unit(open_recording, signal, values, time_unit, is_left):
    channel, scales = SIGNALS[signal]
    time_s = np.arange(len(values)) / 20
    side = {"positive": "Left"} if is_left and signal in ("steering", "lane_offset", "curvature") else {}
    for unit, scale in scales.items():
        table = np.c_[time_s * PER_SECOND[time_unit], np.array(values) * (-scale if side else scale), time_s]
        text = "t,x,wheel\n" + "".join(f"{t!r},{x!r},{wheel!r}\n" for t, x, wheel in table.tolist())
        mapping = {"time": {"column": "t", "unit": time_unit}, "steering": {"column": "wheel", "unit": "deg"}}
        columns = ColumnMap(**mapping | {signal: {"column": "x", "unit": unit.upper(), **side}})
        run, diagnostics = open_recording(text)
        lap = read_time_series(run, columns, diagnostics)[0].as_lap(1)
        assert lap.time_s == approx(time_s)
        assert lap.samples[channel] == approx(values, abs=1e-8)


@deterministic_settings
@given(st.decimals(-(10**9), 10**9, places=2), st.sampled_from([",.", ".,", " ,", "'.", "\xa0,"]))
def test_parse_number_gives_same_value_in_every_locale(number, marks):
    text = f"{number:,.2f}".translate(str.maketrans(",.", marks))
    assert parse_number(text, detect_decimal_marks([text])) == float(number)
