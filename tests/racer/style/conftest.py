import shutil

import pytest

from models.style.bend_loading import record_planted_styles
from racer.drivers.driver_model import SIMULATED_DEVICE
from racer.drivers.population import STYLE_PARAMETERS, drive_lap
from racer.sim.simulation import make_track_info
from telemetry.laps.lap import Lap, LapInfo
from telemetry.study import StudyStore
from tracks.catalog import load_track


@pytest.fixture(scope="session")
def add_lap():
    def save_simulated_lap(
        study, subject, style="general", track="mountain-road", driver="simulated", bac=0.0
    ):
        loaded_track, number = load_track(track), study.reserve_lap(subject, {"bac": bac})
        info = LapInfo(
            subject,
            number,
            "test",
            driver,
            SIMULATED_DEVICE,
            make_track_info(loaded_track),
            seed=number,
            rate_hz=120,
        )
        study.save_lap(Lap(info, drive_lap(STYLE_PARAMETERS[style], loaded_track, number)))

    return save_simulated_lap


@pytest.fixture(scope="session")
def template_study_directory(tmp_path_factory, add_lap):
    path = tmp_path_factory.mktemp("style")
    planted_styles = dict(zip(("P1", "P2", "P3"), STYLE_PARAMETERS, strict=True))
    with StudyStore.open_or_create(path) as study:
        for subject, style in planted_styles.items():
            for bac in (0.0, 0.5):
                add_lap(study, subject, style, bac=bac)
        record_planted_styles(study, planted_styles)
    return path


@pytest.fixture
def study(template_study_directory, tmp_path):
    """One typical driver of each style, with two laps each."""
    with StudyStore(shutil.copytree(template_study_directory, tmp_path / "study")) as study:
        yield study
