import json
from dataclasses import replace
from pathlib import Path

import pytest

from racer.devices.event_capture import EventCapture
from racer.devices.reader_messages import AxesResynchronised, DeviceAttached, DeviceDetached, SettingsResent
from tests.racer.devices.playback import Playback, drive_lap_from_capture
from tests.racer.devices.test_decoder import make_config, make_decoder, make_report_events, make_wheel_device
from tracks.catalog import load_track

REAL_CAPTURES = sorted((Path(__file__).parents[4] / "shared/data/wheels").glob("*.json"))
UPTIME_US = 86_400_000_000


def test_capture_round_trips_every_message_without_machine_details(tmp_path):
    def make_messages(start_us):
        return [
            *make_report_events(start_us + 1, X=49151, Z=0),
            AxesResynchronised(start_us + 2, 0, {"X": 100}),
            DeviceDetached(start_us + 3, 0),
            DeviceAttached(start_us + 4, 0, device),
            *make_report_events(start_us + 5, X=49151),
            SettingsResent(start_us + 6, 0, device._replace(range_deg=270)),
        ]

    device = make_config(range_deg=900)
    device = device._replace(node=replace(device.node, sysfs=Path("/sys/devices/pci0000:00/usb3")))
    path = tmp_path / "wheel.json"
    EventCapture.from_messages(
        make_wheel_device(), None, [device], make_messages(UPTIME_US), (UPTIME_US, UPTIME_US + 9)
    ).save(path)
    batch = Playback(path).poll_all()
    assert batch == make_decoder(device).decode(make_messages(0), 9)
    assert [notice.kind for notice in batch.events] == ["gap", "unplugged", "replugged", "range_changed"]
    assert [round(report.steering_deg) for report in batch.samples[-2:]] == [225, 67]
    stored = json.loads(path.read_text())["messages"]
    assert stored[0] == ["Event", [1, 0, 3, 0, 49151]] and stored[3:5] == [
        ["Resynchronised", [2, 0, {"X": 100}]],
        ["Detached", [3, 0]],
    ]
    assert [(tag, fields[:2]) for tag, fields in (stored[5], stored[-1])] == [
        ("Attached", [4, 0]),
        ("SetAgain", [6, 0]),
    ]
    assert "pci" not in path.read_text() and "86400" not in path.read_text()


@pytest.mark.skipif(not REAL_CAPTURES, reason="no lab has sent a recording of a real wheel")
def test_capture_of_real_wheel_starts_lap_and_steers_both_ways():
    for path in REAL_CAPTURES:
        angles_deg = [report.steering_deg for report in Playback(path).poll_all().samples]
        assert min(angles_deg) < 0 < max(angles_deg), path
        assert drive_lap_from_capture(path, load_track("highway"), 1).duration_s == 1, path
