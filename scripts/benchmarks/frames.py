"""Frame rate on snowmountain at 1280x720, against SuperTuxKart's on the same display.

racer runs the whole game with no frame limit: physics, the journal on disk, and the live estimate with every
measure and a personal baseline. A second drive, at 60 frames a second, times the estimate alone, and
long_drive.py times racer's per-frame overhead over two hours in the car.
"""

import json
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import long_drive
import numpy as np
import supertuxkart

from models.data.dataset_builder import build_datasets
from models.data.training_config import TrainingConfig
from models.live.model import TrainedModel, train_model
from protocol.catalog import load_protocol
from racer.drivers.driver import Driver, SyntheticClock
from racer.drivers.driver_model import SIMULATED_DEVICE, SimulatedDriver
from racer.drivers.population import TYPICAL_PARAMETERS, Conditions
from racer.game.estimate_overlay import EstimateOverlay
from racer.game.game import Game, LapConfig
from racer.interfaces.scene import Scene
from racer.simulated_lab.cohort import Cohort, simulate_laps
from racer.view.window import GameWindow
from telemetry.laps.lap import Lap
from telemetry.measures import Thresholds
from telemetry.study import StudyStore
from tracks.catalog import load_track

CONFIG = TrainingConfig(window_s=20, features="all", personal_baseline=True)
DRIVE_S = 55.0


def time_drive(model: TrainedModel, track_name: str, max_fps: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the milliseconds of each frame that shows an estimate, and of the estimate within it."""
    spans_s, statuses, track = [], ["waiting"], load_track(track_name)

    def time_overlay(scene: Scene, lap: Lap) -> Scene:
        started_s = time.perf_counter()
        scene = overlay(scene, lap)
        if scene.running and statuses[-1] == "ok":
            spans_s.append((started_s, time.perf_counter()))
        return scene

    with TemporaryDirectory() as directory, StudyStore.open_or_create(Path(directory)) as study:
        driver = Driver(
            "simulated",
            SyntheticClock(SIMULATED_DEVICE, real_time=False),
            partial(SimulatedDriver, TYPICAL_PARAMETERS),
        )
        Game(driver, study=study).drive(LapConfig(track, role="baseline", seed=1))
        overlay = EstimateOverlay(
            model, study, on_estimate=lambda _, estimate: statuses.append(estimate.status)
        )
        with GameWindow(max_fps=max_fps, sound=False) as window:
            window.prepare(track)
            game = Game(
                replace(driver, source=SyntheticClock(SIMULATED_DEVICE, real_time=True)),
                window,
                study,
                [time_overlay],
            )
            game.drive(LapConfig(track, seconds=DRIVE_S, seed=2))
    starts_ms, ends_ms = 1000 * np.array(spans_s).T
    return np.diff(starts_ms), ends_ms - starts_ms


def main() -> None:
    # Alcohol is exaggerated, since a model with no skill would do no work.
    laps = simulate_laps(Cohort(load_protocol("controlled"), subjects=24, conditions=Conditions(effect=6)))
    model = train_model(build_datasets(laps, [CONFIG], Thresholds())[0], CONFIG, None, {})
    peer_fps = supertuxkart.measure_fps()
    frames_ms, _ = time_drive(model, "snowmountain", max_fps=0)
    peer_fps = (peer_fps + supertuxkart.measure_fps()) / 2  # before and after, to cancel machine drift
    _, estimates_ms = time_drive(model, "probe", max_fps=60)
    median_ms, p99_ms = np.percentile(frames_ms, [50, 99])
    results = {
        "fps": 1000 / frames_ms.mean(),
        "supertuxkart_fps": peer_fps,
        "median_frame_ms": median_ms,
        "p99_frame_ms": p99_ms,
        "p99_over_median": p99_ms / median_ms,
        "estimate_p99_ms": np.percentile(estimates_ms, 99),
        **long_drive.run_in_network_namespace(),
        "ratio": 1000 / frames_ms.mean() / peer_fps,
    }
    print(json.dumps({name: round(value, 2) for name, value in results.items()}))


if __name__ == "__main__":
    main()
