"""Whole cross-validations on one core: the fast engine against fann2, with equal folds, weights and epochs.

The fast engine's time is `cross_validate` as commands call it, with scaling, baselines and scoring. fann2's
excludes all of that: its data is scaled and converted to lists beforehand, and only its own calls are timed.
"""

import json
import time

import numpy as np
from fann2 import libfann

from models.data.dataset import Dataset
from models.data.folds import FOLD_FACTORIES, Fold, HoldoutScheme
from models.data.training_config import TrainingConfig
from models.engines.fann import FannNetwork, make_initial_weights
from models.evaluation.cross_validation import cross_validate
from models.learners.plain import StandardScaler
from telemetry.measures import Thresholds

REPEATS = 5
SUBJECTS, LAPS = 12, 120


def make_dataset(row_count: int, column_count: int) -> Dataset:
    rng, lap = np.random.default_rng(0), np.arange(row_count) * LAPS // row_count
    labels = rng.uniform(0, 1, LAPS)[lap]
    return Dataset(
        names=tuple(f"measure_{column}" for column in range(column_count)),
        inputs=rng.normal(labels[:, None], 1, (row_count, column_count)),
        labels=labels,
        subjects=(lap * SUBJECTS // LAPS).astype(str),
        tracks=np.full(row_count, "skyline"),
        laps=lap.astype(str),
        positions=lap % (LAPS // SUBJECTS) + 1,
        visits=np.ones(row_count, np.intp),
        starts_s=np.zeros(row_count),
        ends_s=np.ones(row_count),
        arms=np.full(row_count, ""),
        is_placebo=np.zeros(row_count, bool),
        sources=("simulated",),
        thresholds=Thresholds(),
        excluded_laps=(),
    )


def time_fast_engine(dataset: Dataset, config: TrainingConfig, scheme: HoldoutScheme) -> tuple[float, float]:
    """Return the CPU seconds and the held-out mean absolute error."""
    started_s = time.process_time()
    error = cross_validate(dataset, config, FOLD_FACTORIES[scheme](dataset), jobs=1).compute_scores()["mae"]
    return time.process_time() - started_s, error


def time_fann2(dataset: Dataset, config: TrainingConfig, folds: list[Fold]) -> tuple[float, float]:
    elapsed_s, errors = 0.0, []
    for train, test in folds:
        scaling = StandardScaler.fit(dataset.inputs[train], dataset.labels[train], classifies=False)
        train_inputs, test_inputs = (
            scaling.transform(dataset.inputs[rows]).tolist() for rows in (train, test)
        )
        train_targets = ((dataset.labels[train, None] - scaling.target_mean) / scaling.target_spread).tolist()
        weights = make_initial_weights(len(scaling.columns), config.hidden, config.seed)
        fann, data = FannNetwork.from_weights(weights, classifies=False)._fann, libfann.training_data()
        started_s = time.process_time()
        data.set_train_data(train_inputs, train_targets)
        fann.train_on_data(data, config.epochs, 0, 0.0)
        outputs = [fann.run(row)[0] for row in test_inputs]
        elapsed_s += time.process_time() - started_s
        errors += list(np.array(outputs) * scaling.target_spread + scaling.target_mean - dataset.labels[test])
    return elapsed_s, float(np.abs(errors).mean())


def compare_engines(row_count: int, column_count: int, hidden: int, scheme: HoldoutScheme) -> float:
    dataset, config = make_dataset(row_count, column_count), TrainingConfig(engine="fast", hidden=hidden)
    folds = FOLD_FACTORIES[scheme](dataset)
    runs = [
        (time_fast_engine(dataset, config, scheme), time_fann2(dataset, config, folds))
        for _ in range(REPEATS)
    ]
    (fast_s, fast_error), (fann2_s, fann2_error) = map(min, zip(*runs, strict=True))
    print(
        f"{row_count} examples, {column_count} inputs, {hidden} hidden, "
        f"{config.epochs} epochs, {len(folds)} folds: "
        f"fast {1000 * fast_s:.1f} ms (mean error {fast_error:.4f}), "
        f"fann2 {1000 * fann2_s:.1f} ms ({fann2_error:.4f}); best of {REPEATS}"
    )
    return round(fann2_s / fast_s, 1)


if __name__ == "__main__":
    print(
        json.dumps(
            {
                "ratio": compare_engines(120, 5, 8, "rolling"),
                "ratio_large": compare_engines(7200, 20, 16, "subject"),
            }
        )
    )
