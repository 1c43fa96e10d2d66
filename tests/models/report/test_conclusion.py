from dataclasses import replace

import numpy as np
import pytest

from models.data.training_config import TrainingConfig
from models.report.conclusion import build_conclusion
from models.report.validation_results import NEW_SUBJECT, PAPER, run_validation

FAST_CONFIG = TrainingConfig(engine="fast")


def get_paragraphs(dataset, config=FAST_CONFIG):
    return build_conclusion(run_validation(dataset, dataset, config, 99, jobs=1))


@pytest.mark.parametrize("threshold", [None, 0.4])
@pytest.mark.parametrize(
    ("dataset_options", "expected_text"),
    [
        ({"effect": 8}, "There is evidence that"),
        ({"effect": 0}, "There is no evidence that"),
        (
            {"effect": 0, "practice": 2, "sober_first": True},
            "no evidence that this is more than an effect of lap order",
        ),
        ({"effect": 8, "subjects": 3}, "3 subjects are too few"),
        ({"effect": 8, "subjects": 1}, "could not be tested"),
    ],
)
def test_conclusion_matches_simulated_effect(make_dataset, dataset_options, expected_text, threshold):
    assert (
        expected_text
        in get_paragraphs(make_dataset(**dataset_options), replace(FAST_CONFIG, threshold=threshold))[0]
    )


def test_conclusion_reports_failure_to_generalise_to_new_track(make_dataset):
    dataset = make_dataset(effect=8)
    assert "which is better than the constant" in get_paragraphs(dataset)[1]
    dataset.inputs[:, 1] = 0.1 * dataset.inputs[:, 1] + (dataset.tracks == "skyline")
    dataset.inputs[dataset.tracks == "skyline", 0] += 8
    conclusion, scores, _ = get_paragraphs(dataset)
    assert conclusion.startswith("There is evidence")
    assert "which is not clearly different from the constant" in scores


def test_conclusion_with_one_label_per_subject_finds_skill(make_dataset):
    dataset = make_dataset(effect=0, subjects=16)
    labels = np.repeat(np.linspace(0, 0.9, 16), 6)
    dataset.inputs[:, 0] += 12 * labels
    assert get_paragraphs(replace(dataset, labels=labels))[0].startswith("There is evidence")


def test_conclusion_with_custom_config_compares_paper_config_on_same_laps(make_dataset):
    paper_dataset, config = make_dataset(effect=0), replace(FAST_CONFIG, features="all")
    dataset = make_dataset(effect=8)
    validation = run_validation(dataset, paper_dataset, config, 20, jobs=1)
    assert len(validation.comparisons[NEW_SUBJECT].predictions[PAPER]) == len(dataset)
    assert "better than Robinel and Puzenat's recipe" in build_conclusion(validation)[1]


def test_conclusion_reports_linear_model_that_beats_network(make_dataset):
    assert "A linear model does clearly better" in get_paragraphs(make_dataset(width=40, effect=8))[0]
