"""Import any simulator's time series, as one lap per file or per clip, with or without a study."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import chain
from typing import NamedTuple

import numpy as np

from telemetry.errors import InputError
from telemetry.importers.columns import ColumnMap
from telemetry.importers.keyboard_detection import detect_steering_device
from telemetry.importers.log_layout import format_column_name
from telemetry.importers.log_reader import LogTable, read_log, report_malformed_rows
from telemetry.importers.recording import ImportDiagnostics, ImportedRecording, RecordingSpec, compute_digest
from telemetry.importers.row_filters import (
    MAX_CLIPS,
    compute_sample_indices,
    require_single_vehicle,
    split_clips,
    trim_preamble_and_summary,
)
from telemetry.importers.start_time import determine_start_time
from telemetry.importers.timestamps import (
    detect_constant_rate_hz,
    select_valid_rows,
    shift_to_zero,
    unwrap_midnight,
)
from telemetry.laps.discontinuities import find_jumps
from telemetry.laps.lap import Device, Floats, Lap, TrackInfo
from telemetry.measures import MeasureContext
from telemetry.parallel import prefetch_results
from telemetry.status_output import track_progress
from telemetry.study.labelled_laps import SameDayBaseline


class _TimedLogTable(NamedTuple):
    table: LogTable
    clock_s: Floats  # the log's timestamps, not shifted to zero


def read_runs(
    runs: Sequence[RecordingSpec], columns: ColumnMap, warn: Callable[[str], None]
) -> Iterator[ImportedRecording]:
    copy_counts = Counter[tuple[str, str]]()
    for recordings in read_run_files(runs, columns, warn):
        for recording in recordings:
            # Files that are listed separately get distinct identities, even if their steering is identical.
            copy_counts[key := (recording.run.subject, recording.identity)] += 1
            yield replace(recording, identity=f"{recording.identity}-{copy_counts[key]}")


def read_run_files(
    runs: Sequence[RecordingSpec], columns: ColumnMap, warn: Callable[[str], None]
) -> Iterator[list[ImportedRecording]]:
    futures = prefetch_results(
        lambda run: read_time_series(run, columns, ImportDiagnostics(run.path, warn)), runs
    )
    return (future.result() for future in track_progress(futures, "Reading recordings", len(runs)))


def read_time_series(
    run: RecordingSpec, columns: ColumnMap, diagnostics: ImportDiagnostics
) -> list[ImportedRecording]:
    table, first_time = read_log(columns, run.path)
    clips = split_clips(table, diagnostics) if columns.split_on else [table]
    if len(clips) > 1:
        single_rows = np.array([clip.rows[0] for clip in clips if len(clip.rows) == 1], np.int64)
        diagnostics.report_rows(single_rows, "alone under its value of split_on, left out")
        clips = [clip for clip in clips if len(clip.rows) > 1]
    drives = [_prepare_drive(clip, columns, diagnostics) for clip in clips]
    del table, clips

    recordings, clock_s, elapsed_s = [], float(drives[0].clock_s[0]), 0.0
    started = determine_start_time(run, columns, clock_s, first_time, diagnostics)
    for drive in drives:
        elapsed_s += max(0.0, float(drive.clock_s[0]) - clock_s)  # a clock may restart with each clip
        recordings.append(
            _build_recording(run, drive, _add_seconds(started, elapsed_s), columns, diagnostics)
        )
        clock_s = float(drive.clock_s[-1])
        elapsed_s += clock_s - float(drive.clock_s[0])
    return recordings


def _add_seconds(started: datetime | None, seconds: float) -> datetime | None:
    try:
        return started and started + timedelta(seconds=seconds)
    except OverflowError:
        return None


def _prepare_drive(table: LogTable, columns: ColumnMap, diagnostics: ImportDiagnostics) -> _TimedLogTable:
    table = trim_preamble_and_summary(table, columns, diagnostics)
    report_malformed_rows(table, columns, diagnostics)
    for values in table.columns.values() if columns.missing else ():
        values[np.isin(values, columns.missing)] = np.nan
    signals = {channel: table.columns[signal.column] for channel, signal in columns.signals.items()}
    with np.errstate(over="ignore"):
        scaled = {channel: signals[channel] * signal.factor for channel, signal in columns.signals.items()}
    require_single_vehicle(scaled, diagnostics)

    if not (time := columns.time):
        table = table.select_rows(slice(int(np.argmax(~np.isnan(list(signals.values())).all(axis=0))), None))
        return _TimedLogTable(table, compute_sample_indices(table) / (columns.rate_hz or 1))
    clock_s = table.columns[time.column] * time.factor
    if columns.timestamp_column:
        clock_s = unwrap_midnight(clock_s)
    indices = select_valid_rows(clock_s, table.rows, diagnostics, list(signals.values()))
    return (
        _TimedLogTable(table, clock_s)
        if len(indices) == len(clock_s)
        else _TimedLogTable(table.select_rows(indices), clock_s[indices])
    )


def _build_recording(
    run: RecordingSpec,
    drive: _TimedLogTable,
    started: datetime | None,
    columns: ColumnMap,
    diagnostics: ImportDiagnostics,
) -> ImportedRecording:
    raw_columns, time_s = drive.table.columns, shift_to_zero(drive.clock_s)
    rate_hz = columns.rate_hz
    if not rate_hz:
        rate_hz = detect_constant_rate_hz(time_s)
    elif time_s[-1] * rate_hz > len(time_s) - 0.5:  # `where` left gaps
        rate_hz = None
    samples = {} if rate_hz else {"time_s": time_s}
    samples |= _convert_channels(drive.table, columns, diagnostics)
    _report_jumps(time_s, samples, drive.table, diagnostics)

    has_steering = columns.steering and not np.isnan(samples["steering_deg"]).all()
    identity = (
        compute_digest(raw_columns[columns.steering.column])
        if columns.steering and has_steering
        else compute_digest(*raw_columns.values())
    )
    road = TrackInfo(run.track or "unknown", None, columns.lane_width_m, columns.vehicle_width_m)
    device = _describe_device(columns, time_s, samples["steering_deg"])
    return ImportedRecording(run, identity, samples, device, road, rate_hz, started)


def _convert_channels(
    table: LogTable, columns: ColumnMap, diagnostics: ImportDiagnostics
) -> dict[str, Floats]:
    samples = {"steering_deg": np.full(len(table.rows), np.nan)}  # every lap has this channel
    for channel, signal in columns.signals.items():
        values = diagnostics.mask_out_of_range(
            signal.limits, table.columns[signal.column], table.rows, format_column_name(signal.column)
        )
        if (signal.origin, signal.factor) != (0, 1):
            # Round off the spurious digits of the conversion, which would double the lap file's size.
            values = ((values - signal.origin) * signal.factor).round(9)
        samples[channel] = values
    if all(np.isnan(values).all() for values in samples.values()):
        titles = ", ".join(format_column_name(signal.column) for signal in columns.signals.values())
        raise InputError(f"{diagnostics.path} has no values under {titles}, from row {table.rows[0]}.")

    steering = samples["steering_deg"]
    if columns.steering and not np.fmin.reduce(steering) < np.fmax.reduce(steering):
        diagnostics.warn(
            f"{diagnostics.path}: the steering never changes in rows {table.rows[0]} to {table.rows[-1]}, so "
            "its measures will be empty. "
            f"Is {format_column_name(columns.steering.column)!r} the right column?"
        )
        samples["steering_deg"] = np.full(len(steering), np.nan)
    return samples


def _report_jumps(
    time_s: Floats, samples: dict[str, Floats], table: LogTable, diagnostics: ImportDiagnostics
) -> None:
    lane_changes, joins = find_jumps(time_s, samples)
    diagnostics.report_rows(
        table.rows[lane_changes], "a lane change, left out of the measures of lane keeping"
    )
    diagnostics.report_rows(
        table.rows[joins],
        "a jump that no vehicle makes, so each side is measured apart. For joined clips, set split_on",
    )


def _describe_device(columns: ColumnMap, time_s: Floats, steering_deg: Floats) -> Device:
    settings = {
        channel: f"{format_column_name(signal.column)} ({signal.unit})"
        for channel, signal in columns.signals.items()
    }
    if columns.steering and columns.steering.full_lock_deg:
        settings["full_lock_deg"] = f"{columns.steering.full_lock_deg:g}"
    if columns.simulator:
        settings["simulator"] = columns.simulator
    return Device(
        columns.device or detect_steering_device(time_s, steering_deg) or "unknown", "csv", settings
    )


def load_laps_without_study(
    runs: Sequence[RecordingSpec], columns: ColumnMap, warn: Callable[[str], None]
) -> Iterator[tuple[int, Lap, MeasureContext]]:
    """Yield each lap with its number and context, grouped by subject.

    A subject's baseline laps are read first, and only they stay in memory.
    """
    runs_by_subject: defaultdict[str, list[RecordingSpec]] = defaultdict(list)
    for run in sorted(runs, key=lambda run: run.subject):
        runs_by_subject[run.subject].append(run)
    file_recordings = read_run_files(
        sorted(runs, key=lambda run: (run.subject, run.role != "baseline")), columns, warn
    )
    for subject_runs in runs_by_subject.values():
        visits: dict[int, int] = {}
        baselines = {
            run_index: _convert_to_laps(next(file_recordings), run_index, visits)
            for run_index, run in enumerate(subject_runs)
            if run.role == "baseline"
        }
        context = MeasureContext(baseline=SameDayBaseline(chain.from_iterable(baselines.values()), visits))
        laps = (
            lap
            for run_index in range(len(subject_runs))
            for lap in baselines.get(run_index) or _convert_to_laps(next(file_recordings), run_index, visits)
        )
        yield from ((number, lap, context) for number, lap in enumerate(laps, 1))


def _convert_to_laps(
    recordings: list[ImportedRecording], run_index: int, visits: dict[int, int]
) -> list[Lap]:
    """Convert `recordings` to laps, and add each lap's visit to `visits`.

    The clips of earlier files may not be counted yet, so the lap numbers only define an order.
    """
    recordings_by_number = dict(enumerate(recordings, run_index * MAX_CLIPS))
    visits |= {number: recording.run.visit or 1 for number, recording in recordings_by_number.items()}
    return [recording.as_lap(number) for number, recording in recordings_by_number.items()]
