"""How style changes from lap to lap, with practice and with alcohol."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from models.style.agreement import StyleCounts
from models.style.bend_features import compute_nanmean
from models.style.classification import Classification

PERIOD_LAPS = 5


class LapStyle(NamedTuple):
    subject: str
    number: int
    track: str
    bac_g_per_l: float
    operations: float  # mean N
    style_counts: StyleCounts


class LapPeriod(NamedTuple):
    laps: int
    operations: float
    style_counts: StyleCounts


def compute_lap_styles(
    classification: Classification, bac_g_per_l: Mapping[tuple[str, int], float]
) -> list[LapStyle]:
    """Return one row per lap, ordered by subject and then by lap number."""
    bends, laps = classification.bends, []
    for subject, rows in bends.group_rows_by_subject().items():
        for number in np.unique(bends.laps[rows]).tolist():
            lap_rows = rows[bends.laps[rows] == number]
            bac, operations = bac_g_per_l.get((subject, number), math.nan), bends.operations[lap_rows]
            track = str(bends.tracks[lap_rows[0]])
            style_counts = StyleCounts.from_styles(classification.styles[lap_rows])
            laps.append(LapStyle(subject, number, track, bac, compute_nanmean(operations), style_counts))
    return laps


def compute_practice_curves(laps: Sequence[LapStyle]) -> dict[str, dict[int, float]]:
    """Return mean N by track and lap number. N depends on the track's bends, so tracks are not pooled."""
    operations_by_track: defaultdict[str, defaultdict[int, list[float]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for lap in laps:
        operations_by_track[lap.track][lap.number].append(lap.operations)
    return {
        track: {number: float(np.mean(values)) for number, values in sorted(curve.items())}
        for track, curve in sorted(operations_by_track.items())
    }


def compare_novice_and_veteran(laps: Sequence[LapStyle]) -> dict[str, tuple[LapPeriod, LapPeriod]]:
    """Return each driver's first and last PERIOD_LAPS laps on their most driven track.

    With fewer than twice that many laps, return the two halves.
    """
    laps_by_subject: defaultdict[str, defaultdict[str, list[LapStyle]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for lap in laps:
        laps_by_subject[lap.subject][lap.track].append(lap)
    periods = {}
    for subject, by_track in laps_by_subject.items():
        track_laps = max(by_track.values(), key=len)
        if lap_count := min(PERIOD_LAPS, len(track_laps) // 2):
            periods[subject] = (
                _aggregate_laps(track_laps[:lap_count]),
                _aggregate_laps(track_laps[-lap_count:]),
            )
    return periods


def _aggregate_laps(laps: Sequence[LapStyle]) -> LapPeriod:
    style_counts = StyleCounts(*np.sum([lap.style_counts for lap in laps], axis=0).tolist())
    return LapPeriod(len(laps), float(np.mean([lap.operations for lap in laps])), style_counts)
