"""Fixtures that tests in several packages share."""

import gc
import os
import signal
import subprocess
import sys
import tarfile
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from typer.testing import CliRunner

from models.data.dataset import Dataset
from racer.cli.main import app, main
from racer.drivers.driver_model import SIMULATED_DEVICE
from racer.drivers.population import TYPICAL_PARAMETERS, drive_lap
from racer.sim.kart import RATE_HZ
from racer.sim.simulation import make_track_info
from telemetry.laps.lap import Lap, LapInfo
from telemetry.measures import Thresholds

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
gc.set_threshold(100_000)  # the same as racer.cli.main.main

SLOWEST_FILES = ("test_laps_from_a_wheel.py", "test_wheel_in_kernel.py", "test_docs.py")


def pytest_collection_modifyitems(items):
    """Run `SLOWEST_FILES` first, so that no worker is left running one of them alone at the end."""
    items.sort(key=lambda item: item.path.name not in SLOWEST_FILES)


@pytest.fixture(scope="session", autouse=True)
def isolate_user_state(tmp_path_factory):
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="session")
def run_cli():
    """Return a function that runs a command in process and returns its stdout. Bad input raises."""

    def run(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return run


@pytest.fixture
def run_cli_expecting_error(monkeypatch):
    """Return a function that runs a command, which must fail, and returns its error message."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["racer", *map(str, arguments)])
        with pytest.raises(SystemExit, match=r"^racer: ") as exit_info:
            main()
        return exit_info.value.code

    return run


@pytest.fixture(scope="session")
def executable_path():
    """The path of the installed `racer` executable, for tests that need a subprocess."""
    return Path(sys.executable).with_name("racer")


@pytest.fixture(scope="session")
def run_and_kill():
    """Return a function that forks, runs `action` and kills it before call number `call` of a function.

    That function returns whether the child was killed, which is False if `action` finished first.
    """

    def run(action, owner, function_name, call=1):
        if not (child_pid := os.fork()):
            function, call_counter = getattr(owner, function_name), count(1)

            def kill_on_call(*arguments):
                if next(call_counter) == call:
                    os.kill(os.getpid(), signal.SIGKILL)
                return function(*arguments)

            try:
                setattr(owner, function_name, kill_on_call)
                action()
            finally:
                os._exit(0)
        return os.waitpid(child_pid, 0)[1] == signal.SIGKILL

    return run


@pytest.fixture
def extract_archive(tmp_path):
    """Return a function that extracts the members of an archive in fixtures/ that start with `prefix`."""

    def extract(name, prefix=""):
        with tarfile.open(Path(__file__).with_name("fixtures") / f"{name}.tar.xz") as archive:
            archive.extractall(tmp_path, [member for member in archive if member.name.startswith(prefix)])
        return tmp_path / prefix

    return extract


@pytest.fixture(scope="session")
def assert_csv_matches():
    """Return a function that compares a CSV table with a stored one. Later releases may add columns."""
    import pandas as pd

    def assert_matches(table, expected_path, adjust=lambda expected, actual: None):
        expected = pd.read_csv(expected_path)
        actual = pd.read_csv(table)[expected.columns]
        adjust(expected, actual)
        pd.testing.assert_frame_equal(actual, expected, rtol=1e-4, atol=1e-7)

    return assert_matches


@pytest.fixture
def display(monkeypatch):
    command = ["Xvfb", "-displayfd", "1", "-noreset", "-screen", "0", "1280x720x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        monkeypatch.setenv("DISPLAY", f":{server.stdout.readline().strip()}")
        monkeypatch.delenv("SDL_VIDEODRIVER", raising=False)
        monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
        monkeypatch.delenv("PYOPENGL_PLATFORM", raising=False)
        yield
        server.terminate()


@pytest.fixture(scope="session")
def make_simulated_lap():
    def drive(track, number=1, subject="S01", traits=TYPICAL_PARAMETERS):
        track_info = make_track_info(track)
        info = LapInfo(
            subject, number, "test", "simulated", SIMULATED_DEVICE, track_info, seed=number, rate_hz=RATE_HZ
        )
        return Lap(info, {name: values.copy() for name, values in drive_lap(traits, track, number).items()})

    return drive


@pytest.fixture(scope="session")
def exaggerated_study(run_cli, tmp_path_factory):
    """A simulated study with six times alcohol's published effect. Tests must not modify it."""
    path = tmp_path_factory.mktemp("exaggerated") / "study"
    run_cli("simulate", path, "--effect", 6, "--seed", 1)
    return path


@pytest.fixture(scope="session")
def train_model(run_cli, exaggerated_study, tmp_path_factory):
    """Return a function that trains a model on `exaggerated_study` with `options`, and returns its path."""
    directory = tmp_path_factory.mktemp("models")

    def train(*options):
        path = directory / f"model{''.join(map(str, options))}.net"
        if not path.exists():
            run_cli("train", exaggerated_study, "--out", path, *options)
        return path

    return train


@pytest.fixture(scope="session")
def make_dataset():
    """Return a factory of synthetic datasets. The first measure increases by `effect` per g/l."""

    def make_synthetic_dataset(
        seed=0, effect=4.0, subjects=10, laps=6, windows=1, width=4, practice=0.0, sober_first=False
    ):
        rng = np.random.default_rng(seed)
        lap_indices = np.repeat(np.arange(subjects * laps), windows)
        subject_indices, positions = lap_indices // laps, lap_indices % laps + 1
        labels = rng.uniform(0, 1, subjects * laps)[lap_indices]
        if sober_first:
            labels = (positions > 2) * (rng.uniform(0.2, 0.9, subjects)[subject_indices] + 0.1 * labels)
        # Each subject and each lap has a random intercept that all its windows share.
        inputs = (
            rng.normal(0, 0.5, (subjects, width))[subject_indices]
            + rng.normal(0, 0.5, (subjects * laps, width))[lap_indices]
        )
        inputs += rng.normal(0, 0.3, inputs.shape)
        inputs[:, 0] += effect * labels + practice * positions
        starts_s = 10.0 * (np.arange(len(lap_indices)) % windows)
        return Dataset(
            names=tuple(f"measure_{column}" for column in range(width)),
            inputs=inputs,
            labels=labels,
            subjects=np.array([f"P{number:02d}" for number in subject_indices]),
            tracks=np.where(positions % 2, "skyline", "snowmountain"),
            laps=np.array(
                [
                    f"P{subject_index:02d}-{number:03d}"
                    for subject_index, number in zip(subject_indices, positions, strict=True)
                ]
            ),
            positions=positions,
            visits=np.ones(len(lap_indices), int),
            starts_s=starts_s,
            ends_s=starts_s + 10,
            arms=np.full(len(lap_indices), ""),
            is_placebo=np.zeros(len(lap_indices), bool),
            sources=("simulated",),
            thresholds=Thresholds(),
            excluded_laps=(),
        )

    return make_synthetic_dataset
