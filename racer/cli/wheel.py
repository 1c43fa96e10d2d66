"""racer wheel"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from racer.cli.options import AsJson, Fullscreen, WheelNode, WheelRange, validate_finite
from racer.cli.output import format_table, print_json
from telemetry.errors import InputError
from telemetry.status_output import print_status

if TYPE_CHECKING:
    from racer.devices.discovery import WheelDevice
    from racer.devices.rig_check import FrameCallback, RigCheckResult
    from racer.interfaces.controls import ControlSample
    from telemetry.laps.lap import Device

app = typer.Typer(
    name="wheel", help="Find and calibrate a steering wheel, and check the rig.", no_args_is_help=True
)

RANGE_SOURCE_TEXTS = {
    "driver": "from its driver",
    "calibration": "as calibrated",
    "assumed": "assumed; `racer wheel calibrate` can measure it",
}


@app.command("list")
def run_list() -> None:
    """List the wheels, with the fix for any that cannot be used. Fails if none can."""
    from racer.devices.discovery import NO_WHEEL_MESSAGE, WheelDevice, discover_wheels

    devices = discover_wheels()
    for device in devices:
        if isinstance(device, WheelDevice):
            print(_describe_wheel(device))
        else:
            print(f"{device.device}: cannot be used\n  {device.problem}")
    if not any(isinstance(device, WheelDevice) for device in devices):
        raise InputError("No wheel can be used." if devices else NO_WHEEL_MESSAGE)


@app.command("monitors")
def run_monitors() -> None:
    """List the monitors, for --fullscreen. Numbers can change from day to day, so use the name."""
    from racer.view.gl_context import list_monitors

    for monitor in list_monitors():
        print(monitor)


@app.command("calibrate")
def run_calibrate() -> None:
    """Teach racer any wheel and pedals: lock, pedals, centre and degrees. The result is remembered."""
    from racer.devices import calibration, profiles

    with calibration.open_position_reader() as read_pose:
        profile = calibration.calibrate_wheel(TerminalPrompter(), read_pose)
    path = profiles.save_calibration(profile)
    print(
        f"{profile.name}: {profile.range_deg:g} degrees on {profile.steering.axis}, "
        f"accelerator on {profile.throttle.axis}, brake on {profile.brake.axis}.\n"
        f"Saved {path}. Try it with `racer wheel check`."
    )


@app.command("check")
def run_check(
    seconds: Annotated[
        float,
        typer.Option(min=1, max=600, metavar="S", callback=validate_finite, help="How long to measure."),
    ] = 20,
    study: Annotated[
        Path, typer.Option("--study", metavar="STUDY", help="Check the disk that holds this folder.")
    ] = Path(),
    wheel_node: WheelNode = None,
    wheel_range: WheelRange = None,
    fullscreen: Fullscreen = None,
    mute: Annotated[bool, typer.Option("--mute", help="Leave sound out.")] = False,
    headless: Annotated[bool, typer.Option("--headless", help="Leave the monitor and sound out.")] = False,
    save: Annotated[
        Path | None,
        typer.Option(metavar="FILE.json", help="Record the wheel's events, with no personal data."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check the whole rig: wheel, pedals, buttons, monitor, sound and disk. Fails if any part does."""
    from racer.devices.rig_check import RigCheck

    result = RigCheck(
        seconds=seconds,
        study=study,
        wheel_node=wheel_node,
        wheel_range_deg=wheel_range,
        monitor=fullscreen,
        headless=headless,
        sound=not mute,
        recording=save,
    ).run(lambda stack, wheel: stack.enter_context(_show_live_axes(seconds, wheel.device)))
    if as_json:
        checks = [check._asdict() for check in result.check_results]
        display_fields = {"window": "screen_px" in result.settings, "settings": result.settings}
        print_json({**asdict(result.metrics), **display_fields, "verdicts": checks})
    else:
        print(_format_check_result(result))
    if save:
        print_status(
            f"Saved {save}" if save.exists() else f"With no wheel to record, {save} was not written."
        )
    if result.failures:
        raise InputError(
            f"The rig failed its check: {', '.join(failure.part for failure in result.failures)}."
        )


@app.command("install-rule")
def run_install_rule() -> None:
    """Install the udev rule that lets ordinary users read a wheel and set its range. Uses sudo."""
    from racer.devices import udev

    udev.install_rule(lambda command: print_status(f"Running {command}"))
    print(f"Installed {udev.INSTALLED_RULE_PATH}. Unplug the wheel and plug it in again.")


class TerminalPrompter:
    def prompt_position(self, instruction: str) -> None:
        typer.prompt(f"{instruction}, then press Enter", "", show_default=False, prompt_suffix=". ", err=True)

    def prompt_range_deg(self, suggestion: float) -> float | None:
        question = "How many degrees does it turn from lock to lock? Type 0 to measure it"
        degrees: float = typer.prompt(question, suggestion, type=float, err=True)
        return degrees or None


def _describe_wheel(device: WheelDevice) -> str:
    from racer.devices.axis_mapping import get_steering_range
    from racer.devices.profiles import get_calibration_path

    range_deg, source = get_steering_range(device, device.wheel.read_setting("range"))
    origin = get_calibration_path(device.wheel.usb_id) if device.calibrated else "built in"
    lines = [
        f"{device.wheel}: ready",
        f"  Profile: {device.profile.name} ({origin})",
        f"  Range: {range_deg:g} degrees ({RANGE_SOURCE_TEXTS[source]})",
    ]
    return "\n".join([*lines, f"  Pedals: {device.pedals}"] if device.pedals else lines)


@contextmanager
def _show_live_axes(seconds: float, device: Device) -> Iterator[FrameCallback]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress

    from racer.devices.rig_metrics import CHECK_INSTRUCTION

    print_status(f"{device.name}. {CHECK_INSTRUCTION}")
    range_deg = float(device.settings["range_deg"])
    columns = ("{task.description}", BarColumn(finished_style="bar.complete"), "{task.fields[reading]}")
    with Progress(*columns, console=Console(stderr=True), transient=True) as bars:
        steering, throttle, brake, clock = (
            bars.add_task(name, total=1, reading="unknown")
            for name in ("Steering", "Accelerator", "Brake", "Time")
        )

        def update_bars(sample: ControlSample | None, elapsed_s: float) -> None:
            bars.update(clock, completed=elapsed_s / seconds, reading=f"{seconds - elapsed_s:.0f} s left")
            if sample:
                angle_deg = sample.steering_deg
                bars.update(steering, completed=0.5 + angle_deg / range_deg, reading=f"{angle_deg:+.2f}°")
                bars.update(throttle, completed=sample.throttle, reading=f"{sample.throttle:.0%}")
                bars.update(brake, completed=sample.brake, reading=f"{sample.brake:.0%}")

        yield update_bars


def _format_check_result(result: RigCheckResult) -> str:
    def format_values(template: str, *values: object) -> str:
        return "not measured" if None in values else template.format(*values)

    metrics, settings = result.metrics, result.settings
    percentiles_template = "{:.1f} ms median, {:.1f} ms 99th percentile"
    frame_time_text = format_values(
        percentiles_template + ", {} late", metrics.frame_median_ms, metrics.frame_p99_ms, metrics.late_frames
    )
    metric_texts = {
        "Driver": format_values("{}; sent {}", settings.get("driver"), settings.get("force_feedback")),
        "Report rate": format_values("{:.0f} a second while moving", metrics.report_rate_hz),
        "Smallest step": format_values(
            "{:.4f} degrees (counts: {})", metrics.smallest_step_deg, metrics.smallest_step_counts
        ),
        "Frame time": frame_time_text if "screen_px" in settings else "not measured: no window",
        "Event to frame": format_values(percentiles_template, metrics.delay_median_ms, metrics.delay_p99_ms),
    }
    checks = [
        (check.part, check.outcome.replace("fail", "FAIL"), check.found) for check in result.check_results
    ]
    fixes = "\n".join(f"{failure.part}: {failure.fix}" for failure in result.failures)
    tables = [format_table(list(metric_texts.items()), text_columns=2), format_table(checks, text_columns=3)]
    return "\n\n".join([*tables, fixes or "Every part that was checked passed."])
