from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from models.data.folds import FOLD_FACTORIES
from models.data.target import BAC
from models.data.training_config import TrainingConfig
from models.evaluation.cross_validation import cross_validate
from models.evaluation.metrics import compute_auroc
from models.learners.baselines import BaselineLearner
from models.learners.ridge import RidgeLearner

FAST_CONFIG = TrainingConfig(engine="fast")


def compute_error_ratios(dataset_factory, config, seed_count):
    """Return MAE / constant baseline's MAE per scheme, if inputs only identify a subject with one label."""
    error_ratios = {"rolling": [], "subject": []}
    for seed in range(seed_count):
        rng, dataset = np.random.default_rng(seed), dataset_factory(subjects=14, laps=9)
        subject_indices = np.unique(dataset.subjects, return_inverse=True)[1]
        inputs = rng.normal(size=(14, 4))[subject_indices] + rng.normal(0, 0.02, dataset.inputs.shape)
        dataset = replace(dataset, inputs=inputs, labels=rng.uniform(0, 1, 14)[subject_indices])
        for scheme, ratios in error_ratios.items():
            scores = cross_validate(dataset, config, FOLD_FACTORIES[scheme](dataset), 1).compute_scores()
            ratios.append(scores["mae"] / scores["baselines"]["constant"]["mae"])
    return {scheme: np.mean(ratios) for scheme, ratios in error_ratios.items()}


def test_cross_validate_identity_only_measures_leak_under_rolling_holdout_only(make_dataset):
    error_ratios = compute_error_ratios(make_dataset, FAST_CONFIG, 8)
    assert error_ratios["rolling"] < 0.4
    assert error_ratios["subject"] > 0.95


def test_cross_validate_identity_only_measures_give_robust_method_no_gain(make_dataset):
    assert compute_error_ratios(make_dataset, replace(FAST_CONFIG, method="robust"), 6)["subject"] > 0.95


@pytest.mark.parametrize("engine", ["fann", "fast"])
@pytest.mark.parametrize("threshold", [None, 0.4])
@pytest.mark.parametrize("method", ["plain", "robust"])
def test_cross_validate_altered_subject_labels_keep_own_predictions(make_dataset, engine, threshold, method):
    dataset = make_dataset(windows=2)
    config = TrainingConfig(threshold=threshold, engine=engine, method=method)
    altered = replace(dataset, labels=np.where(dataset.subjects == "P04", 3.0, dataset.labels))
    before, after = (
        cross_validate(variant, config, FOLD_FACTORIES["subject"](variant)) for variant in (dataset, altered)
    )
    is_subject = dataset.subjects[before.rows] == "P04"
    np.testing.assert_array_equal(before.network[is_subject], after.network[is_subject])
    assert (before.network[~is_subject] != after.network[~is_subject]).any()


@pytest.mark.parametrize("engine", ["fann", "fast"])
def test_cross_validate_test_row_outlier_does_not_affect_scaling(make_dataset, engine):
    dataset = make_dataset()
    fold = FOLD_FACTORIES["subject"](dataset)[0]
    before = cross_validate(dataset, TrainingConfig(engine=engine), [fold]).network
    dataset.inputs[fold.test[0]] = 1000
    np.testing.assert_array_equal(
        cross_validate(dataset, TrainingConfig(engine=engine), [fold]).network[1:], before[1:]
    )


def test_cross_validate_real_effect_outperforms_both_baselines(make_dataset):
    dataset = make_dataset(effect=8)
    folds = FOLD_FACTORIES["subject"](dataset)
    predictions = cross_validate(dataset, FAST_CONFIG, folds)
    baseline_mae = min(baseline["mae"] for baseline in predictions.compute_scores()["baselines"].values())
    assert predictions.compute_scores()["mae"] < baseline_mae / 2
    assert (
        np.abs(RidgeLearner(FAST_CONFIG, BAC).predict_held_out(dataset, folds) - predictions.truth).mean()
        < baseline_mae / 2
    )


@pytest.mark.parametrize("scheme", ["rolling", "track"])
def test_baseline_learner_each_mode_predicts_training_mean_or_median(make_dataset, scheme):
    dataset = make_dataset(windows=2, subjects=4)
    folds, constant, order = FOLD_FACTORIES[scheme](dataset), [], []
    for train, test in folds:
        for row in test:
            training_labels = dataset.labels[train]
            gaps = np.abs(dataset.positions[train] - dataset.positions[row])
            constant.append([training_labels.mean(), np.median(training_labels)])
            order.append(
                [training_labels[gaps == gaps.min()].mean(), np.median(training_labels[gaps == gaps.min()])]
            )
    for uses_lap_order, expected in ((False, constant), (True, order)):
        for uses_median in (False, True):
            learner = BaselineLearner(FAST_CONFIG, BAC, uses_lap_order, uses_median)
            expected_predictions = np.array(expected)[:, int(uses_median)]
            np.testing.assert_allclose(learner.predict_held_out(dataset, folds), expected_predictions)
            (train, test), features = folds[0], dataset.feature_matrix
            fitted = learner.fit(features.take(train), dataset.labels[train])
            np.testing.assert_allclose(fitted.predict(features.take(test)), expected_predictions[: len(test)])


def test_constant_baseline_half_sober_laps_uses_mean(make_dataset):
    dataset = make_dataset(effect=0, subjects=20)
    dataset = replace(dataset, labels=0.8 * (dataset.subject_indices % 2))
    scores = cross_validate(dataset, FAST_CONFIG, FOLD_FACTORIES["subject"](dataset)).compute_scores()
    assert scores["baselines"]["constant"]["mae"] < 0.43  # a median would be wrong by 0.8 every time


def test_constant_classifier_balanced_classes_scores_one_half(make_dataset):
    dataset = make_dataset()
    dataset = replace(dataset, labels=np.arange(len(dataset)) // 6 % 2.0)
    config = replace(FAST_CONFIG, target="texting")
    constant = cross_validate(dataset, config, FOLD_FACTORIES["subject"](dataset)).compute_scores()[
        "baselines"
    ]["constant"]
    assert (constant["accuracy"], constant["auroc"]) == (0.5, 0.5)


def test_ridge_many_noise_measures_stays_near_constant_baseline(make_dataset):
    dataset = make_dataset(effect=0, width=60)
    folds = FOLD_FACTORIES["subject"](dataset)
    predictions = cross_validate(dataset, FAST_CONFIG, folds)
    error = np.abs(RidgeLearner(FAST_CONFIG, BAC).predict_held_out(dataset, folds) - predictions.truth).mean()
    assert (
        error
        < 1.1 * predictions.compute_scores()["baselines"]["constant"]["mae"]
        < predictions.compute_scores()["mae"]
    )


def test_auroc_with_ties_matches_scikit_learn():
    rng = np.random.default_rng(0)
    truth, predicted = rng.integers(0, 2, 200).astype(float), rng.integers(0, 5, 200).astype(float)
    assert compute_auroc(truth, predicted) == pytest.approx(roc_auc_score(truth, predicted))
