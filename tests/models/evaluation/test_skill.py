from dataclasses import replace

import numpy as np
import pytest

from models.data.training_config import TrainingConfig
from models.evaluation.skill import assess_skill

CONFIG = TrainingConfig(features="all")


def compute_pass_rate(dataset_factory, study_count, **design):
    return np.mean(
        [assess_skill(dataset_factory(seed, **design), CONFIG).is_passed for seed in range(study_count)]
    )


def test_assess_skill_practice_effect_only_fails(make_dataset):
    assert compute_pass_rate(make_dataset, 40, effect=0, practice=1, sober_first=True) <= 0.1


def test_assess_skill_real_effect_with_practice_passes(make_dataset):
    assert compute_pass_rate(make_dataset, 3, subjects=20, effect=8, practice=1, sober_first=True) == 1


@pytest.mark.parametrize("column", ["positions", "tracks"])
def test_assess_skill_label_confounded_with_order_or_track_is_not_run(make_dataset, column):
    dataset = make_dataset(effect=0)
    labels = np.unique(getattr(dataset, column), return_inverse=True)[1] / 10
    dataset.inputs[:, 0] += 100 * labels
    result = assess_skill(replace(dataset, labels=labels), CONFIG)
    assert not result.is_passed and "gives the label away" in result.summary_text


def test_assess_skill_six_subjects_fails_despite_large_effect(make_dataset):
    result = assess_skill(make_dataset(effect=50, subjects=6), CONFIG)
    assert not result.is_passed and "needs 7 subjects" in result.summary_text
