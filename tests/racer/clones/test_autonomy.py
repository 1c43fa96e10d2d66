import numpy as np
import pytest

from racer.clones.autonomy import compute_autonomy, count_accidents, count_interventions
from telemetry.laps.lap import Device, Lap, LapInfo, TrackInfo

TRACK_INFO = TrackInfo("road", lane_width_m=3.6, vehicle_width_m=1.6)
LAP_INFO = LapInfo("clone", 1, "test", "clone", Device("software", "clone"), TRACK_INFO, rate_hz=10)


def make_ten_minute_lap(channel, *intervals_s):
    samples = {name: np.zeros(6000) for name in ("steering_deg", "contact", "heading_rad", "lane_offset_m")}
    for start_s, end_s in intervals_s:
        samples[channel][round(10 * start_s) : round(10 * end_s)] = 2
    return Lap(LAP_INFO, samples)


def test_autonomy_with_ten_accidents_in_ten_minutes_is_ninety_percent():
    lap = make_ten_minute_lap("contact", *((start_s, start_s + 1) for start_s in range(0, 30, 3)))
    assert compute_autonomy([lap]) == pytest.approx(0.9)
    assert compute_autonomy([lap, make_ten_minute_lap("contact")]) == pytest.approx(0.95)


def test_accident_count_merges_close_contacts():
    assert count_accidents(make_ten_minute_lap("contact", (5, 5.2), (5.8, 6), (6.5, 7))) == 1


def test_accident_count_includes_facing_backwards():
    assert count_accidents(make_ten_minute_lap("heading_rad", (5, 6.5))) == 1


def test_autonomy_with_constant_wall_contact_is_zero():
    assert compute_autonomy([make_ten_minute_lap("contact", (0, 600))]) == 0


@pytest.mark.parametrize(("offset_m", "expected"), [(0.95, 1.0), (1.05, 0.98), (-1.05, 0.98)])
def test_autonomy_penalises_crossing_either_lane_line_like_accident(offset_m, expected):
    lap = make_ten_minute_lap("lane_offset_m", (5, 6), (50, 51))
    lap.samples["lane_offset_m"] *= offset_m / 2
    assert (count_accidents(lap), compute_autonomy([lap])) == (0, pytest.approx(expected))


def test_autonomy_with_whole_lap_in_wrong_lane_is_zero():
    assert compute_autonomy([make_ten_minute_lap("lane_offset_m", (0, 600))]) == 0


def test_intervention_count_merges_lane_departure_and_accident():
    lap = make_ten_minute_lap("lane_offset_m", (5, 8))
    lap.samples["contact"][60:70] = 1
    assert (count_accidents(lap), count_interventions(lap)) == (1, 1)
