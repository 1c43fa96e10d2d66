"""Synthetic trials with untidy designs, against the results of lmerTest 3.1.3 and emmeans, in centimetres."""

import json
from pathlib import Path

import pandas as pd
import pytest
from pytest import approx

import racer as library

CASES_DIRECTORY = Path(__file__).parents[2] / "fixtures/effects-cases"


@pytest.fixture
def run_case(import_synthetic_study, run_cli):
    def run(name, *options, outcome="sdlp_m"):
        study = import_synthetic_study(pd.read_csv(CASES_DIRECTORY / f"{name}.csv"))
        return json.loads(run_cli("effects", study, "--outcome", outcome, "--json", *options))

    return run


@pytest.mark.parametrize(
    ("name", "options", "expected_contrasts", "expected_terms"),
    [
        ("routes", [], {("alcohol", None): (0.14576, 0.43476, 13)}, {}),
        (
            "blocks",
            ["--by", "step"],
            {
                ("alcohol", None): (3.8423, 0.60106, 14.05),
                ("alcohol", "rising"): (4.4814, 0.63900, 17.85),
                ("alcohol", "peak"): (4.3297, 0.62338, 16.24),
                ("alcohol", "falling"): (2.7158, 0.62338, 16.24),
            },
            {"treatment": (40.8637, 1, 14.053), "treatment:step": (20.0392, 2, 54.142)},
        ),
        (
            "conditions",
            ["--by", "Task"],
            {("alcohol", None): (2.4389, 0.43582, 10.14), ("alcohol", "texting"): (2.4177, 0.50509, 16.82)},
            {"treatment:task": (0.0103, 1, 17.348)},
        ),
        (
            "factorial",
            ["--factors", "drink,pill"],
            {},
            {"drink": (98.7298, 1, 39.05), "pill": (57.6377, 1, 39.05), "drink:pill": (15.8839, 1, 39.05)},
        ),
        ("baseline", [], {("high", None): (3.6954, 0.24246, 31), ("low", None): (1.3569, 0.24689, 31)}, {}),
        ("returner", [], {("alcohol", None): (1.635, 0.28569, 21)}, {}),
    ],
)
def test_effects_match_r(run_case, name, options, expected_contrasts, expected_terms):
    result = run_case(name, *options)
    contrasts = {
        (row["treatment"], row["level"]): (100 * row["difference"], 100 * row["standard_error"], row["df"])
        for row in result["contrasts"]
    }
    terms = {row["term"]: (row["f"], row["numerator_df"], row["df"]) for row in result["terms"]}
    for actual, expected in ((contrasts, expected_contrasts), (terms, expected_terms)):
        for key, values in expected.items():
            assert actual[key] == approx(values, rel=1e-3, abs=1e-4), key


def test_short_drives_have_the_same_rate_of_lane_departures(run_case):
    (contrast,) = run_case("short_drives", outcome="lane_departures")["contrasts"]
    assert (contrast["ratio"], contrast["unit"]) == (approx(1, abs=0.01), "log ratio") and contrast["p"] > 0.5


def test_condition_within_visits_is_in_the_model_by_default(run_case):
    result = run_case("conditions")
    assert "task" in result["model"] and result["contrasts"][0]["difference"] == approx(0.0244, abs=0.0005)
    assert [row["missing"] for row in result["drives"]] == [0, 5]


def test_no_baseline_gives_the_unadjusted_contrast(import_synthetic_study):
    study = import_synthetic_study(pd.read_csv(CASES_DIRECTORY / "baseline.csv"))
    table = library.effects(study, outcome="sdlp_m", baseline=False).table().set_index("treatment")
    assert 100 * table.loc["low", ["difference", "standard_error"]].to_numpy() == approx(
        [0.70, 0.55], abs=0.01
    )
