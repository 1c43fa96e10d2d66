"""The labelled dataset that learners are trained and evaluated on."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from models.data.feature_vector import CHANGE_SUFFIX
from models.data.target import BAC, Target, make_target
from models.data.training_config import TrainingConfig
from telemetry.laps.lap import Floats
from telemetry.measures import Thresholds

Indices = NDArray[np.intp]


class FeatureMatrix(NamedTuple):
    """The columns of a dataset that a learner may read. Training labels are passed separately."""

    names: tuple[str, ...]
    inputs: Floats
    subjects: Indices
    lap_order: Indices

    def take(self, rows: Indices) -> FeatureMatrix:
        return FeatureMatrix(self.names, self.inputs[rows], self.subjects[rows], self.lap_order[rows])


@dataclass(frozen=True, eq=False)
class Dataset:
    """One row per scored window, sorted by subject and then chronologically."""

    names: tuple[str, ...]
    sources: tuple[str, ...]
    thresholds: Thresholds
    excluded_laps: tuple[tuple[str, str], ...]  # lap name and reason
    inputs: Floats  # NaN where a recording cannot support a measure
    labels: Floats  # as recorded, before any threshold
    subjects: NDArray[np.str_]
    tracks: NDArray[np.str_]
    laps: NDArray[np.str_]  # lap names
    positions: Indices  # lap number within the subject, from 1
    visits: Indices
    starts_s: Floats
    ends_s: Floats
    arms: NDArray[np.str_]  # empty strings if the study has no arms
    is_placebo: NDArray[np.bool_]
    baseline_input_names: frozenset[str] = frozenset()  # names of the inputs that need a personal baseline

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def simulated(self) -> bool:
        return any(source.startswith(("simulated", "clone")) for source in self.sources)

    @cached_property
    def subject_indices(self) -> Indices:
        return np.unique(self.subjects, return_inverse=True)[1]

    @cached_property
    def visit_indices(self) -> Indices:
        """A zero-based index for each (subject, visit) pair."""
        return compute_group_indices(self.subject_indices, self.visits)

    @cached_property
    def lap_order(self) -> Indices:
        """Each lap's position in its visit, from 1 at the first scored lap: practice lap counts vary."""
        first_positions = np.full(len(self), np.iinfo(np.intp).max)
        np.minimum.at(first_positions, self.visit_indices, self.positions)
        lap_order: Indices = self.positions - first_positions[self.visit_indices] + 1
        return lap_order

    @property
    def columns(self) -> dict[str, Any]:
        """Every field that has a value for each row."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}

    def take(self, rows: Indices | NDArray[np.bool_]) -> Self:
        return replace(self, **{name: column[rows] for name, column in self.columns.items()})

    @property
    def measures(self) -> NDArray[np.str_]:
        """The measure name for each input column."""
        return np.array([name.removesuffix(CHANGE_SUFFIX) for name in self.names])

    def filter_measures(self, measures: Sequence[str]) -> Self:
        columns = np.flatnonzero(np.isin(self.measures, measures))
        names = tuple(self.names[column] for column in columns)
        return replace(self, names=names, inputs=self.inputs.take(columns, 1))

    def concatenate(self, others: Sequence[Self]) -> Self:
        """Append the rows of `others`, which must have been built with the same training config."""
        tables = [table.columns for table in (self, *others)]
        columns: dict[str, Any] = {
            name: np.concatenate([table[name] for table in tables]) for name in tables[0]
        }
        return replace(self, **columns)

    @cached_property
    def feature_matrix(self) -> FeatureMatrix:
        return FeatureMatrix(self.names, self.inputs, self.subject_indices, self.lap_order)

    def get_inputs_without_baseline(self) -> Floats:
        """Return `inputs` with NaN in every column that requires a personal baseline."""
        return np.where([name in self.baseline_input_names for name in self.names], np.nan, self.inputs)

    def get_target(self, config: TrainingConfig) -> Target:
        """BAC is always a regression target, even if its labels are all 0 or 1."""
        is_binary = config.target != BAC.name and bool(np.isin(self.labels, (0, 1)).all())
        return make_target(config, is_binary)

    def get_truth(self, config: TrainingConfig) -> Floats:
        return make_target(config).get_truth(self.labels)


def compute_group_indices(*columns: NDArray[Any]) -> Indices:
    """Return a zero-based index per row that is equal for rows that match in all `columns`."""
    indices = np.zeros(len(columns[0]), np.intp)
    for column in columns:
        values, inverse = np.unique(column, return_inverse=True)
        indices = np.unique(indices * len(values) + inverse, return_inverse=True)[1]
    return indices
