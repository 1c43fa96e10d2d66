"""Build datasets from a study's laps."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from models.data.dataset import Dataset
from models.data.feature_vector import FeatureExtractor
from models.data.training_config import TrainingConfig
from telemetry.errors import InputError
from telemetry.laps.lap import Floats, describe_source
from telemetry.measures import Thresholds, Window, select_measures
from telemetry.study import StudyStore
from telemetry.study.labelled_laps import LabelledLap
from telemetry.study.labels import LabelIndex
from telemetry.study.parallel import map_subjects

PLACEBO_BASELINE_REASON = "baseline laps of a placebo design"


def load_dataset(
    study: StudyStore, config: TrainingConfig, pool: bool = False, jobs: int | None = None
) -> Dataset:
    (dataset,) = load_datasets(study, [config], pool, jobs)
    require_examples(dataset, study)
    return dataset


def require_examples(dataset: Dataset, study: StudyStore) -> None:
    if not len(dataset):
        reasons = Counter(reason for _, reason in dataset.excluded_laps)
        reason_counts = ", ".join(f"{count} {reason}" for reason, count in reasons.items())
        label_names = LabelIndex(study).names
        raise InputError(
            f"No lap in {study.path} can be scored: {reason_counts}. "
            + (f"Its labels are: {', '.join(label_names)}." if label_names else "It has no labels.")
        )


def load_datasets(
    study: StudyStore, configs: Sequence[TrainingConfig], pool: bool = False, jobs: int | None = None
) -> list[Dataset]:
    """Return one dataset per config, reading each lap once. A dataset may be empty."""
    study.require_laps()
    extractors = _make_extractors(configs, study.thresholds)
    builders = [_DatasetBuilder(extractor) for extractor in extractors]
    for subject_builders in map_subjects(partial(_fill_builders, extractors), study, jobs):
        for builder, subject_builder in zip(builders, subject_builders, strict=True):
            builder.extend(subject_builder)
    datasets = [builder.build() for builder in builders]
    if not pool and len(sources := max((dataset.sources for dataset in datasets), key=len)) > 1:
        raise InputError(
            f"{study.path} mixes laps of different kinds ({'; '.join(sources)}). "
            "Add --pool to use them together."
        )
    return datasets


def build_datasets(
    laps: Iterable[LabelledLap], configs: Sequence[TrainingConfig], thresholds: Thresholds
) -> list[Dataset]:
    return [builder.build() for builder in _fill_builders(_make_extractors(configs, thresholds), laps)]


def _make_extractors(configs: Sequence[TrainingConfig], thresholds: Thresholds) -> list[FeatureExtractor]:
    return [
        FeatureExtractor(
            tuple(measure.name for measure in select_measures(config.features)), config, thresholds
        )
        for config in configs
    ]


def _fill_builders(
    extractors: Sequence[FeatureExtractor], laps: Iterable[LabelledLap]
) -> list[_DatasetBuilder]:
    builders = [_DatasetBuilder(extractor) for extractor in extractors]
    for labelled in laps:
        for builder in builders:
            builder.add(labelled)
    return builders


class _DatasetBuilder:
    def __init__(self, extractor: FeatureExtractor) -> None:
        self._config, self._extractor = extractor.config, extractor
        self._rows: list[Floats] = []
        self._row_metadata: list[tuple[float, str, str, str, int, int, float, float, str, bool]] = []
        self._excluded_laps: list[tuple[str, str]] = []
        self._baseline_laps: list[str] = []
        self._baseline_inputs: frozenset[str] = frozenset()
        self._sources: dict[str, None] = {}

    def add(self, labelled: LabelledLap) -> None:
        info, config = labelled.lap.info, self._config
        windows = list(
            self._extractor.make_context(labelled.context.baseline).iter_windows(
                labelled.lap, config.window_s
            )
        )
        if reason := labelled.get_exclusion_reason(
            config.target, config.personal_baseline
        ) or self._get_exclusion_reason(windows):
            self._excluded_laps.append((info.name, reason))
            return
        self._sources[describe_source(info)] = None
        if info.role == "baseline":
            self._baseline_laps.append(info.name)
        if config.personal_baseline and not self._baseline_inputs:
            self._baseline_inputs = self._extractor.find_baseline_inputs(windows[0])
        lap_metadata = (info.subject, info.road.name, info.name, info.number, labelled.visit)
        for window in windows:
            label = get_label_at(labelled, config.target, (window.start_s + window.end_s) / 2)
            self._rows.append(self._extractor.extract_row(window))
            self._row_metadata.append(
                (label, *lap_metadata, window.start_s, window.end_s, labelled.arm or "", labelled.is_placebo)
            )

    def extend(self, other: _DatasetBuilder) -> None:
        self._rows += other._rows
        self._row_metadata += other._row_metadata
        self._excluded_laps += other._excluded_laps
        self._baseline_laps += other._baseline_laps
        self._baseline_inputs = self._baseline_inputs or other._baseline_inputs
        self._sources |= other._sources

    def _get_exclusion_reason(self, windows: list[Window]) -> str | None:
        if not windows:
            return "shorter than the window"
        if self._config.personal_baseline and self._extractor.get_baseline_features(windows[0]) is None:
            return "of a subject with no baseline lap as long as the window"
        return None

    def build(self) -> Dataset:
        extractor, dtypes = self._extractor, (float, str, str, str, np.intp, np.intp, float, float, str, bool)
        columns: list[Any] = [
            np.array([row[index] for row in self._row_metadata], dtype) for index, dtype in enumerate(dtypes)
        ]
        values = np.array(self._rows).reshape(-1, len(extractor.names))
        dataset = Dataset(
            extractor.names,
            tuple(self._sources),
            extractor.thresholds,
            tuple(self._excluded_laps),
            values,
            *columns,
        )
        return self._drop_confounded_laps(replace(dataset, baseline_input_names=self._baseline_inputs))

    def _drop_confounded_laps(self, dataset: Dataset) -> Dataset:
        """Baseline laps are always early and sober, so drop them if a placebo provides later sober laps."""
        is_baseline = np.isin(dataset.laps, self._baseline_laps)
        if not dataset.is_placebo[~is_baseline].any():
            return dataset
        left_out = (*dataset.excluded_laps, *((lap, PLACEBO_BASELINE_REASON) for lap in self._baseline_laps))
        return replace(dataset.take(~is_baseline), excluded_laps=left_out)


def get_label_at(labelled: LabelledLap, name: str, time_s: float) -> float:
    """Return label `name` at `time_s`, or the lap-level label if it has no value at that time."""
    return labelled.labels_at(time_s).get(name, labelled.labels[name])
