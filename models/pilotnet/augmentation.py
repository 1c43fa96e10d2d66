"""Data augmentation for a batch of frames, keeping the steering targets valid."""

import numpy as np
import torch
from numpy.typing import NDArray

from models.pilotnet.network import GREY, HEIGHT, LEVELS_PER_UNIT, WIDTH, Frames
from telemetry.laps.lap import Floats

MAX_SHIFT_PX = 2
LIGHTING_SD = 0.2  # standard deviation of the contrast, and of each colour's level in the network's units


def mirror_first_half(
    frames: Frames, turns: Floats, symmetric: NDArray[np.bool_]
) -> tuple[torch.Tensor, torch.Tensor]:
    """Mirror the `symmetric` rows in the first half of the batch. Mutates `frames` and `turns`."""
    for row in np.flatnonzero(symmetric[: len(frames) // 2]):
        frames[row], turns[row] = np.take(frames[row], np.arange(WIDTH)[::-1], axis=1), -turns[row]
    return torch.from_numpy(frames), torch.from_numpy(turns).float()


def jitter_frames(frames: torch.Tensor, rng: np.random.Generator) -> torch.Tensor:
    """Apply a random translation, contrast and colour offset to `frames`."""
    frame_count, shift_px = len(frames), rng.integers(-MAX_SHIFT_PX, MAX_SHIFT_PX + 1, 2).tolist()
    contrast = rng.normal(1, LIGHTING_SD, (frame_count, 1, 1))
    tint = GREY * (1 - contrast) + rng.normal(0, LIGHTING_SD * LEVELS_PER_UNIT, (frame_count, 1, 3))
    # Operating on whole pixel rows is several times faster than broadcasting over three channels.
    rows = frames.roll(shift_px, (1, 2)).reshape(frame_count, HEIGHT, -1).float()
    rows.mul_(torch.from_numpy(contrast).float()).add_(torch.from_numpy(np.tile(tint, WIDTH)).float())
    return rows.reshape(frames.shape)
