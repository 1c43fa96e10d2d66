"""Each driver's type under one style model, and its stability under resampling and other seeds."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from models.data.dataset import Indices
from models.style.agreement import STYLES, UNCLASSIFIED, StyleCounts, TypesBySubject
from models.style.bend_features import BendFeatures
from models.style.clusters import FEATURE_SETS, StyleModel, TooFewBendsError, fit_styles
from telemetry.status_output import track_progress

RESAMPLES = 40
RESAMPLE_STARTS = 3
OTHER_SEED_COUNT = 5
BLOCK_LENGTH = 5  # adjacent bends are correlated, so they are resampled in blocks


@dataclass(frozen=True)
class Stability:
    sureness: dict[str, float]  # by subject: the fraction of resamples that give the same type
    overlap: dict[str, float] | None  # by style: mean Jaccard index with its counterpart in a resample
    same_under_other_seeds: int | None  # drivers whose type no other k-means seed changed


class Classification:
    def __init__(self, bends: BendFeatures, model: StyleModel) -> None:
        self.bends, self.model = bends, model
        self.styles = model.predict_styles(bends)
        classified_rows = {
            subject: rows[self.styles[rows] != UNCLASSIFIED]
            for subject, rows in bends.group_rows_by_subject().items()
        }
        self.counts_by_subject = {
            subject: StyleCounts.from_styles(self.styles[rows]) for subject, rows in classified_rows.items()
        }
        self._rows = {subject: rows for subject, rows in classified_rows.items() if len(rows)}

    @property
    def types(self) -> TypesBySubject:
        """The type of each driver who has at least one classified bend."""
        return self._get_types(self.styles, self._rows)

    def classify_halves(self) -> tuple[TypesBySubject, TypesBySubject]:
        """Return each driver's type from the first half of their bends, and from the second half."""
        splits = {subject: np.array_split(rows, 2) for subject, rows in self._rows.items() if len(rows) > 1}
        first, second = ({subject: pair[half] for subject, pair in splits.items()} for half in (0, 1))
        return self._get_types(self.styles, first), self._get_types(self.styles, second)

    def compute_stability(self, seed: int = 0, *, refit: bool = True) -> Stability:
        """Resample each driver's bends with replacement. `refit` is False for a saved model."""
        rng, types, is_classified = np.random.default_rng(seed), self.types, self.styles != UNCLASSIFIED
        matches, overlaps = [], []
        # Threading overhead exceeds its benefit on a few thousand points.
        with threadpool_limits(1):
            for _ in track_progress(range(RESAMPLES), "Checking stability"):
                resampled_rows = {subject: _sample_blocks(rows, rng) for subject, rows in self._rows.items()}
                styles = (
                    self._refit_styles(resampled_rows, int(rng.integers(2**32))) if refit else self.styles
                )
                matches.append(_compare_types(types, self._get_types(styles, resampled_rows)))
                overlaps.append(_compute_jaccard_indices(self.styles[is_classified], styles[is_classified]))
            stable_count = self._count_seed_stable_drivers(seed) if refit else None
        return Stability(
            dict(zip(types, np.mean(matches, axis=0).tolist(), strict=True)),
            dict(zip(STYLES, np.mean(overlaps, axis=0).tolist(), strict=True)) if refit else None,
            stable_count,
        )

    def _refit_styles(self, resampled_rows: dict[str, Indices], seed: int) -> Indices:
        sample = self.bends.take(np.concatenate(list(resampled_rows.values())))
        try:
            return fit_styles(sample, self.model.feature_set, seed, RESAMPLE_STARTS).predict_styles(
                self.bends
            )
        except TooFewBendsError:  # a resample that cannot be clustered supports no type
            return np.full(len(self.bends), UNCLASSIFIED)

    def _count_seed_stable_drivers(self, seed: int) -> int:
        other_models = (
            fit_styles(self.bends, self.model.feature_set, seed + 1 + offset)
            for offset in range(OTHER_SEED_COUNT)
        )
        unchanged = [
            _compare_types(self.types, Classification(self.bends, model).types) for model in other_models
        ]
        return int(np.all(unchanged, axis=0).sum())

    @staticmethod
    def _get_types(styles: Indices, rows_by_subject: dict[str, Indices]) -> TypesBySubject:
        return {
            subject: StyleCounts.from_styles(styles[rows]).style for subject, rows in rows_by_subject.items()
        }


def classify_drivers(
    bends: BendFeatures, feature_set: str | None = None, seed: int = 0
) -> list[Classification]:
    """Classify by `feature_set` or, if it is None, by every feature set that `bends` supports."""
    primary_set, *other_sets = [feature_set] if feature_set else FEATURE_SETS
    with threadpool_limits(1):
        models = [fit_styles(bends, primary_set, seed)]
        for other_set in other_sets:
            with suppress(TooFewBendsError):
                models.append(fit_styles(bends, other_set, seed))
    return [Classification(bends, model) for model in models]


def _sample_blocks(rows: Indices, rng: np.random.Generator) -> Indices:
    """Resample `rows` with a circular block bootstrap."""
    block_length = max(1, min(BLOCK_LENGTH, len(rows) // BLOCK_LENGTH))
    block_starts = rng.integers(len(rows), size=(-(-len(rows) // block_length), 1))
    return rows.take(block_starts + np.arange(block_length), mode="wrap").ravel()[: len(rows)]


def _compare_types(before: TypesBySubject, after: TypesBySubject) -> list[bool]:
    return [style is not None and style == after.get(subject) for subject, style in before.items()]


def _compute_jaccard_indices(before: Indices, after: Indices) -> list[float]:
    masks = [(before == style, after == style) for style in range(len(STYLES))]
    return [
        float((old_mask & new_mask).sum() / max((old_mask | new_mask).sum(), 1))
        for old_mask, new_mask in masks
    ]
