"""Pass and fail criteria for each part of a rig, with the fix for each failure."""

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryFile
from typing import Literal, NamedTuple

from racer.devices.rig_metrics import RigMetrics
from racer.devices.start_gate import NEAR_CENTRE_DEG

MIN_TURN_DEG = 45.0  # to each side
MIN_THROTTLE, MIN_BRAKE = 0.9, 0.5  # a brake is stiff long before its stop
MAX_MEDIAN_FRAME_MS, MAX_P99_FRAME_MS = 21.0, 50.0  # a 50 Hz monitor passes
MIN_FREE_GB = 1.0
PROBE_BYTES = 1_000_000


class CheckResult(NamedTuple):
    part: str
    outcome: Literal["pass", "fail", "not checked"]
    found: str
    fix: str = ""


def _make_check_result(part: str, observation: str, *failures: tuple[object, str]) -> CheckResult:
    """Each of `failures` is a condition and its fix. The first true condition fails `part`."""
    fix = next((fix for is_present, fix in failures if is_present), "")
    return CheckResult(part, "fail" if fix else "pass", observation, fix)


def check_controls(metrics: RigMetrics, settings: Mapping[str, str]) -> list[CheckResult]:
    if not (metrics.steering_span_deg and metrics.throttle_span and metrics.brake_span):
        fix = "Turn it, and press a pedal, while the check runs. See that its power supply is plugged in."
        return [CheckResult("Wheel", "fail", "it sent nothing", fix)]
    left_deg, right_deg = metrics.steering_span_deg
    range_deg = float(settings["range_deg"])
    turn_deg = min(MIN_TURN_DEG, range_deg / 4)
    return [
        _make_check_result(
            "Wheel",
            f"turned {left_deg:+.0f} to {right_deg:+.0f} degrees of its {range_deg:g}",
            (
                metrics.notices.get("unplugged"),
                "It lost its connection. Plug it straight into the computer, and secure its cables.",
            ),
            (metrics.notices.get("gap"), "Some of its events were lost. Close other programs."),
            (
                settings.get("range_writable") == "no",
                "Its range cannot be set. Run `racer wheel install-rule`, and plug it in again.",
            ),
            (
                min(-left_deg, right_deg) < turn_deg,
                f"Turn it at least {turn_deg:g} degrees each way. If you did, run `racer wheel calibrate`.",
            ),
        ),
        _check_pedal("Accelerator", metrics.throttle_span, MIN_THROTTLE),
        _check_pedal("Brake", metrics.brake_span, MIN_BRAKE),
        _make_check_result(
            "Start",
            "a lap would have started" if metrics.would_start else "no lap would have started",
            (
                not metrics.would_start,
                f"Press a pedal, and keep the wheel within {NEAR_CENTRE_DEG:g} degrees of centre for a "
                "second. If straight ahead does not read near 0, plug it in again with your hands off it.",
            ),
        ),
        _make_check_result(
            "Buttons",
            f"presses: {metrics.presses}",
            (not metrics.presses, "Press a button or pull a paddle while the check runs."),
        ),
    ]


def _check_pedal(part: str, span: tuple[float, float], required_depth: float) -> CheckResult:
    min_depth, max_depth = span
    return _make_check_result(
        part,
        f"{min_depth:.0%} to {max_depth:.0%}",
        (min_depth > 0, "It never read as released. Take your foot off it, or run `racer wheel calibrate`."),
        (
            max_depth < required_depth,
            "Floor it. If you did, check the pedals' cable, or run `racer wheel calibrate`.",
        ),
    )


def check_monitor(
    metrics: RigMetrics, settings: Mapping[str, str], fills_monitor: bool | None
) -> CheckResult:
    """Check the window and frame times. `fills_monitor` is None if no monitor was selected."""
    median_ms, p99_ms = metrics.frame_median_ms, metrics.frame_p99_ms
    mode = "full screen" if fills_monitor else "in a window"
    return _make_check_result(
        "Monitor",
        f"{settings['screen_monitor']}, {settings['screen_px']} {mode}, {settings['screen_refresh_hz']} Hz",
        (
            fills_monitor is False,
            "The window did not fill the chosen monitor. Set the desktop to extend, not mirror, its screens.",
        ),
        (
            median_ms is None or median_ms > MAX_MEDIAN_FRAME_MS or (p99_ms or 0) > MAX_P99_FRAME_MS,
            f"Frames are too slow, drawn by {settings['screen_renderer']}. Close other programs, install "
            "the graphics card's driver, or set the monitor to fewer pixels at 60 Hz.",
        ),
    )


def check_sound(output: str | None) -> CheckResult:
    return _make_check_result(
        "Sound",
        f"played through {output}; you should have heard the engine" if output else "nothing was played",
        (not output, "Plug in the speakers, and choose them in the desktop's sound settings."),
    )


def check_disk(study: Path) -> CheckResult:
    """Test a write and the free space at `study`, or at its nearest existing ancestor."""
    directory = next(path for path in (study.absolute(), *study.absolute().parents) if os.path.lexists(path))
    try:
        with TemporaryFile(dir=directory) as probe_file:
            probe_file.write(bytes(PROBE_BYTES))
            probe_file.flush()
            os.fsync(probe_file.fileno())
        free_gb = shutil.disk_usage(directory).free / 1e9
    except OSError as error:
        fix = "Keep the study in a folder that you can write to, and name it with --study."
        return CheckResult("Disk", "fail", f"{directory}: {error.strerror}", fix)
    return _make_check_result(
        "Disk",
        f"{free_gb:.1f} GB free in {directory}",
        (free_gb < MIN_FREE_GB, f"Free at least {MIN_FREE_GB:g} GB there."),
    )
