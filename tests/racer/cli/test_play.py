import csv
import shutil
import signal
import subprocess
import time
from dataclasses import replace

import pytest
from PIL import Image
from typer.testing import CliRunner

from racer import load_model
from racer.cli.main import app
from telemetry.laps.lapfile import read_lap

PLAY_SIMULATED = ("play", "--driver", "sim", "--headless")
needs_x = pytest.mark.skipif(
    not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="needs Xvfb and xdotool"
)


def parse_csv(text):
    return list(csv.DictReader(text.splitlines()))


@pytest.fixture
def study_options(tmp_path):
    return ("--study", tmp_path / "study", "--subject", "P01")


def list_lap_paths(tmp_path):
    return sorted(tmp_path.glob("study/laps/P01/*.xml"))


@pytest.mark.parametrize("options", [(), ("--threshold", 0.4), ("--personal-baseline",)])
def test_play_live_estimates_equal_estimates_from_saved_laps(
    run_cli, train_model, study_options, tmp_path, options
):
    model = train_model(*options)
    live_rows = parse_csv(
        run_cli(*PLAY_SIMULATED, *study_options, "--model", model, "--laps", 2, "--bac", 0.6, "--effect", 6)
    )
    test_lap_paths = [path for path in list_lap_paths(tmp_path) if read_lap(path).info.role == "test"]
    assert live_rows == [
        row for path in test_lap_paths for row in parse_csv(run_cli("estimate", model, path))
    ]
    assert sum(row["status"] == "ok" for row in live_rows) > 250
    assert {row["simulated"] for row in live_rows} == {"1"}


def test_play_with_new_subject_records_baseline_laps_once(run_cli, train_model, study_options, tmp_path):
    for _ in range(2):
        run_cli(
            *PLAY_SIMULATED,
            *study_options,
            "--model",
            train_model("--personal-baseline"),
            "--bac",
            0.6,
            "--seconds",
            11,
        )
    assert [read_lap(path).info.role for path in list_lap_paths(tmp_path)] == [
        "baseline",
        "baseline",
        "test",
        "test",
    ]


def save_modified_model(path, tmp_path, **changes):
    """Save a copy of the model at `path` with `changes` to its metadata, and return the copy's path."""
    model = load_model(path)
    metadata = replace(model.stored.metadata, **changes)
    replace(model, stored=replace(model.stored, metadata=metadata)).save(
        tmp_path / "modified.net", overwrite=True
    )
    return tmp_path / "modified.net"


def test_play_as_guest_requires_model_with_skill_without_baseline(
    run_cli, run_cli_expecting_error, train_model, tmp_path
):
    personal_model = train_model("--personal-baseline")
    guest_options = ("--study", tmp_path / "study", "--subject", "guest")
    assert "--subject ID" in run_cli_expecting_error(
        *PLAY_SIMULATED,
        *guest_options,
        "--model",
        save_modified_model(personal_model, tmp_path, stranger_meter=None),
    )
    skilled_model = save_modified_model(
        personal_model, tmp_path, stranger_meter=load_model(personal_model).stored.metadata.meter
    )
    estimates = parse_csv(run_cli(*PLAY_SIMULATED, *guest_options, "--model", skilled_model, "--seconds", 25))
    assert estimates[-1]["status"] == "ok"
    assert [read_lap(path).info.role for path in tmp_path.glob("study/laps/guest/*.xml")] == ["test"]


@pytest.mark.parametrize(
    ("training_tracks", "track_options", "expected_track", "expects_warning"),
    [
        (["a lab's own", "highway", "probe"], (), "highway", False),
        (["highway", "skyline"], (), "skyline", False),
        (["highway"], ("--track", "skyline"), "skyline", True),
        (["a lab's own"], (), "skyline", True),
        ([], (), "skyline", False),
    ],
)
def test_play_defaults_to_model_track_and_warns_on_unknown_track(
    train_model, study_options, tmp_path, training_tracks, track_options, expected_track, expects_warning
):
    evaluation = load_model(train_model()).evaluation.details | {"tracks": training_tracks}
    model = save_modified_model(train_model(), tmp_path, evaluation=evaluation)
    play_result = CliRunner().invoke(
        app,
        list(map(str, [*PLAY_SIMULATED, *study_options, "--model", model, "--seconds", 11, *track_options])),
    )
    (lap,) = list_lap_paths(tmp_path)
    estimate_result = CliRunner().invoke(app, ["estimate", str(model), str(lap)])
    assert read_lap(lap).info.road.name == expected_track
    assert ["This model learnt on" in result.stderr for result in (play_result, estimate_result)] == [
        expects_warning,
        expects_warning,
    ]


def test_play_bare_output_requires_model(study_options):
    assert (
        "add --model"
        in CliRunner().invoke(app, list(map(str, [*PLAY_SIMULATED, *study_options, "--bare-output"]))).stderr
    )


def test_play_without_wheel_suggests_keyboard(run_cli_expecting_error, study_options, tmp_path):
    assert "--driver keyboard" in run_cli_expecting_error("play", "--headless", *study_options)
    assert not list_lap_paths(tmp_path)


def test_screenshot_works_without_display_and_never_overwrites(
    executable_path, run_cli_expecting_error, study_options, tmp_path, monkeypatch
):
    monkeypatch.delenv("DISPLAY", raising=False)
    command = [*PLAY_SIMULATED, *study_options, "--seconds", "5", "--screenshot", tmp_path / "shot.png"]
    subprocess.run([executable_path, *command], check=True)
    assert len(Image.open(tmp_path / "shot.png").getcolors(10**6)) > 1000
    assert "already exists" in run_cli_expecting_error(*command)
    assert "already exists" in run_cli_expecting_error("replay", *list_lap_paths(tmp_path), *command[-2:])


def wait_until_driving(tmp_path):
    """Poll until a journal contains the `go` event, which ends the countdown."""
    for _ in range(1200):
        if any(b'"go"' in path.read_bytes()[:100_000] for path in tmp_path.glob("study/laps/*/*.journal")):
            return
        time.sleep(0.1)
    pytest.fail("the lap never started")


@needs_x
def test_play_with_keyboard_responds_to_real_key_presses(executable_path, display, study_options, tmp_path):
    with subprocess.Popen(
        [executable_path, "play", "--driver", "keyboard", "--mute", *study_options]
    ) as game:
        subprocess.run(
            ["xdotool", "search", "--sync", "--onlyvisible", "--class", ".+", "windowfocus"], timeout=60
        )
        wait_until_driving(tmp_path)
        keys = "keydown Up sleep 1.5 keydown Left sleep 0.4 keyup Left keyup Up sleep 0.2 key Escape"
        subprocess.run(["xdotool", *keys.split()], check=True)
        assert game.wait(60) == 0
    lap = read_lap(*list_lap_paths(tmp_path))
    assert lap.info.device.kind == "keyboard"
    assert lap.samples["speed_mps"].max() > 5
    assert lap.samples["steering_deg"].min() < -20 and lap.samples["heading_rad"].min() < -0.02


@needs_x
@pytest.mark.parametrize("signal_number", [signal.SIGKILL, signal.SIGINT])
def test_play_killed_by_signal_keeps_incomplete_lap(
    run_cli, executable_path, display, study_options, tmp_path, signal_number
):
    with subprocess.Popen([executable_path, "play", "--driver", "sim", "--mute", *study_options]) as game:
        wait_until_driving(tmp_path)
        time.sleep(2)
        game.send_signal(signal_number)
        killed_us = time.monotonic_ns() // 1000
    run_cli("features", tmp_path / "study")  # any command recovers it
    (path,) = (tmp_path / "study/laps/P01").iterdir()
    lap = read_lap(path)
    (go_us,) = [event.stamp_us for event in lap.events if event.kind == "go"]
    assert not lap.complete
    assert lap.duration_s > (killed_us - go_us) / 1e6 - 1
    assert "ticks match" in run_cli("replay", path, "--verify")
