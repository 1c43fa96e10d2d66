"""An open study: its settings, its subjects and their lap files."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

from telemetry.errors import InputError
from telemetry.files import PRIVATE_DIRECTORY_MODE, lock_file, write_atomically
from telemetry.laps.journal import Journal, get_reserved_path, read_abandoned, remove_journal
from telemetry.laps.lap import Lap, LapInfo, format_lap_name
from telemetry.laps.lapfile import read_lap_header, serialize_lap
from telemetry.measures import Thresholds
from telemetry.status_output import print_status, track_progress
from telemetry.study.checksums import compute_checksum, read_verified_lap, read_verified_laps
from telemetry.study.clock import StudyClock, get_local_zone_name
from telemetry.study.database import BlindedError, Database, Grant, create_empty_database
from telemetry.study.staged_imports import find_staged_files, publish_staged_files
from telemetry.tabular.dates import get_time_zone

DATABASE = "study.sqlite"
SYNTHETIC_DRIVERS = ("simulated", "clone")
SUBJECT_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,31}")


class LapFile(NamedTuple):
    subject: str
    number: int
    sha256: str
    imported_from: str | None


class StudyStore:
    """For one thread. Any number may be open at once. Opening one recovers the laps of dead programs.

    Without a `grant`, a study with a blinded protocol returns no treatment, dose, reading, answer or label.
    """

    def __init__(self, path: Path, *, recover: bool = True, grant: Grant | None = None) -> None:
        if not (path / DATABASE).is_file():
            raise InputError(
                f"There is no study at {path}: it has no {DATABASE}. "
                "Start one with racer session, play, import or simulate."
            )
        self.path, self.db = path, Database(path / DATABASE)
        self.transaction = self.db.transaction
        self._recorded_for: set[str] = set()
        self.grant = grant
        self.update_blinding()
        if recover and self.db.is_read_only:
            for journal in self.path.glob("laps/*/*.journal"):
                print_status(
                    f"{journal} holds an unfinished lap, which is left out since the study is read-only."
                )
        elif recover:
            if any(
                find_staged_files(path, self._iter_imported_paths()).values()
            ):  # waits for no running import
                self.finish_imports()
            for recovered in self.recover_laps():
                print_status(f"Recovered {recovered}, which was under way when racer was stopped.")

    @classmethod
    def open_or_create(cls, path: Path) -> Self:
        if not (path / DATABASE).exists():
            _create_study(path)
        return cls(path)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.db.close()

    @property
    def is_blinded(self) -> bool:
        return self.db.is_blinded

    def update_blinding(self) -> None:
        """A protocol that does not record `is_blinded` counts as blinded, unless it was simulated."""
        query = "SELECT max(coalesce(json_extract(json, ?), 1)) FROM settings WHERE name = 'protocol'"
        simulated = self.get_setting("simulated")
        is_exempt = self.grant or (simulated and not simulated.get("dry_run"))
        self.db.set_blinded(not is_exempt and bool(self.db.fetch_value(query, ["$.is_blinded"])))

    def _require_readable(self, setting_name: str) -> None:
        if setting_name == "allocation_seed" and self.is_blinded:
            raise BlindedError(self.path)

    def get_setting(self, name: str, default: Any = None) -> Any:
        self._require_readable(name)
        text = self.db.fetch_value(
            "SELECT json FROM settings WHERE name = ? ORDER BY rowid DESC LIMIT 1", [name]
        )
        return default if text is None else json.loads(text)

    def get_setting_history(self, name: str) -> list[Any]:
        """Every value that a setting has had, oldest first."""
        self._require_readable(name)
        rows = self.db.execute("SELECT json FROM settings WHERE name = ? ORDER BY rowid", [name])
        return [json.loads(text) for (text,) in rows]

    def count_setting_values(self, name: str) -> int:
        return int(self.db.fetch_value("SELECT count(*) FROM settings WHERE name = ?", [name]))

    def add_setting(self, name: str, value: Any) -> None:
        self.db.insert("settings", [(name, json.dumps(value))])
        if name in ("protocol", "simulated"):
            self.update_blinding()

    def measure_record(self) -> tuple[int, int]:
        """A value that never decreases, unless the database is replaced by an older copy."""
        erasure_count = self.db.fetch_value("SELECT count(*) FROM log WHERE kind = 'withdrawn'")
        with self.db.suspend_blinding():
            tables = ("settings", "log", "readings", "drinks")
            return erasure_count, sum(
                self.db.fetch_value(f"SELECT count(*) FROM {table}") for table in tables
            )

    def record_model(self, path: Path, subjects: Iterable[str]) -> None:
        """Record the model's path and `subjects`, so that a withdrawal can list it."""
        if self.db.is_read_only:
            print_status(f"{self.path} is read-only, so a withdrawal from it will not name {path}.")
            return
        with self.transaction():
            self.require_present(subjects := list(subjects))
            self.add_setting("model", {"path": str(path.resolve()), "subjects": subjects})

    def record_output(self, directory: Path) -> None:
        """Record an output directory, so that a withdrawal can delete what a killed export left in it."""
        if not self.db.is_read_only and str(directory.resolve()) not in self.get_setting_history("output"):
            self.add_setting("output", str(directory.resolve()))

    def require_present(self, subjects: Iterable[str]) -> None:
        """Raise InputError if any of `subjects` has been withdrawn. The message must not name them."""
        withdrawing_rows = self.db.execute("SELECT subject FROM log WHERE kind = 'withdrawing'")
        if set(subjects) - (set(self.list_subjects()) - {subject for (subject,) in withdrawing_rows}):
            raise InputError(f"Someone was withdrawn from {self.path} while this ran, so nothing was saved.")

    @cached_property
    def thresholds(self) -> Thresholds:
        return Thresholds(**self.get_setting("thresholds", {}))

    def get_time(self) -> datetime:
        """The study's time, which changes to the wall clock or time zone do not affect."""
        return (
            datetime.now(UTC)
            if self.db.is_read_only
            else datetime.fromtimestamp(self.clock.get_time_s(), UTC)
        )

    @cached_property
    def clock(self) -> StudyClock:
        if not self.get_setting_history("timezone"):  # the one in which the lab writes times down
            self.add_setting("timezone", get_local_zone_name())
        return StudyClock(self.db)

    def to_local_date(self, time_s: float) -> date:
        """The date of `time_s` in the lab's time zone."""
        return datetime.fromtimestamp(time_s, get_time_zone(self.get_setting("timezone", "UTC"))).date()

    def list_subjects(self) -> list[str]:
        return [subject for (subject,) in self.db.execute("SELECT id FROM subjects ORDER BY rowid")]

    def resolve_subject(self, text: str) -> str:
        """The stored spelling of the subject ID `text`, which may differ in case."""
        if stored_name := self.db.fetch_value("SELECT id FROM subjects WHERE id = ?", [text]):
            return str(stored_name)
        subject_list = ", ".join(self.list_subjects()) or "nobody"
        raise InputError(f"{self.path} has no subject {text!r:.40}. It has {subject_list:.300}.")

    def add_subject(self, subject: str) -> None:
        """Does nothing for a subject who is already there."""
        if not SUBJECT_ID.fullmatch(subject):
            raise InputError(
                f"{subject!r} cannot be a subject ID. Use a pseudonym such as P01: "
                "up to 32 letters, digits, - and _, starting with a letter or digit."
            )
        self.db.execute("INSERT OR IGNORE INTO subjects (id) VALUES (?)", [subject])
        if (stored_name := self.resolve_subject(subject)) != subject:
            raise InputError(
                f"The study already has {stored_name}. If {subject} is the same person, type {stored_name}."
            )

    def require_matching_driver(self, subject: str, driver: str) -> None:
        """Raise InputError if a lap by this kind of `driver` would mix people's data with synthetic data."""
        is_synthetic, is_real_study = driver in SYNTHETIC_DRIVERS, not self.get_setting("simulated")
        if is_synthetic and is_real_study and self.count_setting_values("protocol"):
            raise InputError(
                f"{self.path} is a study of real people, so it takes no {driver} lap. Choose another --study."
            )
        with self.db.suspend_blinding():
            has_readings = bool(
                self.db.fetch_value("SELECT 1 FROM readings WHERE subject = ? LIMIT 1", [subject])
            )
        first_number = self.db.fetch_value("SELECT min(number) FROM lap_files WHERE subject = ?", [subject])
        if first_driver := first_number and read_lap_header(self.get_lap_path(subject, first_number)).get(
            "driver"
        ):
            is_real_subject = first_driver not in SYNTHETIC_DRIVERS
        elif has_readings:
            is_real_subject = is_real_study
        else:
            return
        if is_synthetic == is_real_subject:
            raise InputError(
                f"{subject} in {self.path} is {'a real person' if is_real_subject else 'not a real person'}, "
                f"so a lap with driver={driver!r} cannot be theirs. Choose another subject or study."
            )

    def reserve_lap(self, subject: str, labels: Mapping[str, float] | None = None) -> int:
        """Take the subject's next lap number. Labels go in now, so that a recovered lap has them."""
        with self.transaction():
            if subject in self._recorded_for:  # or the next lap of a play session would re-create them
                self.require_present([subject])
            self.add_subject(subject)
            number = self.get_last_lap_number(subject) + 1
            while self.get_lap_path(subject, number).exists():
                number += 1
            self.db.insert("laps", [(subject, number)])
            self.label_lap(subject, number, labels or {})
        return number

    def get_last_lap_number(self, subject: str) -> int:
        return self.db.fetch_value("SELECT max(number) FROM laps WHERE subject = ?", [subject]) or 0

    def label_lap(self, subject: str, number: int, labels: Mapping[str, float]) -> bool:
        """Store `labels`, and return whether any was new or changed."""
        query = "SELECT name, value FROM labels WHERE subject = ? AND number = ? ORDER BY rowid"
        with self.db.suspend_blinding():
            stored_labels = dict(self.db.execute(query, [subject, number]))
        changed = [
            (subject, number, name, value)
            for name, value in labels.items()
            if stored_labels.get(name) != value
        ]
        self.db.insert("labels", changed)
        return bool(changed)

    def exclude_lap(self, subject: str, number: int, reason: str) -> None:
        self.db.insert("laps_set_aside", [(subject, number, reason)])

    def read_excluded_laps(self) -> dict[tuple[str, int], str]:
        """The reason for each exclusion, by subject and lap number."""
        return {
            (subject, number): reason
            for subject, number, reason in self.db.execute("SELECT * FROM laps_set_aside")
        }

    def get_lap_path(self, subject: str, number: int) -> Path:
        return self.path / "laps" / subject / f"{format_lap_name(subject, number)}.xml"

    def save_lap(self, lap: Lap, temporary_path: Path | None = None) -> Path:
        """Write a lap whose number has been reserved."""
        path = self.get_lap_path(lap.info.subject, lap.info.number)
        content = serialize_lap(lap, self.thresholds)
        write_atomically(path, content, temporary_path=temporary_path)
        self.record_lap_file(lap.info.subject, lap.info.number, content)
        return path

    def record_lap_file(
        self, subject: str, number: int, content: bytes, imported_from: str | None = None
    ) -> None:
        row = [subject, number, compute_checksum(content), imported_from]
        self.db.execute("INSERT OR IGNORE INTO lap_files VALUES (?, ?, ?, ?)", row)

    def list_lap_records(self) -> list[LapFile]:
        return [LapFile(*row) for row in self.db.execute("SELECT * FROM lap_files")]

    def start_journal(self, info: LapInfo, minutes: float | None = None) -> Journal:
        def save(lap: Lap, temporary_path: Path) -> Path:
            with StudyStore(self.path, recover=False) as thread_store:  # the journal has a thread of its own
                return thread_store.save_lap(lap, temporary_path)

        with self.transaction():  # keeps recovery away until the journal is locked
            self.require_present([info.subject])
            self.require_matching_driver(info.subject, info.driver)
            self._recorded_for.add(info.subject)
            return Journal(self.get_lap_path(info.subject, info.number), info, save, minutes)

    def recover_laps(self) -> list[Path]:
        """Convert the journals of dead processes into lap files, and return their paths."""
        recovered = []
        for journal in sorted(self.path.glob("laps/*/*.journal")):
            with suppress(BlockingIOError, FileNotFoundError), journal.open("r+b") as file:
                with self.transaction():
                    lap, path = read_abandoned(file), journal.with_suffix(".xml")
                    if lap and path.exists():
                        self.record_lap_file(lap.info.subject, lap.info.number, path.read_bytes())
                    elif lap:
                        recovered.append(self.save_lap(lap, get_reserved_path(journal)))
                remove_journal(journal)
        return recovered

    def finish_imports(self) -> None:
        """Publish the staged laps that are recorded, and delete the rest."""
        with self.transaction():  # an import that is still staging files holds this
            publish_staged_files(find_staged_files(self.path, self._iter_imported_paths()))

    def _iter_imported_paths(self) -> Iterator[Path]:
        yield from (
            self.get_lap_path(file.subject, file.number)
            for file in self.list_lap_records()
            if file.imported_from
        )

    def require_laps(self) -> None:
        if not self.list_lap_paths():
            raise InputError(
                f"{self.path} has no laps yet. Add some with racer session, play, import or simulate."
            )

    def find_lap_files(self, subject: str = "*") -> list[Path]:
        """Every lap file on disk, recorded or not, sorted by subject and then lap number."""
        paths = self.path.glob(f"laps/{subject}/[!.]*.xml")
        return sorted(paths, key=lambda path: (path.parent.name, len(path.name), path.name))

    def read_checksums(self, subject: str = "*") -> dict[Path, str]:
        """The checksum of each recorded lap that is on disk, sorted by subject and then lap number."""
        rows = self.db.execute(
            "SELECT subject, number, sha256 FROM lap_files WHERE subject GLOB ?", [subject]
        )
        recorded = {self.get_lap_path(owner, number): sha256 for owner, number, sha256 in rows}
        return {path: recorded[path] for path in self.find_lap_files(subject) if path in recorded}

    def list_lap_paths(self, subject: str = "*") -> list[Path]:
        return list(self.read_checksums(subject))

    def get_checksum(self, path: Path) -> str | None:
        """None for a file that this study did not record."""
        subject, digits = path.parent.name, path.stem.rpartition("-")[2]
        query = "SELECT number, sha256 FROM lap_files WHERE subject = ? AND number = ?"
        rows = self.db.execute(query, [subject, digits])
        return next((sha256 for number, sha256 in rows if self.get_lap_path(subject, number) == path), None)

    def read_lap(self, path: Path) -> Lap:
        """Read a recorded lap, or raise InputError if it has been altered."""
        return read_verified_lap(path, self.get_checksum(path) or "")

    def iter_laps(self, subject: str = "*") -> Iterator[Lap]:
        """Yield laps one at a time, so that a large study is never all in memory."""
        checksums = self.read_checksums(subject)
        for unrecorded_path in sorted(set(self.find_lap_files(subject)) - set(checksums)):
            print_status(f"{unrecorded_path} is left out, since this study did not record it.")
        futures: Iterable[Future[Lap]] = read_verified_laps(checksums)
        if subject == "*":  # whoever goes a subject at a time shows their own progress
            futures = track_progress(futures, "Reading laps", len(checksums))
        for future in futures:
            try:
                yield future.result()
            except InputError as error:
                raise InputError(
                    f"{error}\nRestore it from a backup, or move it out of the study."
                ) from error


def _create_study(path: Path) -> None:
    """Two programs may start the same study at once."""
    names = {entry.name for entry in path.glob("*") if not entry.name.startswith(".")}
    if path.is_file() or (names and not (path / DATABASE).exists()):
        raise InputError(f"{path} holds something that is not a study. Choose a new or empty folder.")
    path.mkdir(parents=True, exist_ok=True)
    path.chmod(PRIVATE_DIRECTORY_MODE)
    with lock_file(lock_path := path / ".starting"):
        if not (path / DATABASE).exists():
            write_atomically(path / DATABASE, create_empty_database())
        lock_path.unlink(missing_ok=True)
