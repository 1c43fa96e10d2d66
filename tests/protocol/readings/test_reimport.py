"""Reimporting a corrected sheet, undoing an import, and importing after a system clock change."""

import time
from datetime import UTC, datetime

import pytest

from protocol.readings.sheet_import import import_sheet
from protocol.readings.sheet_parser import ImportOptions
from telemetry.errors import InputError
from telemetry.study import StudyStore, clock
from telemetry.study.readings import read_breath_tests, read_drinks, undo_last_import

SHEET = (
    "subject,time,value\nP01,2026-03-04 14:00,0\nP01,2026-03-04 14:30,drink\nP01,2026-03-04 "
    "15:05,0.5\nP01,2026-03-04 15:35,0.45\n"
)


@pytest.fixture
def import_readings(tmp_path):
    def import_readings(content, *, timezone="UTC", **options):
        (path := tmp_path / "sheet.csv").write_text(content)
        with StudyStore.open_or_create(tmp_path / "study") as study:
            import_sheet(study, path, ImportOptions("g/l", timezone=timezone), **options)
        return read_stored_events(tmp_path)

    return import_readings


def read_stored_events(tmp_path):
    with StudyStore(tmp_path / "study") as study:
        times_s = [(test.time_s, test.g_per_l) for test in read_breath_tests(study, "P01")]
        times_s += [(drink.first_sip_s, "drink") for drink in read_drinks(study, "P01")]
    return [f"{datetime.fromtimestamp(time_s, UTC):%H:%M} {value}" for time_s, value in sorted(times_s)]


EXPECTED = ["14:00 0.0", "14:30 drink", "15:05 0.5", "15:35 0.45"]


@pytest.mark.parametrize(
    "wrong_import",
    [
        {"content": SHEET.replace("15:35", "16:35")},
        {"content": SHEET.replace("14:30", "14:20")},
        {"content": SHEET, "timezone": "Europe/Paris"},
    ],
)
@pytest.mark.parametrize("option", [{"replace": True}, {"reason": "mended"}])
def test_reimport_of_corrected_sheet_replaces_the_original(import_readings, tmp_path, wrong_import, option):
    before = import_readings(**wrong_import)
    with pytest.raises(InputError, match="--replace"):
        import_readings(SHEET)
    assert read_stored_events(tmp_path) == before
    assert import_readings(SHEET, **option) == EXPECTED


def test_import_of_later_readings_keeps_earlier_ones(import_readings):
    import_readings(SHEET)
    assert import_readings("subject,time,value\nP01,2026-03-04 16:35,0.3\n") == [*EXPECTED, "16:35 0.3"]


def test_undo_last_import_reverts_one_import_at_a_time(import_readings, tmp_path):
    import_readings(SHEET)
    import_readings(SHEET.replace("0.45", "0.47").replace("14:30", "14:20"), replace=True)
    for expected_events in (EXPECTED, []):
        with StudyStore(tmp_path / "study") as study:
            undo_last_import(study, "wrong file")
        assert read_stored_events(tmp_path) == expected_events
    with StudyStore(tmp_path / "study") as study, pytest.raises(InputError, match="no import"):
        undo_last_import(study, "again")


def test_import_sheet_rejects_future_reading_despite_reason(import_readings):
    tomorrow = datetime.fromtimestamp(time.time() + 86400, UTC)
    with pytest.raises(InputError, match=r"row 2, time: it is in the future"):
        import_readings(f"subject,time,value\nP01,{tomorrow:%F %H:%M},0\n", reason="sure")


@pytest.mark.parametrize(("setting", "expected_first"), [("later", "13:30 0.0"), ("earlier", "14:00 0.0")])
def test_import_sheet_converts_times_by_clock_setting(
    import_readings, tmp_path, monkeypatch, setting, expected_first
):
    def set_system_clock(wall_time, uptime_h):
        monkeypatch.setattr(
            time, "time", lambda: datetime.fromisoformat(f"2026-03-04 {wall_time}Z").timestamp()
        )
        monkeypatch.setattr(clock, "get_uptime_s", lambda: 3600 * uptime_h)

    set_system_clock("12:30", 1)  # half an hour slow
    with StudyStore.open_or_create(tmp_path / "study") as study:
        study.get_time()
    set_system_clock("17:00", 5)
    with pytest.raises(InputError, match="put forward by 30 min"):
        import_readings(SHEET)
    assert import_readings(SHEET, clock=setting)[0] == expected_first
