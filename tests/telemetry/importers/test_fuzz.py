"""Fuzz every reader of user-supplied files. Set FUZZ_ROUNDS=5000 for a longer run."""

import io
import os
import random
import re
import time
import zipfile
from collections import Counter
from datetime import datetime

import openpyxl
import pytest

from protocol.catalog import BUILT_IN_PROTOCOLS, load_protocol
from protocol.readings.sheet_import import import_sheet
from protocol.readings.sheet_parser import ImportOptions
from telemetry.errors import InputError
from telemetry.importers.columns import ColumnMap
from telemetry.importers.recording import ImportDiagnostics, RecordingSpec
from telemetry.importers.run_list import read_run_list
from telemetry.importers.stk import read_stk
from telemetry.importers.time_series import read_time_series
from telemetry.importers.udacity import read_udacity
from telemetry.laps.lapfile import read_lap, serialize_lap
from telemetry.measures import Thresholds
from telemetry.study import StudyStore
from tracks.catalog import BUILT_IN_TRACKS, load_track
from tracks.errors import DefinitionError
from tracks.toml_loader import parse_toml, read_source

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "60"))
MAX_CPU_S = 3
NUMBER, WORD = re.compile(rb"\d+(?:\.\d+)?"), re.compile(rb"[A-Za-z]+")
EDGE_NUMBERS = [*b"0 -1 1 24 60 0001 9999 0.001 1e18 1e308 -1e308 1e-320 1e999 nan inf".split(), b"9" * 30]
EDGE_STRINGS = "true [] {} 0x10 1,250 2.5E-01 ½ ٣ µ +99:00 CET 2027-02-30 0001-01-01 9999-12-31 23:59:60"
EDGE_CHARACTERS = "\"',;|:=./\\#%<& \t\n\r\0\x1b\ufeff"
EDGE_TOKENS = [word.encode() for word in (*EDGE_STRINGS.split(), *EDGE_CHARACTERS, "", "9" * 5000, "x" * 300)]

COLUMNS = """time = { column = "t", unit = "s" }
steering = { column = "wheel", unit = "fraction", full_lock_deg = 450, positive = "left" }
lane_offset = { column = "lane", unit = "cm", centre = 180 }
missing = [-999]
simulator = "rig"
lane_width_m = 3.6
vehicle_width_m = 1.8
"""
SERIES = "t,wheel,lane\n" + "".join(f"{n / 10},{n % 5 / 10},{170 + n}\n" for n in range(12))
TIMESTAMPED_SERIES = "t;wheel;lane\n" + "".join(
    f"2027-03-14 15:05:{n:02},5;0,{n};{170 + n}\n" for n in range(12)
)
POSITIONAL_COLUMNS = """time = { column = 1, unit = "s" }
lane_offset = { column = 2, unit = "ft" }
where = { 3 = "own" }
split_on = 4
"""
BLOCKS = (
    "Block #1\n" + "".join(f"  {n / 10}  {n % 7}.5  own  {n // 6}\n" for n in range(12)) + "Totals\n 1 2\n"
)
RUNS = (
    "file,subject,track,role,bac,tired,visit,started\nseries.csv,P01,ring,test,0.5,yes,2,2025-03-14 15:05\n"
)
READINGS = (
    "subject,date,time,value,unit,ratio\nP01,2025-03-14,14:05,0,g/l,\nP01,14/03/2025,14:30,drink,,\n"
    "P02,14 March 2025,3:05 PM,0.25,mg/l,2100\nP02,,2025-03-14T15:35+01:00,0.05 %,,\n"
)
LOG = "center,left,right,steering,throttle,brake,speed\n" + "".join(
    f"IMG/center_2027_03_14_15_05_00_{n:02}0.jpg,l.jpg,r.jpg,0.{n},1,0,30.1\n" for n in range(0, 70, 7)
)
REPLAY = "version: 4\nreverse: 0\ntrack: ring\nlaps: 2\nmin_time: 1.0\nsize: 12\n" + "".join(
    f"{n / 10} {2 * n} 0 0 0 0 0 1 20 0.5 {'0 ' * 10}{2 * n} 0 0 0 0 0\n" for n in range(12)
)


def ignore_warning(_):
    pass


def assert_round_trip(recordings, directory):
    """Assert that every accepted recording survives a round trip through a lap file."""
    for recording in recordings:
        (directory / "lap.xml").write_bytes(serialize_lap(recording.as_lap(1), Thresholds()))
        assert len(read_lap(directory / "lap.xml").time_s) == len(recording.samples["steering_deg"])


def load_series(path, columns=COLUMNS, run=None):
    mapping = parse_toml(ColumnMap, columns, "columns")
    assert_round_trip(
        read_time_series(run or RecordingSpec(path, "P01"), mapping, ImportDiagnostics(path, ignore_warning)),
        path.parent,
    )


def load_run_list(path):
    for run in read_run_list(path):
        load_series(run.path, run=run)


def load_readings(path):
    with StudyStore.open_or_create(path.parent / "study") as study:
        study.db.execute("BEGIN")  # rolled back as the study closes
        import_sheet(study, path, ImportOptions())


def make_reader(read):
    return lambda path: assert_round_trip(
        read(RecordingSpec(path, "P01"), ImportDiagnostics(path, ignore_warning)), path.parent
    )


def make_workbook():
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.active.append(["subject", "time", "value", "unit"])
    book.active.append(["P01", datetime(2025, 3, 14, 15, 5), 0.5, "g/l"])
    book.save(content)
    return content.getvalue()


READERS = {
    "track": (
        BUILT_IN_TRACKS["probe"].read_text().replace("probe", "mine"),
        lambda path: load_track(str(path)),
    ),
    "protocol": (BUILT_IN_PROTOCOLS["paper"].read_text(), lambda path: load_protocol(str(path))),
    "columns": (COLUMNS, lambda path: load_series(path.with_name("series.csv"), read_source(path))),
    "run list": (RUNS, load_run_list),
    "readings": (READINGS, load_readings),
    "wide readings": ("subject,minute_zero,BAC_0 (%),BAC_30\nP01,2025-03-14 14:00,0,0.03\n", load_readings),
    "workbook": (make_workbook(), load_readings),
    "series": (SERIES, load_series),
    "clocked series": (TIMESTAMPED_SERIES, lambda path: load_series(path, COLUMNS.replace('"s"', '"clock"'))),
    "placed series": (BLOCKS, lambda path: load_series(path, POSITIONAL_COLUMNS)),
    "udacity": (LOG, make_reader(read_udacity)),
    "stk": (REPLAY, make_reader(read_stk)),
}


def mutate_bytes(content, rng):
    start = rng.randrange(len(content) + 1)
    mutations = [
        content[:start] + rng.choice(EDGE_TOKENS) + content[start:],
        content[:start] + rng.randbytes(1) + content[start + 1 :],
        content[:start] + content[start + rng.randrange(40) :],
        content[:start],
    ]
    for pattern, replacements in ((NUMBER, EDGE_NUMBERS), (NUMBER, EDGE_TOKENS), (WORD, EDGE_TOKENS)):
        if tokens := list(pattern.finditer(content)):
            token = rng.choice(tokens)
            mutations += [content[: token.start()] + rng.choice(replacements) + content[token.end() :]] * 2
            mutations.append(content.replace(token[0], rng.choice(replacements), 20))
    lines = content.split(b"\n")
    lines.insert(rng.randrange(len(lines)), rng.choice(lines))
    return rng.choice([*mutations, b"\n".join(lines)])


def mutate_archive_member(content, rng):
    original, result = zipfile.ZipFile(io.BytesIO(content)), io.BytesIO()
    member_name = rng.choice([*original.namelist(), *["xl/worksheets/sheet1.xml"] * 8])
    with zipfile.ZipFile(result, "w") as archive:
        for name in original.namelist():
            archive.writestr(
                name, mutate_bytes(original.read(name), rng) if name == member_name else original.read(name)
            )
    return result.getvalue()


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
@pytest.mark.parametrize("kind", READERS)
def test_reader_accepts_corrupt_file_or_raises_input_error(tmp_path, kind):
    (sample, read), path, outcomes = READERS[kind], tmp_path / "file", Counter()
    sample = sample if isinstance(sample, bytes) else sample.encode()
    (tmp_path / "series.csv").write_text(SERIES)
    path.write_bytes(sample)
    read(path)
    for seed in range(ROUNDS):
        rng = random.Random(seed)
        content = mutate_archive_member(sample, rng) if kind == "workbook" else mutate_bytes(sample, rng)
        path.write_bytes(mutate_bytes(content, rng) if seed % 3 == 0 else content)
        started_s = time.process_time()
        try:
            read(path)
            outcomes["read"] += 1
        except InputError, DefinitionError:
            outcomes["refused"] += 1
        except Exception as error:
            outcomes[f"{error!r:.100}"] = seed
        assert time.process_time() - started_s < MAX_CPU_S, seed
    assert outcomes.keys() == {"read", "refused"}, dict(outcomes)
