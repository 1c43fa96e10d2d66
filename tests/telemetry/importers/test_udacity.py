import re
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from telemetry.errors import InputError
from telemetry.importers.udacity import frame_paths, read_udacity
from telemetry.importers.udacity_rows import split_row

REAL_LOGS_DIRECTORY = Path(__file__).parents[4] / "shared/data/udacity"


def make_row(second, numbers=",0.5,1,0,10", separator=",", directory="C:\\Smith, J\\IMG\\"):
    timestamp = f"2020_01_31_23_59_{second:06.3f}".replace(".", "_")
    return (
        separator.join(f"{directory}{side}_{timestamp}.jpg" for side in ("center", "left", "right"))
        + numbers
        + "\n"
    )


@pytest.fixture
def read_laps(open_recording):
    return lambda source: [recording.as_lap(1) for recording in read_udacity(*open_recording(source))]


@pytest.mark.parametrize(
    "numbers",
    [
        ",-0.15,1,0,7.89E-05",
        ", -0.15, 1, 0, 7.89E-05, 3",
        "\t -0.15\t 1\t 0\t 7.89E-05",
        ";-0,15;1;0;7,89E-05;",
        ", -0,15, 1, 0, 7,89E-05",
        ",-0,15,1,0,7,89E-05",
        ',"-0,15",1,0,"7,89E-05"',
    ],
)
def test_split_row_parses_every_separator_and_decimal_mark(numbers):
    assert split_row(make_row(1, numbers)) == ("2020_01_31_23_59_01_000", (-0.15, 1, 0, 7.89e-05))


def test_split_row_ambiguous_decimal_commas_give_nan():
    assert split_row(make_row(1, ",0,1,0,30,19"))[1] == (0, 1, 0, 30.19)
    assert split_row(make_row(1, ",0,1,0,1,30,19"))[1] == approx((np.nan, np.nan, np.nan, 30.19), nan_ok=True)


def test_read_udacity_splits_at_gaps_and_converts_units(read_laps, warning_messages):
    log = [
        make_row(1),
        make_row(1.1),
        make_row(1.25, ",0.5,1,0,17793"),
        make_row(20),
        make_row(40),
        make_row(40.1),
    ]
    first, second = read_laps("center,left,right,steering,throttle,brake,speed\n" + "".join(log))
    assert (first.time_s.tolist(), second.time_s.tolist()) == ([0, 0.1, 0.25], [0, 0.1])
    assert first.samples["steering_deg"][0] == 0.5 * float(first.info.device.settings["full_lock_deg"])
    assert first.samples["speed_mps"] == approx([4.4704, 4.4704, np.nan], nan_ok=True)
    assert "row 4: impossible speed" in warning_messages[0]
    assert "row 5: alone" in warning_messages[1]


def test_read_udacity_follows_header_column_order(read_laps):
    (lap,) = read_laps(
        "Speed,Angle,Center,Left,Right\n"
        + "".join(f"10,-1,{make_row(t, '', directory='')}" for t in (1, 1.1))
    )
    assert {name: values[0] for name, values in lap.samples.items()} == approx(
        {"time_s": 0, "steering_deg": -120, "speed_mps": 4.4704}
    )


def test_frame_paths_locates_each_frame_next_to_log(read_laps, tmp_path):
    (lap,) = read_laps(make_row(58.999) + make_row(59.07))
    names = ["center_2020_01_31_23_59_58_999.jpg", "center_2020_01_31_23_59_59_070.jpg"]
    assert frame_paths(lap) == [tmp_path / "IMG" / name for name in names]


def test_read_udacity_rejects_foreign_or_shuffled_log(read_laps):
    with pytest.raises(InputError, match="not a Udacity driving log"):
        read_laps("time,steering\n0,1\n1,2\n")
    with pytest.raises(InputError, match="shuffled"):
        read_laps("".join(map(make_row, (5, 1, 4, 2, 6, 3))))


@pytest.mark.skipif(not REAL_LOGS_DIRECTORY.exists(), reason="needs the real logs")
@pytest.mark.parametrize(
    "log", sorted(REAL_LOGS_DIRECTORY.glob("*/driving_log.csv")), ids=lambda log: log.parent.name
)
def test_read_udacity_real_logs_keep_rows_and_detect_device(read_laps, warning_messages, log):
    laps = read_laps(log)
    isolated_row_count = sum("alone" in message for message in warning_messages)
    logged = re.findall(r"center_[\d_]+\.jpg", log.read_text(encoding="utf-8"))
    assert len(set(logged) - {path.name for lap in laps for path in frame_paths(lap)}) == isolated_row_count
    is_keyboard = log.parent.name.startswith(("keyboard", "with-frames"))
    assert {lap.info.device.kind for lap in laps} == {"keyboard" if is_keyboard else "unknown"}
