import errno
import fcntl
import os
import sqlite3
import stat
import struct
from contextlib import closing
from pathlib import Path

import pytest

from models.report.build import StudyReport
from models.report.elements import ReportTable, Section
from models.report.html_writer import write_report
from protocol.session.study_setup import acquire_console_lock, acquire_game_lock
from telemetry import files
from telemetry.errors import InputError, is_disk_full
from telemetry.exporters.output_directory import create_output_directory
from telemetry.laps.journal import Journal
from telemetry.study import StudyStore, database


@pytest.fixture
def nfs_locks(monkeypatch):
    """An NFS client turns flock into a byte-range lock, for which the kernel checks the descriptor's mode."""

    def lock_byte_range(file, operation):
        lock_type = fcntl.F_WRLCK if operation & fcntl.LOCK_EX else fcntl.F_RDLCK
        command = fcntl.F_OFD_SETLK if operation & fcntl.LOCK_NB else fcntl.F_OFD_SETLKW
        fcntl.fcntl(file, command, struct.pack("hhqqi", lock_type, os.SEEK_SET, 0, 0, 0))

    monkeypatch.setattr(fcntl, "flock", lock_byte_range)


def test_unfinished_lap_is_recovered_under_nfs_locks(nfs_locks, run_cli, run_and_kill, tmp_path):
    arguments = (
        "play",
        "--driver",
        "sim",
        "--headless",
        "--seconds",
        5,
        "--study",
        tmp_path,
        "--subject",
        "S1",
    )
    assert run_and_kill(lambda: run_cli(*arguments), Journal, "_save")
    assert list(tmp_path.glob("laps/S1/*.journal"))
    with StudyStore(tmp_path) as study:
        assert [lap.quality["recovered"] for lap in study.iter_laps()] == [1]


def test_console_game_and_export_lock_under_nfs_locks(nfs_locks, tmp_path):
    with (
        acquire_console_lock(tmp_path),
        acquire_game_lock(tmp_path),
        create_output_directory(tmp_path / "out") as draft,
    ):
        with pytest.raises(InputError, match="already open"), acquire_console_lock(tmp_path):
            pass
        files.remove_abandoned_staging_directories(tmp_path / "out")
        assert draft.exists()


def test_file_that_appears_during_a_write_is_not_overwritten(tmp_path, monkeypatch):
    path = tmp_path / "model.net"
    path.write_text("theirs")
    monkeypatch.setattr(Path, "exists", lambda _: False)  # any check comes too early
    with pytest.raises(InputError, match="overwrites nothing"):
        files.write_atomically(path, b"ours")
    assert [entry.read_text() for entry in tmp_path.iterdir()] == ["theirs"]


def test_write_works_where_there_are_no_hard_links(tmp_path, monkeypatch):
    def refuse_link(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(Path, "hardlink_to", refuse_link)
    files.write_atomically(tmp_path / "lap", b"first")
    with pytest.raises(InputError, match="overwrites nothing"):
        files.write_atomically(tmp_path / "lap", b"second")
    assert [entry.read_text() for entry in tmp_path.iterdir()] == ["first"]


@pytest.mark.parametrize("directory_exists", [False, True])
def test_report_and_export_are_readable_by_their_owner_alone(tmp_path, directory_exists):
    for name in ("report", "export") * directory_exists:
        (tmp_path / name).mkdir(0o755)
    write_report(
        StudyReport("title", "scope", True, [], [Section("Notes", [ReportTable("notes", "", ["a"], [[1]])])]),
        tmp_path / "report",
    )
    with create_output_directory(tmp_path / "export") as draft:
        (draft / "laps.csv").touch()
    private_paths = list(tmp_path.glob("*/*" if directory_exists else "*"))
    assert len(private_paths) >= 2 and not [
        path for path in private_paths if stat.S_IMODE(path.stat().st_mode) & 0o077
    ]


@pytest.mark.parametrize(
    ("cause", "expected_text"),
    [("locked", "Close the other program"), ("read-only", "permissions"), ("full", "Free some space")],
)
def test_database_error_names_its_own_cause(tmp_path, monkeypatch, cause, expected_text):
    monkeypatch.setattr(database, "BUSY_TIMEOUT_S", 0)
    with (
        StudyStore.open_or_create(tmp_path) as study,
        closing(sqlite3.connect(tmp_path / "study.sqlite")) as viewer,
    ):
        if cause == "locked":
            viewer.execute("BEGIN EXCLUSIVE")
        else:
            study.db.execute(
                "PRAGMA query_only = ON" if cause == "read-only" else "PRAGMA max_page_count = 1"
            )
        with pytest.raises(OSError, match=expected_text) as raised:
            study.add_setting("note", "x" * 100_000)
    assert is_disk_full(raised.value) == (cause == "full")
