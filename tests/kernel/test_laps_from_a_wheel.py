"""From a wheel's events, through a real kernel and the commands, to saved laps and live estimates."""

import csv
import json
import os
import subprocess
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest

from racer.game.replay import verify_lap
from telemetry.laps.lapfile import read_lap
from telemetry.laps.task_events import compute_response_times_s
from tests.kernel.conftest import ScenarioResults
from tests.racer.devices.playback import drive_lap_from_capture
from tracks.catalog import load_track

pytestmark = pytest.mark.kernel

REPOSITORY = Path(__file__).parents[2]
REAL_LOG = REPOSITORY.parent / "shared/data/udacity/analogue-smooth/driving_log.csv"
SECONDS = 14
ROUNDING_MS = 0.11  # a lap file gives times to 0.1 ms
FULL_STEER_DEG = 90
DEG_PER_COUNT = 900 / 65535
SESSION_LAP_S = 20  # the emulator can stall for seconds, and the unplug must come before the end
PROTOCOL = 'name = "one-lap"\n[[steps]]\nname = "spin"\ndo = "drive"\ntracks = ["short.toml"]\n'


def write_trace(path, time_s, steer):
    counts = 32768 + steer * FULL_STEER_DEG / DEG_PER_COUNT
    path.write_text(json.dumps({"seconds": SECONDS, "time_s": time_s.tolist(), "counts": counts.tolist()}))


def read_real_steering():
    """Return the times in seconds, and a person's steering from -1 to 1."""
    rows = list(csv.reader(REAL_LOG.read_text().splitlines()))[:500]
    stamps = [datetime.strptime(Path(row[0]).stem, "center_%Y_%m_%d_%H_%M_%S_%f") for row in rows]
    time_s = [(stamp - stamps[0]).total_seconds() for stamp in stamps]
    return np.array(time_s), np.array([float(row[3]) for row in rows])


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("driving")


@pytest.fixture(scope="module")
def numba_environment(output_directory):
    """Compiling under emulation takes minutes, so the host compiles code that the guest can load."""
    return {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(output_directory / "numba")}


@pytest.fixture(scope="module")
def run_racer(executable_path, numba_environment):
    return lambda *arguments: subprocess.check_output(
        [executable_path, *arguments], env=os.environ | numba_environment, text=True
    )


@pytest.fixture(scope="module")
def driving_results(boot_guest, run_racer, output_directory, numba_environment):
    """The results of all the driving scenarios, from one boot."""
    run_racer("simulate", output_directory / "simulated", "--subjects", "3")
    # Three subjects are too few to show skill, so the laps use --bare-output.
    run_racer(
        "train",
        output_directory / "simulated",
        "--out",
        output_directory / "model.net",
        "--window",
        "10",
        "--features",
        "paper",
    )
    lap_path = next(output_directory.glob("simulated/laps/*/*.xml"))
    run_racer("replay", lap_path, "--verify")  # compiles the physics for held controls
    time_s = np.arange(0, 30, 0.07)
    write_trace(
        output_directory / "synthetic_steering.json",
        time_s,
        0.1 * np.sin(1.3 * time_s) + 0.03 * np.sin(5.1 * time_s),
    )
    if REAL_LOG.exists():
        write_trace(output_directory / "real_steering.json", *read_real_steering())
    probe = (REPOSITORY / "tracks/probe.toml").read_text().replace('"probe"', '"short"')
    (output_directory / "short.toml").write_text(f"minutes = {SESSION_LAP_S / 60}\n{probe}")
    (output_directory / "protocol.toml").write_text(PROTOCOL)
    boot_guest("driving", output_directory, **numba_environment)
    return ScenarioResults(json.loads((output_directory / "results.json").read_text()))


def get_event_stamps(lap, kind):
    return [event.stamp_us for event in lap.events if event.kind == kind]


needs_real_log = pytest.mark.skipif(not REAL_LOG.exists(), reason="needs a person's Udacity log")


@pytest.mark.parametrize(
    "steering", ["synthetic_steering", pytest.param("real_steering", marks=needs_real_log)]
)
def test_play_virtual_g29_records_lap_and_estimates(driving_results, run_racer, output_directory, steering):
    result, (path,) = driving_results[steering], output_directory.glob(f"{steering}/laps/p1/*.xml")
    lap = read_lap(path)
    is_steering = (lap.raw["type"] == 3) & (lap.raw["code"] == 0) & (lap.raw["time_us"] > result["tapped_us"])
    assert len(result["sent"]) > 100
    assert lap.raw["value"][is_steering].tolist() == result["sent"]
    assert (lap.info.driver, lap.info.device.name) == ("person", "Logitech G29")

    # Each tick holds the wheel's latest position at that tick's own time.
    (go_us,) = get_event_stamps(lap, "go")
    latest = np.searchsorted(lap.raw["time_us"][is_steering], go_us + lap.time_s * 1e6, "right") - 1
    expected_deg = (np.array(result["sent"])[latest] - 32767.5) * DEG_PER_COUNT
    assert np.isclose(lap.samples["steering_deg"], expected_deg, atol=0.001).mean() > 0.99  # ties aside

    estimates = (output_directory / f"{steering}.csv").read_text()
    assert result["status"] == 0 and estimates.count(",bare,") > 4
    assert estimates == run_racer("estimate", output_directory / "model.net", path, "--bare-output")


def test_play_plug_in_sweep_starts_no_lap(driving_results, output_directory):
    tapped_us = driving_results["synthetic_steering"]["tapped_us"]
    lap = read_lap(*output_directory.glob("synthetic_steering/laps/p1/*.xml"))
    before = lap.raw["value"][(lap.raw["type"] == 3) & (lap.raw["time_us"] < tapped_us)]
    assert (before.min(), before.max()) == (0, 65535)
    assert [event.kind for event in lap.events] == ["ready", "go"]
    assert lap.events[0].stamp_us > tapped_us


def test_capture_playback_reproduces_lap(driving_results, output_directory):
    live = driving_results["recorded_lap"]
    played = drive_lap_from_capture(output_directory / "recording.json", load_track("highway"), 3)
    assert len(set(live["steering_deg"])) > 20
    assert played.samples["steering_deg"].tolist() == live["steering_deg"]
    for name, values in live.items():  # the guest's CPU rounds some functions differently
        assert played.samples[name] == pytest.approx(values, abs=1e-9, nan_ok=True), name


def test_session_resumes_after_mid_lap_unplug(driving_results, run_racer, output_directory):
    result, (path,) = driving_results["session"], output_directory.glob("session/laps/P01/*.xml")
    lap = read_lap(path)
    assert lap.complete and lap.duration_s == SESSION_LAP_S
    events = [event for event in lap.events if event.kind != "timed"]
    assert [event.kind for event in events] == ["ready", "go", "unplugged", "replugged", "ready", "go"]
    assert 0 < events[2].time_s == events[-1].time_s < SESSION_LAP_S
    assert get_event_stamps(lap, "ready")[1] > result["tapped_us"]
    assert 3 < np.abs(lap.samples["steering_deg"][lap.time_s > events[2].time_s]).max() < 10  # no sweep
    assert [name for name, _ in result["forces"]] == ["gain", "autocentre"] * 2
    assert "ticks match" in run_racer("replay", path, "--verify")


def test_response_times_match_known_delays_despite_stalls(driving_results, output_directory):
    result, lap = driving_results["responses"], read_lap(output_directory / "responses/laps/p1/p1-001.xml")
    verify_lap(lap)
    measured_ms = 1000 * np.array(compute_response_times_s(lap, 0, lap.duration_s))
    written = result["written_us"][: len(measured_ms)]
    # A busy host can delay the pressing process, so compare with the actual write times.
    before_ms, after_ms = np.array(written).T / 1000
    print(
        "error in ms:", (measured_ms - before_ms).round(2), "writing took:", (after_ms - before_ms).round(2)
    )
    assert len(measured_ms) >= 8 and lap.quality["late_frames"] >= len(measured_ms)
    assert (before_ms - ROUNDING_MS <= measured_ms).all() and (measured_ms <= after_ms + ROUNDING_MS).all()
    assert (measured_ms - before_ms).min() < 2
