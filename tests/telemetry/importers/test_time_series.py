import math

import numpy as np
import openpyxl
import pytest
from pytest import approx

from telemetry.errors import InputError
from telemetry.importers import csv_blocks
from telemetry.importers.columns import ColumnMap
from telemetry.importers.time_series import read_time_series
from tracks.errors import DefinitionError
from tracks.toml_loader import parse_toml

STEERING = 'steering = { column = "Wheel Angle", unit = "deg" }\n'
TIMED_COLUMNS = 'time = { column = "t", unit = "s" }\n' + STEERING
CLEAN_CSV = "t,Wheel Angle,note\n0,0,café\n0.5,-1.25,\n1,2,\n"


@pytest.fixture
def read_first_lap(open_recording):
    def read_lap(content, columns=TIMED_COLUMNS):
        run, diagnostics = open_recording(content)
        return read_time_series(run, parse_toml(ColumnMap, columns, "columns"), diagnostics)[0].as_lap(1)

    return read_lap


def make_csv(times, angles=None):
    pairs = zip(times, angles or range(len(times)), strict=True)
    return "t,Wheel Angle\n" + "".join(f"{time},{angle}\n" for time, angle in pairs)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN_CSV,
        CLEAN_CSV.encode("cp1252"),
        CLEAN_CSV.replace("note", "T"),
        CLEAN_CSV + "\0" * 50,
        CLEAN_CSV.replace(",", "\t").encode("utf-16"),
        CLEAN_CSV.replace(",", ";").replace(".", ",").replace("\n", "\r\n"),
        "Drive 1\n\n"
        + CLEAN_CSV.replace("Wheel Angle", " wheel_angle").replace("0,0,", "s,deg,\n\n0,0,")
        + ",,\n",
        CLEAN_CSV.replace("-1.25", "(1.25)") + "Total,0.75,\n",
    ],
)
def test_read_time_series_is_independent_of_encoding_and_dialect(read_first_lap, content):
    lap = read_first_lap(content)
    assert (lap.info.rate_hz, dict(lap.samples)) == (2, {"steering_deg": approx([0, -1.25, 2])})


def test_read_time_series_reads_workbook(read_first_lap, tmp_path):
    workbook = openpyxl.Workbook()
    for row in (["t", "Wheel Angle"], [0, 1], [0.5, 2]):
        workbook.active.append(row)
    workbook.save(tmp_path / "drive.xlsx")
    assert read_first_lap(tmp_path / "drive.xlsx").samples["steering_deg"] == approx([1, 2])


def test_read_time_series_converts_units_signs_and_lane_centre(read_first_lap):
    columns = """
        time = { column = "t", unit = "ms" }
        steering = { column = "a", unit = "rad", positive = "left" }
        speed = { column = "v", unit = "km/h" }
        throttle = { column = "p", unit = "percent" }
        brake = { column = "b", unit = "raw" }
        lane_offset = { column = "y", unit = "cm", centre = 180 }
    """
    lap = read_first_lap(f"t,a,v,p,b,y\n5000,{math.pi},72,50,,200\n5100,0,0,0,,180\n", columns)
    first = {name: values[0] for name, values in lap.samples.items()}
    assert first == approx({"steering_deg": -180, "speed_mps": 20, "throttle": 0.5, "lane_offset_m": 0.2})
    assert lap.info.rate_hz == 10


def test_read_time_series_accepts_rate_instead_of_time(read_first_lap):
    lap = read_first_lap("Wheel Angle\ndeg\n1\n2\n3\n", "rate_hz = 4\n" + STEERING)
    assert (lap.duration_s, lap.samples["steering_deg"].tolist()) == (0.75, [1, 2, 3])


@pytest.mark.parametrize("day", ["", "2024-03-05T"])
def test_read_time_series_parses_times_of_day(read_first_lap, day):
    content = make_csv([f"{day}10:59:59.5", f"{day}11:00:00", f"{day}11:00:00.7"])
    assert read_first_lap(content, TIMED_COLUMNS.replace('"s"', '"clock"')).time_s == approx([0, 0.5, 1.2])


def test_read_time_series_detects_constant_rate_in_rounded_times(read_first_lap):
    assert read_first_lap(make_csv((1.7e9 + np.arange(300) / 60).round(3))).info.rate_hz == 60


def test_read_time_series_masks_and_reports_invalid_values_across_blocks(
    read_first_lap, warning_messages, monkeypatch
):
    monkeypatch.setattr(csv_blocks, "BLOCK_BYTES", 6)
    lap = read_first_lap(
        "title\n" + make_csv(range(7), [1, 2, 3, 9000, "#REF!", -999, 4]),
        "missing = [-999]\n" + TIMED_COLUMNS,
    )
    assert np.isnan(lap.samples["steering_deg"]).tolist() == [0, 0, 0, 1, 1, 1, 0]
    assert "row 7: Wheel Angle is not a number" in warning_messages[0]
    assert "row 6: impossible Wheel Angle (9000" in warning_messages[1]


@pytest.mark.parametrize(
    ("times", "row"), [([0, 1, 1, 2, 3], 4), ([0, 1, 99, 2, 3], 4), ([0, 1, 2, 3, 99], 6)]
)
def test_read_time_series_drops_only_row_with_invalid_time(read_first_lap, warning_messages, times, row):
    assert read_first_lap(make_csv(times)).time_s.tolist() == [0, 1, 2, 3]
    assert f"row {row}:" in warning_messages[0]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (make_csv([0, 1, 2, 3, 0, 1, 2, 3]), "row 6: the time goes back"),
        (make_csv([0, 0, 0, 1, 1, 1]), "give rate_hz"),
        (make_csv([0, 16, 33, 50]), "Check the unit"),
        (make_csv(range(4), [5000, 6000, 7000, 1]), "most values of Wheel Angle are impossible"),
        (make_csv(range(4), "abcd"), "mostly not a number"),
        ("t,Wheel Angle\n0,1\n0,5,1,5\n", "more cells|too many"),
        ("t,Wheel Angle\n0,1\n1,1,5\n", "row 3: more cells"),
        ('t,Wheel Angle\n0,"1,250"\n1,2\n', "could mean"),
        ("t,Wheel Angle\n", "no rows"),
        ("t,Steer\n0,1\n", "no column called 'Wheel Angle'"),
    ],
)
def test_read_time_series_rejects_invalid_recording(read_first_lap, content, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_first_lap(content)


@pytest.mark.parametrize(
    ("columns", "expected_message"),
    [
        (STEERING, "either time"),
        (TIMED_COLUMNS.replace("deg", "turns"), "must be one of deg"),
        (TIMED_COLUMNS.replace("deg", "fraction"), "full_lock_deg"),
        (TIMED_COLUMNS + "lane_width_m = 3.6", "go together"),
    ],
)
def test_column_map_rejects_invalid_definition(columns, expected_message):
    with pytest.raises(DefinitionError, match=expected_message):
        parse_toml(ColumnMap, columns, "columns")


@pytest.mark.parametrize(
    ("movement", "kind"),
    [([0] * 6 + [10, 20, 30, 15], "keyboard"), ([0] * 6 + [10, 20, 20, 20, 30, 15], "unknown")],
)
def test_read_time_series_detects_keyboard_without_intermediate_holds(read_first_lap, movement, kind):
    angles = movement * 10
    assert read_first_lap(make_csv(np.arange(len(angles)) / 10, angles)).info.device.kind == kind


@pytest.mark.parametrize(
    "template",
    ["14/03/2027 15:05:0{}", "3/4/2027 3:05:0{} PM", "14.03.2027 15:05:0{},5", '"Mar 14, 2027 15:05:0{}"'],
)
def test_read_time_series_parses_locale_dates(read_first_lap, template):
    content = "t;Wheel Angle\n" + "".join(f"{template.format(second)};{second}\n" for second in (1, 2, 4))
    assert read_first_lap(content, TIMED_COLUMNS.replace('"s"', '"clock"')).time_s.tolist() == [0, 1, 3]


def test_read_time_series_rejects_swapped_day_and_month_at_midnight(read_first_lap):
    times = ["03/04/2027 23:59:58", "03/04/2027 23:59:59", "04/04/2027 00:00:00", "04/04/2027 00:00:01"]
    with pytest.raises(InputError, match="row 4: the time jumps"):
        read_first_lap(make_csv(times), TIMED_COLUMNS.replace('"s"', '"clock"'))


POSITIONAL_COLUMNS = 'time = { column = 1, unit = "s" }\nsteering = { column = 2, unit = "deg" }\n'
NAMED_COLUMNS = TIMED_COLUMNS.replace("Wheel Angle", "a")
BLOCK = "".join(f"  {n / 10:.1f}   {n}\n" for n in range(10))


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        (f"Settings\n 3 7\n 1 2\nBlock #1\n{BLOCK}\nAccidents\n 0.4 12\n 0.7 30\n", POSITIONAL_COLUMNS),
        (BLOCK.replace("  0.5", "Block #2\n  0.5"), POSITIONAL_COLUMNS),
        ("time;angle\n" + "".join(f"0,{n};{n}\n" for n in range(10)), POSITIONAL_COLUMNS),
        (f"# t a\n{BLOCK}Total number of accidents = 0\n", NAMED_COLUMNS),
        ("A log of t and a\nt,a\n" + "".join(f"0.{n},{n}\n" for n in range(10)), NAMED_COLUMNS),
        ("t::a\n" + "".join(f"0.{n}::{n}\n" for n in range(10)), NAMED_COLUMNS + 'separator = "::"'),
        ("t,a\n" + "".join(f"0.{n},{n}\n" for n in range(10)), NAMED_COLUMNS + 'separator = "#"'),
        ("t,a,note\n" + "".join(f'0.{n}, "{n}",5" wide\n' for n in range(10)), NAMED_COLUMNS),
        ("t,a,note\n" + "".join(f'0.{n},{n},"two\nlines"\n' for n in range(10)), NAMED_COLUMNS),
        ("t,a\n" + "".join(f"0.{n},{n}\n" * 3 for n in range(10)), NAMED_COLUMNS),
        (
            "".join(f"0.{n},{n},1.0\n0.{n},50,2\n" for n in range(10)),
            POSITIONAL_COLUMNS + "where = { 3 = 1 }",
        ),
    ],
)
@pytest.mark.parametrize("block_bytes", [25, 2**20])
def test_read_time_series_extracts_drive_from_any_layout(
    read_first_lap, monkeypatch, content, columns, block_bytes
):
    monkeypatch.setattr(csv_blocks, "BLOCK_BYTES", block_bytes)
    lap = read_first_lap(content, columns)
    assert (lap.info.rate_hz, lap.samples["steering_deg"].tolist()) == (10, list(range(10)))


@pytest.mark.parametrize(
    ("content", "columns", "expected_message"),
    [
        (f"t (s) a (deg)\n{BLOCK}", NAMED_COLUMNS, "fewer cells than headings"),
        (f"Block #1\n{BLOCK}Block #2\n{BLOCK}", POSITIONAL_COLUMNS, "the time goes back"),
        (BLOCK, POSITIONAL_COLUMNS.replace("2", "5"), "no rows of numbers that reach column 5"),
        ("Time Steer\n0 1\n", NAMED_COLUMNS, "Row 1 has 'Time', 'Steer'"),
        (
            "t,a,mode\n0,1,auto\n1,2,auto\n",
            NAMED_COLUMNS + 'where = { mode = "manual" }',
            "mode has .'auto'.",
        ),
        ("t,a,car\n" + "0,1,x\n0,2,y\n" * 3, NAMED_COLUMNS + 'split_on = "car"', "use where"),
        ('t,a,note\n0,1,"open\n1,2,\n2,3,\n', NAMED_COLUMNS, "unclosed quote"),
    ],
)
def test_read_time_series_rejects_ambiguous_layout(read_first_lap, content, columns, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_first_lap(content, columns)


def test_read_time_series_filtered_rows_at_fixed_rate_leave_gap(read_first_lap):
    content = "Wheel Angle,auto\n1,0\n2,0\n3,0\n0,1\n0,1\n4,0\n5,0\n"
    lap = read_first_lap(content, f"rate_hz = 1\nwhere = {{ auto = false }}\n{STEERING}")
    assert lap.time_s.tolist() == [0, 1, 2, 5, 6]


def test_read_time_series_unwraps_undated_times_at_midnight(read_first_lap):
    lap = read_first_lap(
        make_csv(["23:59:58", "23:59:59", "00:00:00", "00:00:01"]), TIMED_COLUMNS.replace('"s"', '"clock"')
    )
    assert (lap.time_s.tolist(), lap.info.started) == ([0, 1, 2, 3], None)


@pytest.mark.parametrize(
    ("template", "unit", "started"),
    [
        ("2026-03-04 15:00:0{}", '"clock"', "2026-03-04T15:00:01+09:00"),
        ("2026-03-04T15:00:0{}Z", '"clock"', "2026-03-04T15:00:01+00:00"),
        ("04/03/2026 15:00:0{}", '"clock", format = "%d/%m/%Y %H:%M:%S.%f"', "2026-03-04T15:00:01+09:00"),
        ("04/03/2026 15:00:0{}", '"clock"', None),
        ("177263640{}000", '"ms"', "2026-03-04T15:00:01+00:00"),
    ],
)
def test_read_time_series_takes_start_from_dated_timestamps(read_first_lap, template, unit, started):
    lap = read_first_lap(
        make_csv([template.format(n) for n in (1, 2, 3)]),
        'timezone = "Asia/Tokyo"\n' + TIMED_COLUMNS.replace('"s"', unit),
    )
    assert (lap.info.started and lap.info.started.isoformat()) == started
