"""What `racer effects` infers from an imported study, and what it asks about instead of guessing."""

import shutil

import numpy as np
import pytest
from pytest import approx

import racer as library
from telemetry.errors import InputError

EFFECT_M = 0.03


def make_runs(names=("placebo", "wine"), subject_count=12, noise_m=0.004, seed=0, **columns):
    """Return a 2x2 crossover. Each of `columns` is a function of the subject's index and the dose, 0 or 1."""
    rng = np.random.default_rng(seed)
    return [
        {
            "subject": f"P{index}",
            "visit": visit,
            "treatment": names[dose],
            "sdlp_m": 0.2 + index / 200 + EFFECT_M * dose + rng.normal(0, noise_m),
            **{name: get_value(index, dose) for name, get_value in columns.items()},
        }
        for index in range(subject_count)
        for visit, dose in enumerate([0, 1][:: 1 if index % 2 else -1], 1)
    ]


def get_contrast(study, **options):
    return library.effects(study, outcome="sdlp_m", **options).contrasts[0]


@pytest.mark.parametrize("names", [("PLA", "ALC"), ("placebo", "placebo pill"), ("control", "sober")])
def test_uncertain_reference_is_asked_for(import_synthetic_study, names):
    study = import_synthetic_study(make_runs(names))
    with pytest.raises(InputError, match="--reference"):
        get_contrast(study)
    assert get_contrast(study, reference=names[0].lower())["difference"] == approx(EFFECT_M, abs=0.005)


def test_lowest_measured_bac_is_the_reference(import_synthetic_study):
    study = import_synthetic_study(make_runs(("PLA", "ALC"), bac=lambda _, dose: 0.6 * dose))
    assert get_contrast(study)["reference"] == "PLA"


def test_treatment_confounded_with_track_is_refused(import_synthetic_study):
    with pytest.raises(InputError, match="confounded with track"):
        get_contrast(import_synthetic_study(make_runs(track=lambda _, dose: "AB"[dose])))


def test_uneven_condition_is_asked_about(import_synthetic_study):
    runs = make_runs(
        weather=lambda index, dose: "Rain" if dose == (index < 9) else "dry",
        notes=lambda index, dose: f"note {index}" * dose,
        sex=lambda index, _: "FM"[index % 2],
    )
    study = import_synthetic_study(
        run | {"sdlp_m": run["sdlp_m"] + 0.05 * (run["weather"] == "Rain")} for run in runs
    )
    with pytest.raises(InputError, match=r"--covariates weather.*--ignore weather"):
        get_contrast(study)
    assert get_contrast(study, covariates="Weather, sex")["difference"] == approx(EFFECT_M, abs=0.005)
    assert get_contrast(study, ignore=["weather"])["difference"] == approx(EFFECT_M + 0.025, abs=0.005)
    with pytest.raises(InputError, match=r"Unknown column 'wether' in --by: .*weather"):
        get_contrast(study, by="wether")


@pytest.mark.parametrize("visit", [None, 1])
def test_treatments_within_one_visit_are_periods_in_driving_order(import_synthetic_study, visit):
    runs = [run | {"sdlp_m": run["sdlp_m"] + 0.02 * run["visit"]} for run in make_runs(subject_count=9)]
    expected = get_contrast(import_synthetic_study(runs, "visits"))
    actual = get_contrast(import_synthetic_study(run | {"visit": visit} for run in runs))
    for key in ("difference", "standard_error", "df"):
        assert actual[key] == approx(expected[key], rel=1e-4)


def test_factor_compares_a_condition_in_a_study_with_no_treatment(import_synthetic_study, run_cli):
    runs = make_runs(("none", "texting"))
    study = import_synthetic_study(
        {"subject": run["subject"], "task": run["treatment"], "sdlp_m": run["sdlp_m"]} for run in runs
    )
    assert "name it in --factors: task" in " ".join(run_cli("effects", study).split())
    assert get_contrast(study, factors="task")["difference"] == approx(EFFECT_M, abs=0.005)


def test_several_studies_are_sites_with_their_own_subjects(import_synthetic_study, tmp_path):
    north = import_synthetic_study(make_runs(), "north")
    south = import_synthetic_study(
        (run | {"sdlp_m": 2 * run["sdlp_m"]} for run in make_runs(("Placebo", "WINE"), seed=1)), "south"
    )
    result = library.effects([north, south], outcome="sdlp_m", by="site")
    differences = {row["level"]: row["difference"] for row in result.contrasts}
    assert differences == approx({None: 1.5 * EFFECT_M, "north": EFFECT_M, "south": 2 * EFFECT_M}, abs=0.006)
    assert result.subjects == 24 and "north/P0" in set(result.model_table().subject)
    for duplicate in (north, shutil.copytree(north, tmp_path / "copy")):
        with pytest.raises(InputError, match=r"different studies|List each study once"):
            library.effects([north, duplicate])


def test_log_scale_gives_a_ratio(import_synthetic_study):
    runs = [
        run | {"sdlp_m": 0.1 * (1 + index // 2) * (1.2 if run["treatment"] == "wine" else 1)}
        for index, run in enumerate(make_runs())
    ]
    contrast = get_contrast(import_synthetic_study(runs), scale="log")
    assert (contrast["ratio"], contrast["difference"]) == approx((1.2, np.log(1.2)), rel=1e-3)


def test_margin_in_the_wrong_unit_is_refused(import_synthetic_study):
    study = import_synthetic_study(make_runs())
    with pytest.raises(InputError, match=r"--margin 2\.4cm"):
        get_contrast(study, margin=2.4)
    (test,) = library.effects(study, outcome="sdlp_m", margin="2,4 CM").details["non_inferiority"]
    assert (test["margin"], test["shown"]) == (approx(0.024), False)


def test_losing_the_worst_drives_does_not_show_non_inferiority(import_synthetic_study):
    runs = make_runs(subject_count=24, noise_m=0.02)
    placebo_m = {run["subject"]: run["sdlp_m"] for run in runs if run["treatment"] == "placebo"}
    kept = sorted(runs, key=lambda run: run["sdlp_m"] - placebo_m[run["subject"]])[:-5]
    details = library.effects(import_synthetic_study(kept), outcome="sdlp_m", margin=0.034).details
    (test,) = details["non_inferiority"]
    assert test["high"] < 0.034 < test["bound_with_losses"] and not test["shown"]
    assert "0 of 24 with placebo and 5 of 24 with wine" in " ".join(details["notes"])


def test_two_drives_that_hide_an_effect_are_named(import_synthetic_study, run_cli):
    runs = make_runs(subject_count=20)
    assert not library.effects(import_synthetic_study(runs, "clean"), outcome="sdlp_m").details["sensitivity"]
    runs[1]["sdlp_m"], runs[6]["sdlp_m"] = 0.7, 0.8
    study = import_synthetic_study(runs)
    details = library.effects(study, outcome="sdlp_m").details
    (cleaned,) = details["sensitivity"]
    assert sorted(cleaned["drives"]) == ["P0-002", "P3-001"]
    assert cleaned["p"] < 0.001 and cleaned["rank_p"] < 0.05 < details["contrasts"][0]["p"]
    assert "depends on P3-001 and P0-002" in " ".join(run_cli("effects", study).split())


def test_factor_of_yes_and_no_has_no_as_its_reference(import_synthetic_study):
    study = import_synthetic_study(
        run | {"pill": run["treatment"], "treatment": None} for run in make_runs(("no", "yes"))
    )
    contrast = get_contrast(study, factors="pill")
    assert (contrast["treatment"], contrast["reference"]) == ("pill 1", "pill 0")
