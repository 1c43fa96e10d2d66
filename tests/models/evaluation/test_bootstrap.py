import numpy as np
import pytest

from models.evaluation.bootstrap import SubjectBootstrap
from models.evaluation.metrics import compute_auroc


def test_bootstrap_interval_correlated_laps_has_nominal_coverage():
    subjects, covered = np.repeat(np.arange(10), 8), []
    for seed in range(400):
        rng, subject_bootstrap = np.random.default_rng(seed), SubjectBootstrap(subjects.astype(str), seed)
        interval = subject_bootstrap.compute_interval(
            subject_bootstrap.compute_mean(rng.normal(size=10)[subjects] + rng.normal(0, 0.3, 80))
        )
        covered.append(interval.low < 0 < interval.high)
    assert 0.91 < np.mean(covered) < 0.98


def test_bootstrap_auroc_each_resample_matches_a_draw_of_subjects():
    rng, subjects = np.random.default_rng(0), np.repeat([0, 1, 2], 20)
    truth, predicted = rng.integers(0, 2, 60).astype(float), rng.normal(size=60).round(1)
    resampled = SubjectBootstrap(subjects.astype(str), 0).compute_auroc(truth, predicted)
    draws = (
        np.concatenate([np.flatnonzero(subjects == subject) for subject in drawn_subjects])
        for drawn_subjects in np.ndindex(3, 3, 3)
    )
    assert resampled[0] == pytest.approx(compute_auroc(truth, predicted))
    assert set(resampled.round(9)) == {
        round(compute_auroc(truth[rows], predicted[rows]), 9) for rows in draws
    }


def test_bootstrap_interval_single_subject_is_nan():
    subject_bootstrap = SubjectBootstrap(np.full(5, "P01"), 0)
    value, *bounds = subject_bootstrap.compute_interval(subject_bootstrap.compute_mean(np.arange(5.0)))
    assert value == 2
    assert np.isnan(bounds).all()
