from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from telemetry.laps.lap import Device, Lap, LapEvent, LapInfo, TrackInfo
from telemetry.study import StudyStore
from telemetry.study.readings import BreathSample, Drink, add_breath_sample, add_drink

NOON = datetime(2031, 5, 17, 12, tzinfo=UTC)


@pytest.fixture
def study(tmp_path):
    """A study with two visits and readings for P-1, and one unevenly sampled, undated import for P_1."""
    time_s = np.arange(1300) / 20
    samples = {"steering_deg": 10 * np.sin(time_s), "contact": ((time_s >= 2) & (time_s < 3)).astype(float)}
    road = TrackInfo('=HYPERLINK("x")\tand\nmore')
    wheel = Device("wheel", "@wheel", {"path": "/home/someone"})
    with StudyStore.open_or_create(tmp_path / "study") as study:
        for days, role in ((0, "baseline"), (7, "test")):
            started, number = NOON + timedelta(days), study.reserve_lap("P-1", {"actions": 7})
            info = LapInfo("P-1", number, role, "person", wheel, road, started, rate_hz=20)
            study.save_lap(Lap(info, samples, events=(LapEvent(5.0, "paused"),)))
            add_breath_sample(
                study,
                BreathSample(
                    "P-1", number, started.timestamp(), days / 10, f"+{days / 10}", "g/l", None, "-"
                ),
            )
        add_drink(study, "P-1", Drink(started.timestamp() - 3600, started.timestamp() - 3000, 30))
        study.db.execute("INSERT INTO answers VALUES ('P-1', ?, 'intake', 'kss', '1', 3)", [NOON.timestamp()])
        info = LapInfo(
            "P_1", study.reserve_lap("P_1"), "test", "import", Device("unknown", "csv"), TrackInfo("r")
        )
        uneven_s = np.array([0, 0.1, 0.25, 0.3, 0.4, 1.4, 1.5])
        study.save_lap(Lap(info, {"time_s": uneven_s, "steering_deg": uneven_s * 10}))
        yield study
