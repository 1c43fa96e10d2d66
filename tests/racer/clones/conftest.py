from importlib.util import find_spec

import pytest

from telemetry.study import StudyStore
from tracks.catalog import load_track

collect_ignore_glob = [] if find_spec("torch") else ["test_[!w]*.py"]  # all but test_without_the_extra


@pytest.fixture(scope="session")
def clone_directory(tmp_path_factory, run_cli, make_simulated_lap):
    """A directory with a `study` of mountain-road laps, and a small `clone` trained on it."""
    directory = tmp_path_factory.mktemp("cloning")
    with StudyStore.open_or_create(directory / "study") as study:
        for _ in range(3):
            study.save_lap(make_simulated_lap(load_track("mountain-road"), study.reserve_lap("S01")))
    budget_options = "--frames", 900, "--epochs", 5, "--jobs", 1
    output = run_cli("clone", "train", directory / "study", "--out", directory / "clone", *budget_options)
    assert output.startswith("SIMULATED") and "no better" not in output
    return directory
