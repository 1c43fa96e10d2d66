"""PilotNet (Bojarski et al. 2016): maps one frame of the road to one steering command."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from telemetry.laps.lap import Floats

Frames = NDArray[np.uint8]  # axes: frame, row, column, RGB

HEIGHT, WIDTH = 66, 200
CONVOLUTIONS = ((3, 24, 5, 2), (24, 36, 5, 2), (36, 48, 5, 2), (48, 64, 3, 1), (64, 64, 3, 1))
FEATURE_COUNT = 64 * 18
DENSE_LAYERS = ((FEATURE_COUNT, 100), (100, 50), (50, 10))
GREY, LEVELS_PER_UNIT = 128, 64
INFERENCE_BATCH_SIZE = 64


class PilotNet(nn.Module):
    def __init__(self, seed: int = 0) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for inputs, outputs, kernel, stride in CONVOLUTIONS:
            self.layers.extend([nn.Conv2d(inputs, outputs, kernel, stride), nn.ReLU(inplace=True)])
        self.layers.append(nn.Flatten())
        for inputs, outputs in DENSE_LAYERS:  # in layers this narrow, too many ReLUs die
            self.layers.extend([nn.Linear(inputs, outputs), nn.ELU()])
        self.layers.append(nn.Linear(DENSE_LAYERS[-1][1], 1))

        generator = torch.Generator().manual_seed(seed)
        for name, parameter in self.named_parameters():
            if name.endswith("bias"):
                nn.init.zeros_(parameter)
            else:
                nn.init.kaiming_uniform_(parameter, a=1, generator=generator)
        self.to(memory_format=torch.channels_last)

    def forward(self, frames: Tensor, feature_gains: Tensor | None = None) -> Tensor:
        """`frames` has the camera's channels-last layout. `feature_gains` is the scaled dropout mask."""
        precision = torch.bfloat16 if torch.is_autocast_enabled("cpu") else torch.float32
        activations = frames.permute(0, 3, 1, 2).to(precision, copy=True).sub_(GREY).div_(LEVELS_PER_UNIT)
        for layer in self.layers:
            activations = layer(activations)
            if feature_gains is not None and isinstance(layer, nn.Flatten):
                activations = activations * feature_gains
        return activations[:, 0].float()

    @torch.inference_mode()
    def predict_turns(self, frames: Frames) -> Floats:
        batches = torch.split(torch.from_numpy(frames), INFERENCE_BATCH_SIZE)
        return np.array(torch.cat([self(batch) for batch in batches]).tolist())


def get_training_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def supports_bfloat16(device: torch.device) -> bool:
    """bfloat16 doubles the throughput of a CPU with native instructions, and slows any other CPU."""
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@contextmanager
def limit_threads(thread_count: int | None) -> Iterator[None]:
    previous_count = torch.get_num_threads()
    torch.set_num_threads(min(thread_count or previous_count, previous_count))
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)
