"""Erasing a subject: the only change that is ever made to what a study holds."""

import json
import shutil
from contextlib import closing
from pathlib import Path

from telemetry.errors import InputError
from telemetry.files import (
    is_locked,
    remove_abandoned_staging_directories,
    remove_temporary_files,
    sync_directory,
)
from telemetry.study import DATABASE, StudyStore, event_log
from telemetry.study.access import allow_hidden_reads
from telemetry.study.database import BACKUP, Database

ERASED = "(withdrawn)"
OWN_FILE_PATTERNS = (DATABASE, f"{DATABASE}-journal", BACKUP.format("[0-9]"), "laps", "crash.log", ".*.lock")


def find_lap_directories(study: StudyStore, subject: str) -> list[Path]:
    """Includes one that a killed import left for a subject who was never recorded."""
    return [
        directory
        for directory in study.path.glob("laps/*")
        if directory.name.casefold() == subject.casefold()
    ]


def find_foreign_files(study: StudyStore) -> list[Path]:
    """What another program put in the study's directory, such as a sync tool's conflicted copy."""
    subjects = set(study.list_subjects())
    paths = [path for path in study.path.iterdir() if not any(map(path.match, OWN_FILE_PATTERNS))]
    return sorted([*paths, *(path for path in study.path.glob("laps/*") if path.name not in subjects)])


def erase_subject(study: StudyStore, subject: str, entry: event_log.LogEntry) -> None:
    """Delete all data of `subject`. `entry` stays in the study's log, so it must not name them."""
    with study.transaction():  # no lap starts during this, or after the entry
        if any(
            is_locked(path)
            for directory in find_lap_directories(study, subject)
            for path in directory.glob("*.journal")
        ):
            raise InputError(f"{subject} is driving. End that lap, and withdraw them then.")
        if (
            subject in study.list_subjects()
        ):  # logged first, so that an erasure which is interrupted can be finished
            event_log.add_entry(study, subject, event_log.LogEntry(entry.time_s, "withdrawing"))
    for directory in find_lap_directories(study, subject):
        shutil.rmtree(directory)
        sync_directory(directory.parent)
    for output_directory in study.get_setting_history("output"):
        remove_abandoned_staging_directories(Path(output_directory))
    for directory in {
        study.path,
        *(Path(model["path"]).parent for model in study.get_setting_history("model")),
    }:
        remove_temporary_files(directory)
    for partial_backup in study.path.glob(str(Path(BACKUP.format("*")).with_suffix(".part"))):
        partial_backup.unlink()
    for backup in study.path.glob(BACKUP.format("[0-9]")):
        with closing(Database(backup, migrates=False)) as backup_db:
            with backup_db.transaction():
                _erase_rows(backup_db, subject)
            backup_db.execute("VACUUM")
    with study.transaction():
        _erase_rows(study.db, subject)
        event_log.add_entry(study, None, entry)
    with allow_hidden_reads(study):
        study.db.execute("VACUUM")


def _erase_rows(db: Database, subject: str) -> None:
    """The connection's secure_delete zeroes the deleted rows on disk."""
    for row, text in db.execute("SELECT rowid, json FROM settings WHERE name = 'model'"):
        model = json.loads(text)
        model["subjects"] = [ERASED if name == subject else name for name in model["subjects"]]
        db.execute("UPDATE settings SET json = ? WHERE rowid = ?", [json.dumps(model), row])
    db.execute("DELETE FROM subjects WHERE id = ?", [subject])
