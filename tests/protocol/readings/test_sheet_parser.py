from dataclasses import asdict
from datetime import UTC, datetime

import numpy as np
import pytest

from protocol.readings.breathalyser import UNITS, Breathalyser
from protocol.readings.sheet_import import import_sheet
from protocol.readings.sheet_parser import ImportOptions, parse_sheet
from telemetry.errors import InputError
from telemetry.laps.lap import Device, Lap, LapInfo, TrackInfo
from telemetry.study import StudyStore
from telemetry.study.readings import read_breath_tests, read_drinks

POINTS = [("14 14:00", 0), ("14 14:30", 0.35), ("14 15:00", 0.62)]


def make_study(path, *starts):
    study = StudyStore.open_or_create(path)
    study.add_setting("timezone", "UTC")
    for start in starts:
        started, device = datetime.fromisoformat(f"2026-03-{start}Z"), Device("wheel", "test")
        info = LapInfo(
            "P01", study.reserve_lap("P01"), "test", "person", device, TrackInfo("road"), started, 0, 1.0
        )
        study.save_lap(Lap(info, {"steering_deg": np.zeros(60)}))
    return study


@pytest.fixture
def read_readings(tmp_path):
    def read_sheet(text, laps=("14 15:00",), **options):
        (tmp_path / "sheet.csv").write_text(text)
        with make_study(tmp_path / "study", *laps) as study:
            reading_rows, _ = parse_sheet(
                tmp_path / "sheet.csv", study, ImportOptions(**{"unit": "g/l"} | options)
            )
        return [
            (
                f"{datetime.fromtimestamp(reading.time_s, UTC):%d %H:%M}",
                reading.breathalyser.parse_g_per_l(reading.row["value"]),
            )
            for reading in reading_rows
        ]

    return read_sheet


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("subject,time,value\nP01,0,0\nP01,30,.35\nP01,60,.62", {"minute_zero": "14:00"}),
        ("ID,Time (min),BAC\nP01,-30,0\nP01,0,.35\nP01,30,.62", {"minute_zero": "2026-03-14 14:30"}),
        ("subject,minute zero,BAC_0,BAC 30 min,BAC_t60\nP01,14:00,0,.35,.62", {}),
        ("subject;minute_zero;BrAC_-10 (%);BrAC_20;BrAC_50\nP01;14:10;0;0,035;0,062", {"unit": None}),
        ("subject,Time1,BAC1,Time2,BAC2,BAC3 time,BAC3,Time4,BAC4\nP01,14:00,0,14:30,.35,15:00,.62,,", {}),
    ],
)
def test_parse_sheet_reads_minute_offsets_and_wide_layouts(read_readings, text, options):
    assert read_readings(text, **options) == POINTS


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("subject,time,value\nP01,30,.35", "--minute-zero"),
        ("subject,BAC_0,BAC_30\nP01,0,.35", "--minute-zero"),
        ("subject,BAC1,BAC2\nP01,0,.35", "BAC1, BAC2 look like readings at different times"),
        ("subject,time,BAC1,BAC2,BAC3\nP01,14:00,.21,.43,.6", "row 2: BAC1, BAC2, BAC3 look like"),
        ("subject,time,Blow 1,Blow 2,Blow 3,Blow 4\nP01,14:00,.5,.5,.5,.5", "look like"),
        ("subject,time,bac,typed,unit\nP01,14:00,0.6,0.05,%", "comes to 0.5 g/l"),
        ("subject,when,value\nP01,14:00,0.6", "no column called 'time'"),
    ],
)
def test_parse_sheet_rejects_ambiguous_times_or_values(read_readings, text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_readings(text)


def test_parse_sheet_warns_of_unread_reading_column(read_readings, capsys):
    assert len(read_readings("subject,time,Baseline,BAC1,BAC2,age\nP01,14:00,0,.5,.51,30")) == 2
    assert ["'Baseline' was left out" in line for line in capsys.readouterr().err.splitlines()] == [True]


@pytest.mark.parametrize(
    ("laps", "clock", "expected"),
    [
        (["14 23:57"], "00:02", "15 00:02"),
        (["15 00:02"], "23:57", "14 23:57"),
        (["14 23:00", "15 00:30"], "00:35", "15 00:35"),
        (["14 09:00"], "22:00", "14 22:00"),
    ],
)
def test_parse_sheet_infers_missing_date_from_laps(read_readings, laps, clock, expected):
    assert read_readings(f"subject,time,value\nP01,{clock},0.5", laps) == [(expected, 0.5)]


@pytest.mark.parametrize("unit", UNITS)
def test_export_then_import_preserves_readings_and_drinks_in_any_unit(run_cli, tmp_path, unit):
    device = Breathalyser(unit, 2000)
    rows = ["P01,13:30,first sip", "P01,13:40,last sip", f"P01,15:00,{device.format_reading(0.5)}"]
    (tmp_path / "sheet.csv").write_text("\n".join(["subject,time,value", *rows]))
    with make_study(tmp_path / "a", "14 15:00") as first, make_study(tmp_path / "b") as second:
        first.add_setting("breathalyser", asdict(device))
        second.add_setting("breathalyser", asdict(Breathalyser("mg/l", 2300)))
        import_sheet(first, tmp_path / "sheet.csv", ImportOptions())
        run_cli("export", first.path, "--format", "csv", "--out", tmp_path / "out")
        for study in (first, second):
            for name in ("drinks.csv", "readings.csv"):
                import_sheet(study, tmp_path / "out" / name, ImportOptions())
            [test], [drink] = read_breath_tests(study, "P01"), read_drinks(study, "P01")
            assert test.samples_g_per_l == (device.parse_g_per_l(device.format_reading(0.5)),)
            assert (test.time_s - drink.first_sip_s, test.time_s - drink.last_sip_s) == (5400, 4800)


def make_sheet(*times):
    return "subject,time,value\n" + "".join(f"P01,{time},0.5\n" for time in times)


@pytest.mark.parametrize(
    ("times", "laps", "expected_message"),
    [
        (["2:05", "2:35"], ["14 14:20"], "row 2, time: it may be on a 12-hour clock"),
        (["2026-03-14 02:05"], ["07 14:20", "14 14:20", "21 14:20"], "12-hour clock"),
        (["4:55"], ["14 17:00", "14 21:00"], "12-hour clock"),
        (["2026-03-14 12:40", "2026-03-14 01:05"], [], "row 3, time: it may be on a 12-hour clock"),
        (["11:30", "12:40", "5:10"], ["14 12:00"], "row 4, time: it may be on a 12-hour clock"),
        (["2:05", "11:30", "12:40"], ["14 12:00"], "row 2, time: it may be on a 12-hour clock"),
        (["2026-03-14 20:00", "2026-03-14 00:10"], ["14 19:45"], "after midnight"),
        (["2026-03-14 2:05"], [], "12-hour clock"),
        (["2026-03-14 23:40", "2026-03-14 00:10"], [], "row 3, time: it seems to be after midnight"),
        (["2026-03-14 11:40 PM", "2026-03-14 12:10 AM"], ["14 23:50"], "after midnight"),
        (
            ["2026-03-14 00:10", "2026-03-14 23:40"],
            ["14 23:50"],
            "row 2, time: it seems to be after midnight",
        ),
    ],
)
def test_parse_sheet_rejects_time_off_by_12_or_24_hours(read_readings, times, laps, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_readings(make_sheet(*times), laps)


@pytest.mark.parametrize(
    ("times", "laps", "expected"),
    [
        (["2:05 pm", "14:35"], ["14 14:20"], ["14 14:05", "14 14:35"]),
        (["2:05", "2:35"], ["14 02:20"], ["14 02:05", "14 02:35"]),
        (["2:05 am"], ["14 14:20"], ["14 02:05"]),
        (["8:30", "8:32", "19:40"], ["14 20:00"], ["14 08:30", "14 08:32", "14 19:40"]),
        (["2026-03-14 7:45", "2026-03-15 8:30"], ["15 09:00"], ["14 07:45", "15 08:30"]),
        ([f"2026-03-14 {hour}:00" for hour in (21, 20, 9)], [], ["14 21:00", "14 20:00", "14 09:00"]),
        (["23:40", "00:10"], ["14 23:50"], ["14 23:40", "15 00:10"]),
        (["2026-03-14 23:40", "2026-03-15 1:10"], [], ["14 23:40", "15 01:10"]),
        (["2026-03-14 15:00", "2026-03-14 9:00"], [], ["14 15:00", "14 09:00"]),
        (["2026-03-14 23:40", "2026-03-14 00:10+00:00"], [], ["14 23:40", "14 00:10"]),
    ],
)
def test_parse_sheet_keeps_unambiguous_time(read_readings, times, laps, expected):
    assert [time for time, _ in read_readings(make_sheet(*times), laps)] == expected


@pytest.mark.parametrize(
    ("heading", "value"), [("BrAC (µg/l)", 250), ("BrAC \uff08mcg/L\uff09", 250), ("BAC (mg/mL)", 0.5)]
)
def test_parse_sheet_accepts_ug_per_l_and_mg_per_ml_headings(read_readings, heading, value):
    assert read_readings(f"subject,time,{heading}\nP01,15:00,{value}", unit=None, ratio=2000) == [
        ("14 15:00", 0.5)
    ]


def test_breathalyser_rejects_ug_per_l_with_thousands_separator():
    with pytest.raises(InputError, match="ambiguous"):
        Breathalyser("ug/l", 2000).parse_g_per_l("1,050")
