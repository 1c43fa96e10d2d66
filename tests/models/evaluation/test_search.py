from dataclasses import replace

import numpy as np
import pytest

from models.data.training_config import TrainingConfig
from models.evaluation import search as search_module
from models.evaluation.search import SearchGrid, list_hyperparameters, list_measure_selections, run_search
from telemetry.errors import InputError

FAST_CONFIG = TrainingConfig(engine="fast")


def run_small_search(dataset, cache_directory, config=FAST_CONFIG, method="plain"):
    return run_search(
        dataset,
        config,
        SearchGrid(list_measure_selections(dataset), list_hyperparameters(method, [2, 4], [10, 30])),
        cache_directory,
        jobs=1,
    )


def test_search_among_noise_finds_informative_measure(make_dataset, tmp_path):
    result = run_small_search(make_dataset(width=30), tmp_path)
    assert "measure_0" in result.best.features.split(",")
    assert len(result.best.features.split(",")) <= 4
    assert result.nested.compute_scores()["mae"] < 0.8 * result.unsearched.compute_scores()["mae"]


def test_search_pure_noise_biases_selection_score_but_not_nested_score(make_dataset, tmp_path):
    config = replace(FAST_CONFIG, threshold=0.5)
    results = [
        run_small_search(make_dataset(seed, effect=0, width=20, subjects=6), tmp_path, config)
        for seed in range(12)
    ]
    nested = np.mean([result.nested.compute_scores()["auroc"] for result in results])
    assert nested < 0.54
    assert np.mean([1 - result.ranking[0][1] for result in results]) > nested + 0.06


def test_search_altered_subject_labels_keep_own_winner_and_predictions(make_dataset, tmp_path):
    dataset = make_dataset(width=10, effect=1, subjects=6)
    is_subject = dataset.subjects == "P02"
    altered = replace(dataset, labels=np.where(is_subject, 9 * np.abs(dataset.inputs[:, 5]), dataset.labels))
    before, after = (run_small_search(variant, tmp_path, method="auto") for variant in (dataset, altered))
    assert before.fold_winners[2] == after.fold_winners[2]
    np.testing.assert_array_equal(before.nested.network[is_subject], after.nested.network[is_subject])
    assert before.ranking != after.ranking


def test_search_after_interruption_resumes_only_on_same_data(make_dataset, tmp_path, monkeypatch):
    dataset, calls, original_function = make_dataset(subjects=4), [], search_module._compute_inner_losses
    uninterrupted = run_small_search(dataset, tmp_path)

    def interrupt_after_seven_calls(*arguments):
        if len(calls) == 7:
            raise KeyboardInterrupt
        calls.append(arguments)
        return original_function(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(search_module, "_compute_inner_losses", interrupt_after_seven_calls)
        run_small_search(dataset, tmp_path)
    assert run_small_search(replace(dataset, labels=dataset.labels + 0.01), tmp_path).tasks_resumed == 0
    resumed = run_small_search(dataset, tmp_path)
    assert resumed.tasks_resumed == 7
    assert resumed.ranking == uninterrupted.ranking
    np.testing.assert_array_equal(resumed.nested.network, uninterrupted.nested.network)
    assert not list(tmp_path.iterdir())


def test_search_two_subjects_raises_input_error(make_dataset, tmp_path):
    with pytest.raises(InputError, match="needs 3 subjects"):
        run_small_search(make_dataset(subjects=2), tmp_path)
