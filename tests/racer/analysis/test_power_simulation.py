import json

import numpy as np
import pytest
from pandas import DataFrame
from PIL import Image
from scipy import stats

from models.effects.comparison import compare_treatments
from models.effects.design import assign_periods
from models.effects.measurements import Measurement
from models.effects.settings import ModelSettings
from protocol.catalog import BUILT_IN_PROTOCOLS, load_protocol
from racer.analysis.power_simulation import (
    OutcomeModel,
    PowerCurve,
    PowerEstimate,
    StudyLayout,
    TreatmentResponse,
    infer_protocol_design,
)

SHORT_PROTOCOL = (
    BUILT_IN_PROTOCOLS["controlled"]
    .read_text()
    .replace('"highway", "probe", "skyline"', '"probe"')
    .replace("times = 4", "times = 1")
)


@pytest.fixture
def run_power(run_cli, tmp_path):
    def run(*arguments):
        output_path = tmp_path / f"{len(list(tmp_path.iterdir()))}.png"
        result = json.loads(run_cli("power", *arguments, "--out", output_path, "--json", "--jobs", 1))
        assert result["simulated"] and Image.open(output_path).width > 500
        return result

    return run


def compute_t_power(noncentrality, df, alpha):
    critical_value = stats.t.isf(alpha / 2, df)
    return stats.nct.sf(critical_value, df, noncentrality) + stats.nct.sf(critical_value, df, -noncentrality)


def test_power_of_paired_design_matches_closed_form(run_power):
    result = run_power("--protocol", "paper", "--difference", 0.024, "--sd", 0.03, "--subjects", 12)
    for curve in result["curves"]:
        expected = compute_t_power(curve["difference"] / 0.03 * 12**0.5, 11, 0.05)
        assert curve["low"][0] - 0.005 <= expected <= curve["high"][0] + 0.005


def test_power_of_two_treatments_lies_between_bonferroni_and_no_correction(run_power):
    options = (
        "--protocol",
        "crossover",
        "--difference",
        0.02,
        "--sd",
        0.03,
        "--subjects",
        12,
        "--studies",
        10000,
    )
    null, _, curve, _ = run_power(*options, "--no-baseline")["curves"]
    lowest, highest = (compute_t_power(0.02 / 0.03 * 12**0.5, 20, alpha) for alpha in (0.025, 0.05))
    assert lowest < curve["low"][0] and curve["high"][0] < highest and null["high"][0] < 0.04


def test_baseline_correlation_reduces_the_sd(run_power):
    result = run_power(
        "--protocol",
        "crossover",
        "--difference",
        1,
        "--sd",
        5,
        "--baseline-correlation",
        0.6,
        "--subjects",
        12,
    )
    assert result["baseline"] and result["sd"] == pytest.approx(4)


def test_power_of_non_inferiority_matches_closed_form(run_power):
    options = (
        "--protocol",
        "crossover",
        "--margin",
        "2.4cm",
        "--sd",
        0.03,
        "--subjects",
        12,
        "--no-baseline",
    )
    equal, _, at_margin, _ = run_power(*options)["curves"]
    assert equal["power"][0] == pytest.approx(compute_t_power(0.8 * 12**0.5, 20, 0.1), abs=0.025)
    assert at_margin["power"][0] == pytest.approx(0.05, abs=0.015)


def test_power_of_interaction_matches_closed_form(run_power):
    options = ("--protocol", "crossover", "--by", "block", "--difference", 1, "--sd", 1, "--subjects", 12)
    null, curve = run_power(*options)["curves"]
    # Each visit's change has SD 1, and 24 of the 36 visits have a mean change of 1.
    expected = stats.ncf.sf(stats.f.isf(0.05, 2, 33), 2, 33, 24 * 12 / 36)
    assert (null["power"][0], curve["power"][0]) == pytest.approx((0.05, expected), abs=0.025)


@pytest.mark.parametrize(
    ("protocol", "size", "tolerance"), [("crossover", 8, 1e-3), ("controlled", 48, 0.03), ("paper", 7, 1e-3)]
)
def test_fit_studies_matches_effects_analysis(protocol, size, tolerance):
    plan = load_protocol(protocol).plan
    design = infer_protocol_design(
        plan, ModelSettings(variances="equal" if protocol == "crossover" else "auto")
    )
    layout = StudyLayout(plan, design, size)
    model = OutcomeModel(1, dict.fromkeys(design.treatments, TreatmentResponse(1, 0.2, 0.3)), between_sd=3)
    values, baselines = layout.sample_studies(model, 1, 1, [0])
    rows = DataFrame(
        Measurement(
            str(row.subject),
            getattr(row, "period", 1),
            row.treatment,
            is_baseline or row.treatment == "baseline",
            "score",
            value,
        )
        for is_baseline, sample in ((False, values), (True, baselines))[: 1 + layout.has_baseline]
        for row, value in zip(layout.visits.itertuples(), sample[0], strict=True)
    )
    expected = compare_treatments(assign_periods(rows), design).differences.values()
    for estimate, value, error, df in zip(
        expected, *(part[0] for part in layout.fit_studies(values, baselines)), strict=True
    ):
        assert (value, error, df) == pytest.approx(
            (estimate.value, estimate.standard_error, estimate.df), rel=tolerance
        )


def test_power_on_simulated_drivers_has_5_percent_false_positives(run_power, tmp_path):
    (tmp_path / "short.toml").write_text(SHORT_PROTOCOL)
    arguments = ("--effects", "0,8", "--subjects", "12,24", "--drivers", 12)
    zero_effect, large_effect = run_power("--protocol", tmp_path / "short.toml", *arguments)["curves"]
    assert (
        all(0.035 < fraction < 0.065 for fraction in zero_effect["power"]) and zero_effect["needed"] is None
    )
    assert large_effect["difference"] > 0 and large_effect["needed"] <= 24
    assert large_effect["high"][0] - large_effect["low"][0] > 0.1  # twelve drivers give an imprecise SD


def test_power_with_pilot_uses_pilot_sd(run_cli, run_power, tmp_path):
    (tmp_path / "pilot.toml").write_text(
        BUILT_IN_PROTOCOLS["pilot"].read_text().replace("minutes = 5", "minutes = 0.5")
    )
    run_cli("simulate", tmp_path / "pilot", "--protocol", tmp_path / "pilot.toml", "--subjects", 4)
    (reliability, _) = json.loads(run_cli("effects", tmp_path / "pilot", "--outcome", "sdlp_m", "--json"))[
        "reliability"
    ]
    arguments = ("--outcome", f"sdlp_m on {reliability['track']}", "--difference", 0.05, "--subjects", 12)
    result = run_power("--protocol", "crossover", "--pilot", tmp_path / "pilot", *arguments)
    assert result["sd"] == pytest.approx(reliability["within_sd"] * 2**0.5)
    assert "4 SIMULATED drivers" in result["sd_source"] and "one day" in result["sd_source"]
    assert "lasted 0.5 min" in result["sd_source"]


def test_power_with_crossover_pilot_uses_its_test_drives_and_baselines(run_cli, run_power, tmp_path):
    source = BUILT_IN_PROTOCOLS["crossover"].read_text().replace('["detection"]', '["probe"]')
    (tmp_path / "short.toml").write_text(
        source.replace("minutes = 20", "minutes = 1").replace("minutes = 5\n", "minutes = 0.3\n")
    )
    run_cli("simulate", tmp_path / "pilot", "--protocol", tmp_path / "short.toml", "--subjects", 6)
    contrasts = json.loads(
        run_cli("effects", tmp_path / "pilot", "--outcome", "sdlp_m on road-tracking", "--json")
    )["contrasts"]
    result = run_power(
        "--protocol",
        tmp_path / "short.toml",
        "--pilot",
        tmp_path / "pilot",
        "--difference",
        0.02,
        "--subjects",
        12,
    )
    assert result["sd"] == pytest.approx(
        np.sqrt(6 * np.mean([row["standard_error"] ** 2 for row in contrasts]))
    )


def test_required_size_ignores_isolated_small_size_above_target():
    estimates = [PowerEstimate(value, value - 0.07, value + 0.11) for value in (0.82, 0.7, 0.85, 0.9)]
    assert PowerCurve(1, "wine", 1, [8, 12, 16, 24], estimates).get_required_sizes(0.8) == (16, 8, 24)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (("--protocol", "style"), "needs a drink and test drives"),
        (("--sd", 1), "Add --difference"),
        (("--effects", 1, "--difference", 1), "Give one of"),
        (("--outcome", "mood.total"), "Give --difference and --sd"),
        (("--margin", 2.4, "--sd", 0.03), "Check its unit"),
        (("--by", "sex", "--sd", 1, "--difference", 1), "expected step or block"),
        (
            ("--protocol", "paper", "--baseline-correlation", 0.5, "--sd", 1, "--difference", 1),
            "needs a baseline",
        ),
    ],
)
def test_power_with_invalid_options_explains_error(
    run_cli_expecting_error, tmp_path, arguments, expected_message
):
    assert expected_message in run_cli_expecting_error("power", *arguments, "--out", tmp_path / "power.png")
