import re
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from telemetry.errors import InputError
from telemetry.importers.stk import read_stk

REAL_REPLAYS = [
    *Path("/usr/share/games/supertuxkart/data/replay").glob("*.replay"),
    *(Path(__file__).parents[4] / "shared/data/supertuxkart").glob("*.replay"),
]
LAP_M, RADIUS_M = 200, 200 / (2 * np.pi)
HEADER = "version: 4\nkart: tux A: B\nkart_list_end\nreverse: 1\ntrack: ring\nlaps: 2\nmin_time: 20.0\n"


def make_kart_section(speed_mps, duration_s):
    """Return the replay section of a kart that drives clockwise around a circle."""
    table = np.zeros((duration_s * 10, 26))
    time_s = np.arange(len(table)) / 10
    angle = speed_mps * time_s / RADIUS_M
    table[:, [0, 1, 3, 20]] = np.c_[
        time_s, -RADIUS_M * np.cos(angle), RADIUS_M * np.sin(angle), angle * RADIUS_M
    ]
    table[:, 8:10] = speed_mps, 0.5
    table[:2, 20], table[102, 20] = -LAP_M, 0  # the game's errors before the start and at the finish line
    return f"size: {len(table)}\n" + "".join(" ".join(f"{x:f}" for x in row) + "\n" for row in table)


@pytest.fixture
def read_laps(open_recording):
    return lambda source: [recording.as_lap(1) for recording in read_stk(*open_recording(source))]


def test_read_stk_splits_replay_into_karts_and_laps(read_laps):
    laps = read_laps(HEADER + make_kart_section(20, 21) + make_kart_section(16, 21))
    assert [(lap.info.subject, lap.complete) for lap in laps] == [
        ("P01", True),
        ("P01", True),
        ("P01-kart2", True),
        ("P01-kart2", False),
    ]
    assert [lap.duration_s for lap in laps] == approx([10, 10, 12.5, 8.5], abs=0.11)
    second = laps[1]
    assert second.info.road.name == "ring-reverse"
    assert second.samples["distance_m"][[0, -1]] == approx([0, LAP_M], abs=3)
    assert second.samples["curvature_per_m"] == approx(1 / RADIUS_M, rel=0.02)
    assert "contact" not in second.samples


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (HEADER.replace("version: 4", "version: 3") + make_kart_section(20, 21), "version 3"),
        (HEADER + make_kart_section(20, 21)[:-2000], "cut short"),
        (HEADER.replace("laps: 2\n", "") + make_kart_section(20, 21), "laps"),
        ("time,steering\n0,1\n", "not a SuperTuxKart replay"),
    ],
    ids=["old", "cut", "no laps", "csv"],
)
def test_read_stk_rejects_invalid_replay(read_laps, content, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_laps(content)


@pytest.mark.skipif(not REAL_REPLAYS, reason="needs Debian's supertuxkart-data")
def test_read_stk_real_replays_match_header_laps_and_time(read_laps, warning_messages):
    for path in REAL_REPLAYS:
        header, laps = dict(re.findall(r"(?m)^(\w+): *(.*)", path.read_text())), read_laps(path)
        assert len(laps) == max(1, int(header["laps"]))
        # The last sample holds for one period past the finish.
        tolerance_s = (0.3 if int(header["laps"]) else 1.1) + laps[-1].sample_period_s
        assert sum(lap.duration_s for lap in laps) == approx(float(header["min_time"]), abs=tolerance_s)
        assert 0 <= int(header["size"]) - sum(len(lap.time_s) for lap in laps) < 25
    assert not warning_messages
