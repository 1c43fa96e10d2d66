"""Add recordings to a study, atomically and without duplicates."""

import hashlib
import os
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime, tzinfo
from pathlib import Path
from typing import IO, NamedTuple

from telemetry.errors import InputError
from telemetry.files import sync_directory
from telemetry.importers.recording import ImportedRecording, RecordingSpec, compute_digest
from telemetry.importers.visits import record_visits
from telemetry.laps.lap import Lap, format_lap_name
from telemetry.laps.lapfile import MAX_BYTES, read_lap, serialize_lap
from telemetry.measures import Thresholds
from telemetry.status_output import track_progress
from telemetry.study import DATABASE, StudyStore
from telemetry.study.access import allow_hidden_reads
from telemetry.study.staged_imports import get_staging_path
from telemetry.tabular.dates import apply_time_zone, get_time_zone

START_TOLERANCE_S = 1.0


class ImportedLap(NamedTuple):
    run: RecordingSpec
    number: int
    samples: int
    duration_s: float
    device: str


class ImportResult(NamedTuple):
    added: list[ImportedLap]
    duplicate_count: int
    relabelled_count: int


class _SpooledLap(NamedTuple):
    lap: ImportedLap
    imported_from: str
    size: int


def import_recordings(path: Path, recordings: Iterable[ImportedRecording]) -> ImportResult:
    """Add `recordings` to the study at `path`, creating it if necessary.

    All are read and validated before the write transaction, so a running session is blocked only briefly.
    """
    spool_directory = next(directory for directory in (path, *path.absolute().parents) if directory.is_dir())
    # The spool file is unlinked, so it is freed however the process exits.
    with tempfile.TemporaryFile(dir=spool_directory) as spool:
        batch = _ImportBatch(path, spool)
        for recording in recordings:
            batch.add_recording(recording)
        with (
            roll_back_on_failure(path) as written_paths,
            StudyStore.open_or_create(path) as study,
            study.transaction(),
        ):
            result = batch.commit(study, written_paths)
    with StudyStore(path, recover=False) as study:
        study.finish_imports()
    return result


class _ImportBatch:
    def __init__(self, path: Path, spool: IO[bytes]) -> None:
        self._spool = spool
        self._new_laps: list[_SpooledLap] = []
        self._duplicates: list[tuple[RecordingSpec, int]] = []
        self._thresholds = Thresholds()
        self._last_numbers = Counter[str]()
        self._imports_by_identity: dict[tuple[str, str], tuple[int, str]] = {}  # by subject and identity
        self._lap_names_by_origin: dict[str, str] = {}
        self._paths: dict[tuple[str, int], Path] = {}
        self._zone: tzinfo | None = None
        if (path / DATABASE).exists():
            with StudyStore(path) as study:
                self._load_study_state(study)

    def _load_study_state(self, study: StudyStore) -> None:
        study.finish_imports()
        self._thresholds, self._zone = study.thresholds, get_time_zone(study.get_setting("timezone"))
        self._last_numbers.update(
            {subject: study.get_last_lap_number(subject) for subject in study.list_subjects()}
        )
        for subject, number, _, imported_from in study.list_lap_records():
            # A lap whose file was moved out of the study can be imported again.
            if imported_from and study.get_lap_path(subject, number).exists():
                self._imports_by_identity[subject, imported_from.split()[0]] = number, imported_from
                self._lap_names_by_origin[imported_from] = format_lap_name(subject, number)
                self._paths[subject, number] = study.get_lap_path(subject, number)

    def add_recording(self, recording: ImportedRecording) -> None:
        started = self._resolve_start_time(recording)
        run = replace(recording.run, started=started)
        lap = replace(recording, started=started).as_lap(self._last_numbers[run.subject] + 1)
        imported_from = f"{recording.identity} {_hash_interpretation(lap)}"
        if existing := self._imports_by_identity.get((run.subject, recording.identity)):
            if existing[1] != imported_from or self._has_different_start(recording.run, existing[0], started):
                raise InputError(
                    f"{run.path} is already in the study as {format_lap_name(run.subject, existing[0])}, "
                    "with another role, track, start, column or unit. "
                    "Move that lap's file out of the study, or import into a new study."
                )
            self._duplicates.append((run, existing[0]))
            return
        if owner := self._lap_names_by_origin.get(imported_from):
            raise InputError(
                f"{run.path} is already in the study as {owner}, so it cannot also be {run.subject}'s. "
                "Check the subject."
            )
        content = serialize_lap(lap, self._thresholds)
        if len(content) > MAX_BYTES:
            raise InputError(f"{run.path} passes the limit of {MAX_BYTES / 1e6:,.0f} MB for a lap. Split it.")
        summary = ImportedLap(run, lap.info.number, len(lap.time_s), lap.duration_s, lap.info.device.kind)
        self._new_laps.append(_SpooledLap(summary, imported_from, self._spool.write(content)))
        self._imports_by_identity[run.subject, recording.identity] = lap.info.number, imported_from
        self._last_numbers[run.subject] += 1

    def _resolve_start_time(self, recording: ImportedRecording) -> datetime | None:
        try:
            return recording.started and apply_time_zone(recording.started, self._zone)
        except ValueError as error:
            raise InputError(f"The start of {recording.run.path}, under started: {error}") from error

    def _has_different_start(self, run: RecordingSpec, number: int, started: datetime | None) -> bool:
        """Return whether the user gave a start time that differs from the stored lap's.

        A start that comes from the log is ignored, since the computer's time zone may have changed.
        """
        path = self._paths.get((run.subject, number))
        if not (run.started and started and path):
            return False
        stored_start = read_lap(path).info.started
        return stored_start is None or abs(stored_start.timestamp() - started.timestamp()) > START_TOLERANCE_S

    def commit(self, study: StudyStore, written_paths: list[Path]) -> ImportResult:
        self._spool.seek(0)
        for subject in dict.fromkeys(spooled.lap.run.subject for spooled in self._new_laps):
            study.require_matching_driver(subject, "import")
        for lap, imported_from, size in track_progress(self._new_laps, "Saving laps"):
            subject, content = lap.run.subject, self._spool.read(size)
            path = study.get_lap_path(subject, lap.number)
            if study.reserve_lap(subject, lap.run.labels) != lap.number:
                raise InputError(
                    f"{path} was taken by another lap during the import. Nothing was added: run it again. "
                    "If this happens again, racer check will say what is wrong with that file."
                )
            written_paths.append(get_staging_path(path))
            _write_durably(get_staging_path(path), content)
            study.record_lap_file(subject, lap.number, content, imported_from)
        # A run list that gains or corrects a label, a visit or a treatment may be imported again.
        with allow_hidden_reads(study):  # record_visits rejects any treatment for an allocated subject
            changed_laps = record_visits(
                study,
                [*self._duplicates, *((spooled.lap.run, spooled.lap.number) for spooled in self._new_laps)],
            )
        relabelled_count = sum(
            study.label_lap(run.subject, number, run.labels) or (run.subject, number) in changed_laps
            for run, number in self._duplicates
        )
        return ImportResult(
            [spooled.lap for spooled in self._new_laps], len(self._duplicates), relabelled_count
        )


def _write_durably(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    sync_directory(path.parent)


def _hash_interpretation(lap: Lap) -> str:
    """Hash the role, track, rate and samples of `lap`. Studies store the hash, so its input text is fixed."""
    info, road = lap.info, lap.info.road
    road_text = (
        f"Road(name={road.name!r}, sha256={road.sha256!r}, lane_width_m={road.lane_width_m!r}, "
        f"vehicle_width_m={road.vehicle_width_m!r}, source={road.source!r})"
    )
    sample_digest = compute_digest(*lap.samples.values())
    text = f"({info.role!r}, {road_text}, {info.rate_hz!r}, {sorted(lap.samples)!r}, {sample_digest!r})"
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@contextmanager
def roll_back_on_failure(path: Path) -> Iterator[list[Path]]:
    """Yield a list for the paths about to be written. On an exception, delete new files and directories."""
    path = path.absolute()
    directories = [path / "laps", path, *path.parents]
    existing_paths = {
        entry for entry in (*directories, *path.glob("laps/*"), path / DATABASE) if entry.exists()
    }
    written_paths: list[Path] = []
    try:
        yield written_paths
    except BaseException:
        for file in {*written_paths, path / DATABASE} - existing_paths:
            with suppress(OSError):
                file.unlink()
        for directory in (*path.glob("laps/*"), *directories):
            if directory not in existing_paths:
                with suppress(OSError):
                    directory.rmdir()
        raise
