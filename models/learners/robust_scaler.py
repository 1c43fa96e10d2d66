"""Input scaling that is unit-free and robust to outliers."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from models.data.dataset import Indices
from models.data.feature_vector import compute_contrast
from telemetry.errors import InputError
from telemetry.laps.lap import Floats

MAX_Z_SCORE = 3.0


@dataclass(frozen=True)
class RobustScaler:
    """Contrast non-negative inputs with their training median, then convert all to clipped z-scores."""

    columns: list[int]  # indices of the columns that are present and not constant
    medians: list[float]  # 0 for a signed or mostly zero input, which is not contrasted
    means: list[float]
    spreads: list[float]

    @classmethod
    def fit(cls, inputs: Floats) -> Self:
        columns = np.flatnonzero(np.fmax.reduce(inputs) - np.fmin.reduce(inputs) > 1e-9)
        if not len(columns):
            raise InputError("These recordings support none of the chosen measures. Try --features all.")
        sorted_inputs = np.sort(inputs[:, columns], 0)  # NaN sorts last
        counts = (~np.isnan(sorted_inputs)).sum(0)
        medians = sorted_inputs[counts // 2, np.arange(len(columns))] * (sorted_inputs[0] >= 0)
        contrasted = _apply_contrast(sorted_inputs, medians)
        means = np.nansum(contrasted, 0) / counts
        deviations = np.sqrt(np.nansum((contrasted - means) ** 2, 0) / counts).clip(1e-12)
        return cls(columns.tolist(), medians.tolist(), means.tolist(), deviations.tolist())

    def transform(self, inputs: Floats) -> Floats:
        return _replace_nan(self._compute_z_scores(inputs)).clip(-MAX_Z_SCORE, MAX_Z_SCORE)

    def compute_novelty(self, inputs: Floats) -> Floats:
        """Return each row's distance from the training data: the mean of its clipped absolute z-scores."""
        magnitudes = np.abs(self._compute_z_scores(inputs))
        novelty: Floats = _replace_nan(magnitudes).clip(0, 3 * MAX_Z_SCORE).sum(1) / (
            ~np.isnan(magnitudes)
        ).sum(1).clip(1)
        return novelty

    def _compute_z_scores(self, inputs: Floats) -> Floats:
        columns, medians, means, deviations = self._arrays
        z_scores: Floats = (_apply_contrast(inputs[:, columns], medians) - means) / deviations
        return z_scores

    @cached_property
    def _arrays(self) -> tuple[Indices, Floats, Floats, Floats]:
        return (
            np.array(self.columns, np.intp),
            np.array(self.medians),
            np.array(self.means),
            np.array(self.spreads),
        )


def _apply_contrast(values: Floats, medians: Floats) -> Floats:
    return np.where(medians > 0, compute_contrast(values, medians), values)


def _replace_nan(values: Floats) -> Floats:
    return np.where(np.isnan(values), 0.0, values)
