"""The prediction target of a model."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from models.data.training_config import TrainingConfig
from telemetry.laps.lap import Floats

TargetKind = Literal["amount", "over_limit", "yes_or_no"]

DECISION_THRESHOLD = 0.5  # between the negative and the positive class


@dataclass(frozen=True)
class Target:
    name: str  # label name
    unit: str = ""
    kind: TargetKind = "amount"
    limit: float | None = None  # a lap is positive if its label exceeds this
    minimum: float = -math.inf  # lower bound of an estimate

    @property
    def classifies(self) -> bool:
        return self.kind != "amount"

    @property
    def is_bac(self) -> bool:
        return self.name == BAC.name

    def get_truth(self, labels: Floats) -> Floats:
        """Return the values to predict: `labels`, binarised at `limit` for an "over_limit" target."""
        return np.greater(labels, self.limit or 0.0).astype(float) if self.kind == "over_limit" else labels

    @property
    def decision_threshold(self) -> float | None:
        """The prediction above which a lap is classified as positive."""
        return DECISION_THRESHOLD if self.classifies else self.limit

    def compute_gain[Score: (float, Floats)](self, score: Score, other: Score) -> Score:
        """Return the improvement of `score` over `other`: positive if `score` is better."""
        return score - other if self.classifies else other - score

    @property
    def title(self) -> str:
        return "BAC" if self.is_bac else f"“{self.name}”"

    def append_unit(self, quantity: str) -> str:
        return f"{quantity} {self.unit}".strip()

    def format_heading(self, text: str) -> str:
        return f"{text} ({self.unit})" if self.unit else text

    @property
    def positive_class_name(self) -> str:
        return (
            self.title if self.kind == "yes_or_no" else self.append_unit(f"{self.title} over {self.limit:g}")
        )

    @property
    def task_description(self) -> str:
        return f"detect {self.positive_class_name}" if self.classifies else f"estimate {self.title}"

    @property
    def metric_name(self) -> str:
        return "AUROC" if self.classifies else self.format_heading("mean error")


BAC = Target("bac", "g/l", limit=0.4, minimum=0.0)  # the limit of Robinel and Puzenat (2011)


def make_target(config: TrainingConfig, is_yes_or_no: bool = False) -> Target:
    target = BAC if config.target == BAC.name else Target(config.target, config.unit)
    if config.threshold is not None:
        return replace(target, kind="over_limit", limit=config.threshold)
    return replace(target, kind="yes_or_no", limit=DECISION_THRESHOLD) if is_yes_or_no else target
