"""Per-frame overhead and memory at the start and the end of two hours on `detection`. Usage: [MINUTES]

Everything is enabled: the car, the light, the journal, LSL with a receiver, triggers, and the live estimate
with every measure. Overhead is the frame time minus the OpenGL renderer's drawing and the wait for the next
frame. The middle of the drive is fast-forwarded without rendering. LSL advertises its streams, so this runs
in a separate network namespace.
"""

import json
import os
import socket
import subprocess
import sys
import time
import tty
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from detection import TRACK, simulate_drives

from models.data.dataset_builder import build_datasets
from models.data.training_config import TrainingConfig
from models.live.model import train_model
from racer.drivers.driver import Driver, SyntheticClock
from racer.drivers.driver_model import SIMULATED_DEVICE, SimulatedDriver
from racer.drivers.population import TYPICAL_PARAMETERS, Conditions
from racer.game.estimate_overlay import EstimateOverlay
from racer.game.game import Game, LapConfig
from racer.game.markers import open_markers
from racer.interfaces.controls import ControlSample, InputBatch
from racer.interfaces.scene import Scene
from racer.view.gl_objects import VertexBuffer
from racer.view.scene_renderer import SceneRenderer
from racer.view.window import GameWindow
from telemetry.measures import Thresholds
from telemetry.study import StudyStore

CONFIG = TrainingConfig(window_s=20, features="all", personal_baseline=True, engine="fast")
WARM_UP_S, MEASURED_S = 70, 45
FRAME_US, FAST_FORWARD_US = 16_667, 1_000_000
RECEIVER_SCRIPT = """
import pylsl
inlets = [pylsl.StreamInlet(pylsl.resolve_byprop("name", name)[0]) for name in ("racer", "racer-markers")]
while True:
    for inlet in inlets:
        inlet.pull_chunk(0.2)
"""


def read_clocks_ms() -> complex:
    """Return wall time as the real part and thread CPU time as the imaginary part.

    Allocating an array would add measurable overhead.
    """
    return 1000 * complex(time.perf_counter(), time.thread_time())


def read_resident_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


class FrameProfiler:
    """Acts as both the game's input source, which drives its clock, and its screen."""

    device, settings = SIMULATED_DEVICE, {}

    def __init__(self, window: GameWindow, seconds: float) -> None:
        self._window, self._phase_start_s = window, {"start": WARM_UP_S, "end": seconds - MEASURED_S - 1}
        self._now_us, self._step_us, self._overhead_ms = 0, FAST_FORWARD_US, 0j
        self.frames_ms: dict[str, list[tuple[float, float]]] = {phase: [] for phase in self._phase_start_s}
        self.memory_mb: dict[str, float] = {}
        SceneRenderer.draw = self._wrap_with_timer(SceneRenderer.draw, 1)
        VertexBuffer.draw, VertexBuffer.draw_ranges = (
            self._wrap_with_timer(draw, -1) for draw in (VertexBuffer.draw, VertexBuffer.draw_ranges)
        )

    def _wrap_with_timer(self, function: Callable[..., None], sign: int) -> Callable[..., None]:
        def call_timed(*arguments: Any) -> None:
            self._overhead_ms -= sign * read_clocks_ms()
            function(*arguments)
            self._overhead_ms += sign * read_clocks_ms()

        return call_timed

    def poll(self) -> InputBatch:
        self._now_us += self._step_us
        return InputBatch(self._now_us, [ControlSample(self._now_us, 0, 0, 0)])

    def poll_events(self) -> list[Any]:
        return self._window.poll_events()

    def show(self, scene: Scene) -> int:
        self._overhead_ms += read_clocks_ms()
        since_s = {phase: scene.lap_time_s - from_s for phase, from_s in self._phase_start_s.items()}
        phase = next((phase for phase, seconds in since_s.items() if -3 < seconds < MEASURED_S), None)
        self._step_us = FRAME_US if phase else FAST_FORWARD_US
        if phase:
            self._window.show(scene)
            if since_s[phase] > 0:
                self.frames_ms[phase].append((self._overhead_ms.real, self._overhead_ms.imag))
                self.memory_mb[phase] = read_resident_mb()
        self._overhead_ms = -read_clocks_ms()
        return self._now_us


def measure_drive(minutes: float) -> dict[str, float]:
    # Alcohol is exaggerated, since a model with no skill would do no work.
    dataset = build_datasets(simulate_drives(range(24), Conditions(effect=6)), [CONFIG], Thresholds())[0]
    model, (master_fd, slave_fd) = train_model(dataset, CONFIG, None, {}), os.openpty()
    tty.setraw(slave_fd)
    listeners = [
        subprocess.Popen(["cat"], stdin=master_fd, stdout=subprocess.DEVNULL),
        subprocess.Popen([sys.executable, "-c", RECEIVER_SCRIPT]),
    ]
    autopilot, statuses = partial(SimulatedDriver, TYPICAL_PARAMETERS), Counter[str]()
    try:
        with (
            TemporaryDirectory() as directory,
            StudyStore.open_or_create(Path(directory)) as study,
            open_markers(True, Path(os.ttyname(slave_fd))) as markers,
            GameWindow(hidden=True, max_fps=60) as window,
        ):
            sober = Driver("simulated", SyntheticClock(SIMULATED_DEVICE, real_time=False), autopilot)
            Game(sober, study=study).drive(LapConfig(TRACK, role="baseline", seed=1))
            window.prepare(TRACK)
            profiler = FrameProfiler(window, 60 * minutes)
            overlay = EstimateOverlay(
                model, study, on_estimate=lambda _, estimate: statuses.update([estimate.status])
            )
            game = Game(Driver("simulated", profiler, autopilot), profiler, study, [overlay], markers)
            game.drive(LapConfig(TRACK, seed=2, minutes=minutes))
    finally:
        for listener in listeners:
            listener.kill()
    results = {"share_with_an_estimate": statuses["ok"] / statuses.total()}
    for phase, frames_ms in profiler.frames_ms.items():
        (median_ms, median_cpu_ms), (p99_ms, p99_cpu_ms) = np.percentile(frames_ms, [50, 99], axis=0)
        results |= {
            f"own_median_ms_at_{phase}": median_ms,
            f"own_p99_ms_at_{phase}": p99_ms,
            f"own_median_cpu_ms_at_{phase}": median_cpu_ms,
            f"own_p99_cpu_ms_at_{phase}": p99_cpu_ms,
            f"memory_mb_at_{phase}": profiler.memory_mb[phase],
        }
    return {name: round(float(value), 2) for name, value in results.items()}


def run_in_network_namespace(*arguments: str) -> dict[str, float]:
    command = ["unshare", "--map-root-user", "--net", sys.executable, __file__, *arguments]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


if __name__ == "__main__":
    if [name for _, name in socket.if_nameindex()] == ["lo"]:
        subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
        print(json.dumps(measure_drive(float(sys.argv[1]) if sys.argv[1:] else 120)))
    else:
        print(json.dumps(run_in_network_namespace(*sys.argv[1:])))
