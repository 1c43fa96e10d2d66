"""The exported script, run in R, against racer's own fit of random unbalanced designs."""

import os
import subprocess

import numpy as np
import pandas as pd
from pytest import approx

from models.effects.comparison import compare_treatments
from models.effects.r_export import build_export_table, format_r_script
from telemetry.tabular.writer import Column, write_table

HOSTILE_NAME = '=dose "é"\\\'); stop(`x`'
DESIGN_COUNT = int(os.environ.get("R_DESIGN_COUNT", 16))


def draw_design(seed):
    """Return rows and settings. The seed's lowest bits choose the kind of design, so that all occur."""
    rng = np.random.default_rng(seed)
    is_parallel, kind = (
        seed % 2,
        ("linear", "by", "count", "unequal", "log", "linear", "by", "unequal")[seed // 2 % 8],
    )
    names = ["placebo", HOSTILE_NAME, "high"][: rng.integers(2, 4)]
    step_count, has_baseline = rng.integers(2 if kind == "by" else 1, 4), rng.random() < 0.5
    rows = []
    for subject in range(rng.integers(14, 25) * (1 + is_parallel)):
        level, age = rng.normal(0, 0.2), float(rng.integers(20, 60))
        for visit, name in enumerate([rng.choice(names)] if is_parallel else rng.permutation(names), 1):
            spread = 1 + (kind == "unequal") * names.index(name) / 2
            day = level + 0.04 * visit + spread * rng.normal(0, 0.1)
            for step in range(-has_baseline, step_count):
                minutes = rng.uniform(2, 6)
                value = np.exp(
                    day + 0.05 * step + 0.1 * names.index(name) * (step >= 0) + spread * rng.normal(0, 0.08)
                )
                fields = {
                    "step": f"s{step}",
                    "is_baseline": step < 0,
                    "minutes": minutes,
                    "lap": 10 * visit + step,
                }
                fields |= {"track": rng.choice(["a", "b"]), "attributes": {"step": f"s{step}", "if": age}}
                if kind == "count":
                    value, fields["quantity"] = rng.poisson(3 * value * minutes) / minutes, "collisions"
                if rng.random() > 0.12:
                    rows.append((f"{subject:03}", visit, str(name), value, fields))
    settings = {"by": {"by": "step"}, "unequal": {"variances": "unequal"}, "log": {"scale": "log"}}.get(
        kind, {}
    )
    return rows, settings | {"covariates": ("if",) * (seed % 3 == 0)}


def test_r_script_reproduces_every_contrast_and_test(make_table_and_design, tmp_path):
    comparisons = {}
    for seed in range(DESIGN_COUNT):
        rows, settings = draw_design(seed)
        comparison = comparisons[seed] = compare_treatments(*make_table_and_design(rows, **settings))
        table = build_export_table(comparison.model)
        write_table(
            tmp_path / f"{seed}/model-table.csv", list(map(Column, table)), table.to_numpy(object).tolist()
        )
        (tmp_path / f"{seed}/model.R").write_text(format_r_script(comparison))
    # One R process runs them all, since loading lmerTest takes longer than a fit.
    driver = """for (directory in list.dirs(recursive = FALSE)) capture.output(
        source(file.path(directory, "model.R"), chdir = TRUE), file = file.path(directory, "out.csv"))"""
    subprocess.run(
        ["Rscript", "-e", driver], cwd=tmp_path, check=True, env=os.environ | {"LC_ALL": "C.UTF-8"}
    )
    worst = np.zeros(3)
    for seed, comparison in comparisons.items():
        results = pd.read_csv(tmp_path / f"{seed}/out.csv")
        estimates = [*comparison.differences.values(), *comparison.level_differences.values()]
        assert len(results) == len(estimates) + len(comparison.term_tests)
        assert f"{HOSTILE_NAME} - placebo" in set(results.hypothesis)
        for estimate, row in zip(estimates, results.itertuples(), strict=False):
            errors = np.abs(
                [
                    (estimate.value - row.estimate) / row.standard_error,
                    estimate.standard_error / row.standard_error - 1,
                    estimate.df / row.df - 1,
                ]
            )
            assert (errors < [0.02, 0.02, 0.05]).all(), (seed, estimate, row)
            worst = np.maximum(worst, errors)
        for term, row in zip(comparison.term_tests, results[len(estimates) :].itertuples(), strict=True):
            assert (term.test.f, term.test.df) == approx((row.f, row.df), rel=0.05, abs=0.01), (
                seed,
                term.name,
            )
    print("Largest errors of an estimate in SEs, and relative ones of an SE and a df:", worst)
