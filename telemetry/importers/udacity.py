"""Import the driving_log.csv of Udacity's simulator, as one lap per continuous recording."""

import csv
import io
import os
from collections.abc import Iterable, Iterator
from datetime import timedelta
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from telemetry.errors import InputError
from telemetry.files import read_limited
from telemetry.importers.keyboard_detection import detect_steering_device
from telemetry.importers.recording import (
    FULL_LOCK_DEG,
    SPEED_RANGE_MPS,
    ImportDiagnostics,
    ImportedRecording,
    IntArray,
    RecordingSpec,
    compute_digest,
)
from telemetry.importers.udacity_rows import FIELDS, IMAGE_PATTERN, TIMESTAMP_FORMAT, split_row
from telemetry.laps.lap import Device, Floats, Lap, TrackInfo
from telemetry.status_output import track_progress
from telemetry.tabular import spreadsheet, workbook

LOG_NAME = "driving_log.csv"
MAX_BYTES = 250_000_000
MAX_ROWS = 1_000_000  # 20 hours at the simulator's 14 Hz
MPS_PER_MPH = 0.44704
LIMITS = ((-1.0, 1.0), (-1.0, 1.0), (0.0, 1.0), (0.0, SPEED_RANGE_MPS[1] / MPS_PER_MPH))
GAP_S = 1.0
GAP_PERIODS = 5
MAX_BACKWARD_FRACTION = 0.1
ALIASES = {
    "center": ["centre", "center image", "centre image", "center cam"],
    "steering": ["steer", "angle", "steering angle"],
    "brake": ["break", "reverse"],
}


class _UdacityLog(NamedTuple):
    rows: IntArray
    timestamps: NDArray[np.datetime64]
    values: Floats  # a column for each of FIELDS
    lines: list[str]  # of the whole file


def read_udacity(run: RecordingSpec, diagnostics: ImportDiagnostics) -> Iterator[ImportedRecording]:
    log = _read_log(run.path, diagnostics)
    time_s = (log.timestamps - log.timestamps[0]) / np.timedelta64(1, "s")
    steering, throttle, brake, speed_mph = (
        diagnostics.mask_out_of_range(limits, values, log.rows, name)
        for name, limits, values in zip(FIELDS, LIMITS, log.values.T, strict=True)
    )
    if np.isnan(steering).all():
        raise InputError(
            f"{run.path} has no steering values after its image paths. "
            "If its columns were moved, add a header: center, left, right, steering, throttle, brake, speed."
        )
    drives = _split_drives(time_s, log.rows, diagnostics)
    default_device = detect_steering_device(time_s, steering) or "unknown"
    for drive in drives:
        samples = {
            "time_s": (time_s[drive] - time_s[drive[0]]).round(3),
            "steering_deg": (steering[drive] * FULL_LOCK_DEG).round(9),
            "throttle": throttle[drive],
            "brake": brake[drive],
            "speed_mps": (speed_mph[drive] * MPS_PER_MPH).round(6),
        }
        settings = {
            "full_lock_deg": f"{FULL_LOCK_DEG:g}",
            "frames": str(_find_frame_pattern(run.path, log.lines[log.rows[drive[0]] - 1])),
        }
        device = detect_steering_device(samples["time_s"], steering[drive]) or default_device
        started = log.timestamps[drive[0]].item()
        identity = f"{started:%Y%m%d%H%M%S%f}-{compute_digest(samples['time_s'])}"
        road = TrackInfo(run.track or "udacity")
        # The log has no time zone, so assume the local one.
        yield ImportedRecording(
            run, identity, samples, Device(device, "udacity", settings), road, None, started.astimezone()
        )


def frame_paths(lap: Lap, folder: Path | None = None) -> list[Path]:
    """Return the path of each sample's centre image. `folder` is the images' directory, if they moved."""
    started, pattern = lap.info.started, lap.info.device.settings.get("frames")
    if started is None or pattern is None:
        raise InputError(f"Lap {lap.info.name} has no frames: it was not imported from a Udacity log.")
    folder, name = folder or Path(pattern).parent, Path(pattern).name
    timestamps = (started + timedelta(milliseconds=round(time_s * 1000)) for time_s in lap.time_s.tolist())
    return [folder / name.replace("*", timestamp.strftime(TIMESTAMP_FORMAT)[:-3]) for timestamp in timestamps]


def _read_log(path: Path, diagnostics: ImportDiagnostics) -> _UdacityLog:
    lines = _read_lines(path)
    rows, timestamp_texts, values, rows_without_image = [], [], [], []
    for row_number, line in enumerate(track_progress(lines, "Reading the log"), 1):
        if row := split_row(line):
            rows.append(row_number)
            timestamp_texts.append(row[0])
            values.append(row[1])
        elif (rows or ".jpg" in line.lower()) and line.strip(spreadsheet.SEPARATORS + ' "'):
            rows_without_image.append(row_number)
    timestamps = pd.to_datetime(timestamp_texts, format=TIMESTAMP_FORMAT, errors="coerce").to_numpy(
        "datetime64[ms]"
    )
    has_time = ~np.isnat(timestamps)
    if has_time.sum() < 2:
        raise InputError(
            f"{path} is not a Udacity driving log: it needs two or more rows that name an image such as "
            "center_2016_12_01_13_30_48_287.jpg, which is the only clock that it has."
        )
    log = _UdacityLog(np.array(rows)[has_time], timestamps[has_time], np.array(values)[has_time], lines)
    diagnostics.report_rows(
        np.sort([*rows_without_image, *np.array(rows)[~has_time]]), "no time in an image's name, left out"
    )
    diagnostics.report_rows(
        log.rows[np.isnan(log.values).any(axis=1)], "a value is unreadable, treated as missing"
    )
    return log


def _read_lines(path: Path) -> list[str]:
    """Return the log's lines, with the image paths first and the numbers in the order of FIELDS."""
    content = read_limited(path, MAX_BYTES, "driving log")
    if workbook.is_workbook(content):
        text = _format_records(next(iter(workbook.read_worksheets(content, path).values()), []))
    else:
        text = spreadsheet.decode_text(content, path)
    first_image = IMAGE_PATTERN.search(text)
    try:
        preamble = text[: first_image.start() if first_image else 0]
        header = spreadsheet.find_text_header(preamble, ["center", "steering"], path, ALIASES)
    except InputError:
        header = None  # the simulator itself writes none
    if header and header.keys[3:7] != list(FIELDS):
        records = spreadsheet.split_text(text, header.source, path)
        named_records = (dict(zip(header.keys, cells, strict=False)) for cells in records)
        text = _format_records(
            [cells.get(name, "") for name in ("center", *FIELDS)] for cells in named_records
        )
    return spreadsheet.split_lines(text, MAX_ROWS, path)


def _format_records(records: Iterable[list[str]]) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(records)
    return text.getvalue()


def _split_drives(time_s: Floats, rows: IntArray, diagnostics: ImportDiagnostics) -> list[IntArray]:
    """Return the row indices of each continuous recording."""
    is_new = np.diff(time_s, prepend=-np.inf) != 0
    diagnostics.report_rows(rows[~is_new], "same time as the row before, left out")
    indices = np.flatnonzero(is_new)
    steps_s = np.diff(time_s[indices])
    if np.count_nonzero(steps_s < 0) > max(1, MAX_BACKWARD_FRACTION * len(steps_s)):
        raise InputError(f"{diagnostics.path} is shuffled. Sort its rows by the centre image's name.")
    gap_s = max(GAP_S, GAP_PERIODS * np.median(steps_s)) if len(steps_s) else GAP_S
    drives = np.split(indices, np.flatnonzero((steps_s < 0) | (steps_s > gap_s)) + 1)
    diagnostics.report_rows(
        rows[[drive[0] for drive in drives if len(drive) == 1]], "alone between two gaps, left out"
    )
    return [drive for drive in drives if len(drive) > 1]


def _find_frame_pattern(log_path: Path, line: str) -> Path:
    """Return the images' path, with * for the timestamp. The logged paths are often from another computer."""
    image = IMAGE_PATTERN.search(line)
    assert image
    logged_directory = line[: image.start()].strip(' "')
    log_directory = log_path.resolve().parent
    candidates = (
        log_directory / PureWindowsPath(logged_directory).name,
        log_directory / "IMG",
        log_directory / logged_directory.replace("\\", "/"),
    )
    # Path.is_file raises on a name that is too long, or a directory without read permission.
    matches = (directory for directory in candidates if os.path.isfile(directory / image[0]))  # noqa: PTH113
    directory = next(matches, log_directory / "IMG")
    return directory / image[0].replace(image["stamp"], "*")
