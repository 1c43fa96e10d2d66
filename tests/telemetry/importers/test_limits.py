"""Files that exceed a documented limit are rejected quickly and with little memory."""

import io
import resource
import time
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pytest

from protocol.catalog import load_protocol
from telemetry.errors import InputError
from telemetry.importers.columns import ColumnMap
from telemetry.importers.log_reader import read_log
from telemetry.importers.recording import ImportDiagnostics, RecordingSpec
from telemetry.importers.stk import read_stk
from telemetry.importers.udacity import read_udacity
from telemetry.tabular.spreadsheet import read_sheet
from tracks.catalog import load_track
from tracks.errors import DefinitionError

MAX_EXTRA_BYTES = 500_000_000
MAX_CPU_S = 5
SHEET = "xl/worksheets/sheet1.xml"
END = "</sheetData>"
READERS = {
    "track": lambda path: load_track(str(path)),
    "protocol": lambda path: load_protocol(str(path)),
    "table": lambda path: read_sheet(path, ["a"]),
    "series": lambda path: read_log(ColumnMap(rate_hz=1, contact={"column": "a"}), path),
    "udacity": lambda path: list(read_udacity(RecordingSpec(path, "P01"), ImportDiagnostics(path, print))),
    "stk": lambda path: list(read_stk(RecordingSpec(path, "P01"), ImportDiagnostics(path, print))),
}


def read_expecting_error(reader, path):
    limits, started_s = resource.getrlimit(resource.RLIMIT_AS), time.process_time()
    used_bytes = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used_bytes + MAX_EXTRA_BYTES, limits[1]))
    try:
        with pytest.raises((InputError, DefinitionError)) as error_info:
            READERS[reader](path)
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)
    assert time.process_time() - started_s < MAX_CPU_S
    return str(error_info.value)


def make_workbook(old, new, prologue="", encoding="utf-8"):
    book, plain, edited = openpyxl.Workbook(), io.BytesIO(), io.BytesIO()
    book.active.append(["a"])
    book.active.append([12345])
    book.save(plain)
    with zipfile.ZipFile(plain) as parts, zipfile.ZipFile(edited, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in parts.namelist():
            text = parts.read(name).decode()
            archive.writestr(
                name, (prologue + text.replace(old, new)).encode(encoding) if name == SHEET else text
            )
    return edited.getvalue()


def make_coiled_track():
    angle_rad = np.arange(1992) * np.pi / 6
    points_m = (25 * np.c_[np.sin(angle_rad), np.cos(angle_rad), 0 * angle_rad]).round(2)
    return f'name = "coil"\nwidth_m = 30\npoints_m = {points_m.tolist()}'


def make_many_track_protocol():
    steps = (f'{{ name = "{n}", do = "drive", tracks = ["generated-{n}"] }}' for n in range(900))
    return f'name = "many"\nsteps = [{", ".join(steps)}]'


def make_sparse_workbook():
    return make_workbook(END, "".join(f'<row r="{n}"><c r="XFD{n}"/></row>' for n in range(3, 3000)) + END)


CASES = {
    "nested arrays": ("track", lambda: "a = " + "[" * 400_000, "limit of 32 levels"),
    "nested tables": ("protocol", lambda: "a = " + "{a=" * 300_000, "limit of 32 levels"),
    "dotted key": ("track", lambda: "a." * 400_000 + "a = 1", "limit of 32 levels"),
    "quoted heading": ("protocol", lambda: "[" + '"a" . ' * 100_000 + "a]", "limit of 32 levels"),
    "long number": ("track", lambda: "lanes = 0x" + "f" * 900_000, "limit of 1,000 digits"),
    "many points": ("track", lambda: f'name = "a"\npoints_m = [{"[0,0,0]," * 5000}]', "at most 2000"),
    "coiled road": ("track", make_coiled_track, "runs into"),
    "many tracks": ("protocol", make_many_track_protocol, "limit of 50 tracks"),
    "many rows": ("table", lambda: "a\n" + "1\n" * 300_000, "limit of 200,000 rows"),
    "many columns": ("table", lambda: "a" + ",b" * 1_000_000, "limit of 5,000 columns"),
    "zip bomb": ("table", lambda: make_workbook(END, f"<row>{'<c/>' * 5_000_000}</row>{END}"), "unpacks to"),
    "far row": ("table", lambda: make_workbook('<row r="2"', '<row r="9999999999"'), "1,048,576 rows"),
    "far cells": ("series", make_sparse_workbook, "5,000,000 cells"),
    "long recording": ("series", lambda: "a\n" + "1\n" * 10_000_001, "limit of 10,000,000 rows"),
    "long log": ("udacity", lambda: "11\n" * 10_000_000, "limit of 1,000,000 rows"),
    "long replay": ("stk", lambda: "version: 4\nsize: 9\n" + "11\n" * 10_000_000, "limit of 200,000 rows"),
}


@pytest.mark.parametrize("case", CASES)
def test_reader_rejects_file_over_limit(tmp_path, case):
    reader, make_content, expected_message = CASES[case]
    content = make_content()
    (tmp_path / "file").write_bytes(content if isinstance(content, bytes) else content.encode())
    assert expected_message in read_expecting_error(reader, tmp_path / "file")


@pytest.mark.parametrize("reader", READERS)
def test_reader_rejects_huge_file_without_reading_it(tmp_path, reader):
    with (tmp_path / "file").open("wb") as file:
        file.write(b"a\n1\n")
        file.truncate(20_000_000_000)
    assert "the limit" in read_expecting_error(reader, tmp_path / "file")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("definition", ['"7"', 'SYSTEM "{}"'], ids=["inner", "outer"])
def test_read_sheet_rejects_xml_entities(tmp_path, definition, encoding):
    (tmp_path / "outer").write_text("7")
    prologue = f"<!DOCTYPE worksheet [<!ENTITY e {definition.format((tmp_path / 'outer').as_uri())}>]>"
    (tmp_path / "file").write_bytes(make_workbook("12345", "&e;", prologue, encoding))
    assert "declares XML entities" in read_expecting_error("table", tmp_path / "file")
