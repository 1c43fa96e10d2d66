import json
from dataclasses import replace
from itertools import permutations

import numpy as np
import pytest

from models.style.agreement import STYLES, StyleCounts, compute_agreement, compute_fleiss_kappa
from models.style.classification import Classification, classify_drivers
from models.style.clusters import (
    REFERENCE_CENTRES,
    fit_styles,
    load_style_model,
    match_centres,
    save_style_model,
)
from models.style.trends import LapStyle, compare_novice_and_veteran, compute_practice_curves
from racer.drivers.population import assign_style
from telemetry.errors import InputError

PLANTED = {f"S{index:02}": assign_style(index) for index in range(30)}


@pytest.mark.parametrize("seed", range(8))
def test_classify_drivers_recovers_planted_styles_for_any_seed(planted_bends, seed):
    (classification,) = classify_drivers(planted_bends, "handling", seed)
    assert compute_agreement(classification.types, PLANTED).same >= 27


def test_saved_model_classifies_held_out_drivers(planted_bends, tmp_path):
    model = fit_styles(planted_bends.take(planted_bends.subjects < "S15"))
    save_style_model(model, tmp_path / "style.json")
    loaded = load_style_model(tmp_path / "style.json")
    assert loaded == model
    assert loaded.simulated
    held_out = Classification(planted_bends.take(planted_bends.subjects >= "S15"), loaded)
    assert compute_agreement(held_out.types, PLANTED).same >= 13


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_match_centres_is_invariant_to_cluster_order(order):
    centres = REFERENCE_CENTRES["paper"] + 0.2
    assert match_centres(centres[list(order)], REFERENCE_CENTRES["paper"]).tolist() == centres.tolist()


def test_fit_styles_without_curvature_uses_speed(planted_bends):
    bends = replace(planted_bends, sideways_mps2=np.full(len(planted_bends), np.nan))
    assert fit_styles(bends).features == ["log_speed", "log_jitter"]


def test_classify_drivers_is_invariant_to_track_scale(planted_bends):
    is_other_track = planted_bends.subjects >= "S15"
    bends = replace(
        planted_bends,
        tracks=np.where(is_other_track, "gentle", planted_bends.tracks),
        sideways_mps2=planted_bends.sideways_mps2 / (1 + is_other_track),
        jitter_deg=planted_bends.jitter_deg / (1 + 2 * is_other_track),
    )
    assert compute_agreement(classify_drivers(bends, "handling")[0].types, PLANTED).same >= 27
    assert fit_styles(planted_bends).count_styles(bends.take(is_other_track)).total == 0


def test_fit_styles_gives_outlier_no_cluster(planted_bends):
    bends = planted_bends.take(planted_bends.subjects == "S01")
    bends.jitter_deg[0] = bends.sideways_mps2[0] = 0
    assert min(fit_styles(bends).count_styles(bends)) > 1


def test_fit_styles_rejects_too_few_bends(planted_bends):
    with pytest.raises(InputError, match=r"at least 12 .* have 5"):
        fit_styles(planted_bends.take(np.arange(5)))


@pytest.mark.parametrize(
    "change",
    [
        {"features": ["mood", "log_jitter"]},
        {"means": {"hill": [0]}},
        {"spreads": [1, 0]},
        {"centres": {}},
        {"format": 1},
    ],
)
def test_load_style_model_rejects_invalid_fields(planted_bends, tmp_path, change):
    (tmp_path / "style.json").write_text(json.dumps(fit_styles(planted_bends).model_dump() | change))
    with pytest.raises(InputError, match="is not a style model"):
        load_style_model(tmp_path / "style.json")


def test_stability_is_high_only_if_drivers_differ(planted_bends):
    bends = planted_bends.take(planted_bends.subjects < "S09")
    shuffled = replace(bends, subjects=np.random.default_rng(0).permutation(bends.subjects))
    real, noise = (
        classify_drivers(sample, "handling")[0].compute_stability() for sample in (bends, shuffled)
    )
    assert np.mean(list(real.sureness.values())) > 0.9
    assert np.mean(list(noise.sureness.values())) < 0.75
    assert real.same_under_other_seeds == 9
    assert min(real.overlap[style] for style in STYLES) > 0.75


def test_classify_halves_detects_style_change(planted_bends):
    joined = planted_bends.take(np.isin(planted_bends.subjects, ["S00", "S02"]))
    changed = replace(joined, subjects=np.full(len(joined), "P1"))
    halves = Classification(changed, fit_styles(planted_bends)).classify_halves()
    assert halves == ({"P1": "cautious"}, {"P1": "aggressive"})


def test_tied_counts_have_no_style_and_never_agree():
    assert StyleCounts(4, 1, 4).style is None
    assert StyleCounts().style is None
    assert (
        compute_agreement({"a": None, "b": "general"}, {"a": None, "b": "general", "c": "general"}).same == 1
    )


def test_fleiss_kappa_matches_known_values():
    assert compute_fleiss_kappa([StyleCounts(3, 0, 0), StyleCounts(0, 0, 2), StyleCounts(0, 1, 0)]) == 1
    # Two thirds of the pairs agree, and the expected agreement is (5/6)^2 + (1/6)^2.
    assert compute_fleiss_kappa([StyleCounts(3, 0, 0), StyleCounts(2, 1, 0)]) == pytest.approx(-0.2)
    assert np.isnan(compute_fleiss_kappa([StyleCounts(1, 0, 0)]))


def test_novice_and_veteran_use_first_and_last_five_laps_of_one_track():
    laps = [
        LapStyle("P1", lap_number, "hill", 0, lap_number, StyleCounts(lap_number < 10, 0, lap_number >= 10))
        for lap_number in range(1, 21)
    ]
    laps.append(LapStyle("P1", 21, "town", 0, 99, StyleCounts(0, 9, 0)))
    novice, veteran = compare_novice_and_veteran(laps)["P1"]
    assert (novice, veteran) == ((5, 3, (5, 0, 0)), (5, 18, (0, 0, 5)))
    assert compare_novice_and_veteran(laps[:1]) == {}
    assert compute_practice_curves(laps)["town"] == {21: 99}
