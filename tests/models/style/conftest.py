import numpy as np
import pytest

from models.style.bend_features import extract_bends_from_laps
from racer.drivers.driver_model import SIMULATED_DEVICE
from racer.drivers.population import SimulatedPerson, drive_lap, get_style_parameters
from racer.sim.simulation import make_track_info
from telemetry.laps.lap import Device, Lap, LapInfo, TrackInfo
from telemetry.measures import Thresholds
from tracks.catalog import load_track


@pytest.fixture(scope="session")
def planted_bends():
    """30 simulated drivers, with four laps of mountain-road each."""
    track = load_track("mountain-road")

    def generate_laps():
        for index in range(30):
            person = SimulatedPerson(7000 + index, typical=get_style_parameters(index))
            for number in (1, 7, 13, 19):
                info = LapInfo(
                    f"S{index:02}",
                    number,
                    "test",
                    "simulated",
                    SIMULATED_DEVICE,
                    make_track_info(track),
                    rate_hz=120,
                )
                yield Lap(
                    info,
                    drive_lap(person.get_parameters(0, number - 1, number / 50), track, index * 20 + number),
                )

    return extract_bends_from_laps(generate_laps(), Thresholds())


@pytest.fixture
def make_lap():
    """Return a factory of 30 s laps whose channels are functions of time, or constants."""

    def build_lap(rate_hz=100, subject="P1", number=1, **channels):
        time_s = np.arange(30 * rate_hz) / rate_hz
        samples = {
            name: np.zeros_like(time_s) + (value(time_s) if callable(value) else value)
            for name, value in ({"steering_deg": 0, "speed_mps": 10} | channels).items()
        }
        device = Device("wheel", "made up")
        return Lap(
            LapInfo(subject, number, "test", "person", device, TrackInfo("made up"), rate_hz=rate_hz), samples
        )

    return build_lap
