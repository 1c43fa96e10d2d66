from dataclasses import replace

import numpy as np
import pytest

from models.data.folds import FOLD_FACTORIES
from models.data.target import BAC
from models.data.training_config import TrainingConfig
from models.engines.fann import FannNetwork, Weights, make_initial_weights
from models.engines.rprop_kernel import FastNetwork
from models.evaluation.cross_validation import cross_validate
from models.learners.plain import PlainLearner
from telemetry.errors import InputError


@pytest.mark.parametrize("epochs", [1, 2, 10])
@pytest.mark.parametrize("classifies", [False, True])
@pytest.mark.parametrize(
    ("row_count", "width", "hidden_count"), [(120, 5, 8), (64, 1, 1), (65, 2, 3), (700, 20, 16)]
)
def test_fast_network_after_training_matches_fann_weights(row_count, width, hidden_count, classifies, epochs):
    rng = np.random.default_rng(row_count)
    inputs = rng.normal(size=(row_count, width))
    targets = np.tanh(inputs[:, 0]) + rng.normal(0, 0.5, row_count)
    targets = (targets > 0).astype(float) if classifies else targets
    initial_weights = make_initial_weights(width, hidden_count, seed=1)
    fann, fast = (engine.from_weights(initial_weights, classifies) for engine in (FannNetwork, FastNetwork))
    for network in (fann, fast):
        network.train(inputs, targets, epochs)
    assert not np.allclose(fann.weights.hidden, initial_weights.hidden)
    np.testing.assert_allclose(fast.weights.hidden, fann.weights.hidden, atol=1e-5)
    np.testing.assert_allclose(fast.weights.output, fann.weights.output, atol=1e-5)
    np.testing.assert_allclose(fast.run(inputs), fann.run(inputs), atol=1e-4)


def test_fast_network_saturated_inputs_match_tanh():
    weights = Weights(np.array([[2.0, 0.0]]), np.array([2.0, 0.0]))
    inputs = np.linspace(-40, 40, 2001)[:, None]
    np.testing.assert_allclose(FastNetwork(weights, False).run(inputs), np.tanh(inputs[:, 0]), atol=1e-5)


@pytest.mark.parametrize(("threshold", "key"), [(None, "mae"), (0.4, "auroc")])
def test_cross_validate_many_seeds_gives_same_scores_on_both_engines(make_dataset, threshold, key):
    differences = []
    for seed in range(30):
        dataset, config = make_dataset(seed), TrainingConfig(threshold=threshold, seed=seed)
        folds = FOLD_FACTORIES["subject"](dataset)
        fann, fast = (
            cross_validate(dataset, replace(config, engine=engine), folds) for engine in ("fann", "fast")
        )
        differences.append(fast.compute_scores()[key] - fann.compute_scores()[key])
    assert abs(np.mean(differences)) < 0.002
    assert np.abs(differences).max() < 0.02


def test_compiled_fold_loop_missing_and_constant_inputs_matches_fit(make_dataset):
    dataset = make_dataset(windows=2)
    dataset.inputs[::3, 1] = np.nan
    dataset.inputs[:, 2] = dataset.subjects == "P03"  # constant, and so dropped, when P03 is held out
    folds = FOLD_FACTORIES["subject"](dataset)
    fann, fast = (
        PlainLearner(TrainingConfig(engine=engine, epochs=10), BAC).predict_held_out(dataset, folds)
        for engine in ("fann", "fast")
    )
    np.testing.assert_allclose(fast, fann, atol=1e-4)


@pytest.mark.parametrize("engine", ["fann", "fast"])
def test_cross_validate_constant_measures_raises_input_error(make_dataset, engine):
    dataset = make_dataset()
    dataset.inputs[:] = [0.1, np.nan, 0, 1e9]
    with pytest.raises(InputError, match="none of the chosen measures"):
        cross_validate(dataset, TrainingConfig(engine=engine), FOLD_FACTORIES["subject"](dataset))


@pytest.mark.parametrize("engine", [FannNetwork, FastNetwork])
def test_network_run_wrong_width_raises_value_error(engine):
    with pytest.raises(ValueError, match="rows of 4 inputs"):
        engine.from_weights(make_initial_weights(4, 8, 0), False).run(np.zeros((2, 3)))
