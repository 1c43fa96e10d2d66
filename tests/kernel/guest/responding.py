"""Respond to the detection stimulus on a virtual wheel at known delays, while the frame loop stalls."""

import os
import time
from multiprocessing import Pipe, Process

from racer.devices.wheel import Wheel
from racer.drivers.driver import Driver
from racer.game.game import Game, LapConfig
from racer.interfaces.controls import get_monotonic_us
from telemetry.study import StudyStore
from tests.kernel.guest.hardware import BUTTON, PADDLE, VirtualWheel
from tracks.catalog import load_track

DELAYS_US = [300_000, 450_000, 777_000, 1_250_000, 350_000, 2_000_000, 520_000, 610_000]
STALL_US = 200_000
SECONDS = 40


def press_buttons(device, flips):
    """Run in a separate process. Send back each press's write interval, relative to its flip."""
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(50))
    written_us = []
    for trial, (flip_us, delay_us) in enumerate(iter(flips.recv, None)):
        code = (BUTTON, PADDLE)[trial % 2]
        time.sleep(max(0, flip_us + delay_us - 30_000 - get_monotonic_us()) / 1e6)
        while (before_us := get_monotonic_us()) < flip_us + delay_us:
            pass
        device.button(True, code)
        written_us.append((before_us - flip_us, get_monotonic_us() - flip_us))
        time.sleep(0.08)
        device.button(False, code)
    flips.send(written_us)


class StallingScreen:
    """Stalls during each press, and before every second flip that shows the stimulus."""

    settings = {}  # noqa: RUF012

    def __init__(self, device, flips):
        self._device, self._flips = device, flips
        self._trial_count, self._was_lit, self._press_us, self._gas = 0, False, None, 0

    def poll_events(self):
        return []

    def show(self, scene):
        if scene.banner == "Ready":
            self._gas = 200 - self._gas
            self._device.send(Z=self._gas, Y=self._gas)
        is_onset, self._was_lit = scene.stimulus and not self._was_lit, scene.stimulus
        time.sleep(STALL_US / 1e6 if is_onset and self._trial_count % 2 else 1 / 60)
        flip_us = get_monotonic_us()
        if is_onset:
            delay_us = DELAYS_US[self._trial_count % len(DELAYS_US)]
            self._flips.send((flip_us, delay_us))
            self._trial_count, self._press_us = self._trial_count + 1, flip_us + delay_us
        elif self._press_us and flip_us > self._press_us - STALL_US / 2:
            self._press_us = None
            time.sleep(STALL_US / 1e6)
        return flip_us


def run_response_task(study_path):
    """Drive the task, and return the start and end of each press's write."""
    connection, child_connection = Pipe()
    with VirtualWheel() as device:
        Process(target=press_buttons, args=(device, child_connection), daemon=True).start()
        with Wheel(device.path) as wheel, StudyStore.open_or_create(study_path) as study:
            game = Game(Driver("person", wheel), StallingScreen(device, connection), study)
            game.drive(LapConfig(load_track("detection"), "p1", seed=1, minutes=SECONDS / 60))
        connection.send(None)
        return connection.recv()
