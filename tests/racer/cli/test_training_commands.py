import json
import shutil
import subprocess
import sys
from dataclasses import replace

import pytest

from racer import load_model
from racer.game.estimate_overlay import EstimateOverlay
from racer.game.scene_builder import build_lap_scene
from telemetry.study import StudyStore
from telemetry.study.labelled_laps import read_labelled_laps
from tracks.catalog import load_track

PAPER_FEATURES = ("--features", "paper")


def run_evaluate(run_cli, study, *options):
    return json.loads(run_cli("evaluate", study, "--json", *options))


@pytest.fixture(scope="module")
def no_effect_study(run_cli, tmp_path_factory):
    path = tmp_path_factory.mktemp("no-effect")
    run_cli("simulate", path, "--effect", 0, "--no-practice", "--no-drift")
    return path


@pytest.mark.parametrize("options", [(), PAPER_FEATURES])
def test_evaluate_without_effect_does_not_beat_constant_baseline(run_cli, no_effect_study, options):
    result = run_evaluate(run_cli, no_effect_study, "--cv", "subject", *options)
    assert result["mae"] > 0.97 * result["baselines"]["constant"]["mae"]


def test_train_without_skill_reports_it_and_suggests_improvements(run_cli, no_effect_study, tmp_path):
    text = run_cli("train", no_effect_study, "--out", tmp_path / "model.net")
    assert "NO SKILL" in text and "p = " in " ".join(text.split()) and "a placebo arm" in text
    estimates = run_cli("estimate", tmp_path / "model.net", no_effect_study / "laps/sim01/sim01-005.xml")
    assert {line.split(",", 3)[3] for line in estimates.splitlines()[1:]} == {",,,,,,no_skill,1"}


def test_train_stores_same_live_scores_as_evaluate(run_cli, exaggerated_study, train_model):
    result = run_evaluate(run_cli, exaggerated_study, "--live", "--cv", "subject")
    model = load_model(train_model())
    assert result["has_skill"] and result["live"] == model.evaluation.details["live"]
    live = model.evaluation.live().set_index("after_s")
    assert list(live.index) == [10, 20, 60, 300] and live.coverage.min() > 0.75
    assert live.detections[300] > live.detections[10] and live.false_alarms.max() < 0.1


def test_model_of_other_label_displays_its_unit(run_cli, exaggerated_study, tmp_path):
    study = shutil.copytree(exaggerated_study, tmp_path / "study")
    with StudyStore(study) as store:
        laps = list(read_labelled_laps(store))
        for labelled in laps:
            row = [
                labelled.lap.info.subject,
                labelled.lap.info.number,
                "sleepiness",
                2 + 6 * labelled.labels.get("bac", 0),
            ]
            store.db.execute("INSERT INTO labels VALUES (?, ?, ?, ?)", row)
    text = run_cli("train", study, "--target", "sleepiness", "--unit", "KSS", "--out", tmp_path / "model.net")
    assert "mean width then (KSS)" in text and "g/l" not in text
    lap = max(laps, key=lambda labelled: labelled.labels.get("bac", 0)).lap
    scene = replace(build_lap_scene(lap, load_track(lap.info.road.name), 0, None), running=False)
    panel = EstimateOverlay(load_model(tmp_path / "model.net").stored, truth=0.5)(scene, lap).estimate
    assert "sleepiness" in panel.title and panel.value.endswith("KSS") and not panel.state
    assert (panel.scale.ends[0].label, panel.scale.truth, panel.scale.limit) == ("2.0", None, None)


def test_evaluate_with_large_effect_beats_baselines(run_cli, exaggerated_study):
    result = run_evaluate(run_cli, exaggerated_study, "--cv", "subject")
    assert result["simulated"] and result["subjects"] == 14
    assert result["laps"] == result["predictions"] == 120 - result["laps_left_out"]["practice"] == 92
    assert result["mae"] < 0.65 * result["baselines"]["constant"]["mae"]
    assert result["mae"] < result["baselines"]["paper"]["mae"]
    assert run_evaluate(run_cli, exaggerated_study, "--cv", "subject", "--threshold", 0.4)["auroc"] > 0.8


def test_evaluate_default_output_lists_both_holdouts_and_baselines(run_cli, exaggerated_study):
    text = run_cli("evaluate", exaggerated_study, *PAPER_FEATURES)
    assert text.startswith("SIMULATED")
    assert f"{3 * 92} predictions" in text and "Held-out subjects" in text
    assert text.count("constant") == text.count("lap order") == 2


def test_train_is_deterministic_for_seed(run_cli, exaggerated_study, train_model, tmp_path):
    run_cli("train", exaggerated_study, "--out", tmp_path / "again.net", *PAPER_FEATURES)
    assert (tmp_path / "again.net").read_bytes() == train_model(*PAPER_FEATURES).read_bytes()
    networks = [
        train_model(*PAPER_FEATURES, *seed).read_bytes().split(b"racer_")[0] for seed in ((), ("--seed", 1))
    ]
    assert networks[0] != networks[1]


@pytest.mark.parametrize(
    "command", [("train",), ("search", "--method", "plain", "--hidden", 2, "--epochs", 5)]
)
def test_existing_model_is_replaced_only_with_overwrite(
    run_cli, run_cli_expecting_error, exaggerated_study, tmp_path, command
):
    (model := tmp_path / "model.net").write_text("an older one")
    arguments = (*command, exaggerated_study, "--out", model, *PAPER_FEATURES)
    assert "add --overwrite" in run_cli_expecting_error(*arguments)
    result = json.loads(run_cli(*arguments, "--overwrite", "--json"))
    stored_details = load_model(model).evaluation.details
    assert result["live"] == stored_details["live"] and sorted(stored_details["tracks"]) == [
        "skyline",
        "snowmountain",
    ]


def test_target_defaults_to_only_label(run_cli, tmp_path):
    for seed in range(3):
        for sleepiness in (2, 7):
            subject_options = ("--study", tmp_path / "study", "--subject", f"P{seed}", "--seed", seed)
            run_cli(
                "play",
                "--driver",
                "sim",
                "--headless",
                *subject_options,
                "--label",
                f"sleepiness={sleepiness}",
            )
    with StudyStore(tmp_path / "study") as store:
        store.db.execute("DELETE FROM labels WHERE name = 'bac'")
    assert run_evaluate(run_cli, tmp_path / "study", *PAPER_FEATURES)["recipe"]["target"] == "sleepiness"


def test_missing_or_empty_study_gives_clear_error(run_cli_expecting_error, tmp_path):
    assert "There is no study" in run_cli_expecting_error("evaluate", tmp_path)
    with StudyStore.open_or_create(tmp_path):
        assert "has no laps yet" in run_cli_expecting_error(
            "train", tmp_path, "--out", tmp_path / "model.net"
        )


def test_evaluate_unknown_target_lists_existing_labels(run_cli_expecting_error, exaggerated_study):
    assert "Its labels are: bac" in run_cli_expecting_error(
        "evaluate", exaggerated_study, "--target", "tired"
    )


def test_truncated_lap_or_model_error_names_file(
    run_cli_expecting_error, exaggerated_study, train_model, tmp_path
):
    study, model = shutil.copytree(exaggerated_study, tmp_path / "study"), tmp_path / "cut.net"
    truncated_lap, intact_lap = sorted(study.glob("laps/sim01/*.xml"))[:2]
    truncated_lap.write_bytes(truncated_lap.read_bytes()[:50_000])
    model.write_bytes(train_model(*PAPER_FEATURES).read_bytes()[:1500])
    assert f"{truncated_lap} is cut short" in run_cli_expecting_error("evaluate", study)
    assert f"{truncated_lap} is cut short" in run_cli_expecting_error(
        "estimate", train_model(*PAPER_FEATURES), truncated_lap
    )
    assert f"{model} is cut short" in run_cli_expecting_error("estimate", model, intact_lap)


def test_help_imports_no_numerical_library_and_evaluate_no_graphics(exaggerated_study):
    def list_imported_modules(*arguments):
        script = (
            "import sys, racer.cli.main as m; m.app(sys.argv[1:], standalone_mode=False); print(*sys.modules)"
        )
        process = subprocess.run(
            [sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=True
        )
        return set(process.stdout.splitlines()[-1].split())

    assert not list_imported_modules("--help") & {"numpy", "pydantic", "lxml"}
    assert not list_imported_modules("evaluate", exaggerated_study, *PAPER_FEATURES) & {
        "sdl2",
        "OpenGL",
        "evdev",
        "torch",
    }
