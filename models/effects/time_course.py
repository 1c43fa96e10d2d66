"""The time course of a treatment effect within a long drive."""

from dataclasses import dataclass, replace

import numpy as np
from pandas import DataFrame, concat

from models.effects.comparison import TreatmentComparison, compare_treatments
from models.effects.design import TreatmentDesign
from models.effects.inference import CoefficientEstimate
from models.effects.measurements import SEGMENT_S, select_outcome_rows
from models.effects.outcomes import OutcomeVariable

TREND_INTERVAL_S = 600.0


@dataclass(frozen=True)
class TimeCourse:
    outcome: OutcomeVariable
    segments: list[TreatmentComparison]  # one per SEGMENT_S, from the start of the drive
    growth: dict[str, CoefficientEstimate]  # in each treatment's linear difference per TREND_INTERVAL_S


def fit_time_course(table: DataFrame, outcome: OutcomeVariable, design: TreatmentDesign) -> TimeCourse | None:
    """Compare treatments per segment, and on the linear trend over segments.

    The track defaults to the one with the most segments. The segment count is the median over long drives.
    """
    # Before and after, the baseline's segments are the reference. Otherwise the whole of it is a covariate.
    is_paired = design.kind == "before and after"
    rows = table[
        (table.quantity == outcome.quantity) & (table.stretch > 0) & (is_paired | ~table.is_baseline)
    ]
    if rows.empty:
        return None
    track_outcome = outcome._replace(track=outcome.track or rows.track.mode()[0])
    drives = rows[rows.track.str.lower() == str(track_outcome.track).lower()].groupby(["subject", "lap"])
    segment_count = int(drives.stretch.max().median()) if drives.ngroups else 0
    segments = [select_outcome_rows(rows, track_outcome, segment) for segment in range(1, segment_count + 1)]
    design = replace(design, settings=replace(design.settings, by=None))
    baselines = select_outcome_rows(table[table.is_baseline & (not is_paired)], track_outcome)
    fitted = (compare_treatments(concat([baselines, segment]), design) for segment in segments)
    comparisons = [comparison for comparison in fitted if comparison]
    if not 2 <= len(comparisons) == segment_count:
        return None
    segment_times = np.arange(segment_count) * SEGMENT_S / TREND_INTERVAL_S
    weights = (segment_times - segment_times.mean()) / ((segment_times - segment_times.mean()) ** 2).sum()
    indexed_segments = [segment.set_index(["subject", "lap"]) for segment in segments]
    trends = sum(weight * segment.value for weight, segment in zip(weights, indexed_segments, strict=True))
    trend_comparison = compare_treatments(
        indexed_segments[0].assign(value=trends, quantity="trend").dropna(subset="value").reset_index(),
        replace(design, settings=replace(design.settings, scale="linear")),
    )
    return TimeCourse(track_outcome, comparisons, trend_comparison.differences) if trend_comparison else None
