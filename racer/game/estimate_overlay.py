"""The game overlay that shows the live estimate."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from models.live.estimator import LiveEstimate, LiveEstimator
from models.live.model import TrainedModel
from racer.game import estimate_text
from racer.interfaces.scene import EstimatePanel, EstimateScale, ScaleMark, Scene
from racer.sim.kart import RATE_HZ
from telemetry.laps.channels import CHANNELS
from telemetry.laps.lap import Device, Lap, LapInfo, TrackInfo
from telemetry.measures import MEASURES, Baseline, Window
from telemetry.study import StudyStore
from telemetry.study.labelled_laps import load_subject_context

EstimateCallback = Callable[[LapInfo, LiveEstimate], None]

FRAME_BUDGET_S = 0.00035  # a frame runs further estimation steps only if they are expected to fit in this


class EstimateOverlay:
    """Baseline laps are read from `study`. `truth` is a simulated driver's true BAC in g/l."""

    def __init__(
        self,
        model: TrainedModel,
        study: StudyStore | None = None,
        *,
        window_s: float | None = None,
        bare_output: bool = False,
        truth: float | None = None,
        on_estimate: EstimateCallback | None = None,
    ) -> None:
        self._study, self._on_estimate = study, on_estimate
        self._estimator = LiveEstimator(model, window_s, bare_output=bare_output)
        self._target, self._warnings = model.metadata.target, estimate_text.get_model_warnings(model)
        self.truth = truth if self._target.is_bac else None
        self._info: LapInfo | None = None
        self._steps: Iterator[LiveEstimate | None] = iter(())
        # Every estimate has the same steps, so a step's last duration predicts its next.
        self._step_index, self._step_times_s = 0, defaultdict[int, float](float)
        _load_compiled_code(model)

    def __call__(self, scene: Scene, lap: Lap) -> Scene:
        if lap.info is not self._info:
            self._begin_lap(lap)
        # An estimate's steps are divided among frames until the next one is due or the kart stops.
        while self._estimator.is_due(lap):
            self._run_steps_until(math.inf)
            self._steps, self._step_index = self._estimator.compute_next_in_steps(lap), 0
        self._run_steps_until(time.perf_counter() + FRAME_BUDGET_S if scene.running else math.inf)
        if self._is_waiting:
            progress = min(1.0, lap.duration_s / self._estimator.first_estimate_s)
            return replace(scene, estimate=replace(self._panel, warmup_fraction=progress))
        return replace(scene, estimate=self._panel)

    def _begin_lap(self, lap: Lap) -> None:
        estimator, self._info = self._estimator, lap.info
        baseline = load_subject_context(self._study, lap.info.subject).baseline if self._study else Baseline()
        estimator.begin_lap(baseline, follows_on=lap.follows is not None)
        self._update_panel(LiveEstimate(0, status=estimator.get_blocking_status(lap) or "waiting"))

    def _run_steps_until(self, deadline_s: float) -> None:
        start_s = time.perf_counter()
        for estimate in self._steps:
            if estimate:
                self._update_panel(estimate)
                if self._on_estimate and self._info:
                    self._on_estimate(self._info, estimate)
            now_s = time.perf_counter()
            self._step_times_s[self._step_index] = now_s - start_s
            self._step_index, start_s = self._step_index + 1, now_s
            if now_s + self._step_times_s[self._step_index] > deadline_s:
                return

    def _update_panel(self, estimate: LiveEstimate) -> None:
        target, self._is_waiting = self._target, estimate.status == "waiting"
        truth_notes = [] if self.truth is None else [estimate_text.format_true_bac(self.truth)]
        self._panel = EstimatePanel(
            title=estimate_text.format_title(target, self._estimator.bare_output),
            value=estimate_text.format_value(estimate, target),
            state=estimate_text.format_state(estimate, target),
            alert=estimate.status == "ok" and estimate.over_threshold == 1,
            notes=[
                *estimate_text.format_notes(estimate, self._estimator.model),
                *truth_notes,
                *self._warnings,
            ],
            scale=self._build_scale(estimate),
        )

    def _build_scale(self, estimate: LiveEstimate) -> EstimateScale | None:
        target, meter = self._target, self._estimator.calibration
        if meter is None or estimate.status == "no_skill":
            return None
        lowest, highest = (0.0, 1.0) if target.classifies else (meter.lowest, meter.highest)

        def normalise_value(value: float) -> float:
            return (value - lowest) / (highest - lowest)

        def make_mark(value: float) -> ScaleMark:
            return ScaleMark(normalise_value(value), estimate_text.format_scale_label(value, target))

        band = None
        if estimate.status == "ok" and not target.classifies:
            low, high = normalise_value(estimate.low), normalise_value(estimate.high)
            band = (-math.inf if math.isnan(low) else low, math.inf if math.isnan(high) else high)
        is_regression = not target.classifies
        return EstimateScale(
            ends=(make_mark(lowest), make_mark(highest)),
            band=band,
            pointer=None if math.isnan(estimate.estimate) else normalise_value(estimate.estimate),
            limit=make_mark(target.limit)
            if is_regression and target.limit is not None and target.limit < highest
            else None,
            truth=ScaleMark(normalise_value(self.truth), estimate_text.TRUE_VALUE_LABEL)
            if is_regression and self.truth is not None
            else None,
        )


def _load_compiled_code(model: TrainedModel) -> None:
    """Measure a synthetic lap to load the compiled code, so that the first estimate stalls no frame."""
    noise = np.random.default_rng(0).random((len(CHANNELS), 40 * RATE_HZ))
    samples = dict(zip(CHANNELS, noise + 10, strict=True)) | {"contact": np.zeros(noise.shape[1])}
    road = TrackInfo("", lane_width_m=40, vehicle_width_m=1)
    lap = Lap(LapInfo("", 1, "baseline", "simulated", Device("software", ""), road, rate_hz=RATE_HZ), samples)
    for name in model.metadata.measures:
        MEASURES[name](Window(lap, 0, lap.duration_s, baseline=Baseline([lap])))
