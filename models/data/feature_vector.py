"""Extract a learner's feature vector from a window."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from models.data.training_config import TrainingConfig
from telemetry.laps.lap import Floats, Lap
from telemetry.measures import MEASURES, Baseline, MeasureContext, Thresholds, Window

CHANGE_SUFFIX = "_vs_baseline"
TRIM_FRACTION = 0.15  # from each tail, so that a launch or a lane change does not bias the baseline


@dataclass(frozen=True)
class FeatureExtractor:
    measures: tuple[str, ...]
    config: TrainingConfig
    thresholds: Thresholds

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The input names: the changes from the personal baseline, if it is enabled, then the levels."""
        changes = (
            tuple(name + CHANGE_SUFFIX for name in self.measures) if self.config.personal_baseline else ()
        )
        return changes + self.measures

    def make_context(self, baseline: Baseline) -> MeasureContext:
        """Ignore `baseline` unless `personal_baseline` is set. Baseline laps are otherwise scored, and a
        measure such as steering entropy would leak which laps they are.
        """
        return MeasureContext(self.thresholds, baseline if self.config.personal_baseline else Baseline())

    def extract_row(self, window: Window, levels: Floats | None = None) -> Floats:
        """Pass `levels` if they are already computed. Without baseline laps, every change is NaN."""
        levels = self.measure_levels(window) if levels is None else levels
        if not self.config.personal_baseline:
            return levels
        baseline_levels = self.get_baseline_features(window)
        changes = (
            np.full(len(levels), np.nan)
            if baseline_levels is None
            else compute_contrast(levels, baseline_levels)
        )
        return np.append(changes, levels)

    def find_baseline_inputs(self, window: Window) -> frozenset[str]:
        """Return the inputs that require a baseline: all changes, and measures such as steering entropy."""
        window_without_baseline = MeasureContext(self.thresholds).make_window(
            window.lap, window.start_s, window.end_s
        )
        needs_baseline = np.isnan(self.measure_levels(window_without_baseline)) & ~np.isnan(
            self.measure_levels(window)
        )
        return frozenset(self.names[: len(self.measures)]) | set(compress(self.measures, needs_baseline))

    def measure_levels(self, window: Window) -> Floats:
        return np.array([MEASURES[name].compute_model_input(window) for name in self.measures])

    def get_baseline_features(self, window: Window) -> Floats | None:
        return window.baseline.summary(self._summarise_baseline, window.lap.info)

    def _summarise_baseline(self, laps: Sequence[Lap]) -> Floats | None:
        context, length_s = MeasureContext(self.thresholds, Baseline(laps)), self.config.window_s
        windows = [window for lap in laps for window in context.iter_windows(lap, length_s)]
        if length_s:  # 50% overlap yields more windows from a short baseline
            shifted_spans = [
                (window.lap, window.start_s + length_s / 2, window.end_s + length_s / 2) for window in windows
            ]
            windows += [context.make_window(*span) for span in shifted_spans if span[2] <= span[0].duration_s]
        if not windows:
            return None
        return _compute_trimmed_means(np.array(list(map(self.measure_levels, windows))))


def compute_contrast(values: Floats, references: Floats) -> Floats:
    """Approximate half the log ratio with a value that is unitless, within [-1, 1] and defined at 0."""
    magnitudes: Floats = np.abs(values) + np.abs(references) + np.finfo(float).tiny
    return (values - references) / magnitudes


def _compute_trimmed_means(rows: Floats) -> Floats:
    """Per column, ignoring NaN. Importing scipy.stats for this would add 0.5 s to a command."""
    sorted_rows, counts = np.sort(rows, 0), (~np.isnan(rows)).sum(0)  # NaN sorts last
    trim_counts, ranks = (TRIM_FRACTION * counts).astype(int), np.arange(len(rows))[:, None]
    mask = (trim_counts <= ranks) & (ranks < counts - trim_counts)
    means: Floats = sorted_rows.sum(0, where=mask) / np.where(counts, mask.sum(0), np.nan)
    return means
