"""Test-retest reliability of repeated sober drives: within-subject against between-subject variance."""

from dataclasses import dataclass

import numpy as np
from pandas import DataFrame
from scipy.special import fdtri

from models.effects.inference import ALPHA
from models.effects.outcomes import OutcomeVariable
from telemetry.laps.lap import Floats

MIN_SUBJECTS = 3
MIN_RETAINED_FRACTION = 0.75  # of the subjects with at least two repeats


@dataclass(frozen=True)
class Reliability:
    """Single-drive reliability. A change common to all subjects, such as practice, is `drift`, not error."""

    outcome: OutcomeVariable
    people: int
    repeats: int
    is_between_days: bool
    icc: float  # ICC(3,1) of Shrout and Fleiss
    low: float
    high: float
    mean: float
    within_sd: float
    between_sd: float
    drift: float  # from the first repeat to the last


def compute_reliabilities(table: DataFrame, outcomes: list[OutcomeVariable]) -> list[Reliability]:
    """Compute the reliability of each outcome's quantity, separately for each track."""
    groups = dict(iter(table[table.stretch == 0].groupby(["quantity", "track"])))
    tracks = sorted(table.track.unique())
    results = (
        compute_reliability(groups[quantity, track], OutcomeVariable(quantity, track))
        for quantity in dict.fromkeys(outcome.quantity for outcome in outcomes)
        for track in tracks
        if (quantity, track) in groups
    )
    return [reliability for reliability in results if reliability]


def compute_reliability(rows: DataFrame, outcome: OutcomeVariable) -> Reliability | None:
    """Compute between-day reliability if enough subjects drove sober on several days, else within-day.

    One repeat consists of one drive on each track.
    """
    drives = rows[rows.is_sober]
    daily_values = _build_repeat_matrix(drives.drop_duplicates(["subject", "visit", "track"]))
    values = _build_repeat_matrix(drives) if daily_values is None else daily_values
    if values is None or not np.ptp(values - values.mean(0)):
        return None
    return _compute_statistics(outcome, values, daily_values is not None)


def _build_repeat_matrix(drives: DataFrame) -> Floats | None:
    """Return a subjects-by-repeats matrix, with as many repeats as most subjects completed.

    More subjects improve the estimate more than additional repeats do.
    """
    numbered_drives = drives.assign(repetition=drives.groupby(["subject", "track"]).cumcount())
    by_track = numbered_drives.set_index(["subject", "repetition", "track"]).value.unstack()
    values = by_track.mean(axis=1, skipna=False).unstack().to_numpy(float)
    subject_counts = np.isfinite(values).sum(0)
    if len(subject_counts) < 2 or subject_counts[1] < MIN_SUBJECTS:
        return None
    repeat_count = int((subject_counts >= max(MIN_SUBJECTS, MIN_RETAINED_FRACTION * subject_counts[1])).sum())
    complete_rows: Floats = values[np.isfinite(values[:, repeat_count - 1]), :repeat_count]
    return complete_rows


def _compute_statistics(outcome: OutcomeVariable, values: Floats, is_between_days: bool) -> Reliability:
    subject_count, repeat_count = values.shape
    df_subjects, df_error = subject_count - 1, (subject_count - 1) * (repeat_count - 1)
    residuals = values - values.mean(0) - values.mean(1, keepdims=True) + values.mean()
    ms_between = repeat_count * float(values.mean(1).var(ddof=1))
    ms_error = float((residuals**2).sum()) / df_error

    def compute_icc(f_quantile: float) -> float:
        return float(
            (ms_between - f_quantile * ms_error) / (ms_between + f_quantile * (repeat_count - 1) * ms_error)
        )

    return Reliability(
        *(outcome, subject_count, repeat_count, is_between_days),
        icc=compute_icc(1),
        low=compute_icc(fdtri(df_subjects, df_error, 1 - ALPHA / 2)),
        high=compute_icc(fdtri(df_subjects, df_error, ALPHA / 2)),
        mean=float(values.mean()),
        within_sd=ms_error**0.5,
        between_sd=(max(ms_between - ms_error, 0) / repeat_count) ** 0.5,
        drift=float(values[:, -1].mean() - values[:, 0].mean()),
    )
