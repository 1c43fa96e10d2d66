"""The configuration for training and evaluating a model."""

from dataclasses import dataclass, replace
from typing import Literal, Self

Engine = Literal["fann", "fast"]
Method = Literal["auto", "plain", "robust"]

LIVE_WINDOW_S = 20.0  # default window length for a model that runs in the game


@dataclass(frozen=True)
class TrainingConfig:
    target: str = "bac"
    threshold: float | None = None  # if set, classify target > threshold instead of regressing
    window_s: float | None = None  # None for whole laps
    features: str = "paper"
    personal_baseline: bool = False
    engine: Engine = "fann"
    seed: int = 0
    hidden: int = 8
    epochs: int = 50  # fixed, so that early stopping cannot leak the test fold
    method: Method = "auto"
    unit: str = ""  # of a label other than BAC

    @property
    def learner(self) -> str:
        """`method`, with "auto" resolved to "plain" for the paper's measures and to "robust" otherwise."""
        default_method = "plain" if self.features.lower() == "paper" else "robust"
        return default_method if self.method == "auto" else self.method

    def to_paper_config(self) -> Self:
        """Return a copy with the paper's measures and network, and the same target and windows."""
        return replace(
            self, features="paper", method="auto", hidden=TrainingConfig.hidden, epochs=TrainingConfig.epochs
        )
