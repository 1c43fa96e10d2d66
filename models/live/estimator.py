"""Sliding-window estimates. The game and `racer estimate` share this code, so their results are equal."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from models.data.dataset import FeatureMatrix
from models.live.model import TrainedModel
from models.live.score_average import ScoreAverage
from telemetry.laps.lap import Floats, Lap, describe_source
from telemetry.measures import MEASURES, Baseline, Window
from telemetry.measures.window import TIME_TOLERANCE_S
from telemetry.status_output import print_status

UPDATE_INTERVAL_S = 0.25
PARKED_MPS, PARKED_S = 1.0, 3.0

Status = Literal["ok", "bare", "waiting", "no_skill", "parked", "unfamiliar", "other_device", "no_baseline"]


class LiveEstimate(NamedTuple):
    """Fields that do not apply are NaN. All values are NaN unless `status` is "ok" or "bare"."""

    time_s: float
    estimate: float = math.nan  # NaN until the interval is narrow; a probability for a classifier
    low: float = math.nan  # an interval bound is NaN if it is outside the training range
    high: float = math.nan
    probability_over: float = math.nan
    over_threshold: float = math.nan  # 0 or 1, or NaN if undecided
    evidence_s: float = math.nan  # driving time that the estimate is based on
    status: Status = "ok"


class LiveEstimator:
    """Average scores across windows into an interval. With `bare_output`, predict each window separately."""

    def __init__(
        self,
        model: TrainedModel,
        window_s: float | None = None,
        every_s: float = UPDATE_INTERVAL_S,
        bare_output: bool = False,
    ) -> None:
        self.model, self.every_s, self.bare_output = model, every_s, bare_output
        metadata = model.metadata
        self.calibration = metadata.meter  # depends on whether the subject has a baseline
        self.window_s = metadata.recipe.window_s or metadata.example_s
        self.first_estimate_s = self.window_s / 2
        if bare_output:
            self.window_s = self.first_estimate_s = window_s or metadata.bare_window_s or self.window_s
        elif window_s not in (None, self.window_s):
            print_status(
                f"A range holds only for the model's own {self.window_s:.0f} s windows, so those are used."
            )
        self._score_average = ScoreAverage(self.window_s)
        self.begin_lap(Baseline())

    def begin_lap(self, baseline: Baseline, *, follows_on: bool = False) -> None:
        """Discard the accumulated scores unless `follows_on` is true."""
        self._context, self._estimate_count = self.model.feature_extractor.make_context(baseline), 0
        self._score_average.begin_lap(follows_on)

    def get_blocking_status(self, lap: Lap) -> Status | None:
        """Return the status that prevents any estimate on `lap`, or None.

        This also measures the baseline laps, so call it early.
        """
        metadata = self.model.metadata
        if not ((metadata.has_skill and metadata.meter) or self.bare_output):
            return "no_skill"
        if _normalise_source(describe_source(lap.info)) not in map(_normalise_source, metadata.sources):
            return "other_device"
        if not metadata.recipe.personal_baseline:
            return None
        has_baseline = (
            self.model.feature_extractor.get_baseline_features(self._context.make_window(lap, 0, 0))
            is not None
        )
        if not has_baseline and (self.bare_output or not metadata.stranger_meter):
            return "no_baseline"
        if (
            calibration := metadata.meter if has_baseline else metadata.stranger_meter
        ) is not self.calibration:
            self.calibration = calibration
            self._score_average.begin_lap(follows_on=False)  # earlier scores used the other calibration
        return None

    def is_due(self, lap: Lap) -> bool:
        return (
            self.first_estimate_s + self._estimate_count * self.every_s <= lap.duration_s + TIME_TOLERANCE_S
        )

    def compute_due_estimates(self, lap: Lap) -> Iterator[LiveEstimate]:
        """Yield every estimate that is due at the current duration of `lap`."""
        while self.is_due(lap):
            yield from filter(None, self.compute_next_in_steps(lap))

    def compute_next_in_steps(self, lap: Lap) -> Iterator[LiveEstimate | None]:
        """Yield None after each unit of work and then the estimate, so that the work can span frames."""
        end_s = self.first_estimate_s + self._estimate_count * self.every_s
        self._estimate_count += 1  # before the generator starts, so that `is_due` is updated at once
        return self._compute_in_steps(lap, end_s)

    def _compute_in_steps(self, lap: Lap, end_s: float) -> Iterator[LiveEstimate | None]:
        window = self._context.make_window(lap, max(0.0, end_s - self.window_s), end_s)
        blocking_status = self.get_blocking_status(lap)
        self._score_average.advance(window)
        if status := blocking_status or _get_parked_status(window):
            yield LiveEstimate(end_s, status=status)
            return
        levels = []
        for name in self.model.metadata.measures:
            yield None
            levels.append(MEASURES[name].compute_model_input(window))
        yield None
        row = self.model.feature_extractor.extract_row(window, np.array(levels))[None]
        if self.bare_output:
            features = FeatureMatrix(
                self.model.feature_extractor.names, row, np.zeros(1, np.intp), np.ones(1, np.intp)
            )
            yield self._make_bare_estimate(
                end_s, float(self.model.fitted.predict(features)[0]), window.duration_s
            )
        else:
            yield from self._accumulate_score(window, row)

    def _accumulate_score(self, window: Window, row: Floats) -> Iterator[LiveEstimate | None]:
        metadata, fitted = self.model.metadata, self.model.fitted
        tolerance_factor = max(1.0, metadata.example_s / window.duration_s)  # a short window is noisier
        if self.model.compute_novelty(row)[0] > tolerance_factor * (metadata.novelty_limit or math.inf):
            yield LiveEstimate(window.end_s, status="unfamiliar")
            return
        yield None
        score = float(fitted.score(row)[0])
        yield None
        mean = self._score_average.add(window, score)
        yield None
        if self.calibration:
            interval = self.calibration.estimate_interval(
                mean.score, mean.effective_s / metadata.example_s, metadata.target
            )
            yield LiveEstimate(window.end_s, *interval, mean.seconds)

    def _make_bare_estimate(self, time_s: float, value: float, evidence_s: float) -> LiveEstimate:
        target = self.model.metadata.target
        return LiveEstimate(
            time_s,
            max(value, target.minimum),
            probability_over=value if target.classifies else math.nan,
            over_threshold=math.nan
            if target.decision_threshold is None
            else float(value > target.decision_threshold),
            evidence_s=evidence_s,
            status="bare",
        )


def _get_parked_status(window: Window) -> Status | None:
    if "speed_mps" not in window.lap.samples:
        return None
    is_stationary = window["speed_mps"] < PARKED_MPS
    is_recent = window.time_s >= window.end_s - PARKED_S
    return "parked" if is_stationary[is_recent].all() or is_stationary.mean() > 0.5 else None


def _normalise_source(source: str) -> str:
    """Simulated drivers and clones are treated as a person with a steering wheel."""
    return "person, wheel" if source in ("simulated", "clone") else source
