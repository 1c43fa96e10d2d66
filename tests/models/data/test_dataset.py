from dataclasses import replace

from models.data.dataset_builder import PLACEBO_BASELINE_REASON, build_datasets
from models.data.training_config import TrainingConfig
from protocol.catalog import load_protocol
from racer.simulated_lab.cohort import Cohort, simulate_laps
from telemetry.measures import Thresholds


def test_get_target_bac_of_only_0_and_1_is_regression(make_dataset):
    dataset = make_dataset()
    dataset = replace(dataset, labels=dataset.labels.round())
    assert not dataset.get_target(TrainingConfig()).classifies
    assert dataset.get_target(TrainingConfig(target="texting")).classifies


def test_build_datasets_with_placebo_excludes_baseline_laps():
    laps = list(simulate_laps(Cohort(load_protocol("controlled"), subjects=6)))
    baseline_laps = {
        labelled_lap.lap.info.name for labelled_lap in laps if labelled_lap.lap.info.role == "baseline"
    }
    (dataset,) = build_datasets(laps, [TrainingConfig()], Thresholds())
    assert {
        name for name, reason in dataset.excluded_laps if reason == PLACEBO_BASELINE_REASON
    } == baseline_laps
    assert not baseline_laps & set(dataset.laps)
    (dosed_dataset,) = build_datasets(
        [labelled_lap for labelled_lap in laps if not labelled_lap.is_placebo],
        [TrainingConfig()],
        Thresholds(),
    )
    assert baseline_laps & set(dosed_dataset.laps)
