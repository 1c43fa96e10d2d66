"""The clone file format: safetensors, containing only tensors and JSON metadata."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import orjson
import safetensors.torch
from pydantic import Field, TypeAdapter

from models.pilotnet.network import PilotNet
from models.pilotnet.speed_profile import MAX_PROFILE, MIN_PROFILE, SpeedProfile
from models.pilotnet.training import ValidationMetrics
from telemetry.errors import InputError
from telemetry.files import read_limited, write_atomically
from telemetry.laps.lap import SOFTWARE

FORMAT = 1
MAX_BYTES = 10_000_000  # a clone file is about 1 MB
SUFFIX = ".safetensors"


@dataclass(frozen=True)
class CloneProvenance:
    """The recordings that a clone was trained on."""

    subjects: list[str]
    laps: list[str]
    tracks: Annotated[list[str], Field(min_length=1)]
    simulated: bool
    camera: Literal["racer", "udacity"] = "racer"
    track_source: str = ""  # of the first track, so that the clone can drive it without its file


@dataclass(frozen=True)
class CloneMetadata:
    origin: CloneProvenance
    pace: SpeedProfile
    frames: int
    epochs: int
    seed: int
    base_sha256: str | None
    validation: ValidationMetrics
    kept_epoch: int | None = None  # None, if the file omits it, means the last epoch
    software: str = SOFTWARE
    format: Literal[1] = 1


@dataclass(frozen=True, eq=False)
class Clone:
    description: CloneMetadata
    network: PilotNet

    @property
    def sha256(self) -> str:
        """The hash of the weights and the speed profile, which together determine the driving."""
        digest = hashlib.sha256(np.array(self.description.pace, float).tobytes())
        for weights in self.network.state_dict().values():
            digest.update(weights.numpy().tobytes())
        return digest.hexdigest()


def save_clone(clone: Clone, path: Path) -> None:
    weights = {name: tensor.contiguous() for name, tensor in clone.network.state_dict().items()}
    description = TypeAdapter(CloneMetadata).dump_json(clone.description).decode()
    metadata = {"racer": description, "checksum": _compute_checksum(description, clone)}
    write_atomically(path, safetensors.torch.save(weights, metadata))


def load_clone(path: Path) -> Clone:
    content = read_limited(path, MAX_BYTES, "clone file")
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
        fields = orjson.loads(metadata["racer"])
        is_newer = fields["format"] > FORMAT
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(
            f"{path} is truncated or is not a clone file. Create one with racer clone train."
        ) from error
    if is_newer:
        raise InputError(
            f"{path} is in clone format {fields['format']}, expected at most {FORMAT}. Upgrade racer."
        )
    corruption_error = InputError(f"{path} is damaged or altered. Train the clone again.")
    try:
        clone = Clone(TypeAdapter(CloneMetadata).validate_python(fields), PilotNet().eval())
        clone.network.load_state_dict(safetensors.torch.load(content))
    except (safetensors.SafetensorError, KeyError, RuntimeError, ValueError) as error:
        raise corruption_error from error
    if metadata.get("checksum") != _compute_checksum(metadata["racer"], clone) or not _has_valid_parameters(
        clone
    ):
        raise corruption_error
    return clone


def _compute_checksum(description: str, clone: Clone) -> str:
    """Hash `description` too, so that an accidental edit cannot relabel a simulated clone as human."""
    return hashlib.sha256((description + clone.sha256).encode()).hexdigest()


def _has_valid_parameters(clone: Clone) -> bool:
    speed_profile = np.array(clone.description.pace)
    is_finite = all(weights.isfinite().all() for weights in clone.network.parameters())
    return is_finite and np.array_equal(speed_profile, speed_profile.clip(MIN_PROFILE, MAX_PROFILE))
