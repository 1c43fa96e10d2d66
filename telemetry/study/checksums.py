"""Reading lap files, and refusing any that has changed since its study recorded it."""

import hashlib
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from pathlib import Path

from telemetry.errors import InputError
from telemetry.laps.lap import Lap
from telemetry.laps.lapfile import parse_lap, read_lap_file
from telemetry.parallel import prefetch_results


def compute_checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def read_verified_lap(path: Path, sha256: str) -> Lap:
    content = read_lap_file(path)
    lap = parse_lap(content, path)  # its error comes first, since it says more about a file cut short
    if compute_checksum(content) != sha256:
        raise InputError(f"{path} has been altered or replaced since it was recorded.")
    return lap


def read_verified_laps(checksums: Mapping[Path, str]) -> Iterator[Future[Lap]]:
    return prefetch_results(lambda path: read_verified_lap(path, checksums[path]), checksums)
