"""The effective sampling rate of a recording that has its own timestamps."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

MAX_WEIGHT_S = 0.4  # so that a long pause counts for no more than a short one
BURST_FRACTION = 0.25  # of the period
ROUNDING_S = 0.0011
MIN_UPDATE_COUNT, MAX_UPDATE_PERIOD_S = 50, 0.25
MAX_SINGLE_FRACTION, MIN_REGULAR_FRACTION = 0.01, 0.6


def estimate_period_s(time_s: Floats) -> float:
    """The median step between samples, unless most of the time is spent in far longer ones."""
    if len(time_s) < 2:
        return 0.0
    steps_s = np.diff(time_s[find_frame_rows(time_s)])
    middle_s = _compute_weighted_median_step_s(steps_s)
    median_s = float(np.quantile(steps_s, 0.5, method="higher"))
    if median_s >= middle_s / 2:
        middle_s = median_s
    # A mean, since times rounded to the millisecond have no step of 1/60 s.
    return float(steps_s[np.abs(steps_s - middle_s) <= ROUNDING_S].mean())


def find_frame_rows(time_s: Floats) -> NDArray[np.bool_]:
    """A mask without the rows that a logger adds in a burst, which repeat a frame or have a wrong time."""
    if len(time_s) < 2:
        return np.ones(len(time_s), bool)
    steps_s = np.diff(time_s, prepend=-np.inf)
    period_s = _compute_weighted_median_step_s(steps_s[1:])
    is_first = steps_s >= BURST_FRACTION * period_s
    if is_first.all():
        return is_first
    # A long run of quick rows is no burst, and keeps a row every half period.
    halves = (time_s - np.maximum.accumulate(np.where(is_first, time_s, -np.inf))) // (period_s / 2)
    return np.asarray(is_first | (np.diff(halves, prepend=0) > 0))


def mask_repeats(values: Floats, period_s: float) -> Floats:
    """NaN on the rows where a logger that is faster than its sensor repeats the last reading."""
    is_new = np.append(True, values[1:] != values[:-1])
    if not MIN_UPDATE_COUNT <= np.count_nonzero(is_new) <= len(values) / 2 + 1:
        return values
    run_starts = np.flatnonzero(is_new)
    lengths = np.diff(run_starts, append=len(values))
    median_length = int(np.median(lengths))
    is_regular = np.mean(np.abs(lengths - median_length) <= 1) >= MIN_REGULAR_FRACTION
    if (
        not is_regular
        or np.mean(lengths == 1) > MAX_SINGLE_FRACTION
        or median_length * period_s > MAX_UPDATE_PERIOD_S
    ):
        return values
    # A value that stays for several updates was read at each of them.
    age = np.arange(len(values)) - np.repeat(run_starts, lengths)
    is_read = (age == 0) | ((age % median_length == 0) & (np.repeat(lengths, lengths) - age >= median_length))
    return np.where(is_read, values, np.nan)


def _compute_weighted_median_step_s(steps_s: Floats) -> float:
    ordered_s = np.sort(steps_s)
    cumulative_s = np.minimum(ordered_s, MAX_WEIGHT_S).cumsum()
    return float(ordered_s[np.searchsorted(cumulative_s, cumulative_s[-1] / 2)])
