"""Drive laps from a virtual G29. The host writes the inputs to the output directory and reads the laps."""

import json
import os
import pty
import shutil
import sys
import termios
import time
from contextlib import contextmanager, suppress
from multiprocessing import Process
from pathlib import Path
from threading import Thread
from unittest.mock import patch

import numpy as np

from racer.cli.main import main
from racer.devices.start_gate import StartGate
from racer.devices.wheel import Wheel
from racer.drivers.driver import Driver
from racer.game.game import Game, LapConfig
from racer.game.play_session import play_laps  # noqa: F401  for the forks
from racer.interfaces.controls import get_monotonic_us
from tests.kernel.guest.hardware import VirtualWheel, wait_until
from tests.kernel.guest.responding import run_response_task
from tests.kernel.guest.running import OUTPUT_DIRECTORY, ScenarioRegistry
from tracks.catalog import load_track

LEAD_IN_S = 3.5  # from the tap on the pedal to the end of the countdown
REPORT_PERIOD_S = 0.008
STUDIES = Path("/run/studies")  # in memory, for speed; copied to the output directory at the end

scenario = ScenarioRegistry()


def send_steering(device, get_counts, seconds):
    """Send `get_counts(elapsed_s)` for `seconds`, and return the values sent."""
    sent, start_s = [device.device.absinfo(0).value], time.monotonic()
    while (elapsed_s := time.monotonic() - start_s) < seconds:
        if (x := round(get_counts(elapsed_s))) != sent[-1]:
            device.send(X=x)
            sent.append(x)
        time.sleep(REPORT_PERIOD_S)
    return sent[1:]


def compute_sine_counts(time_s):
    return 32768 + 500 * np.sin(2 * time_s)


def start_racer(arguments, output, **variables):
    """Run racer in a fork, which reuses this process's imports: they take a minute under emulation."""

    def run_main():
        os.dup2(output, 1)
        if os.isatty(output):
            os.dup2(output, 0)
            os.dup2(output, 2)
            sys.stdin = sys.__stdin__ = open(0)  # multiprocessing closed it  # noqa: SIM115
        os.environ.update(variables)
        sys.argv = ["racer", *map(str, arguments)]
        main()

    (process := Process(target=run_main)).start()
    return process


def play_trace(name):
    trace = json.loads((OUTPUT_DIRECTORY / f"{name}.json").read_text())
    command = ["play", "--headless", "--driver", "wheel", "--track", "highway"]
    command += [
        "--seconds",
        str(trace["seconds"]),
        "--model",
        OUTPUT_DIRECTORY / "model.net",
        "--bare-output",
    ]
    command += ["--study", STUDIES / name, "--subject", "p1"]
    with VirtualWheel() as device, (OUTPUT_DIRECTORY / f"{name}.csv").open("w") as estimates:
        game = start_racer(command, estimates.fileno())
        # the lap is waiting
        wait_until(lambda: not game.is_alive() or any(STUDIES.glob(f"{name}/laps/p1/*")))
        device.sweep()
        time.sleep(LEAD_IN_S + 1)  # long enough for any countdown to end
        tapped_us = get_monotonic_us()
        device.tap_pedal()
        time.sleep(1)
        sent = send_steering(
            device, lambda s: np.interp(s, trace["time_s"], trace["counts"]), trace["seconds"]
        )
        game.join()
        return {"tapped_us": tapped_us, "sent": sent, "status": game.exitcode}


@scenario
def synthetic_steering():
    return play_trace("synthetic_steering")


@scenario
def real_steering():
    return play_trace("real_steering") if (OUTPUT_DIRECTORY / "real_steering.json").exists() else {}


@scenario
def recorded_lap():
    def drive():
        wait_until(lambda: game.last_scene)
        device.sweep()
        device.tap_pedal()
        send_steering(device, compute_sine_counts, LEAD_IN_S + 3)

    with VirtualWheel() as device, Wheel(capture_events=True) as wheel:
        game = Game(Driver("person", StartGate(wheel)))
        (driver := Thread(target=drive)).start()
        lap = game.drive(LapConfig(load_track("highway"), seed=0, seconds=3))
        driver.join()
        wheel.get_capture().save(OUTPUT_DIRECTORY / "recording.json")
    return {name: values.tolist() for name, values in lap.samples.items()}


@scenario
def responses():
    return {"written_us": run_response_task(STUDIES / "responses")}


class Terminal:
    def __init__(self, descriptor):
        self._descriptor, self.output = descriptor, b""
        Thread(target=self._read, daemon=True).start()

    def _read(self):
        with suppress(OSError):
            while chunk := os.read(self._descriptor, 65536):
                self.output += chunk

    def type_after_prompt(self, prompt, keys):
        try:
            wait_until(lambda: prompt.encode() in self.output)
        except TimeoutError as error:
            raise TimeoutError(f"no {prompt!r} in {self.output[-8000:].decode(errors='replace')}") from error
        self.output = b""
        os.write(self._descriptor, keys.encode())


@contextmanager
def run_console(*arguments):
    """Run `racer session` in a terminal, with no window: OpenGL takes minutes to start under emulation."""
    master_fd, slave_fd = pty.openpty()
    termios.tcsetwinsize(slave_fd, (30, 120))
    with patch("racer.game.setup.require_display"):
        session = start_racer(["session", *arguments], slave_fd, TERM="xterm")
    try:
        yield Terminal(master_fd)
    finally:
        session.kill()


@scenario
def session():
    def has_been_driving():
        return any(b'"go"' in path.read_bytes() for path in STUDIES.glob("session/laps/P01/*.journal"))

    with (
        VirtualWheel() as device,
        run_console(STUDIES / "session", "--protocol", OUTPUT_DIRECTORY / "protocol.toml") as terminal,
    ):
        terminal.type_after_prompt("Ready: Logitech G29", "e")
        terminal.type_after_prompt("Enter confirms", "P01\r")
        terminal.type_after_prompt("spin", "\r")
        terminal.type_after_prompt("Enter confirms", "\r")
        terminal.type_after_prompt("pedal", "")
        device.tap_pedal()
        wait_until(lambda: send_steering(device, compute_sine_counts, 0.5) and has_been_driving())
        device.close()
        terminal.type_after_prompt("unplugged", "")
        with VirtualWheel() as replugged:
            wait_until(lambda: replugged.filters() == [0, 0])
            replugged.sweep()
            time.sleep(LEAD_IN_S + 1)
            tapped_us = get_monotonic_us()
            replugged.tap_pedal()
            wait_until(
                lambda: (
                    send_steering(replugged, compute_sine_counts, 0.5)
                    and any(STUDIES.glob("session/laps/P01/*.xml"))
                )
            )
            return {"tapped_us": tapped_us, "forces": replugged.forces()}


if __name__ == "__main__":
    STUDIES.mkdir()
    scenario.run_all()
    shutil.copytree(STUDIES, OUTPUT_DIRECTORY, dirs_exist_ok=True)
