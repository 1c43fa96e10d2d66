import pytest

from models.style.bend_features import extract_bends_from_laps
from models.style.clusters import fit_styles
from racer.drivers.driver import Driver, SyntheticClock
from racer.drivers.driver_model import SIMULATED_DEVICE, SimulatedDriver
from racer.drivers.population import STYLE_PARAMETERS
from racer.game.game import Game, LapConfig
from racer.game.style_overlay import StyleOverlay
from telemetry.errors import InputError
from tracks.catalog import load_track


def test_style_overlay_matches_offline_counts_and_resets_per_subject(study):
    model = fit_styles(extract_bends_from_laps(study.iter_laps(), study.thresholds))
    track = load_track("mountain-road")
    with pytest.raises(InputError, match="fitted on mountain-road"):
        StyleOverlay(model, load_track("skyline"))
    overlay = StyleOverlay(model, track)
    driver = Driver(
        "simulated",
        SyntheticClock(SIMULATED_DEVICE, False),
        lambda run: SimulatedDriver(STYLE_PARAMETERS["aggressive"], run),
    )
    game = Game(driver, overlays=[overlay])

    laps = [game.drive(LapConfig(track, "Q1", seed=seed)) for seed in (11, 12)]
    assert overlay.style_counts == model.count_styles(extract_bends_from_laps(laps, model.thresholds))
    assert f"STYLE: AGGRESSIVE, {overlay.style_counts.aggressive} OF 26 BENDS" in game.last_scene.tags
    assert "STYLE MODEL OF SIMULATED DRIVERS" in game.last_scene.tags

    game.drive(LapConfig(track, "Q2", seed=13, seconds=2))
    assert "STYLE: WAITING FOR BENDS" in game.last_scene.tags
