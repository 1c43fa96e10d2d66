from dataclasses import replace

import numpy as np
import pytest

from models.data.training_config import TrainingConfig
from models.report import paper_windows, published_results
from models.report.elements import ReportTable
from models.report.error_analysis import build_alarm_section
from models.report.importance import build_importance_section
from models.report.paper_laps import build_lap_section
from models.report.validation_results import NEW_SUBJECT, run_validation

FAST_CONFIG = TrainingConfig(engine="fast")


def get_table_rows(section, name):
    (table,) = (block for block in section.blocks if isinstance(block, ReportTable) and block.name == name)
    return {row[0]: dict(zip(table.header, row, strict=True)) for row in table.rows}


def evaluate_new_subjects(dataset):
    return run_validation(dataset, dataset, FAST_CONFIG, 1, jobs=1).comparisons[NEW_SUBJECT]


def test_published_rates_match_published_counts():
    for successes, failures, rate, _ in (*published_results.TABLE_I.values(), published_results.TABLE_IV):
        assert f"{100 * successes / (successes + failures):.2f}" == rate


def test_transfer_table_trains_and_tests_on_different_tracks(make_dataset):
    dataset = make_dataset(effect=8)
    dataset.inputs[dataset.tracks == "snowmountain", 0] *= -1
    section = build_lap_section(dataset, FAST_CONFIG, jobs=1)
    same_track = get_table_rows(section, "paper-table-2-3-track-2")["mean error"]
    transfer = get_table_rows(section, "paper-table-5-across-tracks")["skyline → snowmountain"]
    assert (transfer["figure"], transfer["published"]) == ("mean error", "0.185407")
    assert same_track["network"] < same_track["constant"]
    assert transfer["network"] > transfer["constant"]


def test_single_length_folds_hold_out_test_laps_at_every_window_length(make_dataset):
    pooled, lengths_s = paper_windows._concatenate_by_lap(
        {10: make_dataset(windows=4), 20: make_dataset(windows=2)}
    )
    folds = paper_windows._make_single_length_folds("rolling", lengths_s, pooled)
    assert len(folds) == 60
    for train, test in folds:
        assert (set(lengths_s[train]), set(lengths_s[test])) == ({20}, {10, 20})
        assert not set(pooled.laps[train]) & set(pooled.laps[test])


def test_importance_section_ranks_informative_measure_first(make_dataset):
    dataset = make_dataset(effect=8)
    dataset = replace(dataset, inputs=dataset.inputs[:, ::-1])
    first_row = next(
        iter(get_table_rows(build_importance_section(dataset, FAST_CONFIG, 1), "measures").values())
    )
    assert first_row["measure"] == "measure_3"
    assert first_row["left out, what the network loses"].low > 0
    assert first_row["correlation within subjects"] > 0.8


def test_alarm_section_with_fatigue_confound_shows_late_placebo_alarms(make_dataset):
    dataset = make_dataset(effect=0, practice=3, sober_first=True, subjects=20)
    is_placebo = np.isin(dataset.subjects, ["P00", "P01", "P02"])
    dataset = replace(dataset, is_placebo=is_placebo, labels=dataset.labels * ~is_placebo)
    rows = get_table_rows(build_alarm_section(dataset, evaluate_new_subjects(dataset)), "false-alarms")
    assert rows["sober laps other than with placebo"]["predictions"] == 17 * 2
    assert rows["sober laps other than with placebo"]["alarms: network"].value == pytest.approx(0, abs=0.1)
    assert rows["placebo, later half of the day"]["alarms: network"].value > 0.7
