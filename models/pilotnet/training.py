"""Training PilotNet on frames, and evaluating it on held-out segments."""

import copy
import math
import sys
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from models.pilotnet.augmentation import jitter_frames, mirror_first_half
from models.pilotnet.network import (
    FEATURE_COUNT,
    INFERENCE_BATCH_SIZE,
    Frames,
    PilotNet,
    get_training_device,
    supports_bfloat16,
)
from telemetry.laps.lap import Floats
from telemetry.status_output import track_progress

BATCH_SIZE = 64
LEARNING_RATE = 2e-3
FINE_TUNING_RATE = 4e-4
WEIGHT_DECAY = 0.05
DROPOUT = 0.5


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Frames and steering targets. A turn is the network's unit of steering, positive to the right."""

    frames: Frames
    turns: Floats
    symmetric: NDArray[np.bool_]  # the mirror image, with the opposite turn, is also a valid example
    is_selection: NDArray[np.bool_]  # excluded from training, and used to select the epoch
    is_varied: bool = True  # if False, jitter and dropout are applied to prevent overfitting


@dataclass(frozen=True, eq=False)
class TestSet:
    """Frames from held-out segments, without augmentation."""

    frames: Frames
    turns: Floats
    deg_per_turn: Floats
    ridge_turns: Floats | None = None  # predictions of a ridge regression on the same training set


@dataclass(frozen=True)
class ValidationMetrics:
    """Root mean square errors, in the recording's degrees of steering."""

    frames: int
    error_deg: float
    constant_error_deg: float  # of always predicting the training set's mean turn
    ridge_error_deg: float | None = None


class TrainingResult(NamedTuple):
    network: PilotNet
    epoch: int | None  # 1-based; None means the last epoch, when there are no selection frames


def fit_network(
    training_set: TrainingSet, epochs: int, seed: int, base: PilotNet | None = None
) -> TrainingResult:
    """Minimise the mean squared steering error. `base` is copied and fine-tuned.

    Returns the epoch with the lowest error on the epoch-selection frames, or the last if there are none.
    """
    device, rng = get_training_device(), np.random.default_rng(seed)
    network = (copy.deepcopy(base) if base else PilotNet(seed)).to(device)
    # An optimiser would import this compiler, which we do not use, and which crashes beside Mesa's LLVM.
    sys.modules.setdefault("triton", None)  # type: ignore[arg-type]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    training_rows = np.flatnonzero(~training_set.is_selection)
    steps_per_epoch = math.ceil(len(training_rows) / BATCH_SIZE)
    batches = [
        rows
        for _ in range(epochs)
        for rows in np.array_split(rng.permutation(training_rows), steps_per_epoch)
    ]
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, FINE_TUNING_RATE if base else LEARNING_RATE, len(batches), pct_start=0.15
    )
    best, min_error = TrainingResult(network, None), math.inf
    for step, rows in enumerate(track_progress(batches, "Training"), 1):
        loss = _compute_training_loss(network, training_set, rows, rng, device)
        optimiser.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        schedule.step()
        if step % steps_per_epoch == 0 and training_set.is_selection.any():
            error = _compute_selection_error(network, training_set, device)
            if error < min_error:
                best, min_error = TrainingResult(copy.deepcopy(network), step // steps_per_epoch), error
    # Driving runs inference on one frame at a time, which does not justify a GPU transfer.
    best.network.cpu().eval()
    return best


def evaluate_network(network: PilotNet, training_set: TrainingSet, test_set: TestSet) -> ValidationMetrics:
    def compute_rmse_deg(turns: Floats | float) -> float:
        return float(np.sqrt(np.mean(((turns - test_set.turns) * test_set.deg_per_turn) ** 2)))

    return ValidationMetrics(
        len(test_set.turns),
        compute_rmse_deg(network.predict_turns(test_set.frames)),
        compute_rmse_deg(float(training_set.turns.mean())),
        None if test_set.ridge_turns is None else compute_rmse_deg(test_set.ridge_turns),
    )


def _compute_training_loss(
    network: PilotNet,
    training_set: TrainingSet,
    rows: NDArray[np.intp],
    rng: np.random.Generator,
    device: torch.device,
) -> torch.Tensor:
    frames, turns = mirror_first_half(
        training_set.frames[rows], training_set.turns[rows], training_set.symmetric[rows]
    )
    feature_gains = None
    if not training_set.is_varied:
        frames = jitter_frames(frames, rng)
        keep_mask = rng.random((len(rows), FEATURE_COUNT)) >= DROPOUT
        feature_gains = torch.from_numpy(keep_mask).to(device) / (1 - DROPOUT)
    with torch.autocast("cpu", enabled=supports_bfloat16(device)):
        return torch.nn.functional.mse_loss(network(frames.to(device), feature_gains), turns.to(device))


@torch.no_grad()
def _compute_selection_error(network: PilotNet, training_set: TrainingSet, device: torch.device) -> float:
    """Return the sum of squared errors on the epoch-selection frames."""
    rows, total = np.flatnonzero(training_set.is_selection), 0.0
    for start in range(0, len(rows), INFERENCE_BATCH_SIZE):
        batch_rows = rows[start : start + INFERENCE_BATCH_SIZE]
        with torch.autocast("cpu", enabled=supports_bfloat16(device)):
            turns = network(torch.from_numpy(training_set.frames[batch_rows]).to(device))
        total += float(np.square(turns.cpu().numpy() - training_set.turns[batch_rows]).sum())
    return total
