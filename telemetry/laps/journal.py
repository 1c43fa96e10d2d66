"""The lap in progress, journalled so that a kill, a power cut or a full disk does not lose it.

A journal is JSON lines: the LapInfo, then one line for each chunk of the lap. Its writer holds a lock on it,
so an unlocked journal belongs to a dead process.
"""

import fcntl
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import IO

import numpy as np
import orjson

from telemetry.errors import InputError, is_disk_full
from telemetry.files import sync_directory
from telemetry.laps.lap import Channels, Lap, LapEvent, LapInfo
from telemetry.laps.quality import add_quality_metrics
from telemetry.status_output import print_status

BYTES_PER_MINUTE = 1_600_000  # each, for the journal and the lap file, with a 1 kHz wheel
RESERVED_MINUTES = 10


class Journal:
    """Writes on a background thread, so that a slow disk drops no frames."""

    def __init__(
        self, lap_path: Path, info: LapInfo, save: Callable[[Lap, Path], Path], minutes: float | None = None
    ) -> None:
        """`save` is given the finished lap, and a file whose space has been reserved for it."""
        self._path, self._save_lap = lap_path.with_suffix(".journal"), save
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._file = self._path.open("x+b", buffering=0)
        fcntl.flock(self._file, fcntl.LOCK_EX)
        self._reserved_bytes, self._is_warned = 0, False
        required_bytes = round(BYTES_PER_MINUTE * ((minutes or 0) + RESERVED_MINUTES))
        try:
            self._reserve(required_bytes)
        except OSError as error:
            self._discard()
            if not is_disk_full(error):
                raise
            raise InputError(
                f"The lap was not started, because {lap_path.parent} has no room for it: {error.strerror}. "
                f"Free {2 * required_bytes // 1_000_000} MB."
            ) from error
        self._writer = ThreadPoolExecutor(1, "journal")
        self._writer.submit(self._write, asdict(info))
        self._writer.submit(sync_directory, self._path.parent)

    def append(self, chunk: Lap) -> None:
        """`chunk` holds the samples, raw events and events since the previous one, and the quality so far."""
        self._writer.submit(self._write_piece, chunk)

    @property
    def is_out_of_space(self) -> bool:
        """Whether the lap must end now, while the reserved space can still hold it."""
        return self._is_warned and self._reserved_bytes - self._file.tell() < BYTES_PER_MINUTE

    def finish(self, lap: Lap) -> Future[Path]:
        saved = self._writer.submit(self._save, lap)
        self._writer.shutdown(wait=False)
        return saved

    def _write_piece(self, chunk: Lap) -> None:
        self._write(
            {
                "samples": {name: values.tolist() for name, values in chunk.samples.items()},
                "raw": {name: values.tolist() for name, values in chunk.raw.items()},
                "events": list(map(tuple, chunk.events)),
                "quality": chunk.quality,
                "complete": chunk.complete,
            }
        )

    def _write(self, record: object) -> None:
        # A failure is left in its Future: the lap goes on in memory, and saving it is what must not fail.
        self._file.write(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE))
        os.fdatasync(self._file.fileno())
        if self._reserved_bytes - self._file.tell() < (RESERVED_MINUTES - 1) * BYTES_PER_MINUTE:
            try:
                self._reserve(self._file.tell() + RESERVED_MINUTES * BYTES_PER_MINUTE)
                self._is_warned = False
            except OSError:
                if not self._is_warned:
                    print_status(
                        "The disk is full. Free some space, or this lap ends in about "
                        f"{RESERVED_MINUTES - 2} minutes."
                    )
                self._is_warned = True

    def _reserve(self, total_bytes: int) -> None:
        """The lap file is never larger than its journal.

        Where a filesystem cannot reserve, the C library reads and writes each block, so both allow that.
        """
        get_reserved_path(self._path).touch()
        with get_reserved_path(self._path).open("r+b") as reserved_file:
            os.posix_fallocate(reserved_file.fileno(), 0, total_bytes)
        os.posix_fallocate(self._file.fileno(), 0, total_bytes)
        self._reserved_bytes = total_bytes

    def _save(self, lap: Lap) -> Path:
        with self._file:
            path = self._save_lap(lap, get_reserved_path(self._path))
            self._discard()
        return path

    def cancel(self) -> None:
        """Delete the journal of a lap that never started."""
        self._writer.shutdown()
        self._discard()

    def _discard(self) -> None:
        remove_journal(self._path)
        self._file.close()


def read_abandoned(file: IO[bytes]) -> Lap | None:
    """Takes the journal's lock, or raises BlockingIOError while its writer lives. None if nobody drove.

    `file` must be open for writing too, which NFS requires for an exclusive lock.
    """
    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    records = []
    with suppress(orjson.JSONDecodeError):  # the last line may be torn, and zeros follow it
        for line in file.read().rstrip(b"\0").splitlines():
            records.append(orjson.loads(line))
    chunks = records[1:]
    if not any(chunk["samples"]["steering_deg"] for chunk in chunks):
        return None

    from pydantic import TypeAdapter  # slow to import, and seldom needed

    def concatenate_channels(part: str) -> Channels:
        return {name: np.concatenate([chunk[part][name] for chunk in chunks]) for name in chunks[0][part]}

    lap = Lap(
        TypeAdapter(LapInfo).validate_python(records[0]),
        samples=concatenate_channels("samples"),
        complete=chunks[-1]["complete"],
        events=tuple(LapEvent(*event) for chunk in chunks for event in chunk["events"]),
        raw=concatenate_channels("raw"),
        quality=chunks[-1]["quality"] | {"recovered": 1},
    )
    return add_quality_metrics(lap)


def get_reserved_path(journal: Path) -> Path:
    return journal.with_suffix(".reserved")


def remove_journal(journal: Path) -> None:
    get_reserved_path(journal).unlink(missing_ok=True)
    journal.unlink(missing_ok=True)
