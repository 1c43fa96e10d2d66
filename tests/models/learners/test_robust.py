from dataclasses import replace

import numpy as np
import pytest

from models.data.feature_vector import CHANGE_SUFFIX
from models.data.folds import FOLD_FACTORIES
from models.data.target import BAC
from models.data.training_config import TrainingConfig
from models.evaluation.cross_validation import cross_validate
from models.learners.posterior_calibration import PosteriorCalibration
from models.learners.ridge import RidgeLearner
from models.live.model import train_model

ROBUST_CONFIG = TrainingConfig(features="all")


def compute_held_out_mae(dataset, config):
    return cross_validate(dataset, config, FOLD_FACTORIES["subject"](dataset), jobs=1).compute_scores()["mae"]


def test_robust_one_informative_measure_among_many_outperforms_plain(make_dataset):
    dataset = make_dataset(width=80)
    assert compute_held_out_mae(dataset, ROBUST_CONFIG) < 0.8 * compute_held_out_mae(
        dataset, replace(ROBUST_CONFIG, method="plain")
    )


def test_robust_rescaled_inputs_or_outlier_keep_error_stable(make_dataset):
    dataset = make_dataset()
    dataset = replace(dataset, inputs=np.exp(dataset.inputs / 4))
    error = compute_held_out_mae(dataset, ROBUST_CONFIG)
    rescaled = replace(dataset, inputs=dataset.inputs * [1000, 1, 0.001, 57.3])
    assert compute_held_out_mae(rescaled, ROBUST_CONFIG) == pytest.approx(error, rel=0.01)
    dataset.inputs[0, 0] = 1e9
    assert compute_held_out_mae(dataset, ROBUST_CONFIG) < 1.25 * error


def test_calibration_fit_separates_subject_variance_from_window_variance():
    rng, subjects = np.random.default_rng(0), np.repeat(np.arange(400), 20)
    truth = rng.uniform(0, 1, len(subjects))
    scores = 2 * truth + rng.normal(0, 0.3, 400)[subjects] + rng.normal(0, 0.6, len(subjects))
    calibration = PosteriorCalibration.fit(scores, truth, subjects)
    assert (calibration.slope, calibration.persistent_variance, calibration.window_variance) == pytest.approx(
        (2, 0.09, 0.36), rel=0.15
    )


def test_robust_road_feature_present_reduces_error(make_dataset):
    dataset = make_dataset(subjects=100, width=2)
    dataset.inputs[:, 1] = np.random.default_rng(1).normal(size=len(dataset))
    dataset.inputs[:, 0] += 3 * dataset.inputs[:, 1]
    with_road = replace(dataset, names=("measure_0", "road_curvature_per_m"))
    assert compute_held_out_mae(with_road, ROBUST_CONFIG) < 0.8 * compute_held_out_mae(
        with_road.filter_measures(["measure_0"]), ROBUST_CONFIG
    )


def assign_feature_groups(dataset):
    """Rename the columns to baseline changes in two feature groups, followed by their levels."""
    measures = ("sdlp_m", "tlc_min_s", "probe_gain", "probe_delay_s")
    changes = tuple(name + CHANGE_SUFFIX for name in measures)
    return replace(dataset, names=changes + measures, baseline_input_names=frozenset(changes))


def test_robust_with_uninformative_experts_matches_best_expert(make_dataset):
    dataset = assign_feature_groups(make_dataset(subjects=20, width=8))
    best_group_only = dataset.filter_measures(["sdlp_m", "tlc_min_s"])
    assert compute_held_out_mae(dataset, ROBUST_CONFIG) < 1.05 * compute_held_out_mae(
        best_group_only, ROBUST_CONFIG
    )


def test_robust_low_noise_matches_ridge(make_dataset):
    dataset = make_dataset(subjects=20, width=30)
    dataset.inputs[:] += 10 * np.random.default_rng(0).normal(size=(len(dataset), 1))
    folds = FOLD_FACTORIES["subject"](dataset)
    ridge_mae = np.abs(
        RidgeLearner(ROBUST_CONFIG, BAC).predict_held_out(dataset, folds) - dataset.labels
    ).mean()
    assert compute_held_out_mae(dataset, ROBUST_CONFIG) < 1.1 * ridge_mae


def test_train_model_personal_baseline_scores_subjects_with_and_without_baseline(make_dataset):
    def train_with_level_effect(level_effect):
        dataset = assign_feature_groups(make_dataset(subjects=20, width=8, windows=2))
        dataset.inputs[:, 4] += level_effect * dataset.labels
        return train_model(dataset, replace(ROBUST_CONFIG, personal_baseline=True), None, {}), dataset

    model, dataset = train_with_level_effect(level_effect=2)
    with_baseline, without_baseline = (
        model.fitted.score(rows) for rows in (dataset.inputs, dataset.get_inputs_without_baseline())
    )
    assert (
        np.corrcoef(with_baseline, dataset.labels)[0, 1]
        > np.corrcoef(without_baseline, dataset.labels)[0, 1]
        > 0.4
    )
    assert model.metadata.meter.slope > model.metadata.stranger_meter.slope > 0
    assert model.fitted.score(np.full((1, 8), np.nan)) == 0
    assert train_with_level_effect(level_effect=0)[0].metadata.stranger_meter is None
