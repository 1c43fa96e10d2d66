import os
import signal
import sqlite3
import sys
from contextlib import closing
from itertools import count

import pytest

from protocol.session.withdrawal import withdraw_participant
from telemetry.study import StudyStore
from telemetry.study.labelled_laps import read_labelled_laps

EFFECTS = {"execute", "__exit__", "write", "fsync", "replace", "unlink", "truncate", "serialize"}


@pytest.fixture
def format_1_study(extract_archive):
    return extract_archive("format-1", "study")


def read_rows(path):
    with closing(sqlite3.connect(path)) as db:
        return list(db.iterdump())


def test_migration_adds_visits_after_a_backup(format_1_study):
    before = read_rows(format_1_study / "study.sqlite")
    with StudyStore(format_1_study) as study:
        laps = [labelled for labelled in read_labelled_laps(study) if labelled.lap.info.subject == "sim01"]
    assert read_rows(format_1_study / "study-format-1.sqlite") == before
    assert {(labelled.visit, labelled.treatment) for labelled in laps} == {(1, "alcohol")} and all(
        labelled.step for labelled in laps
    )


def test_withdrawal_erases_from_the_migration_backup(format_1_study):
    with StudyStore(format_1_study) as study:
        withdraw_participant(study, "sim02", 0)
    assert not any(b"sim02" in path.read_bytes() for path in format_1_study.rglob("*") if path.is_file())
    assert any("sim01" in row for row in read_rows(format_1_study / "study-format-1.sqlite"))


def test_migration_killed_at_any_point_loses_no_row(format_1_study):
    def kill_after(effects):
        def watch(_frame, event, function):
            if event.startswith("c_") and function.__name__ in EFFECTS and next(seen) == effects:
                os.kill(os.getpid(), signal.SIGKILL)

        seen = count()
        sys.setprofile(watch)

    stored = (format_1_study / "study.sqlite").read_bytes()
    StudyStore(format_1_study).db.close()
    migrated = read_rows(format_1_study / "study.sqlite")
    for point in count():
        (format_1_study / "study.sqlite").write_bytes(stored)
        (format_1_study / "study-format-1.sqlite").unlink()
        if not (child := os.fork()):
            kill_after(point)
            StudyStore(format_1_study)
            os._exit(0)
        was_killed = os.waitpid(child, 0)[1]
        StudyStore(format_1_study).db.close()
        assert read_rows(format_1_study / "study.sqlite") == migrated
        assert sorted(path.name for path in format_1_study.iterdir()) == [
            "laps",
            "study-format-1.sqlite",
            "study.sqlite",
        ]
        if not was_killed:
            break
    assert point > 30
