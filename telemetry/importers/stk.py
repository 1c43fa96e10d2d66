"""Import SuperTuxKart's version 4 replay files, as one recording for each lap of each kart."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from telemetry.errors import InputError
from telemetry.files import read_limited
from telemetry.importers.keyboard_detection import detect_steering_device
from telemetry.importers.path_geometry import compute_distance_and_curvature
from telemetry.importers.recording import (
    FULL_LOCK_DEG,
    SPEED_RANGE_MPS,
    ImportDiagnostics,
    ImportedRecording,
    IntArray,
    RecordingSpec,
    compute_digest,
)
from telemetry.importers.timestamps import select_valid_rows, shift_to_zero
from telemetry.laps.lap import Device, Floats, TrackInfo
from telemetry.tabular.spreadsheet import decode_text, split_lines

VERSION = "4"
MAX_BYTES = 50_000_000
MAX_ROWS = 200_000
MAX_LAPS = 1000
COLUMN_COUNT = 26
MAX_MAGNITUDE = 1e12
TIME, POSITION, SPEED, STEERING, RACE_DISTANCE = 0, slice(1, 4), 8, 9, 20
FINISH_TOLERANCE_S = 1.0


class _KartLog(NamedTuple):
    rows: IntArray
    table: Floats


def read_stk(run: RecordingSpec, diagnostics: ImportDiagnostics) -> Iterator[ImportedRecording]:
    """Yield each kart's laps. The first kart is `run.subject`, and the others are SUBJECT-kart2 and so on."""
    header, karts = _read_replay(run.path, diagnostics)
    try:
        lap_count, winning_s = int(header["laps"]), float(header["min_time"])
        track = header["track"] + ("-reverse" if int(header["reverse"]) else "")
    except (KeyError, ValueError) as error:
        raise InputError(f"{run.path} is damaged: its header lacks a usable {error}.") from error
    if not 0 <= lap_count <= MAX_LAPS:
        raise InputError(f"{run.path} claims {lap_count} laps, and the limit is {MAX_LAPS:,}.")
    race_m = _estimate_race_length_m(karts, winning_s) if lap_count else None
    settings = {"full_lock_deg": f"{FULL_LOCK_DEG:g}"}
    settings |= {key: header[key] for key in ("mode", "difficulty", "stk_version") if key in header}

    for kart_number, kart in enumerate(karts, 1):
        kart_run = run if kart_number == 1 else replace(run, subject=f"{run.subject}-kart{kart_number}")
        channels = _extract_channels(kart, diagnostics)
        device = Device(
            detect_steering_device(channels["time_s"], channels["steering_deg"]) or "unknown", "stk", settings
        )
        for rows, complete in _split_laps(kart, lap_count, race_m):
            samples = {name: values[rows] for name, values in channels.items()}
            samples |= {name: shift_to_zero(samples[name]) for name in ("time_s", "distance_m")}
            identity = compute_digest(kart.table[rows, :4].ravel())
            yield ImportedRecording(
                kart_run, identity, samples, device, TrackInfo(run.track or track), complete=complete
            )


def _extract_channels(kart: _KartLog, diagnostics: ImportDiagnostics) -> dict[str, Floats]:
    rows, table = kart
    steering = diagnostics.mask_out_of_range((-1.001, 1.001), table[:, STEERING], rows, "steering")
    distance_m, curvature_per_m = compute_distance_and_curvature(
        table[:, TIME], table[:, POSITION], table[:, SPEED]
    )
    return {
        "time_s": table[:, TIME],
        "steering_deg": (steering * FULL_LOCK_DEG).round(6),
        "speed_mps": diagnostics.mask_out_of_range(SPEED_RANGE_MPS, table[:, SPEED], rows, "speed"),
        "distance_m": distance_m.round(3),
        "curvature_per_m": curvature_per_m.round(6),
    }


def _compute_progress_m(kart: _KartLog) -> Floats:
    """Return the running maximum of the race distance.

    A median filter removes the game's error of one lap in the row at the finish line.
    """
    distance_m = np.pad(kart.table[:, RACE_DISTANCE], 1, "edge")
    return np.maximum.accumulate(np.median([distance_m[:-2], distance_m[1:-1], distance_m[2:]], axis=0))


def _estimate_race_length_m(karts: list[_KartLog], winning_s: float) -> float | None:
    """Return the winner's distance at `winning_s`, since a replay does not store the track's length."""
    distances_m = [
        float(np.interp(winning_s, kart.table[:, TIME], _compute_progress_m(kart)))
        for kart in karts
        if winning_s <= kart.table[-1, TIME] + FINISH_TOLERANCE_S
    ]
    return max(distances_m) if distances_m and max(distances_m) > 0 else None


def _split_laps(kart: _KartLog, lap_count: int, race_m: float | None) -> Iterator[tuple[slice, bool]]:
    """Yield each lap's rows and whether it is complete.

    Rows after the finish are dropped, since the game steers there.
    """
    if race_m is None:
        yield slice(None), lap_count == 0  # a mode without laps, or a race that was abandoned
        return
    progress_m = _compute_progress_m(kart)
    lap_ends_m = np.linspace(0, race_m, lap_count + 1)[1:]
    crossings = np.searchsorted(progress_m, lap_ends_m).tolist()
    for start, stop in pairwise([0, *crossings]):
        if stop - start > 1:
            yield slice(start, stop), stop < len(progress_m)


def _read_replay(path: Path, diagnostics: ImportDiagnostics) -> tuple[dict[str, str], list[_KartLog]]:
    text = decode_text(read_limited(path, MAX_BYTES, "replay"), path)
    header: dict[str, str] = {}
    sections: list[tuple[str, dict[int, str]]] = []
    for line_number, line in enumerate(split_lines(text, MAX_ROWS, path), 1):
        key, colon, value = (part.strip() for part in line.partition(":"))
        if colon and key.lower() == "size":
            sections.append((value, {}))
        elif colon:
            header.setdefault(key.lower(), value)
        elif key and sections:
            sections[-1][1][line_number] = line
    if "version" not in header or not sections:
        raise InputError(f"{path} is not a SuperTuxKart replay: it has no 'version:' and 'size:' lines.")
    if header["version"] != VERSION:
        raise InputError(
            f"{path} is a replay of version {header['version']:.20}, and racer reads version {VERSION}."
        )
    return header, [_parse_kart(size, lines, diagnostics) for size, lines in sections]


def _parse_kart(size: str, lines: dict[int, str], diagnostics: ImportDiagnostics) -> _KartLog:
    if size != str(len(lines)):
        raise InputError(
            f"{diagnostics.path} is cut short or damaged: a kart has {len(lines):,} rows, "
            f"and 'size:' says {size:.20}."
        )
    rows = np.fromiter(lines, np.int64)
    table = np.array([_parse_row(line) for line in lines.values()]).reshape(-1, COLUMN_COUNT)
    is_valid = (np.abs(table) < MAX_MAGNITUDE).all(axis=1)
    diagnostics.report_rows(rows[~is_valid], f"not {COLUMN_COUNT} numbers, left out")
    indices = select_valid_rows(table[is_valid, TIME], rows[is_valid], diagnostics)
    return _KartLog(rows[is_valid][indices], table[is_valid][indices])


def _parse_row(line: str) -> list[float]:
    try:
        numbers = list(map(float, line.replace(",", ".").split(maxsplit=COLUMN_COUNT)))
    except ValueError:
        numbers = []
    return numbers if len(numbers) == COLUMN_COUNT else [math.nan] * COLUMN_COUNT
