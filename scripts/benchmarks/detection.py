"""What the detection task's light adds to the estimate, on SIMULATED people, at three correlations.

The correlation is between a person's form and susceptibility in steering and in responding. It has not been
measured, so this tests the pipeline and is not evidence. Each person drives `detection` once sober, and
twice later that day at BACs drawn uniformly from 0 to 0.8 g/l. Usage: [PEOPLE [FIRST_SEED]]
"""

import sys
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from sklearn.metrics import roc_auc_score

from models.data.dataset import Dataset
from models.data.dataset_builder import build_datasets
from models.data.feature_vector import CHANGE_SUFFIX
from models.data.folds import Fold
from models.data.training_config import TrainingConfig
from models.evaluation.cross_validation import cross_validate
from racer.drivers.driver_model import SIMULATED_DEVICE
from racer.drivers.population import Conditions, SimulatedPerson, simulate_lap
from racer.sim.kart import RATE_HZ
from racer.sim.simulation import make_track_info
from telemetry.laps.lap import LapInfo
from telemetry.measures import Baseline, MeasureContext, Thresholds, select_measures
from telemetry.study.labelled_laps import LabelledLap
from tracks.catalog import load_track

CORRELATIONS = (0, 0.5, 0.9)
HOURS = (0, 1.5, 2.5)
PRACTISED_LAPS = 6
FOLD_COUNT = 5
THRESHOLD_G_PER_L = 0.4
TRACK = load_track("detection")
FULL_CONFIG = TrainingConfig(features="all", personal_baseline=True, engine="fast")
STEERING_MEASURES = ",".join(measure.name for measure in select_measures("all") if measure.group != "task")
CONFIGS = {"with the light": FULL_CONFIG, "steering alone": replace(FULL_CONFIG, features=STEERING_MEASURES)}
BASELINE_MEASURES = ("sdlp_m", "probe_delay_s", "probe_gain", "detection_time_s")


def simulate_drives(seeds: range, conditions: Conditions) -> Iterator[LabelledLap]:
    for seed in seeds:
        person, context = SimulatedPerson(seed, conditions), None
        bacs = (0.0, *np.random.default_rng([seed, 99]).uniform(0, 2 * THRESHOLD_G_PER_L, len(HOURS) - 1))
        for index, (hours, bac) in enumerate(zip(HOURS, bacs, strict=True)):
            info = LapInfo(
                f"sim{seed}",
                index + 1,
                "test" if index else "baseline",
                "simulated",
                SIMULATED_DEVICE,
                make_track_info(TRACK),
                seed=10 * seed + index,
                rate_hz=RATE_HZ,
            )
            lap = simulate_lap(info, person.get_parameters(bac, PRACTISED_LAPS + index, hours), TRACK)
            context = context or MeasureContext(Thresholds(), Baseline([lap]))
            labels = {"bac": float(bac)}
            yield LabelledLap(lap, context, labels, None, None, False, 1, "", None, False, None, lambda _: {})


def make_subject_folds(dataset: Dataset) -> list[Fold]:
    group = np.unique(dataset.subjects, return_inverse=True)[1] % FOLD_COUNT
    return [
        Fold(np.flatnonzero(group != fold_index), np.flatnonzero(group == fold_index))
        for fold_index in range(FOLD_COUNT)
    ]


def predict_linear_baseline(dataset: Dataset, folds: list[Fold]) -> np.ndarray:
    """Fit least squares on the changes from baseline in the four BASELINE_MEASURES."""
    changes = dataset.inputs[:, [dataset.names.index(name + CHANGE_SUFFIX) for name in BASELINE_MEASURES]]
    inputs = np.column_stack([changes, np.ones(len(changes))])
    return np.concatenate(
        [inputs[test] @ np.linalg.lstsq(inputs[train], dataset.labels[train])[0] for train, test in folds]
    )


def main(subject_count: int = 320, first_seed: int = 70_000) -> None:
    print(
        f"{subject_count} SIMULATED people, each held out. "
        f"Mean error in g/l, and AUROC for over {THRESHOLD_G_PER_L} g/l."
    )
    for correlation in CORRELATIONS:
        laps = simulate_drives(
            range(first_seed, first_seed + subject_count), Conditions(task_correlation=correlation)
        )
        datasets = build_datasets(laps, list(CONFIGS.values()), Thresholds())
        folds, predictions = make_subject_folds(datasets[0]), {}
        for (name, config), dataset in zip(CONFIGS.items(), datasets, strict=True):
            held_out = cross_validate(dataset, config, folds, 1)
            predictions[name] = held_out.network
        predictions |= {
            "a straight line": predict_linear_baseline(datasets[0], folds),
            "constant": held_out.constant,
        }
        print(f"correlation {correlation}")
        for name, predicted in predictions.items():
            auroc = (
                0.5 if name == "constant" else roc_auc_score(held_out.truth > THRESHOLD_G_PER_L, predicted)
            )
            print(f"  {name:18}{np.abs(predicted - held_out.truth).mean():7.3f}{auroc:7.3f}", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
