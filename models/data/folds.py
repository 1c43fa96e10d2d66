"""Cross-validation splits, as row indices. They are independent of the learner."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from models.data.dataset import Dataset, Indices
from telemetry.errors import InputError

HoldoutScheme = Literal["rolling", "subject", "track", "visit"]

ROLLING_LAPS = 3
# One fold per lap or group takes quadratic time, so above MAX_* folds the SHARED_* count is used instead.
MAX_ROLLING_FOLDS, SHARED_ROLLING_FOLDS = 120, 15
MAX_GROUP_FOLDS, SHARED_GROUP_FOLDS = 40, 10
MAX_REPEATED_FOLDS = 16  # for repeated cross-validation, to avoid time quadratic in the subject count


class Fold(NamedTuple):
    train: Indices
    test: Indices

    def intersect(self, other: Fold) -> Fold:
        """Return the intersection with `other` of the training rows and of the test rows."""
        train, test = (
            rows[np.isin(rows, other_rows, kind="table")]
            for rows, other_rows in zip(self, other, strict=True)
        )
        return Fold(train, test)


class PackedFolds(NamedTuple):
    """Concatenated folds for compiled code. Fold i spans `edges[i]:edges[i + 1]`."""

    train: Indices
    train_edges: Indices
    test: Indices
    test_edges: Indices


def pack_folds(folds: Sequence[Fold]) -> PackedFolds:
    trains, tests = zip(*folds, strict=True)
    train_edges, test_edges = (np.cumsum([0, *map(len, row_arrays)]) for row_arrays in (trains, tests))
    return PackedFolds(np.concatenate(trains), train_edges, np.concatenate(tests), test_edges)


def get_lap_indices(laps: NDArray[np.str_]) -> Indices:
    """Return the zero-based index of each row's lap."""
    return np.cumsum(np.append(False, laps[1:] != laps[:-1]))


def make_rolling_folds(laps: NDArray[np.str_]) -> list[Fold]:
    """The paper's holdout: test on all windows of laps i, i+1 and i+2, modulo the lap count.

    Above MAX_ROLLING_FOLDS laps, widely spaced triples share a fold.
    """
    lap_index = get_lap_indices(laps)
    lap_count = int(lap_index[-1]) + 1
    if lap_count <= ROLLING_LAPS + 1:
        raise InputError(f"The rolling holdout needs {ROLLING_LAPS + 2} scored laps, got {lap_count}.")
    fold_count = lap_count if lap_count <= MAX_ROLLING_FOLDS else SHARED_ROLLING_FOLDS
    # The index of the first lap of each triple that contains the row.
    triple_starts = [(lap_index - offset) % lap_count for offset in range(ROLLING_LAPS)]
    tests = (
        np.concatenate([np.flatnonzero(start % fold_count == fold) for start in triple_starts])
        for fold in range(fold_count)
    )
    return [Fold(np.delete(np.arange(len(laps)), test), np.sort(test)) for test in tests]


def make_group_folds(
    groups: NDArray[np.str_] | Indices, group_kind: str, max_folds: int | None = None
) -> list[Fold]:
    """Hold out each group in turn. More than `max_folds` groups are assigned to folds round-robin."""
    names, group_indices = np.unique(groups, return_inverse=True)
    if len(names) < 2:
        raise InputError(
            f"Holding out a {group_kind} needs at least 2 with scored laps, got only {names[0]}."
        )
    fold_count = min(_limit_fold_count(len(names)), max_folds or len(names))
    return [_make_fold(group_indices % fold_count == fold) for fold in range(fold_count)]


def make_subject_track_folds(subjects: NDArray[np.str_], tracks: NDArray[np.str_]) -> list[Fold]:
    """Hold out (subject, track) pairs. Training has neither the test subject nor the test track."""
    by_subject, by_track = make_group_folds(subjects, "subject"), make_group_folds(tracks, "track")
    folds = (subject.intersect(track) for subject in by_subject for track in by_track)
    if not (usable_folds := [fold for fold in folds if len(fold.test) and len(fold.train) > 1]):
        raise InputError("Holding out a subject and a track together leaves fewer than 2 training examples.")
    return usable_folds


def make_visit_folds(dataset: Dataset) -> list[Fold]:
    """Hold out one visit and train on the subject's others. Subjects with one visit are never tested."""
    visits, subjects = dataset.visit_indices, dataset.subject_indices
    visit_subjects = subjects[np.unique(visits, return_index=True)[1]]
    if not len(test_visits := np.flatnonzero(np.bincount(visit_subjects)[visit_subjects] > 1)):
        raise InputError(
            "Holding out a visit needs a subject with scored laps on two visits, and there is none."
        )
    # a subject's visits are consecutive, so no fold has two of them
    fold_count = _limit_fold_count(len(test_visits))
    return [_make_fold(np.isin(visits, test_visits[fold::fold_count])) for fold in range(fold_count)]


def _limit_fold_count(group_count: int) -> int:
    return group_count if group_count <= MAX_GROUP_FOLDS else SHARED_GROUP_FOLDS


def _make_fold(is_test: NDArray[np.bool_]) -> Fold:
    return Fold(np.flatnonzero(~is_test), np.flatnonzero(is_test))


FOLD_FACTORIES: dict[HoldoutScheme, Callable[[Dataset], list[Fold]]] = {
    "rolling": lambda dataset: make_rolling_folds(dataset.laps),
    "subject": lambda dataset: make_group_folds(dataset.subjects, "subject"),
    "track": lambda dataset: make_group_folds(dataset.tracks, "track"),
    "visit": make_visit_folds,
}
