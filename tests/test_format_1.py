"""Files written by the first release. Never regenerate them: later releases must give the same results.

The study has four simulated subjects, a scripted wheel's lap and an imported lap.
"""

import json
from io import StringIO

import pandas as pd
import pytest

from models.live.format_1_migration import migrate_metadata


@pytest.fixture
def fixture_directory(extract_archive):
    return extract_archive("format-1")


def apply_known_corrections(expected, actual):
    # The imported lap is unevenly sampled, and the first release treated its rows as evenly spaced.
    row_based_columns = expected.columns.str.fullmatch(r"steps_per_rotation|steering_.*|correction_.*")
    assert actual.loc[0, "subject"] == "imported"
    assert actual.loc[0, "steering_sd_deg"] == pytest.approx(expected.loc[0, "steering_sd_deg"], rel=0.01)
    assert actual.loc[0].isna().equals(expected.loc[0].isna())
    expected.loc[0, row_based_columns] = actual.loc[0, row_based_columns]
    expected["limb"] = expected.limb.mask(actual.limb == "peak", "peak")  # the first release had no peak limb


def test_format_1_study_keeps_laps_labels_measures_and_readings(
    run_cli, fixture_directory, assert_csv_matches
):
    run_cli("check", fixture_directory / "study")
    run_cli("export", fixture_directory / "study", "--format", "csv", "--out", fixture_directory / "now")
    assert_csv_matches(
        fixture_directory / "now/laps.csv", fixture_directory / "expected/laps.csv", apply_known_corrections
    )
    for name in ("readings.csv", "drinks.csv"):
        assert_csv_matches(fixture_directory / "now" / name, fixture_directory / "expected" / name)


@pytest.mark.parametrize("method", ["plain", "robust"])
def test_format_1_model_keeps_bare_output_and_gives_no_estimate_without_skill(
    run_cli, fixture_directory, assert_csv_matches, method
):
    command = (
        "estimate",
        fixture_directory / f"{method}.net",
        fixture_directory / "study/laps/sim01/sim01-003.xml",
    )
    bare_output = run_cli(*command, "--bare-output")
    assert ",bare," in bare_output
    expected_path = fixture_directory / f"expected/{method}.csv"
    if method == "plain":
        assert_csv_matches(StringIO(bare_output.replace(",bare,", ",ok,")), expected_path)
    else:  # the first release gave a running estimate, which equals the window's own in the first row alone
        actual, expected = pd.read_csv(StringIO(bare_output)), pd.read_csv(expected_path)
        assert actual.time_s.equals(expected.time_s) and actual.estimate[0] == expected.estimate[0]
        assert (actual.evidence_s == 10).all() and actual[["low", "high"]].isna().all(axis=None)
    default_output = pd.read_csv(StringIO(run_cli(*command)))
    assert set(default_output.status) == {"no_skill"} and default_output.estimate.isna().all()


def test_format_1_migration_grants_skill_only_if_model_beats_lap_order(fixture_directory):
    text = (
        (fixture_directory / "robust.net")
        .read_text()
        .partition("racer_description=")[2]
        .partition("racer_sha256=")[0]
    )
    fields = json.loads(text) | {"has_skill": True}
    scores = fields["evaluation"]["held_out_subjects"]
    for margin, has_skill in ((0.01, True), (-0.01, False)):
        scores["mae"] = scores["baselines"]["order"]["mae"] - margin
        assert migrate_metadata(fields)["has_skill"] == has_skill
    assert migrate_metadata(fields)["meter"]["slope"] == fields["reliability"]["calibration"]["slope"]


def test_format_1_style_model_classifies_drivers(run_cli, fixture_directory):
    output = run_cli(
        "style",
        fixture_directory / "study",
        "--model",
        fixture_directory / "style.json",
        "--source",
        "simulated",
        "--json",
    )
    assert len(json.loads(output)["types"]) == 4


@pytest.mark.parametrize("lap", ["sim01/sim01-001.xml", "scripted/scripted-001.xml"])
def test_format_1_lap_passes_replay_verification(run_cli, fixture_directory, lap):
    assert "ticks match" in run_cli("replay", fixture_directory / "study/laps" / lap, "--verify")
