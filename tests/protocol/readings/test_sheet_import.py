from datetime import UTC, datetime

import openpyxl
import pytest

from protocol.readings.sheet_import import import_sheet
from protocol.readings.sheet_parser import ImportOptions
from telemetry.errors import InputError
from telemetry.study.readings import read_breath_tests, read_drinks

EXPECTED = [("2027-03-04 15:05", 0.5), ("2027-03-04 15:35", 0.45)]
VALID_SHEET = "subject,time,value,unit\nP01,2027-03-04 15:05,0.5,g/l\nP01,2027-03-04 15:35,0.45,g/l\n"


@pytest.fixture
def import_readings(session, tmp_path):
    """Return a function that imports into a study with no breathalyser, where P01 drove on 4 March 2027."""
    session.run_until("sober")
    session.study.db.execute("DELETE FROM readings")
    session.study.db.execute("DELETE FROM settings WHERE name = 'breathalyser'")

    def import_readings(content, reason="", **options):
        path = tmp_path / "readings.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        import_sheet(session.study, path, ImportOptions(**options), reason)
        return [
            (f"{datetime.fromtimestamp(test.time_s, UTC):%Y-%m-%d %H:%M}", round(test.g_per_l, 4))
            for test in read_breath_tests(session.study, "P01")
        ]

    return import_readings


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (VALID_SHEET, {}),
        ("subject,time,Blow 1 (g/l),Blow 2\nP01,15:05,0.49,0.51\nP01,15:35,0.45,\n", {}),
        (VALID_SHEET.encode("utf-16"), {}),
        (VALID_SHEET.replace("0.5", "5E-01").replace("0.45", "4.50e-1 g/l"), {}),
        ('subject,time,value,unit,ratio\nP01,15:05,.25,mg/l,"2,000"\nP01,15:35,.225,mg/l,2000:1\n', {}),
        ("Log\n\nParticipant;Time;BAC (g/l)\np01;04.03.2027 15:35;0,45\n;;\nP01;04.03.2027 15:05;0,5\n", {}),
        ("ID,Date,Time,BAC %\nP01,3/4/2027,3:05 PM,0.05\nP01,3/4/27,3:35:00 pm,.045\nP01,,,\n", {}),
        ("subject,time,value\nP01,04/03/2027 15:05,50\nP01,04/03/2027 15:35,45\n", {"unit": "mg/100 ml"}),
        ("subject;time;value\nP01;15h05;0,25 mg/L\nP01;15.35;0,225 mg/L\n", {"ratio": 2000}),
        ("subject,time,bac_g_l\nP01,4 March 2027 15:05,0.5\nP01,2027-03-04T16:35+01:00,0.45\n", {}),
        (
            "subject,time,BrAC µg/100ml\nP01,16:05,25\nP01,16:35,22.5\n",
            {"ratio": 2000, "timezone": "Europe/Paris"},
        ),
        (VALID_SHEET + "P09,2027-03-04 15:35,0.1,g/l\n", {"unknown_subjects": "skip"}),
    ],
)
def test_import_sheet_parses_common_file_variants(import_readings, content, options):
    assert import_readings(content, **options) == EXPECTED


def test_import_sheet_parses_workbook_dates_and_percentages(import_readings, tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Subject", "Date", "Time", "Reading"])
    for text, g_per_l in EXPECTED:
        moment = datetime.fromisoformat(text)
        workbook.active.append(["P01", moment.date(), moment.time(), g_per_l / 1000])
        workbook.active.cell(workbook.active.max_row, 4).number_format = "0.000%"
    workbook.save(tmp_path / "readings.xlsx")
    assert import_readings((tmp_path / "readings.xlsx").read_bytes()) == EXPECTED


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        (VALID_SHEET.replace(",g/l", ","), "row 2, value: .*never guesses"),
        (VALID_SHEET.replace("0.45,", "0.45 %,"), "row 3, value: .*both % and g/l"),
        (VALID_SHEET.replace("g/l", "mg/l"), "--ratio"),
        (VALID_SHEET.replace("0.45", "4.5"), "row 3: .*decimal point"),
        (VALID_SHEET.replace("15:35,0.45", "15:06,0.6"), "two blows differ"),
        (VALID_SHEET.replace("2027-03-04", "05/06/2027"), "--dates"),
        (VALID_SHEET.replace("15:35", ""), "row 3, time"),
        (VALID_SHEET.replace("2027-03-04 15:35", "46450.649"), "row 3, time: .*Format the column as dates"),
        (VALID_SHEET.replace("15:35", "15:" + "9" * 40), "row 3, time: .*not a time"),
        (VALID_SHEET.replace("0.45,g/l", "refused,"), "row 3, value: 'refused' is not a number"),
        (VALID_SHEET.replace("2027-03-04", "4 March"), "only part of a date"),
        (VALID_SHEET + "P1,2027-03-04 16:00,0.4,g/l\n", "row 4, subject: .*nobody called 'P1'"),
        (VALID_SHEET + "P01,2027-03-04 15:00,drink,\n", "mouth alcohol"),
    ],
)
def test_import_sheet_with_invalid_row_adds_nothing_and_names_the_error(
    import_readings, session, content, expected_message
):
    with pytest.raises(InputError, match=expected_message):
        import_readings(content)
    assert not read_breath_tests(session.study, "P01") and not read_drinks(session.study, "P01")


def test_import_sheet_rejects_empty_subject_even_when_skipping_unknown(import_readings):
    with pytest.raises(InputError, match="row 4, subject: it is empty"):
        import_readings(VALID_SHEET + ",2027-03-04 16:00,0.4,g/l\n", unknown_subjects="skip")


def test_import_sheet_rejects_ambiguous_daylight_saving_time(import_readings):
    with pytest.raises(InputError, match="clocks changed"):
        import_readings("subject,time,value\nP01,2027-10-31 02:30,0.5\n", unit="g/l", timezone="Europe/Paris")


def test_reimport_adds_nothing_and_corrects_changed_value(import_readings, session):
    assert import_readings(VALID_SHEET) == import_readings(VALID_SHEET) == EXPECTED
    with pytest.raises(InputError, match=r"The study has 0\.45"):
        import_readings(VALID_SHEET.replace("0.45", "0.47"))
    assert import_readings(VALID_SHEET.replace("0.45", "0.47"), reason="misread")[1][1] == 0.47
    assert session.study.db.execute("SELECT count(*) FROM readings") == [(3,)]


def test_import_sheet_converts_sips_to_drinks(import_readings, session):
    import_readings(VALID_SHEET + "P01,2027-03-04 14:30,First sip,\nP01,2027-03-04 14:40,Last sip,\n")
    ((first_s, last_s, *_),) = read_drinks(session.study, "P01")
    assert last_s - first_s == 600
