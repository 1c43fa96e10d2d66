"""The table of `racer features`: measures only, with no column that reveals a treatment."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from telemetry.laps.lap import Lap
from telemetry.measures import Measure, MeasureContext
from telemetry.study import StudyStore
from telemetry.study.labelled_laps import LabelledLap, read_lap_with_context
from telemetry.study.parallel import map_laps


class FeatureRows(NamedTuple):
    """The feature rows of one lap."""

    rows: list[list[object]]
    is_simulated: bool


def build_feature_header(measures: Sequence[Measure]) -> list[str]:
    return ["subject", "lap", "start_s", "end_s", *(measure.name for measure in measures)]


def compute_feature_rows(
    measures: Sequence[Measure], window_s: float | None, lap_number: int, lap: Lap, context: MeasureContext
) -> FeatureRows:
    rows: list[list[object]] = [
        [
            lap.info.subject,
            lap_number,
            window.start_s,
            window.end_s,
            *(measure(window) for measure in measures),
        ]
        for window in context.iter_windows(lap, window_s)
    ]
    return FeatureRows(rows, lap.info.driver == "simulated")


def iter_feature_rows(
    source: Path, measures: Sequence[Measure], window_s: float | None
) -> Iterator[FeatureRows]:
    """Yield the feature rows of each lap in `source`, a study directory or a lap file."""
    if source.is_dir():
        with StudyStore(source) as study:
            yield from map_laps(
                partial(_compute_labelled_lap_rows, measures, window_s), study, with_labels=False
            )
    else:
        lap, context = read_lap_with_context(source)
        yield compute_feature_rows(measures, window_s, lap.info.number, lap, context)


def _compute_labelled_lap_rows(
    measures: Sequence[Measure], window_s: float | None, labelled_lap: LabelledLap
) -> FeatureRows:
    return compute_feature_rows(
        measures, window_s, labelled_lap.lap.info.number, labelled_lap.lap, labelled_lap.context
    )
