from datetime import datetime

import openpyxl
import pytest

from telemetry.errors import InputError
from telemetry.tabular.spreadsheet import read_sheet

CLEAN_CSV = "subject,value,note\nP01,0.25,café\nP02,1.5,\n"


def read_content(tmp_path, content, **options):
    path = tmp_path / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_sheet(path, ["subject", "value"], **options)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN_CSV,
        CLEAN_CSV.encode("utf-8-sig"),
        CLEAN_CSV.encode("cp1252"),
        CLEAN_CSV.replace(",", "\t").encode("utf-16"),
        CLEAN_CSV.replace("\n", "\r"),
        "sep=;\r\n" + CLEAN_CSV.replace(",", ";").replace(".", ","),
        "Readings, day one\n\n" + CLEAN_CSV + ",,\n  \n",
        ' SUBJECT , Value,Note\nP01, "0,25", café\n\nP02, 1.5e0\n',
    ],
)
def test_read_sheet_is_independent_of_encoding_and_dialect(tmp_path, content):
    rows = read_content(tmp_path, content).rows
    assert [(row["subject"], row.get_number("value"), row["note"]) for row in rows] == [
        ("P01", 0.25, "café"),
        ("P02", 1.5, ""),
    ]


@pytest.mark.parametrize("note", ["粳疗脆冲", "81 ℃, №", "👨\u200d🎨", "Моме", "µ"])
def test_read_sheet_always_detects_utf8(tmp_path, note):
    assert read_content(tmp_path, f'subject,value,note\nP01,1,"{note}"').rows[0]["note"] == note


def test_read_sheet_resolves_column_alias(tmp_path):
    sheet = read_content(tmp_path, "Participant ID,value\nP01,1", aliases={"subject": ["participant id"]})
    assert sheet.rows[0]["subject"] == "P01"
    assert sheet.titles["subject"] == "Participant ID"


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ("", "is empty"),
        ("subject,value\n", "no rows"),
        ("subject;amount\nP01;1", "no column called 'value'. Row 1 has 'subject', 'amount'"),
        ("subject,value,Value\nP01,1,2", "two columns are called value"),
        ("subject,value,note\nP01,0,25,\n", "row 2: 4 cells under 3 headings"),
        ("title\n\nsubject,value\nP01,about 3", "row 4, value: 'about 3' is not a number"),
        (b"\xd0\xcf\x11\xe0 an old workbook", "Save it as .xlsx or CSV"),
    ],
)
def test_read_sheet_invalid_table_error_names_cause(tmp_path, content, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_content(tmp_path, content).rows[0].get_number("value")


def test_read_sheet_workbook_gives_displayed_cell_text(tmp_path):
    workbook = openpyxl.Workbook()
    sheet = workbook.create_sheet("Readings")
    for row in (["Day one"], [], ["Subject", "Value", "Time"], ["P01", 0.0005, datetime(2024, 3, 5, 10, 20)]):
        sheet.append(row)
    sheet["B4"].number_format = "0.00%"
    workbook.save(tmp_path / "table.xlsx")
    (row,) = read_sheet(tmp_path / "table.xlsx", ["subject", "value"]).rows
    assert (row.row_number, row["value"], row["time"]) == (4, "0.05%", "2024-03-05T10:20:00")

    workbook.copy_worksheet(sheet)
    workbook.save(tmp_path / "table.xlsx")
    with pytest.raises(InputError, match="on two worksheets"):
        read_sheet(tmp_path / "table.xlsx", ["subject", "value"])
