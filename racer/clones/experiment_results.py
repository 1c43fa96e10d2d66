"""The results of the cloning experiment, and the layout of its output directory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from models.pilotnet.clone import SUFFIX
from models.style.agreement import StyleCounts, compute_agreement
from models.style.bend_features import BendFeatures, compute_nanmean, extract_bends_from_laps
from models.style.clusters import StyleModel
from racer.clones.autonomy import compute_autonomy, count_accidents
from telemetry.errors import InputError
from telemetry.files import read_limited
from telemetry.laps.lap import SOFTWARE, Lap
from telemetry.study import SUBJECT_ID

MAX_RESULTS_BYTES = 50_000_000
MIN_CORRELATION_PAIRS = 3
COMPARED_MEASURES = ("operations", "jitter_deg", "speed_mps")

# JSON has no NaN, so NaN is stored as null.
NullableFloat = Annotated[float, BeforeValidator(lambda value: math.nan if value is None else value)]
ExperienceStage = Literal["novice", "veteran"]


class DrivingSummary(BaseModel):
    """Summary statistics of some laps. The `COMPARED_MEASURES` are means over bends."""

    laps: int
    finished: int
    accidents: int
    autonomy: float
    operations: NullableFloat  # N
    jitter_deg: NullableFloat
    speed_mps: NullableFloat
    tallies: dict[str, StyleCounts]  # by feature set
    place: list[NullableFloat]  # the centroid in the first style model's feature space

    @classmethod
    def from_laps(cls, laps: Sequence[Lap], models: Sequence[StyleModel]) -> Self:
        bends = extract_bends_from_laps(laps, models[0].thresholds)
        return cls(
            laps=len(laps),
            finished=sum(lap.complete for lap in laps),
            accidents=sum(map(count_accidents, laps)),
            autonomy=compute_autonomy(laps),
            tallies={model.feature_set: model.count_styles(bends) for model in models},
            place=compute_centroid(bends, models[0]),
            **{name: compute_nanmean(getattr(bends, name)) for name in COMPARED_MEASURES},
        )


def compute_centroid(bends: BendFeatures, model: StyleModel) -> list[float]:
    return [compute_nanmean(feature) for feature in model.standardise_features(bends).T]


class ClonePair(BaseModel):
    name: str = Field(pattern=f"^{SUBJECT_ID.pattern}$")  # the clone's file stem and subject ID
    subject: str
    stage: ExperienceStage
    original: DrivingSummary
    clone: DrivingSummary
    control: DrivingSummary  # the shared network, not fine-tuned, with this driver's speed profile


class CloneSimilarity(NamedTuple):
    """The similarity of the clones, or the controls, to their original drivers."""

    means: dict[str, float]
    correlations: dict[str, float]
    types: dict[str, dict[str, float]]  # by feature set


class CloneExperimentResults(BaseModel):
    format: Literal["racer clones 1"] = "racer clones 1"
    software: str = SOFTWARE
    simulated: bool
    track: str
    seed: int
    style_models: list[StyleModel] = Field(min_length=1)  # fitted to the originals alone
    pairs: list[ClonePair]

    def compute_similarity(self, side: str) -> CloneSimilarity:
        """Compare `side`, which is `original`, `clone` or `control`, with the original drivers."""
        originals = [pair.original for pair in self.pairs]
        clones: list[DrivingSummary] = [getattr(pair, side) for pair in self.pairs]
        similarity = CloneSimilarity({}, {}, {})
        for name in COMPARED_MEASURES:
            original_values, clone_values = (
                [getattr(summary, name) for summary in group] for group in (originals, clones)
            )
            similarity.means[name], similarity.correlations[name] = (
                compute_nanmean(clone_values),
                _compute_correlation(original_values, clone_values),
            )
        for model in self.style_models:
            first, second = (
                {str(row): summary.tallies[model.feature_set].style for row, summary in enumerate(group)}
                for group in (originals, clones)
            )
            similarity.types[model.feature_set] = vars(compute_agreement(first, second))
        return similarity


@dataclass(frozen=True)
class ExperimentDirectory:
    path: Path

    @property
    def study_path(self) -> Path:
        return self.path / "study"

    @property
    def base_path(self) -> Path:
        return self.path / f"base{SUFFIX}"

    @property
    def results_path(self) -> Path:
        return self.path / "results.json"

    def get_clone_path(self, name: str) -> Path:
        return self.path / "clones" / f"{name}{SUFFIX}"

    def read_results(self) -> CloneExperimentResults:
        hint = "Give the directory that racer clone experiment wrote."
        if not self.results_path.is_file():
            raise InputError(f"{self.path} has no {self.results_path.name}. {hint}")
        try:
            return CloneExperimentResults.model_validate_json(
                read_limited(self.results_path, MAX_RESULTS_BYTES, "results file")
            )
        except ValidationError as error:
            first_error = error.errors()[0]
            location = ".".join(map(str, first_error["loc"]))
            raise InputError(
                f"{self.results_path} cannot be used ({location}: {first_error['msg']}). {hint}"
            ) from error


def _compute_correlation(first: Sequence[float], second: Sequence[float]) -> float:
    values = np.array([first, second])
    values = values[:, ~np.isnan(values).any(axis=0)]
    if values.shape[1] < MIN_CORRELATION_PAIRS or not np.ptp(values, axis=1).all():
        return math.nan
    return float(np.corrcoef(values)[0, 1])
