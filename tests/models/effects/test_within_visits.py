import numpy as np
import pytest

from models.effects.exposure_response import fit_exposure_response
from models.effects.outcomes import OutcomeVariable
from models.effects.reliability import compute_reliabilities
from models.effects.time_course import fit_time_course

SDLP = OutcomeVariable("sdlp_m")


def make_visits(subject_count=12):
    return [
        (subject, visit, "wine" if (subject + visit) % 2 else "placebo")
        for subject in range(subject_count)
        for visit in (1, 2)
    ]


def test_exposure_response_with_fatigue_recovers_limb_slopes(make_table_and_design):
    rng, rows = np.random.default_rng(0), []
    for subject, visit, treatment in make_visits():
        for block, (limb, slope) in enumerate({"rising": 5, "falling": 3}.items()):
            bac = rng.uniform(0.4, 0.8) if treatment == "wine" else 0.0
            value = subject + visit + 4 * block + slope * bac + rng.normal(0, 0.01)
            rows.append((subject, visit, treatment, value, {"bac": bac, "limb": limb if bac else ""}))
    exposure = fit_exposure_response(*make_table_and_design(rows))
    assert exposure.is_order_adjusted and 3 < exposure.slope.value < 5
    assert [estimate.value for estimate in exposure.limb_slopes.values()] == pytest.approx([5, 3], abs=0.05)
    assert exposure.limb_difference[1].value == pytest.approx(-2, abs=0.05)


def test_exposure_response_with_correlated_drives_keeps_interval_coverage(make_table_and_design):
    rng, covered = np.random.default_rng(0), []
    for _ in range(100):
        rows = [
            (*visit, day_effect + rng.normal(0, 0.2), {"bac": 0.6 if visit[2] == "wine" else 0.0})
            for visit, day_effect in zip(make_visits(), rng.normal(size=24), strict=True)
            for _ in range(4)
        ]
        covered.append(fit_exposure_response(*make_table_and_design(rows)).slope.p >= 0.05)
    assert np.mean(covered) >= 0.9


def test_exposure_response_with_bac_confounded_by_order_is_unadjusted(make_table_and_design):
    rows = [
        (subject, 1, "", subject + bac + subject * bac / 9, {"bac": bac})
        for subject in range(6)
        for bac in (0.0, 0.5)
    ]
    assert not fit_exposure_response(*make_table_and_design(rows)).is_order_adjusted


def test_time_course_with_fatigue_recovers_growing_effect(make_table_and_design):
    rows = [
        (
            *visit,
            visit[0] + segment * (1.5 if visit[2] == "wine" else 1),
            {"track": "a", "lap": visit[1], "stretch": segment},
        )
        for visit in make_visits()
        for segment in (1, 2, 3)
    ]
    table, design = make_table_and_design(rows)
    course = fit_time_course(table, SDLP, design)
    assert [comparison.differences["wine"].value for comparison in course.segments] == pytest.approx(
        [0.5, 1, 1.5]
    )
    assert course.growth["wine"].value == pytest.approx(1)


def test_reliability_matches_shrout_and_fleiss_example(make_table_and_design):
    ratings = [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]]
    rows = [
        (subject, 1, "", value, {"is_sober": True}) for subject, row in enumerate(ratings) for value in row
    ]
    (reliability,) = compute_reliabilities(make_table_and_design([*rows, (0, 1, "", 99)])[0], [SDLP])
    assert (reliability.icc, reliability.low, reliability.high) == pytest.approx(
        (0.71, 0.34, 0.95), abs=0.005
    )
    assert (reliability.people, reliability.repeats, reliability.is_between_days) == (6, 4, False)


@pytest.mark.parametrize("has_steps", [True, False])
def test_exposure_response_with_lost_first_drives_finds_no_limb_effect(make_table_and_design, has_steps):
    rng, rows = np.random.default_rng(0), []
    for subject, visit, treatment in make_visits(24):
        for block, limb in enumerate(["rising", "falling"]):
            bac = rng.uniform(0.4, 0.8) if treatment == "wine" else 0.0
            fields = {"bac": bac, "limb": limb if bac else "", "step": limb * has_steps}
            if block or not bac or subject % 3:
                rows.append(
                    (subject, visit, treatment, subject + 4 * block + 3 * bac + rng.normal(0, 0.01), fields)
                )
    assert fit_exposure_response(*make_table_and_design(rows)).limb_difference[1].value == pytest.approx(
        0, abs=0.05
    )


def test_exposure_response_with_one_route_per_visit_gives_the_slope(make_table_and_design):
    rows = []
    for subject, visit, treatment in make_visits():
        route, bac = (visit + subject // 4) % 2, 0.6 * (treatment == "wine")
        rows.append(
            (subject, visit, treatment, subject + 9 * route + 3 * bac, {"bac": bac, "track": str(route)})
        )
    assert fit_exposure_response(*make_table_and_design(rows)).slope.value == pytest.approx(3)
