"""Build design matrix columns, and detect terms that are confounded."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray

from telemetry.laps.lap import Floats

GroupIndices = NDArray[np.intp]

RANK_TOLERANCE = 1e-8


def encode_groups(levels: ArrayLike) -> GroupIndices:
    return np.unique(np.asarray(levels), return_inverse=True)[1]


def encode_one_hot(levels: ArrayLike) -> Floats:
    """Return one 0/1 indicator column per distinct value in `levels`."""
    groups = encode_groups(levels)
    return np.where(groups[:, None] == np.arange(groups.max() + 1), 1.0, 0.0)


def compute_group_means(columns: Floats, groups: GroupIndices) -> Floats:
    """Return, for each row of `columns`, the column means of its group."""
    sums = np.zeros((groups.max() + 1, columns.shape[1]))
    np.add.at(sums, groups, columns)
    means: Floats = (sums / np.bincount(groups)[:, None])[groups]
    return means


def demean_by_group(columns: Floats, groups: GroupIndices) -> Floats:
    return columns - compute_group_means(columns, groups)


def compute_rank(*blocks: Floats) -> int:
    return len(compute_basis(np.hstack(blocks)).T)


def compute_basis(columns: Floats) -> Floats:
    """Return an orthonormal basis for the span of `columns`, which may be linearly dependent."""
    left_vectors, singular_values, _ = np.linalg.svd(columns, full_matrices=False)
    orthonormal_columns: Floats = left_vectors[:, singular_values > RANK_TOLERANCE]
    return orthonormal_columns


def build_nuisance_basis(effect_columns: Floats, nuisances: Mapping[str, Floats]) -> tuple[Floats, list[str]]:
    """Return a basis for the intercept and `nuisances`, and the names of the nuisances omitted from it.

    A nuisance is omitted if it is confounded with `effect_columns`, as period is if there is one sequence.
    """
    included, confounded = np.ones((len(effect_columns), 1)), []
    effect_rank = compute_rank(included, effect_columns) - 1
    for name, columns in nuisances.items():
        if compute_rank(included, columns, effect_columns) - compute_rank(included, columns) == effect_rank:
            included = np.hstack([included, columns])
        else:
            confounded.append(name)
    return compute_basis(included), confounded
