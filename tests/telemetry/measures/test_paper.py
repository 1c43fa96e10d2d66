import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from telemetry.laps.lap import Device, Lap, LapInfo, TrackInfo
from telemetry.measures import MEASURES, Window, select_measures
from telemetry.measures.window import MeasureContext

# Seconds and degrees. The wheel turns right by 10, rests, goes on by 5, swings left by 25, trembles by less
# than a step, comes back by 11 to just short of the far edge of the centre, and goes left again by 6.
CORNERS = [
    (0, 0),
    (1, 0),
    (2, 10),
    (3, 10),
    (3.5, 15),
    (4.5, -10),
    (5, -10),
    (5.5, -9.5),
    (6, -10),
    (7, 1),
    (8, -5),
]
CONTACTS_S = [(1.0, 1.5), (2.0, 2.2), (5.0, 5.1), (8.0, 9.5)]  # the second is within 1 s of the first


def make_lap(rate_hz, duration_s=10):
    time_s = np.arange(round(duration_s * rate_hz)) / rate_hz
    contact = sum((start <= time_s) & (time_s < end) for start, end in CONTACTS_S)
    samples = {"steering_deg": np.interp(time_s, *zip(*CORNERS, strict=True)), "contact": 1.0 * contact}
    return Lap(
        LapInfo("P01", 1, "test", "person", Device("wheel", ""), TrackInfo(""), rate_hz=rate_hz), samples
    )


@pytest.mark.parametrize("rate_hz", [20, 120, 1000])
def test_paper_measures_match_worked_example(rate_hz):
    window = Window(make_lap(rate_hz), 0, 10)
    assert {measure.name: measure(window) for measure in select_measures("paper")} == {
        "steps_per_rotation": (10 + 5 + 25 + 11 + 6) / 5,
        "collisions": 3,
        "actions": 5,
        "direction_changes": 1,
    }


def test_model_input_converts_count_to_rate():
    assert MEASURES["actions"].compute_model_input(Window(make_lap(120), 0, 10)) == 0.5


@given(st.floats(0.3, 10), st.sampled_from([10, 58.8, 120]))
def test_iter_windows_tiles_lap_and_counts_each_collision_once(length_s, rate_hz):
    lap = make_lap(rate_hz, duration_s=20)
    windows = list(MeasureContext().iter_windows(lap, length_s))
    concatenated_s = np.concatenate([window.time_s for window in windows])
    np.testing.assert_array_equal(concatenated_s, lap.time_s[: len(concatenated_s)])
    assert -1e-6 <= lap.duration_s - windows[-1].end_s < length_s
    assert sum(map(MEASURES["collisions"], windows)) == 3
