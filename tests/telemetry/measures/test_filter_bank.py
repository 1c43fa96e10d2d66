import numpy as np
import pytest

from telemetry.laps.lap import Device, Lap, LapInfo, TrackInfo
from telemetry.measures import Window, select_measures


def measure_steering_bands(angle_deg, rate_hz, statistic="mean"):
    info = LapInfo("P01", 1, "test", "import", Device("wheel", "csv"), TrackInfo("road"), rate_hz=rate_hz)
    lap = Lap(info, {"steering_deg": angle_deg(np.arange(100 * rate_hz) / rate_hz)})
    names = ",".join(f"steering_band{band}_{statistic}" for band in range(1, 9))
    return np.array([measure(Window(lap, 0, 100)) for measure in select_measures(names)])


@pytest.mark.parametrize(
    ("band", "hz"), [(0, 0.1), (1, 0.2), (2, 0.3), (3, 0.4), (5, 0.8), (6, 1.2), (7, 1.6)]
)
def test_filter_bank_sine_peaks_in_matching_band(band, hz):
    amplitudes = measure_steering_bands(lambda time_s: 5 + np.sin(2 * np.pi * hz * time_s), 60)
    assert amplitudes.reshape(2, 4)[band // 4].argmax() == band % 4


def test_filter_bank_single_swerve_changes_mean_but_not_quiet_quantile():
    def make_swerve(time_s):
        return 3 + 30.0 * (np.abs(time_s - 50) < 1)

    assert (
        measure_steering_bands(make_swerve, 60).all()
        and not measure_steering_bands(make_swerve, 60, "quiet").any()
    )


def test_filter_bank_at_1_hz_gives_only_low_bands():
    assert np.isnan(measure_steering_bands(np.sin, 1)).tolist() == [False] * 4 + [True] * 4
