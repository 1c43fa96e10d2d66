"""Convert a recording's timestamps to lap times, which start at zero and strictly increase."""

from collections.abc import Sequence

import numpy as np

from telemetry.errors import InputError
from telemetry.importers.recording import BoolArray, ImportDiagnostics, IntArray
from telemetry.laps.lap import Floats
from telemetry.study.clock import DAY_S

MAX_REPEATED_FRACTION = 0.2
PERIOD_RANGE_S = (1e-4, 5.0)
MAX_GAP_S = 3600.0
# A first or last row whose step is this many times the largest other step is a total or a typing error.
END_OUTLIER_FACTOR = 10
ROUNDING_S = 0.00051  # loggers print times to the millisecond


def select_valid_rows(
    time_s: Floats, rows: IntArray, diagnostics: ImportDiagnostics, signals: Sequence[Floats] = ()
) -> IntArray:
    """Return the indices of the rows with a valid time, and report the others by their number in `rows`."""
    if len(time_s) > 1 and np.isfinite(time_s).all():
        steps_s = np.diff(time_s)
        if PERIOD_RANGE_S[0] <= steps_s.min() and steps_s.max() <= PERIOD_RANGE_S[1]:
            return np.arange(len(time_s))
    has_time = np.isfinite(time_s)
    diagnostics.report_rows(rows[~has_time], "no time, left out")
    indices = np.flatnonzero(has_time)
    if len(indices) < 2:
        raise InputError(f"{diagnostics.path} has fewer than two rows with a time.")

    is_outlier = _find_outliers(time_s[indices])
    diagnostics.report_rows(rows[indices[is_outlier]], "time out of sequence, left out")
    indices = indices[~is_outlier]

    steps_s = np.diff(time_s[indices])
    for is_invalid, reason in ((steps_s < 0, "goes back"), (steps_s > MAX_GAP_S, "jumps by over an hour")):
        if is_invalid.any():
            raise InputError(
                f"{diagnostics.path}, row {rows[indices[1:][is_invalid][0]]}: the time {reason}. "
                "Check its unit. If the file holds several drives, name the column that tells them apart "
                "in split_on, or give each its own file."
            )
    repeated = indices[1:][steps_s == 0]
    previous = indices[:-1][steps_s == 0]
    are_copies = signals and all(
        np.array_equal(signal[repeated], signal[previous], True) for signal in signals
    )
    if len(repeated) > max(MAX_REPEATED_FRACTION * len(indices), len(indices) > 2) and not are_copies:
        raise InputError(
            f"{diagnostics.path}: {len(repeated):,} rows repeat the time of the row before, from row "
            f"{rows[repeated[0]]}. If it has a row for each vehicle, keep the driver's, as in "
            'where = { type = "own" }. For one vehicle and a coarse clock, give rate_hz in place of time.'
        )
    if len(repeated) == len(steps_s):
        raise InputError(f"{diagnostics.path} has the same time on every row.")
    diagnostics.report_rows(rows[repeated], "same time as the row before, left out")
    period_s = np.median(steps_s[steps_s > 0])
    if not PERIOD_RANGE_S[0] <= period_s <= PERIOD_RANGE_S[1]:
        raise InputError(
            f"{diagnostics.path} would have a sample every {period_s:g} s. Check the unit of its time."
        )
    return np.append(indices[0], indices[1:][steps_s > 0])


def unwrap_midnight(clock_s: Floats) -> Floats:
    """Add a day after each midnight, where a time of day with no date wraps around to zero."""
    is_new_day = np.abs(np.diff(clock_s, prepend=clock_s[0]) + DAY_S) < MAX_GAP_S
    return clock_s + DAY_S * np.cumsum(is_new_day)


def shift_to_zero(time_s: Floats) -> Floats:
    return (time_s - float(time_s[0])).round(9)


def detect_constant_rate_hz(time_s: Floats) -> float | None:
    """Return the constant rate that reproduces `time_s` within its rounding error, or None."""
    mean_hz = (len(time_s) - 1) / float(time_s[-1])
    for rate_hz in dict.fromkeys((round(mean_hz, 0), round(mean_hz, 2), mean_hz)):
        tolerance_s = min(ROUNDING_S, 0.25 / mean_hz)
        if rate_hz and np.abs(np.arange(len(time_s)) / rate_hz - time_s).max() <= tolerance_s:
            return rate_hz
    return None


def _find_outliers(time_s: Floats) -> BoolArray:
    """Return a mask of the single rows that are out of sequence while their neighbours are in sequence."""
    is_outlier = np.zeros(len(time_s), bool)
    if len(time_s) > 3:
        previous_s, current_s, next_s = time_s[:-2], time_s[1:-1], time_s[2:]
        is_outlier[1:-1] = (previous_s < next_s) & ((current_s < previous_s) | (current_s > next_s))
        steps_s = np.abs(np.diff(time_s[~is_outlier]))
        if len(steps_s) > 2:
            is_outlier[[0, -1]] = steps_s[[0, -1]] > max(
                END_OUTLIER_FACTOR * steps_s[1:-1].max(), PERIOD_RANGE_S[1]
            )
    return is_outlier
