"""Counts of bends or votes by style, and chance-corrected agreement between classifications."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from models.data.dataset import Indices

UNCLASSIFIED = -1  # in an array of indices into STYLES
SIGN_TEST_Z = 1.96


class StyleCounts(NamedTuple):
    cautious: int = 0
    general: int = 0
    aggressive: int = 0

    @classmethod
    def from_styles(cls, styles: Indices) -> Self:
        return cls(*np.bincount(styles[styles != UNCLASSIFIED], minlength=len(STYLES)).tolist())

    @property
    def total(self) -> int:
        return sum(self)

    @property
    def counts(self) -> dict[str, int]:
        return self._asdict()

    @property
    def shares(self) -> dict[str, float]:
        return {style: count / self.total if self.total else math.nan for style, count in self.counts.items()}

    @property
    def style(self) -> str | None:
        """The most frequent style. None for a tie, or if every count is zero."""
        return STYLES[self.index(max(self))] if self.count(max(self)) == 1 else None

    @property
    def is_near_tie(self) -> bool:
        """Whether the two largest counts do not differ significantly (sign test at 5%)."""
        _, second, first = sorted(self)
        return first - second <= SIGN_TEST_Z * math.sqrt(first + second)


STYLES: tuple[str, ...] = StyleCounts._fields


TypesBySubject = Mapping[str, str | None]


@dataclass(frozen=True)
class Agreement:
    drivers: int
    same: int
    same_by_chance: float  # expected matches if each side assigned its types at random
    kappa: float  # Cohen's; NaN if the expected agreement is 100%


def compute_agreement(first: TypesBySubject, second: TypesBySubject) -> Agreement:
    """Compare the subjects in both `first` and `second`. A tie has type None, which never matches."""
    subjects = first.keys() & second.keys()
    match_count = sum(
        first[subject] is not None and first[subject] == second[subject] for subject in subjects
    )
    first_counts, second_counts = (
        Counter(types[subject] for subject in subjects) for types in (first, second)
    )
    expected = sum(first_counts[style] * second_counts[style] for style in first_counts if style) / max(
        len(subjects), 1
    )
    return Agreement(
        len(subjects), match_count, expected, _compute_kappa(match_count, expected, len(subjects))
    )


def compute_fleiss_kappa(votes: Iterable[StyleCounts]) -> float:
    """Return the inter-rater agreement over the items with two or more votes."""
    counts = np.array([style_counts for style_counts in votes if style_counts.total > 1])
    if not len(counts):
        return math.nan
    rater_counts = counts.sum(axis=1, keepdims=True)
    agreeing_pairs = (counts * (counts - 1) / (rater_counts * (rater_counts - 1))).sum(axis=1).mean()
    return _compute_kappa(float(agreeing_pairs), float(((counts / rater_counts).mean(axis=0) ** 2).sum()), 1)


def _compute_kappa(observed: float, expected: float, maximum: float) -> float:
    return (observed - expected) / (maximum - expected) if expected < maximum else math.nan
