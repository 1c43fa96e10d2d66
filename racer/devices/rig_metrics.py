"""Measure the input and frame timing of a wheel and a screen on this machine."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from racer.devices.reader_messages import EV_ABS, EV_SYN, SYN_REPORT
from racer.devices.start_gate import StartGate
from racer.devices.wheel import SteeringAxis, Wheel
from racer.interfaces.controls import ControlSample, InputBatch, get_monotonic_us
from racer.interfaces.scene import Pose, Scene, Screen
from tracks.geometry import Track

IDLE_GAP_US = 50_000  # a wheel reports only changes, so the report rate ignores longer gaps
LATE_FRAME_FACTOR = 1.5  # multiple of the median frame time
HEADLESS_RATE_HZ = 60
SPEED_MPS = 20.0
CHECK_INSTRUCTION = (
    "With the wheel centred, floor each pedal, and press a button. Then turn to and fro, both very slowly "
    "and briskly. A quarter turn should read 90 degrees."
)


@dataclass(frozen=True)
class RigMetrics:
    """The measurements of a rig check. A field is None if there were too few samples to compute it."""

    reports: int
    report_rate_hz: float | None
    smallest_step_counts: int | None
    smallest_step_deg: float | None
    steering_span_deg: tuple[float, float] | None
    throttle_span: tuple[float, float] | None
    brake_span: tuple[float, float] | None
    frames: int
    frame_median_ms: float | None
    frame_p99_ms: float | None
    late_frames: int
    delay_median_ms: float | None
    delay_p99_ms: float | None
    notices: dict[str, int]
    presses: int
    would_start: bool  # whether the start gate opened


@dataclass
class FrameLog:
    steering: SteeringAxis
    presses: int = 0
    would_start: bool = False
    reports: list[ControlSample] = field(default_factory=list)
    _wheel_reports_us: list[int] = field(default_factory=list)
    _steering_counts: list[int] = field(default_factory=list)
    _frames_us: list[int] = field(default_factory=list)
    _delays_us: list[int] = field(default_factory=list)
    _notice_counts: Counter[str] = field(default_factory=Counter)

    def add_frame(self, batch: InputBatch, shown_us: int) -> None:
        """Record one frame. `shown_us` is when the screen had shown `batch` and was ready again."""
        self.reports += batch.samples
        self.presses += sum(press.is_down for press in batch.button_events)
        self._frames_us.append(shown_us)
        self._delays_us += (shown_us - report.time_us for report in batch.samples)
        self._notice_counts.update(notice.kind for notice in batch.events)
        for event in batch.raw_events:
            if (event.node, event.type, event.code) == (0, EV_ABS, self.steering.code):
                self._steering_counts.append(event.value)
            elif (event.node, event.type, event.code) == (0, EV_SYN, SYN_REPORT):
                self._wheel_reports_us.append(event.time_us)

    def compute_metrics(self) -> RigMetrics:
        intervals_us, frames_us = np.diff(self._wheel_reports_us), np.diff(self._frames_us)
        interval_ms = _compute_percentile_ms(intervals_us[intervals_us < IDLE_GAP_US], 50)
        step = min((abs(int(step)) for step in np.diff(self._steering_counts) if step), default=None)
        return RigMetrics(
            reports=len(self.reports),
            report_rate_hz=1000 / interval_ms if interval_ms else None,
            smallest_step_counts=step,
            smallest_step_deg=None if step is None else step * self.steering.deg_per_count,
            steering_span_deg=_get_min_max([report.steering_deg for report in self.reports]),
            throttle_span=_get_min_max([report.throttle for report in self.reports]),
            brake_span=_get_min_max([report.brake for report in self.reports]),
            frames=len(self._frames_us),
            frame_median_ms=_compute_percentile_ms(frames_us, 50),
            frame_p99_ms=_compute_percentile_ms(frames_us, 99),
            late_frames=int((frames_us > LATE_FRAME_FACTOR * np.median(frames_us)).sum())
            if len(frames_us)
            else 0,
            delay_median_ms=_compute_percentile_ms(self._delays_us, 50),
            delay_p99_ms=_compute_percentile_ms(self._delays_us, 99),
            notices=dict(self._notice_counts),
            presses=self.presses,
            would_start=self.would_start,
        )


def measure_rig(
    wheel: Wheel | None,
    screen: Screen | None,
    track: Track,
    seconds: float,
    on_frame: Callable[[ControlSample | None, float], None],
) -> RigMetrics:
    """Poll and draw as the game does. `on_frame` receives the latest sample and the elapsed seconds."""
    frame_log = FrameLog(wheel.steering_axis if wheel else SteeringAxis(0, 0.0))
    gate = wheel and StartGate(wheel)
    if gate:
        gate.poll()  # discard events queued while the window opened, which would count as delay
    start_us, elapsed_s = get_monotonic_us(), 0.0
    while elapsed_s < seconds:
        if screen and any(notice.kind == "quit" for notice in screen.poll_events()):
            break
        batch = wheel.poll() if wheel else InputBatch(get_monotonic_us())
        if gate and gate.filter_batch(batch).samples:
            frame_log.would_start = True
        latest_sample = next(reversed(batch.samples or frame_log.reports), None)
        on_frame(latest_sample, elapsed_s)
        if screen:
            screen.show(_build_scene(track, latest_sample, frame_log.presses, elapsed_s))
        else:
            time.sleep(-time.monotonic() % (1 / HEADLESS_RATE_HZ))
        frame_log.add_frame(batch, get_monotonic_us())
        elapsed_s = (get_monotonic_us() - start_us) / 1e6
    return frame_log.compute_metrics()


def _build_scene(
    track: Track, latest_sample: ControlSample | None, press_count: int, elapsed_s: float
) -> Scene:
    """Build a scene in which the kart follows the road, so that a frame costs as much as in a lap."""
    return Scene(
        track=track,
        pose=Pose(elapsed_s * SPEED_MPS % track.length_m, 0.0, 0.0, 0.0),
        steering_deg=latest_sample.steering_deg if latest_sample else 0.0,
        speed_mps=SPEED_MPS,
        throttle=latest_sample.throttle if latest_sample else 0.0,
        touching=False,
        lap_time_s=elapsed_s,
        lap_label="Rig check",
        running=True,
        message=CHECK_INSTRUCTION,
        tags=[
            f"STEERING {latest_sample.steering_deg:+.1f}",
            f"ACCELERATOR {latest_sample.throttle:.0%}",
            f"BRAKE {latest_sample.brake:.0%}",
            f"BUTTON PRESSES {press_count}",
        ]
        if latest_sample
        else [],
    )


def _compute_percentile_ms(durations_us: ArrayLike, percent: float) -> float | None:
    durations = np.asarray(durations_us, dtype=np.float64)
    return float(np.percentile(durations, percent)) / 1000 if len(durations) else None


def _get_min_max(values: list[float]) -> tuple[float, float] | None:
    return (min(values), max(values)) if values else None
