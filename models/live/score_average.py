"""A weighted moving average of the scores of overlapping windows."""

import math
from collections import deque
from typing import NamedTuple

from telemetry.measures import Window
from telemetry.measures.extended.driving_demand import launch_share

AVERAGING_SPAN_S = 300.0  # long enough to average out noise, and short enough to track a rising BAC
MIN_WEIGHT = 0.1


class WindowContribution(NamedTuple):
    end_s: float  # cumulative across laps
    seconds: float  # driving time that no earlier contribution covers
    effective_s: float  # equivalent seconds of a full training window
    weighted_score: float


class WeightedMean(NamedTuple):
    score: float
    seconds: float
    effective_s: float


class ScoreAverage:
    def __init__(self, window_s: float) -> None:
        self._window_s = window_s
        self._contributions: deque[WindowContribution] = deque()
        self._lap_start_s = self._now_s = 0.0

    def begin_lap(self, follows_on: bool) -> None:
        self._lap_start_s = self._now_s
        if not follows_on:
            self._contributions.clear()

    def advance(self, window: Window) -> None:
        """Drop expired contributions. Call this for every window, even one that yields no score."""
        self._now_s = self._lap_start_s + window.end_s
        while self._contributions and self._contributions[0].end_s <= self._now_s - AVERAGING_SPAN_S:
            self._contributions.popleft()

    def add(self, window: Window, score: float) -> WeightedMean:
        """Weight `score` by the new seconds in `window`, reduced if it is short or overlaps the launch."""
        contributions, start_s = self._contributions, self._lap_start_s + window.start_s
        if window.start_s == 0 and contributions and contributions[-1].end_s > start_s:
            contributions.pop()  # an earlier, shorter version of the same window
        seconds = self._now_s - max(start_s, contributions[-1].end_s if contributions else 0.0)
        launch_fraction = launch_share(window) if "speed_mps" in window.lap.samples else 0.0
        effective_s = seconds * window.duration_s / self._window_s * max(1 - launch_fraction, MIN_WEIGHT)
        contributions.append(WindowContribution(self._now_s, seconds, effective_s, effective_s * score))
        _, seconds, effective_s, weighted_score = map(math.fsum, zip(*contributions, strict=True))
        return WeightedMean(weighted_score / effective_s, seconds, effective_s)
