"""Recompute the live estimates for a recorded lap, as the game would display them."""

from collections.abc import Iterator
from pathlib import Path

from models.live.estimator import LiveEstimate, LiveEstimator
from models.live.model import TrainedModel
from models.live.score_average import AVERAGING_SPAN_S
from telemetry.errors import InputError
from telemetry.laps.lap import Lap, LapInfo, format_lap_name
from telemetry.study.labelled_laps import read_lap_with_context

ESTIMATE_COLUMNS = ("subject", "lap", *LiveEstimate._fields, "simulated")


def make_estimate_row(model: TrainedModel, info: LapInfo, estimate: LiveEstimate) -> list[object]:
    return [info.subject, info.number, *estimate, model.metadata.simulated or info.driver == "simulated"]


def compute_estimate_rows(
    model: TrainedModel, path: Path, window_s: float | None, bare_output: bool
) -> Iterator[list[object]]:
    lap, estimates = estimate_recorded_lap(path, LiveEstimator(model, window_s, bare_output=bare_output))
    return (make_estimate_row(model, lap.info, estimate) for estimate in estimates)


def estimate_recorded_lap(path: Path, estimator: LiveEstimator) -> tuple[Lap, Iterator[LiveEstimate]]:
    """Scores carry over from the preceding laps of the same continuous drive."""
    lap, context = read_lap_with_context(path)
    if lap.duration_s < estimator.first_estimate_s:
        raise InputError(
            f"{path} is {lap.duration_s:.1f} s long, and an estimate needs {estimator.first_estimate_s:g} s."
        )
    drive_laps, history_s = [lap], 0.0
    while (
        (previous_number := drive_laps[0].follows)
        and previous_number < drive_laps[0].info.number
        and history_s < AVERAGING_SPAN_S
    ):
        previous_path = path.with_name(f"{format_lap_name(lap.info.subject, previous_number)}.xml")
        if not previous_path.is_file():
            break
        drive_laps.insert(0, read_lap_with_context(previous_path)[0])
        history_s += (
            drive_laps[0].duration_s - estimator.every_s
            if drive_laps[0].duration_s >= estimator.first_estimate_s
            else 0
        )
    for previous_lap in drive_laps[:-1]:
        estimator.begin_lap(context.baseline, follows_on=True)
        list(estimator.compute_due_estimates(previous_lap))
    estimator.begin_lap(context.baseline, follows_on=True)
    return lap, estimator.compute_due_estimates(lap)
