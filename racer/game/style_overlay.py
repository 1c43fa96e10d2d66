"""The game overlay that shows the driver's style classification so far."""

from dataclasses import replace

import numpy as np

from models.style.agreement import StyleCounts
from models.style.bend_features import extract_bends
from models.style.bends import find_bends
from models.style.clusters import StyleModel
from racer.interfaces.scene import Scene
from telemetry.laps.lap import Lap, LapInfo
from telemetry.measures import Window
from telemetry.measures.paper import detect_steps_and_actions
from tracks.geometry import Track

UPDATE_INTERVAL_S = 0.5
MIN_BENDS = 3


class StyleOverlay:
    """Accumulates bend counts over consecutive laps of the same subject."""

    def __init__(self, model: StyleModel, track: Track) -> None:
        model.require_any_track([track.name])
        self._model = model
        self._info: LapInfo | None = None
        self.style_counts = StyleCounts()
        self._updated_s = self._last_bend_s = 0.0

    @property
    def status_text(self) -> str:
        counts = self.style_counts
        if counts.total < MIN_BENDS:
            return "Style: waiting for bends"
        if counts.style is None:
            return f"Style: undecided after {counts.total} bends"
        leaning = "leaning " if counts.is_near_tie else ""
        return f"Style: {leaning}{counts.style}, {max(counts)} of {counts.total} bends"

    def __call__(self, scene: Scene, lap: Lap) -> Scene:
        if lap.info is not self._info:
            self._begin_lap(lap)
        if lap.duration_s - self._updated_s >= UPDATE_INTERVAL_S or (
            not scene.running and lap.duration_s > self._updated_s
        ):
            self._update_counts(lap)
        caveat = ["STYLE MODEL OF SIMULATED DRIVERS"] if self._model.simulated else []
        return replace(scene, tags=(*scene.tags, self.status_text.upper(), *caveat))

    def _begin_lap(self, lap: Lap) -> None:
        if self._info is None or self._info.subject != lap.info.subject:
            self.style_counts = StyleCounts()
        self._info, self._updated_s, self._last_bend_s = lap.info, 0.0, 0.0
        detect_steps_and_actions(Window(lap, 0.0, lap.duration_s))  # loads compiled code during the countdown

    def _update_counts(self, lap: Lap) -> None:
        """Classify any new bends. Scans only from the previous bend, which is the next one's reference."""
        self._updated_s, last_s = lap.duration_s, self._last_bend_s
        if any(start_s > last_s for start_s, _ in find_bends(lap, last_s)):
            bend_features = extract_bends(lap, self._model.thresholds, last_s)
            new_counts = self._model.count_styles(bend_features.take(bend_features.starts_s > last_s))
            self.style_counts = StyleCounts(*np.add(self.style_counts, new_counts).tolist())
            self._last_bend_s = float(bend_features.starts_s[-1])
