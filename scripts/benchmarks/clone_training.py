"""End-to-end throughput of racer clone train, against a plain PyTorch loop on tensors in memory.

`ratio` is against PyTorch's defaults, in float32. `ratio_tuned` is against the same loop with racer's
precision, memory layout and optimiser, so it shows what preparing the data costs.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from models.pilotnet.network import HEIGHT, WIDTH, PilotNet, get_training_device, supports_bfloat16
from models.pilotnet.training import BATCH_SIZE
from racer.clones.training import FROM_SCRATCH_BUDGET, TrainingBudget
from racer.drivers.driver import Driver, SyntheticClock
from racer.drivers.driver_model import SIMULATED_DEVICE, SimulatedDriver
from racer.drivers.population import TYPICAL_PARAMETERS
from racer.game.game import Game, LapConfig
from telemetry.study import StudyStore
from tracks.catalog import load_track

RACER = Path(sys.executable).with_name("racer")
LAPS = 5
WARM_UP_STEPS, TIMED_STEPS = 5, 80
BATCHES_IN_MEMORY = 20


def measure_pytorch_throughput(tuned: bool, step_count: int) -> float:
    device = get_training_device()
    layout = torch.channels_last if tuned else torch.contiguous_format
    layers = PilotNet().layers.to(device, memory_format=layout)
    optimiser = torch.optim.AdamW(layers.parameters(), 1e-4, fused=tuned or None)
    images = torch.randn(BATCHES_IN_MEMORY * BATCH_SIZE, 3, HEIGHT, WIDTH).to(device, memory_format=layout)
    batches, turns = images.split(BATCH_SIZE), torch.randn(BATCH_SIZE, 1, device=device)
    for step in range(-WARM_UP_STEPS, step_count):
        if step == 0:
            started_s = time.perf_counter()
        with torch.autocast("cpu", enabled=tuned and supports_bfloat16(device)):
            loss = torch.nn.functional.mse_loss(layers(batches[step % len(batches)]), turns)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    loss.item()  # waits for a GPU
    return step_count * BATCH_SIZE / (time.perf_counter() - started_s)


def measure_racer_throughput(budget: TrainingBudget) -> float:
    with TemporaryDirectory() as directory:
        with StudyStore.open_or_create(Path(directory, "study")) as study:
            driver = Driver(
                "simulated",
                SyntheticClock(SIMULATED_DEVICE, False),
                lambda run: SimulatedDriver(TYPICAL_PARAMETERS, run),
            )
            for seed in range(LAPS):
                Game(driver, study=study).drive(LapConfig(load_track("mountain-road"), seed=seed))
        options = [f"--{name}={count}" for name, count in budget._asdict().items()]
        started_s = time.perf_counter()
        command = [RACER, "clone", "train", "study", "--out=clone", "--json", *options]
        frame_count = json.loads(subprocess.check_output(command, cwd=directory))["frames"]
        return frame_count * budget.epochs / (time.perf_counter() - started_s)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int)
    parser.add_argument("--epochs", type=int)
    budget = FROM_SCRATCH_BUDGET.with_overrides(**vars(parser.parse_args()))
    step_count = min(TIMED_STEPS, budget.frames * budget.epochs // BATCH_SIZE)
    # The reference runs before and after racer, so that drift in machine speed favours neither.
    before = [measure_pytorch_throughput(tuned, step_count) for tuned in (False, True)]
    racer_rate = measure_racer_throughput(budget)
    bare, tuned = (
        (first + measure_pytorch_throughput(tuned, step_count)) / 2
        for tuned, first in zip((False, True), before, strict=True)
    )
    result = {
        "device": get_training_device().type,
        "threads": torch.get_num_threads(),
        "images_per_s": round(racer_rate),
        "bare_images_per_s": round(bare),
        "tuned_images_per_s": round(tuned),
        "ratio_tuned": round(racer_rate / tuned, 2),
        "ratio": round(racer_rate / bare, 2),
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
