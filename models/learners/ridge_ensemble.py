"""The robust method's ensemble: a ridge regression per feature group, weighted on held-out subjects.

Subjects are assigned to groups. With each group held out in turn, every expert is fitted at every penalty and
scores that group. Each group then gets the penalties and weights that were best on the other groups. So its
weighted score is also out-of-fold, and can calibrate the mean of all the mixtures.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from models.data.dataset import Indices
from models.data.feature_groups import ROAD_GROUP, group_columns
from models.data.feature_vector import CHANGE_SUFFIX
from telemetry.laps.lap import Floats

PENALTIES = np.array([0.003, 0.03, 0.3, 3.0])  # per example, on z-scores
WEIGHT_PENALTY = 1.0  # spreads weight over similar experts, which a small sample cannot rank reliably
ROAD_PENALTY = 0.3  # a smaller penalty extrapolates too far from one track to another


class RidgeDecomposition(NamedTuple):
    """The eigendecomposition of the input covariance, shared by ridge fits at all PENALTIES."""

    eigenvectors: Floats  # shape (columns, components)
    inverse_eigenvalues: Floats  # shape (penalties, components)

    @classmethod
    def from_covariances(cls, covariances: Floats) -> RidgeDecomposition:
        variances, eigenvectors = np.linalg.eigh(covariances)
        return cls(eigenvectors, 1 / (PENALTIES[:, None] + variances))

    @classmethod
    def from_rows(cls, rows: Floats) -> RidgeDecomposition:
        """Decompose the Gram matrix, which is faster if there are fewer rows than columns."""
        centred = rows - rows.mean(0)
        variances, row_vectors = np.linalg.eigh(centred @ centred.T / len(rows))
        eigenvectors = centred.T @ row_vectors / np.sqrt(len(rows) * variances.clip(1e-9))
        return cls(eigenvectors, 1 / (PENALTIES[:, None] + variances))

    def solve(self, covariances: Floats) -> Floats:
        """Return shape (truths, penalties, columns), given each truth's covariance with each column."""
        projections = (covariances @ self.eigenvectors)[:, None] * self.inverse_eigenvalues
        coefficients: Floats = projections.reshape(-1, self.eigenvectors.shape[1]) @ self.eigenvectors.T
        return coefficients.reshape(len(covariances), len(PENALTIES), -1)


class RidgeEnsemble:
    """Precomputes everything that does not depend on the truth."""

    def __init__(self, scaled: Floats, names: Sequence[str], groups: Indices, laps: Indices) -> None:
        """`laps` holds the zero-based lap index of each row, in chronological order."""
        self._first_rows, self._lap_lengths = np.unique(laps, return_index=True, return_counts=True)[1:]
        self._row_groups = np.unique(groups, return_inverse=True)[1]
        self._lap_groups = self._row_groups[self._first_rows]
        self._residualiser = _fit_residualiser(scaled, names)
        self._column_sets = _list_expert_columns(names)
        self._residuals = scaled @ self._residualiser
        self.group_rows = [np.flatnonzero(groups == group) for group in np.unique(groups)]
        # Weights are fitted on lap means. Windows would favour low within-lap, high between-subject noise.
        self._lap_residuals = self._average_by_lap(self._residuals)
        products = np.array([block.T @ block for block in map(self._residuals.__getitem__, self.group_rows)])
        self._decompositions = [
            self._decompose_training_rows(group, products.sum(0) - block)
            for group, block in enumerate(products)
        ]

    def _average_by_lap(self, rows: Floats) -> Floats:
        means: Floats = np.add.reduceat(rows, self._first_rows) / self._lap_lengths[:, None]
        return means

    def _decompose_training_rows(self, group: int, products: Floats) -> list[RidgeDecomposition]:
        rows = np.flatnonzero(self._row_groups != group)
        means = (self._lap_lengths * (self._lap_groups != group)) @ self._lap_residuals / len(rows)
        covariances = products / len(rows) - np.outer(means, means)
        return [
            RidgeDecomposition.from_covariances(covariances[np.ix_(columns, columns)])
            if len(columns) <= len(rows)
            else RidgeDecomposition.from_rows(self._residuals[np.ix_(rows, columns)])
            for columns in self._column_sets
        ]

    def fit_coefficients(self, truths: Floats) -> Floats:
        """Return weighted coefficients of shape (truths, groups, experts, inputs), with each group held out.

        Many `truths` cost little more than one, which makes a permutation test affordable.
        """
        is_training = self._row_groups != np.arange(len(self.group_rows))[:, None]
        row_weights = is_training / is_training.sum(1, keepdims=True)
        weighted_truths = (truths - (row_weights @ truths.T)[..., None]) * row_weights[:, None]
        covariances = (weighted_truths.reshape(-1, truths.shape[1]) @ self._residuals).reshape(
            *weighted_truths.shape[:2], -1
        )
        slopes = [
            [
                decomposition.solve(group_covariances[:, columns])
                for decomposition, columns in zip(decompositions, self._column_sets, strict=True)
            ]
            for decompositions, group_covariances in zip(self._decompositions, covariances, strict=True)
        ]
        scores, lap_truths = self._score_out_of_fold(slopes), self._average_by_lap(truths.T).T
        coefficients = np.zeros(
            (len(truths), len(self.group_rows), len(self._column_sets), self._residuals.shape[1])
        )
        for group, group_slopes in enumerate(slopes):
            lap_mask = self._lap_groups != group
            penalties, weights = _fit_expert_weights(
                scores[..., lap_mask], lap_truths[:, lap_mask], self._lap_lengths[lap_mask]
            )
            for expert, columns in enumerate(self._column_sets):
                best_slopes = group_slopes[expert][np.arange(len(truths)), penalties[:, expert]]
                coefficients[:, group, expert, columns] = weights[:, expert, None] * best_slopes
        return coefficients

    def _score_out_of_fold(self, slopes: list[list[Floats]]) -> Floats:
        """Return out-of-fold scores of shape (truths, experts, penalties, laps)."""
        scores = np.empty(
            (len(slopes[0][0]), len(self._column_sets), len(PENALTIES), len(self._lap_residuals))
        )
        for group, group_slopes in enumerate(slopes):
            laps = self._lap_residuals[is_in_group := self._lap_groups == group].T
            scores[..., is_in_group] = np.stack(
                [
                    expert_slopes @ laps[columns]
                    for expert_slopes, columns in zip(group_slopes, self._column_sets, strict=True)
                ],
                1,
            )
        return scores

    def to_input_space(self, coefficients: Floats) -> Floats:
        """Convert `coefficients` on road-adjusted residuals to coefficients on the scaled inputs."""
        return coefficients @ self._residualiser.T


def _fit_expert_weights(scores: Floats, truths: Floats, lengths: Indices) -> tuple[Indices, Floats]:
    """Return each expert's best penalty index and non-negative weight per truth. Laps count by length."""
    from scipy.optimize import nnls

    lap_weights = lengths / lengths.sum()
    centred_scores, centred_truths = (
        (values - (values @ lap_weights)[..., None]) * np.sqrt(lap_weights) for values in (scores, truths)
    )
    deviations = np.sqrt(np.einsum("tepl,tepl->tep", centred_scores, centred_scores)) + 1e-9
    correlations = np.einsum("tepl,tl->tep", centred_scores, centred_truths) / deviations
    penalties = correlations.argmax(2)
    best_indices = (*np.indices(penalties.shape), penalties)
    standardised = centred_scores[best_indices] / deviations[best_indices][..., None]
    factors = np.linalg.cholesky(standardised @ standardised.mT + WEIGHT_PENALTY * np.eye(scores.shape[1]))
    targets = np.linalg.solve(factors, correlations[best_indices][..., None])[..., 0]
    weights = np.array([nnls(factor.T, target)[0] for factor, target in zip(factors, targets, strict=True)])
    return penalties, weights / deviations[best_indices]


def _list_expert_columns(names: Sequence[str]) -> list[Indices]:
    """List each expert's columns: one expert per feature group, one for all levels, one for all changes."""
    groups = {
        group: columns for group, columns in group_columns(names).items() if not group.startswith(ROAD_GROUP)
    }
    experts = list(groups.values())
    for is_change in (False, True):
        same_kind = [groups[group] for group in groups if group.endswith(CHANGE_SUFFIX) == is_change]
        if len(same_kind) > 1:
            experts.append(np.concatenate(same_kind))
    return experts or [np.arange(len(names))]


def _fit_residualiser(scaled: Floats, names: Sequence[str]) -> Floats:
    """Return a matrix that regresses the road features out of each input.

    Levels are regressed on levels and changes on changes, so that without a baseline every change stays 0.
    """
    groups, residualiser = group_columns(names), np.eye(len(names))
    is_change = np.array([name.endswith(CHANGE_SUFFIX) for name in names])
    for group, mask in ((ROAD_GROUP, ~is_change), (ROAD_GROUP + CHANGE_SUFFIX, is_change)):
        if group in groups:
            road = scaled[:, groups[group]]
            ridge = ROAD_PENALTY * len(road) * np.eye(road.shape[1])
            residualiser[groups[group]] -= np.linalg.solve(road.T @ road + ridge, road.T @ scaled) * mask
    return residualiser
