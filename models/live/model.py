"""The model file: a FANN .net file, followed by JSON metadata that FANN's loader ignores."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
import orjson
from numpy.typing import NDArray
from pydantic import TypeAdapter

from models.data.dataset import Dataset
from models.data.feature_groups import FILTER_BANK_GROUP, get_feature_group
from models.data.feature_vector import FeatureExtractor
from models.data.target import Target, make_target
from models.data.training_config import TrainingConfig
from models.engines.fann import Weights
from models.evaluation.cross_validation import require_variation
from models.evaluation.metrics import Scores
from models.evaluation.skill import SkillTest, assess_skill
from models.learners.base import FittedNetwork
from models.learners.posterior_calibration import PosteriorCalibration
from models.learners.registry import METHODS, create_learner
from models.live import format_1_migration
from models.live.interval_calibration import IntervalCalibration
from telemetry.errors import InputError
from telemetry.files import read_limited, write_atomically
from telemetry.laps.lap import SOFTWARE, Floats
from telemetry.measures import MEASURES, Thresholds
from telemetry.measures.plugins import load_user_measures

FORMAT = 2
MIN_CALIBRATION_SUBJECTS = 3
NOVELTY_QUANTILE, NOVELTY_MARGIN = 0.995, 1.5
MAX_BYTES = 4_000_000  # twice the largest network that racer search can choose
METADATA_SEPARATOR = b"\nracer_description=\n"
CHECKSUM_SEPARATOR = b"\nracer_sha256="


@dataclass(frozen=True)
class ModelMetadata:
    format: Literal[2]
    software: str
    simulated: bool
    sources: list[str]
    subjects: list[str]
    classifies: bool
    recipe: TrainingConfig
    thresholds: Thresholds
    measures: list[str]
    example_s: float  # mean duration of a training example
    scaling: dict[str, Any]
    calibration: PosteriorCalibration | None  # for the bare output; None for the plain method
    novelty_limit: float | None  # above this, the status is "unfamiliar"
    meter: IntervalCalibration | None  # for the interval
    has_skill: bool
    skill_test: SkillTest | None  # None for a model converted from format 1
    evaluation: Scores
    stranger_meter: IntervalCalibration | None = None  # for subjects without a baseline, if skill was shown
    bare_window_s: float | None = None  # default window of the bare output; None for the training window

    def __post_init__(self) -> None:
        if self.example_s <= 0 or min(self.recipe.window_s or 1, self.bare_window_s or 1) < 1:
            raise ValueError(
                "Expected example_s > 0 and window lengths of at least 1 s, "
                f"got example_s={self.example_s}, window_s={self.recipe.window_s}, "
                f"bare_window_s={self.bare_window_s}."
            )
        if self.calibration and not self.calibration.levels:
            raise ValueError("Expected at least one value in calibration.levels, got none.")

    @property
    def target(self) -> Target:
        return make_target(self.recipe, is_yes_or_no=self.classifies)

    @property
    def tracks(self) -> list[str]:
        """The training tracks, most driven first. Empty for a format-1 model."""
        return list(self.evaluation.get("tracks", []))

    def get_track_warning(self, track: str) -> str:
        if not (training_tracks := self.tracks) or track in training_tracks:
            return ""
        return (
            f"This model learnt on {', '.join(training_tracks)}. "
            f"On {track}, its estimate may be far from the truth."
        )


@dataclass(frozen=True)
class TrainedModel:
    metadata: ModelMetadata
    fitted: FittedNetwork

    @cached_property
    def feature_extractor(self) -> FeatureExtractor:
        return FeatureExtractor(tuple(self.metadata.measures), self.metadata.recipe, self.metadata.thresholds)

    def compute_novelty(self, rows: Floats) -> Floats:
        return _compute_novelty(self.fitted, rows, self._filter_bank_mask)

    @cached_property
    def _filter_bank_mask(self) -> NDArray[np.bool_]:
        return _make_filter_bank_mask(self.feature_extractor.names)


def _compute_novelty(fitted: FittedNetwork, rows: Floats, filter_bank_mask: NDArray[np.bool_]) -> Floats:
    """Exclude the filter bank, which is half of the inputs, misses fast oscillation and would mask it."""
    novelty: Floats = fitted.scaler.compute_novelty(
        rows if filter_bank_mask.all() else np.where(filter_bank_mask, np.nan, rows)
    )
    return novelty


def _make_filter_bank_mask(names: Sequence[str]) -> NDArray[np.bool_]:
    return np.array([get_feature_group(name) == FILTER_BANK_GROUP for name in names])


def train_model(
    dataset: Dataset,
    config: TrainingConfig,
    skill: SkillTest | None,
    evaluation: Scores,
    test_without_baseline: bool = True,
) -> TrainedModel:
    """Run the skill test if `skill` is None. With `test_without_baseline`, also test it without baselines."""
    require_variation(dataset, config)
    skill, truth = skill or assess_skill(dataset, config), dataset.get_truth(config)
    learner = create_learner(dataset, replace(config, engine="fann"))  # saved models use FANN
    trainer = learner.make_trainer(dataset.feature_matrix)

    def fit_calibration(inputs: Floats) -> IntervalCalibration:
        return IntervalCalibration.fit(
            trainer.make_out_of_fold_scorer(inputs)(truth), dataset, learner.target
        )

    fitted, interval_calibration, no_baseline_calibration = trainer.fit(truth), None, None
    if len(set(dataset.subjects)) >= MIN_CALIBRATION_SUBJECTS:
        interval_calibration = fit_calibration(dataset.inputs)
    if (
        test_without_baseline
        and skill.is_passed
        and dataset.baseline_input_names
        and assess_skill(dataset, config, without_baseline=True).is_passed
    ):
        no_baseline_calibration = fit_calibration(dataset.get_inputs_without_baseline())
    novelty = _compute_novelty(fitted, dataset.inputs, _make_filter_bank_mask(dataset.names))
    metadata = ModelMetadata(
        format=2,
        software=SOFTWARE,
        simulated=dataset.simulated,
        sources=list(dataset.sources),
        subjects=sorted(set(dataset.subjects.tolist())),
        classifies=learner.target.classifies,
        recipe=config,
        thresholds=dataset.thresholds,
        measures=list(dict.fromkeys(dataset.measures.tolist())),
        example_s=float((dataset.ends_s - dataset.starts_s).mean()),
        scaling=asdict(fitted.scaler),
        calibration=fitted.calibration,
        novelty_limit=NOVELTY_MARGIN * float(np.quantile(novelty, NOVELTY_QUANTILE)),
        meter=interval_calibration,
        stranger_meter=no_baseline_calibration,
        has_skill=skill.is_passed,
        skill_test=skill,
        evaluation=evaluation,
    )
    return TrainedModel(metadata, _restore_network(metadata, fitted.network.weights))


def save_model(model: TrainedModel, path: Path, overwrite: bool = False) -> None:
    metadata_json = orjson.dumps(asdict(model.metadata), option=orjson.OPT_INDENT_2)
    body = model.fitted.network.to_text() + METADATA_SEPARATOR + metadata_json
    write_atomically(path, body + CHECKSUM_SEPARATOR + _compute_checksum(body) + b"\n", overwrite=overwrite)


def load_model(path: Path) -> TrainedModel:
    content = read_limited(path, MAX_BYTES, "model file").replace(b"\r\n", b"\n")
    if not content.startswith(b"FANN_FLO_"):
        raise InputError(f"{path} is not a model. Make one with racer train.")
    body, _, checksum = content.rpartition(CHECKSUM_SEPARATOR)
    if checksum.strip() != _compute_checksum(body):
        raise InputError(f"{path} is cut short or altered, or was not made by racer. Train the model again.")
    network_text, _, metadata_json = body.partition(METADATA_SEPARATOR)
    try:
        fields = orjson.loads(metadata_json)
        if fields["format"] == 1:
            fields = format_1_migration.migrate_metadata(fields)
        if fields["format"] != FORMAT:
            raise InputError(
                f"{path} is in model format {fields['format']}, and this racer reads {FORMAT}. Upgrade racer."
            )
        if fields["skill_test"] is None:  # also a format-1 model that was saved again in format 2
            fields = format_1_migration.add_bare_window(fields)
        metadata = TypeAdapter(ModelMetadata).validate_python(fields)
        weights = Weights.from_text(network_text)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged: {error}") from error
    load_user_measures()
    if missing := set(metadata.measures) - set(MEASURES):
        raise InputError(
            f"{path} needs measures that are not loaded: {', '.join(sorted(missing))}. If they are your "
            "lab's, define them first, or name their file: racer --measures FILE.py. If not, upgrade racer."
        )
    try:
        model = TrainedModel(metadata, _restore_network(metadata, weights))
        model.fitted.score(np.ones((1, len(model.feature_extractor.names))))
    except (ValueError, IndexError, OverflowError) as error:
        raise InputError(f"{path} is damaged: its network does not match its metadata.") from error
    return model


def _restore_network(metadata: ModelMetadata, weights: Weights) -> FittedNetwork:
    learner = METHODS[metadata.recipe.learner](metadata.recipe, metadata.target)
    scaler: object = TypeAdapter(learner.scaler_type).validate_python(metadata.scaling)
    return learner.restore(scaler, weights, metadata.calibration)


def _compute_checksum(body: bytes) -> bytes:
    return hashlib.sha256(body).hexdigest().encode()
