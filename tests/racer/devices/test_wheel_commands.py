"""The output of `racer wheel`. tests/kernel runs the same commands on virtual devices."""

import json
import os
import subprocess
from contextlib import nullcontext

import pytest
from typer.testing import CliRunner

from racer.cli.wheel import app
from racer.devices import discovery, rig_check, udev, wheel
from racer.interfaces.controls import ButtonEvent, ControlSample, EvdevEvent, InputBatch, get_monotonic_us
from telemetry.errors import InputError
from telemetry.laps.lap import Device


class ScriptedWheel:
    """A fake wheel that follows the check's instructions, one step per poll."""

    device = Device("wheel", "Turning wheel", {"range_deg": "900", "range_source": "driver"})
    steering_axis = wheel.SteeringAxis(0, 0.25)

    def __init__(self):
        self._steps = iter([(0, 0, 0), (0, 1, 0), (2, 0, 1), (400, 0, 0), (-400, 0, 0)])
        self._now_us = get_monotonic_us()

    def poll(self):
        now_us = self._now_us = self._now_us + 600_000
        counts, *pedals = next(self._steps, (0, 0, 0))
        raw = [EvdevEvent(now_us, 0, 3, 0, counts), EvdevEvent(now_us, 0, 0, 0, 0)]
        return InputBatch(
            now_us + 1,
            [ControlSample(now_us, counts / 4, *pedals)],
            raw,
            button_events=[ButtonEvent(now_us, True)],
        )

    def send_settings(self):
        pass


class SilentWheel(ScriptedWheel):
    def poll(self):
        return InputBatch(get_monotonic_us())


def run_wheel_command(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def test_wheel_list_shows_range_source(fake_sysfs, monkeypatch):
    fake_sysfs.plug("046d:c24f", range=540)
    fake_sysfs.plug("046d:ca04", range=None)
    fake_sysfs.plug_usb("046d:c261")
    devices = discovery.discover_wheels(fake_sysfs.root)
    monkeypatch.setattr(discovery, "discover_wheels", lambda: devices)
    listing = run_wheel_command("list")
    assert "540 degrees (from its driver)" in listing
    assert "180 degrees (assumed" in listing
    assert "Logitech G920 (046d:c261): cannot be used\n  It is in Xbox mode" in listing


def test_wheel_check_working_wheel_prints_metrics_and_passes(monkeypatch):
    monkeypatch.setattr(rig_check, "Wheel", lambda *_, **__: nullcontext(ScriptedWheel()))
    summary = " ".join(run_wheel_command("check", "--headless", "--seconds", "1").split())
    assert "Smallest step 0.5000 degrees (counts: 2)" in summary
    for expected in ("Wheel pass", "Brake pass", "Start pass", "Monitor not checked", "Disk pass"):
        assert expected in summary


def test_wheel_check_silent_wheel_fails(monkeypatch, run_cli_expecting_error, capsys):
    monkeypatch.setattr(rig_check, "Wheel", lambda *_, **__: nullcontext(SilentWheel()))
    assert "failed its check: Wheel." in run_cli_expecting_error(
        "wheel", "check", "--headless", "--seconds", "1"
    )
    assert "sent nothing" in capsys.readouterr().out


@pytest.mark.parametrize(("audio", "outcome"), [("disk", "pass"), ("none-such", "fail")])
def test_wheel_check_without_wheel_checks_monitor_and_sound(
    executable_path, display, tmp_path, audio, outcome
):
    env = os.environ | {"SDL_AUDIODRIVER": audio, "SDL_DISKAUDIOFILE": str(tmp_path / "heard.raw")}
    command = [executable_path, "wheel", "check", "--seconds", "1", "--fullscreen", "0", "--json"]
    process = subprocess.run([*command, "--wheel-node", os.devnull], env=env, capture_output=True)
    results = {result["part"]: result for result in json.loads(process.stdout)["verdicts"]}
    assert (process.returncode, results["Wheel"]["outcome"]) == (1, "fail")
    assert "1280x720 full screen" in results["Monitor"]["found"]
    assert results["Sound"]["outcome"] == outcome


def test_wheel_check_save_rejects_existing_file(run_cli_expecting_error, tmp_path):
    (existing_path := tmp_path / "wheel.json").touch()
    assert "already exists" in run_cli_expecting_error(
        "wheel", "check", "--headless", "--save", existing_path
    )


def test_install_rule_failure_gives_manual_instructions(monkeypatch):
    def fail_command(command, check):
        raise subprocess.CalledProcessError(1, command)

    monkeypatch.setattr(udev.subprocess, "run", fail_command)
    with pytest.raises(InputError, match=r"copy .*70-racer-wheel\.rules to /etc/udev/rules\.d"):
        run_wheel_command("install-rule")
