from dataclasses import replace

import numpy as np

from models.data.training_config import TrainingConfig
from models.evaluation.permutation import LabelPermuter, run_permutation_test

SMALL_CONFIG = TrainingConfig(engine="fast", hidden=2, epochs=10)


def compute_rejection_rate(dataset_factory, study_count, **design):
    # With 39 permutations, p is 0.05 or less for exactly 2 ranks in 40.
    results = (
        run_permutation_test(dataset_factory(seed, **design), replace(SMALL_CONFIG, seed=seed), 39, jobs=1)
        for seed in range(study_count)
    )
    return np.mean([result.p <= 0.05 for result in results])


def test_permutation_test_no_effect_has_nominal_false_positive_rate(make_dataset):
    assert 0.02 <= compute_rejection_rate(make_dataset, 300, effect=0, windows=2) <= 0.085


def test_permutation_test_practice_effect_is_significant(make_dataset):
    assert compute_rejection_rate(make_dataset, 20, effect=0, practice=0.5, sober_first=True) > 0.8


def test_permutation_test_real_effect_is_significant(make_dataset):
    assert run_permutation_test(make_dataset(), SMALL_CONFIG, 99).p == 0.01


def test_label_permuter_draw_keeps_subject_and_within_lap_order(make_dataset):
    dataset = make_dataset(windows=3)
    dataset = replace(dataset, labels=dataset.labels - dataset.starts_s / 1e6)
    before = dataset.labels.reshape(10, 6, 3)
    after = LabelPermuter(dataset).draw(np.random.default_rng(0)).labels.reshape(10, 6, 3)
    assert (after != before).any()
    np.testing.assert_allclose(np.diff(after, axis=2), -1e-5)
    np.testing.assert_array_equal(np.sort(after, 1), np.sort(before, 1))


def test_permutation_test_constant_labels_per_subject_gives_nan_p(make_dataset):
    dataset = make_dataset()
    assert np.isnan(
        run_permutation_test(replace(dataset, labels=dataset.subject_indices / 10), SMALL_CONFIG, 20).p
    )
