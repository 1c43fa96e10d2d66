"""Select the rows of a log that form one vehicle's drive."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from telemetry.errors import InputError
from telemetry.importers.columns import ColumnMap
from telemetry.importers.log_reader import LogTable
from telemetry.importers.recording import ImportDiagnostics, IntArray
from telemetry.laps.lap import Floats

MAX_CLIPS = 1000
MAX_SUMMARY_ROWS = 100
MAX_STEP_FACTOR = 10
MAX_TIME = 1e30

SAMPLED_ROWS, MIN_ROWS = 5000, 50
MAX_VEHICLES = 50
# Mean absolute second difference over first difference: 2 for alternating values, far less for real motion.
MIN_ALTERNATION_RATIO = 1.5
MIN_MEAN_STEP = {"steering_deg": 0.5, "lane_offset_m": 0.05, "speed_mps": 0.2, "distance_m": 1.0}


def split_clips(table: LogTable, diagnostics: ImportDiagnostics) -> list[LogTable]:
    """Split `table` into clips wherever the value of the `split_on` column changes."""
    diagnostics.report_rows(table.rows[table.clips < 0], "nothing under split_on, left out")
    table = table.select_rows(table.clips >= 0)
    edges = [0, *(np.flatnonzero(np.diff(table.clips)) + 1).tolist(), len(table.rows)]
    lengths = np.diff(edges)
    if len(lengths) > MAX_CLIPS or 2 * np.count_nonzero(lengths == 1) > len(table.rows) or not lengths.any():
        raise InputError(
            f"{diagnostics.path}: split_on would make {np.count_nonzero(lengths):,} laps of "
            f"{len(table.rows):,} rows, and the limit is {MAX_CLIPS:,}. "
            'To keep one vehicle, use where = { type = "own" }.'
        )
    return [table.select_rows(slice(*edge)) for edge in pairwise(edges)]


def trim_preamble_and_summary(
    table: LogTable, columns: ColumnMap, diagnostics: ImportDiagnostics
) -> LogTable:
    """Drop the rows before and after the samples.

    Text rows, such as titles, divide a log into runs of numeric rows. A short run at either end may be a
    different table.
    """
    values = list(table.columns.values())
    time = table.columns[columns.time.column] if columns.time else None
    has_text = np.any(list(table.is_unreadable.values()), axis=0)
    if not has_text.any():
        return table
    if time is not None:
        time = np.where(np.abs(time) < MAX_TIME, time, np.nan)
    is_text = has_text & (np.isnan(values).all(axis=0) if time is None else np.isnan(time))
    runs = np.flatnonzero(np.diff(~is_text, prepend=False, append=False)).reshape(-1, 2)
    if not len(runs) or is_text.sum() > max(len(is_text) / 2, MAX_SUMMARY_ROWS):
        return table
    longest_index = int(np.argmax(runs[:, 1] - runs[:, 0]))
    main_run = slice(*runs[longest_index])
    step = _estimate_time_step(time[main_run]) if time is not None else 0.0

    def is_part_of_drive(start: int, stop: int, adjacent_row: int) -> bool:
        if stop - start > min(MAX_SUMMARY_ROWS, (main_run.stop - main_run.start) / 2 + 2):
            return True
        if any(
            np.isnan(column[start:stop]).all() and not np.isnan(column[main_run]).any() for column in values
        ):
            return False
        if time is None:
            return not (table.is_too_wide | table.is_too_short)[start:stop].any()
        steps = np.diff(time[sorted({*range(start, stop), adjacent_row})])
        return not ((steps < 0) | (steps > MAX_STEP_FACTOR * step)).any()

    first, last = main_run.start, main_run.stop
    for start, stop in runs[longest_index + 1 :].tolist():
        last = stop if is_part_of_drive(start, stop, last - 1) else last
    for start, stop in runs[:longest_index][::-1].tolist():
        first = start if is_part_of_drive(start, stop, first) else first
    is_outside = np.ones(len(is_text), bool)
    is_outside[first:last] = False
    has_numbers = ~np.isnan(values).all(axis=0)
    diagnostics.report_rows(table.rows[is_outside & has_numbers], "outside the block of samples, left out")
    is_message = is_text & ~has_numbers
    diagnostics.report_rows(table.rows[is_message & ~is_outside], "text among the samples")
    # With no time column, a row such as #REF! still occupies one sample period.
    is_kept = ~is_outside if time is None else ~is_outside & ~is_message
    return table._replace(is_too_wide=table.is_too_wide & ~is_text).select_rows(is_kept)


def _estimate_time_step(time: Floats) -> float:
    steps = np.diff(time)
    return float(np.quantile(steps[steps > 0], 0.9)) if (steps > 0).any() else np.inf


def compute_sample_indices(table: LogTable) -> IntArray:
    """Return each row's sample index, for a log with no time column.

    Rows that `where` removed count as elapsed samples, unless they are other vehicles' interleaved rows.
    """
    steps = np.diff(table.ordinals)
    is_interleaved = len(steps) and np.median(steps) > 1
    return np.arange(len(table.rows)) if is_interleaved else table.ordinals - table.ordinals[0]


def require_single_vehicle(samples: Mapping[str, Floats], diagnostics: ImportDiagnostics) -> None:
    """Raise InputError if `samples` interleaves several vehicles.

    Each value is then closer to the one a fixed lag later than to the next one.
    """
    for channel in MIN_MEAN_STEP.keys() & samples.keys():
        start = max(0, len(samples[channel]) - SAMPLED_ROWS) // 2
        values = samples[channel][start : start + SAMPLED_ROWS]
        values = values[np.abs(values) < 1e12]
        if len(values) < MIN_ROWS:
            continue
        step = np.abs(np.diff(values)).mean()
        if step < MIN_MEAN_STEP[channel] or np.abs(np.diff(values, 2)).mean() < MIN_ALTERNATION_RATIO * step:
            continue
        for lag in range(2, min(MAX_VEHICLES, len(values) // 10) + 1):
            if 0 < np.abs(values[lag:] - values[:-lag]).mean() < step / 2 or (
                channel != "steering_deg" and (values[lag:] == values[:-lag]).all()
            ):
                raise InputError(
                    f"{diagnostics.path} seems to hold {lag} vehicles, whose rows take turns. "
                    "Keep the driver's with a column that tells them apart, "
                    'as in where = { type = "own" }.'
                )
