import shutil
from dataclasses import replace

import pytest

from racer.devices.rig_criteria import check_controls, check_disk, check_monitor
from racer.devices.rig_metrics import FrameLog
from racer.devices.wheel import SteeringAxis

PASSING_METRICS = replace(
    FrameLog(SteeringAxis(0, 0.1)).compute_metrics(),
    steering_span_deg=(-100, 100),
    throttle_span=(0, 1),
    brake_span=(0, 0.7),
    presses=1,
    would_start=True,
    frame_median_ms=16.7,
    frame_p99_ms=18,
)
SCREEN_SETTINGS = {f"screen_{name}": "?" for name in ("monitor", "px", "refresh_hz", "renderer")}


def get_failures(fills=True, range_writable="yes", **changes):
    metrics = replace(PASSING_METRICS, **changes)
    wheel_settings = {"range_deg": "900", "range_writable": range_writable}
    results = [*check_controls(metrics, wheel_settings), check_monitor(metrics, SCREEN_SETTINGS, fills)]
    return [(result.part, result.fix) for result in results if result.outcome != "pass"]


def test_rig_criteria_good_metrics_pass():
    assert get_failures() == get_failures(fills=None) == []


@pytest.mark.parametrize(
    ("overrides", "part", "fix"),
    [
        ({"steering_span_deg": (-100, 5)}, "Wheel", "45 degrees each way"),
        ({"notices": {"unplugged": 1}}, "Wheel", "cables"),
        ({"notices": {"gap": 1}}, "Wheel", "events were lost"),
        ({"range_writable": "no"}, "Wheel", "install-rule"),
        ({"throttle_span": (0, 0)}, "Accelerator", "pedals' cable"),
        ({"brake_span": (0.5, 1)}, "Brake", "never read as released"),
        ({"would_start": False}, "Start", "centre"),
        ({"presses": 0}, "Buttons", "paddle"),
        ({"fills": False}, "Monitor", "extend"),
        ({"frame_median_ms": 33.3}, "Monitor", "too slow"),
        ({"frame_p99_ms": 120}, "Monitor", "too slow"),
    ],
)
def test_rig_criteria_each_failure_reports_part_and_fix(overrides, part, fix):
    ((failed_part, actual_fix),) = get_failures(**overrides)
    assert failed_part == part and fix in actual_fix


def test_check_disk_tests_existing_ancestor_and_leaves_no_file(tmp_path, monkeypatch):
    usage = shutil.disk_usage(tmp_path)
    for free_bytes, outcome in ((5e9, "pass"), (2e8, "fail")):
        monkeypatch.setattr(shutil, "disk_usage", lambda _, free=free_bytes: usage._replace(free=free))
        assert check_disk(tmp_path / "new/study").outcome == outcome
    assert list(tmp_path.iterdir()) == []


def test_check_disk_dangling_symlink_fails(tmp_path):
    (tmp_path / "study").symlink_to(tmp_path / "usb-drive/study")
    assert check_disk(tmp_path / "study").outcome == "fail"
