from itertools import permutations

import numpy as np
import pytest
import statsmodels.formula.api as smf
from pandas import DataFrame
from scipy import stats

from models.effects.comparison import compare_treatments
from models.effects.non_inferiority import evaluate_non_inferiority
from models.effects.outcomes import OutcomeVariable

EFFECTS = {"placebo": 0.0, "low": 1.0, "high": 2.0}
SEQUENCES = list(permutations(EFFECTS)) * 2


def make_crossover_rows(period_effects=(0, 0, 0), noise_sd=1.0, between_sd=3.0, missing_fraction=0.0, seed=0):
    rng = np.random.default_rng(seed)
    return [
        (subject, visit + 1, name, level + EFFECTS[name] + period_effects[visit] + noise_sd * rng.normal())
        for subject, (order, level) in enumerate(zip(SEQUENCES, rng.normal(20, between_sd, 12), strict=True))
        for visit, name in enumerate(order)
        if rng.random() >= missing_fraction
    ]


def test_compare_with_missing_visits_matches_statsmodels(make_table_and_design):
    table, design = make_table_and_design(make_crossover_rows(missing_fraction=0.15), variances="equal")
    formula = "value ~ C(treatment, Treatment('placebo')) + C(visit)"
    fitted = smf.mixedlm(formula, table, groups="subject").fit(method="powell")
    high = compare_treatments(table, design).differences["high"]
    assert high.value == pytest.approx(fitted.fe_params.filter(like="[T.high]").item(), abs=1e-4)
    assert high.standard_error == pytest.approx(fitted.bse_fe.filter(like="[T.high]").item(), rel=0.01)
    assert high.df == pytest.approx(len(table) - table.subject.nunique() - 4, rel=0.05)


def test_compare_with_period_effect_recovers_treatment_effect(make_table_and_design):
    rows = [
        row for row in make_crossover_rows((9, 3, 0), noise_sd=0) if not (row[2] == "high" and row[1] == 3)
    ]
    differences = compare_treatments(*make_table_and_design(rows)).differences
    assert {name: estimate.value for name, estimate in differences.items()} == pytest.approx(
        {"low": 1, "high": 2}
    )


@pytest.mark.parametrize("unit", [1e-9, 1e9])
@pytest.mark.parametrize("between_sd", [0, 3, 300])
def test_compare_with_rescaled_values_keeps_p_value(make_table_and_design, unit, between_sd):
    rows = make_crossover_rows(between_sd=between_sd, missing_fraction=0.1, seed=3)
    unscaled, scaled = (
        compare_treatments(*make_table_and_design([(*row[:3], row[3] * factor) for row in rows]))
        for factor in (1, unit)
    )
    assert scaled.differences["high"].p == pytest.approx(unscaled.differences["high"].p, rel=1e-3)


def test_compare_with_one_sequence_matches_paired_t_test_and_flags_period(make_table_and_design):
    first, second = np.random.default_rng(0).normal(0, 1, (2, 10)) + np.arange(10)
    rows = [(subject, 1, "placebo", value) for subject, value in enumerate(first)]
    comparison = compare_treatments(
        *make_table_and_design(rows + [(subject, 2, "wine", value) for subject, value in enumerate(second)])
    )
    assert comparison.model.confounded_terms == ("period",)
    assert comparison.differences["wine"].p == pytest.approx(stats.ttest_rel(second, first).pvalue, rel=1e-3)


def test_compare_with_missing_track_adjusts_for_track_effect(make_table_and_design):
    rows = [
        (*row[:3], row[3] + track_effect, {"track": track})
        for row in make_crossover_rows(noise_sd=0)
        for track, track_effect in (("easy", 0), ("hard", 30))
        if not (track == "hard" and row[2] == "high" and row[0] < 4)
    ]
    assert compare_treatments(*make_table_and_design(rows)).differences["high"].value == pytest.approx(2)


def test_compare_with_one_route_per_visit_adjusts_for_route(make_table_and_design):
    routes = np.random.default_rng(0).integers(3, size=36)
    rows = [
        (*row[:3], row[3] + 9 * route, {"track": str(route)})
        for row, route in zip(make_crossover_rows(noise_sd=0), routes, strict=True)
    ]
    assert compare_treatments(*make_table_and_design(rows)).differences["high"].value == pytest.approx(2)


def test_compare_ignores_visit_without_treatment(make_table_and_design):
    rows = [(subject, visit + 1, *rest) for subject, visit, *rest in make_crossover_rows()]
    screened = compare_treatments(
        *make_table_and_design([(subject, 1, "", 99.0) for subject in range(12)] + rows)
    )
    assert screened.differences == compare_treatments(*make_table_and_design(rows)).differences


def test_compare_parallel_arms_adjusts_for_baseline_and_imputes_missing_baseline(make_table_and_design):
    rng = np.random.default_rng(0)
    before, arms = rng.normal(20, 3, 16), ["placebo", "wine"] * 8
    after = before + rng.normal(0, 1, 16)
    rows = [(subject, 1, arms[subject], after[subject]) for subject in range(16)]
    rows += [(subject, 1, arms[subject], before[subject], {"is_baseline": True}) for subject in range(1, 16)]
    before[0] = before[1:].mean()
    fitted = smf.ols(
        "after ~ arms + before", DataFrame({"after": after, "arms": arms, "before": before})
    ).fit()
    wine = compare_treatments(*make_table_and_design(rows)).differences["wine"]
    assert (wine.value, wine.p, wine.df) == pytest.approx((fitted.params.iloc[1], fitted.pvalues.iloc[1], 13))


def test_compare_with_one_subject_per_arm_returns_no_differences(make_table_and_design):
    rows = [
        (subject, 1, name, subject + drive / 9)
        for subject, name in enumerate(["placebo", "wine"])
        for drive in range(5)
    ]
    assert compare_treatments(*make_table_and_design(rows)) is None


@pytest.mark.parametrize("sign", [1, -1])
def test_non_inferiority_counts_subjects_beyond_margin_on_each_side(make_table_and_design, sign):
    changes = sign * np.array([3, 3, 3, -3, 0, 0, 0, 0, 1, -1, 0.5, -0.5])
    rows = [(subject, 1 + subject % 2, "placebo", 10.0 * subject) for subject in range(12)]
    table, design = make_table_and_design(
        rows
        + [(subject, 2 - subject % 2, "wine", 10.0 * subject + changes[subject]) for subject in range(12)]
    )
    comparison = compare_treatments(table, design)
    (wide,), (narrow,) = (
        evaluate_non_inferiority(comparison, OutcomeVariable("score"), sign * margin, {})
        for margin in (2, 1.2)
    )
    assert wide.is_shown and not narrow.is_shown
    assert (wide.symmetry.worse, wide.symmetry.better, wide.symmetry.p) == (3, 1, pytest.approx(0.625))
    half_width = stats.t.ppf(0.95, 10) * comparison.differences["wine"].standard_error
    assert (wide.low, wide.high) == pytest.approx((changes.mean() - half_width, changes.mean() + half_width))


def test_infer_design_without_placebo_uses_sober_reference(make_table_and_design):
    _, design = make_table_and_design([(1, 1, "alcohol", 1.0), (2, 1, "Sober", 2.0)])
    assert (design.reference, design.treatments, design.has_placebo) == ("Sober", ("alcohol",), False)


def test_compare_unequal_arms_matches_welch_test(make_table_and_design):
    rng = np.random.default_rng(0)
    placebo, wine = rng.normal(0, 1, 24), rng.normal(1, 2, 12)
    rows = [
        (f"{name}{index}", 1, name, value)
        for name, values in (("placebo", placebo), ("wine", wine))
        for index, value in enumerate(values)
    ]
    estimate, expected = (
        compare_treatments(*make_table_and_design(rows)).differences["wine"],
        stats.ttest_ind(wine, placebo, equal_var=False),
    )
    assert (estimate.df, estimate.p) == pytest.approx((expected.df, expected.pvalue), rel=1e-3)
    pooled = compare_treatments(*make_table_and_design(rows, variances="equal")).differences["wine"]
    assert pooled.p == pytest.approx(stats.ttest_ind(wine, placebo).pvalue, rel=1e-4)


@pytest.mark.parametrize("spread", [0, 1e-4, 0.1])
def test_compare_balanced_drives_matches_visit_means(make_table_and_design, spread):
    visits = make_crossover_rows()
    drives = [(*visit[:3], visit[3] + spread * offset) for visit in visits for offset in (-1, 0, 1)]
    expected, actual = (
        compare_treatments(*make_table_and_design(rows, variances="equal")).differences["high"]
        for rows in (visits, drives)
    )
    assert vars(actual) == pytest.approx(vars(expected), rel=2e-3)


def test_compare_counts_with_no_event_under_the_reference_gives_a_finite_ratio(make_table_and_design):
    rows = [
        (
            *row[:3],
            (row[0] % 4 + 2) / 10 if row[2] == "high" else 0.0,
            {"quantity": "collisions", "minutes": 10},
        )
        for row in make_crossover_rows()
    ]
    differences = compare_treatments(*make_table_and_design(rows)).differences
    assert 1 < differences["high"].value < 6 and differences["high"].p < 0.05 < differences["low"].p


def test_compare_gives_pairs_periods_and_dose_trend(make_table_and_design):
    rows = [
        (*row, {"attributes": {"dose": 5 * EFFECTS[row[2]]}})
        for row in make_crossover_rows((0, 3, 7), noise_sd=0)
    ]
    comparison = compare_treatments(*make_table_and_design(rows))
    assert comparison.pair_differences["high", "low"].value == pytest.approx(1)
    assert [estimate.value for estimate in comparison.period_differences.values()] == pytest.approx([3, 7])
    assert comparison.dose_trend.value == pytest.approx(0.2)


def test_compare_gives_no_dose_trend_if_two_treatments_share_a_dose(make_table_and_design):
    bac_by_treatment = {"placebo": 0.0, "low": 0.5, "high": 0.52}
    rows = [(*row, {"bac": bac_by_treatment[row[2]]}) for row in make_crossover_rows()]
    assert compare_treatments(*make_table_and_design(rows)).dose_trend is None
