from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from models.data.folds import FOLD_FACTORIES, make_group_folds, make_rolling_folds, make_subject_track_folds
from telemetry.errors import InputError

deterministic = settings(derandomize=True, deadline=None, database=None)
group_names = st.sampled_from(["P1", "P2", "P10", "p1", "é", "Z"])


def is_partition(fold, row_count):
    return sorted([*fold.train, *fold.test]) == list(range(row_count))


@deterministic
@given(st.lists(st.integers(1, 4), min_size=5, max_size=20))
def test_rolling_folds_any_laps_test_each_row_three_times_without_splitting_laps(window_counts):
    laps = np.repeat(np.arange(len(window_counts)).astype(str), window_counts)
    folds = make_rolling_folds(laps)
    assert set(np.bincount(np.concatenate([fold.test for fold in folds]))) == {3}
    for first, fold in enumerate(folds):
        assert is_partition(fold, len(laps))
        assert set(laps[fold.test]) == {str((first + step) % len(window_counts)) for step in range(3)}
        assert not set(laps[fold.train]) & set(laps[fold.test])
        assert (np.diff(fold.train) > 0).all()  # calibration reads rows in chronological order


@deterministic
@given(st.lists(group_names).filter(lambda values: len(set(values)) > 1), st.none() | st.integers(2, 8))
def test_group_folds_any_groups_test_each_row_once_without_splitting_groups(values, max_folds):
    groups = np.array(values)
    folds = make_group_folds(groups, "subject", max_folds)
    assert len(folds) == min(len(set(values)), max_folds or 99)
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(len(groups)))
    assert np.ptp([len(set(groups[fold.test])) for fold in folds]) <= 1
    for fold in folds:
        assert is_partition(fold, len(groups))
        assert not set(groups[fold.train]) & set(groups[fold.test])


@deterministic
@given(st.lists(st.tuples(group_names, group_names)))
def test_subject_track_folds_any_rows_train_on_other_subjects_and_tracks(values):
    subjects, tracks = np.array([("P1", "a"), ("P2", "b"), ("P2", "b"), *values]).T
    folds = make_subject_track_folds(subjects, tracks)
    expected_training = [
        np.flatnonzero((subjects != subject) & (tracks != track))
        for subject, track in zip(subjects, tracks, strict=True)
    ]
    test_rows = sorted(np.concatenate([fold.test for fold in folds]))
    assert test_rows == [row for row, training_rows in enumerate(expected_training) if len(training_rows) > 1]
    assert all(np.array_equal(train, expected_training[row]) for train, test in folds for row in test)


def test_rolling_folds_100_laps_match_paper_example():
    folds = [(set(train), set(test)) for train, test in make_rolling_folds(np.arange(100).astype(str))]
    assert len(folds) == 100
    assert folds[0] == (set(range(3, 100)), {0, 1, 2})
    assert folds[1] == ({*range(4, 100), 0}, {1, 2, 3})
    assert folds[99] == (set(range(2, 99)), {99, 0, 1})
    assert all(test == {i, (i + 1) % 100, (i + 2) % 100} for i, (_, test) in enumerate(folds))


def test_rolling_folds_unequal_laps_hold_out_all_windows_of_three_laps():
    laps = np.repeat(list("abcdef"), [2, 1, 3, 2, 4, 1])
    test_rows = ["".join(laps[fold.test]) for fold in make_rolling_folds(laps)]
    assert test_rows == ["aabccc", "bcccdd", "cccddeeee", "ddeeeef", "aaeeeef", "aabf"]


@pytest.mark.parametrize(
    ("scheme", "message"), [("rolling", "needs 5"), ("subject", "P00"), ("track", "skyline")]
)
def test_folds_too_few_groups_raise_input_error(make_dataset, scheme, message):
    with pytest.raises(InputError, match=message):
        FOLD_FACTORIES[scheme](make_dataset(subjects=1, laps=1))


def test_visit_folds_repeat_visits_keep_other_visits_in_training(make_dataset):
    dataset = make_dataset(subjects=3)
    with pytest.raises(InputError, match="two visits"):
        FOLD_FACTORIES["visit"](dataset)
    dataset = replace(dataset, visits=np.where(dataset.subjects == "P00", 1, (dataset.positions + 2) // 3))
    folds = FOLD_FACTORIES["visit"](dataset)
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(6, 18))
    for train, test in folds:
        assert set(dataset.subjects[test]) <= set(dataset.subjects[train])
        assert not set(dataset.visit_indices[test]) & set(dataset.visit_indices[train])
    assert len(FOLD_FACTORIES["subject"](dataset)) == 3
    assert dataset.lap_order[6:12].tolist() == [1, 2, 3, 1, 2, 3]


def test_folds_large_study_are_capped_and_test_each_lap_equally(make_dataset):
    dataset = make_dataset(subjects=100, windows=2)
    for scheme, expected_count in (("rolling", 3), ("subject", 1)):
        folds = FOLD_FACTORIES[scheme](dataset)
        assert len(folds) <= 15
        assert set(np.bincount(np.concatenate([fold.test for fold in folds]))) == {expected_count}
        assert not any(set(dataset.laps[train]) & set(dataset.laps[test]) for train, test in folds)
    train, test = FOLD_FACTORIES["rolling"](dataset)[0]
    assert set(dataset.subjects[test]) <= set(dataset.subjects[train])
