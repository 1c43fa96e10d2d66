"""Scenarios for racer's wheel code under a real kernel. Each returns its observations."""

import os
import signal
import subprocess
import time
from contextlib import contextmanager
from multiprocessing import Event, Process
from pathlib import Path

from racer.devices import profiles, udev
from racer.devices.discovery import discover_wheels
from racer.devices.start_gate import StartGate
from racer.devices.wheel import Wheel
from racer.interfaces.controls import get_monotonic_us
from telemetry.errors import InputError
from tests.kernel.guest.hardware import UsbWheel, VirtualWheel, pack_report, wait_until
from tests.kernel.guest.running import OUTPUT_DIRECTORY, RACER_EXECUTABLE, ScenarioRegistry

NOBODY = 65534
scenario = ScenarioRegistry()


class InputLog:
    """Polls a wheel as the game does, and accumulates every batch."""

    def __init__(self, wheel):
        self.wheel = wheel
        self.samples, self.raw_events, self.events = [], [], []
        self.until_us = self.out_of_bounds = 0

    def poll(self):
        batch = self.wheel.poll()
        stamps = [item.time_us for item in (*batch.samples, *batch.raw_events, *batch.events)]
        self.out_of_bounds += sum(not self.until_us <= stamp < batch.until_us for stamp in stamps)
        self.until_us = batch.until_us
        self.samples += batch.samples
        self.raw_events += batch.raw_events
        self.events += batch.events
        return self

    def poll_until_now(self):
        now_us = get_monotonic_us()
        wait_until(lambda: self.poll().until_us > now_us)
        return self

    def wait_for_reports(self, count):
        wait_until(lambda: len(self.poll().samples) >= count)

    def wait_for_notice(self, kind):
        wait_until(lambda: kind in [notice.kind for notice in self.poll().events])

    def get_summary(self):
        self.poll_until_now()
        return {
            "x": [event.value for event in self.raw_events if event[1:4] == (0, 3, 0)],
            "overflows": sum(event[2:4] == (0, 3) for event in self.raw_events),
            "reports": [report[1:] for report in self.samples],
            "notices": [notice.kind for notice in self.events],
            "out_of_bounds": self.out_of_bounds,
            "settings": self.wheel.device.settings,
        }


def get_open_error(**options):
    try:
        with Wheel(**options):
            return None
    except InputError as error:
        return str(error)


def send_ramp(device, count, start=32768):
    """Send one count per millisecond. Catch up by at most 20 ms, so that no burst fills a queue."""
    reports = [pack_report(X=start + step) for step in range(1, count + 1)]
    due_s = time.monotonic()
    for report in reports:
        os.write(device.fd, report)
        due_s = max(due_s + 0.001, time.monotonic() - 0.02)
        if (early_s := due_s - time.monotonic()) > 0:
            time.sleep(early_s)


def run_racer(*arguments):
    process = subprocess.run([RACER_EXECUTABLE, *arguments], capture_output=True, text=True)
    return {"status": process.returncode, "out": process.stdout, "err": process.stderr}


@scenario
def send_filtered_ramp():
    with VirtualWheel() as device:
        with Wheel() as wheel:
            before_us = get_monotonic_us()
            send_ramp(device, 1000)
            after_us = get_monotonic_us()
            log = InputLog(wheel)
            result = log.get_summary()
            result["stamps_us"] = [before_us, log.raw_events[0].time_us, log.raw_events[-1].time_us, after_us]
            result["second_reader"] = get_open_error()
        return result | {"filters_after": device.filters(), "forces": device.forces()}


@scenario
def stall_game():
    with VirtualWheel() as device, Wheel() as wheel:
        log = InputLog(wheel)
        sender = Process(target=send_ramp, args=(device, 3000))
        sender.start()
        log.wait_for_reports(500)
        stall_us, stall_x = get_monotonic_us(), device.device.absinfo(0).value
        time.sleep(0.5)
        wait_until(lambda: device.device.absinfo(0).value > stall_x + 200)  # however slow the emulator is
        while sender.is_alive():
            log.poll()
            time.sleep(1 / 60)
        result = log.get_summary()
        stamps = [report.time_us for report in log.samples]
        return result | {
            "rate_hz": round(len(stamps) / (stamps[-1] - stamps[0]) * 1e6),
            "during_stall": sum(0 <= stamp - stall_us < 500_000 for stamp in stamps),
        }


@scenario
def overflow_queue():
    with VirtualWheel() as device, Wheel() as wheel:
        log = InputLog(wheel)
        device.send(X=32769)
        log.wait_for_reports(1)
        reader = wheel._reader._process
        reader.send_signal(signal.SIGSTOP)
        os.waitpid(reader.pid, os.WUNTRACED)
        device.send(Z=0)  # lost in the overflow, so only a resynchronisation recovers it
        for x in range(40000, 40300):
            device.send(X=x)
        reader.send_signal(signal.SIGCONT)
        log.wait_for_notice("gap")
        device.send(X=49151)
        result = log.get_summary()
        reader.terminate()
        reader.wait()
        try:
            wheel.poll()
        except InputError as error:
            result["reader_ended"] = str(error)
        return result | {"filters_after": device.filters()}


@scenario
def replug_with_identical_device():
    with VirtualWheel() as identical_device, VirtualWheel() as device:
        ambiguous = get_open_error()
        with Wheel(device.path) as wheel:
            log = InputLog(wheel)
            device.send(X=32769)
            log.wait_for_reports(1)
            device.close()
            log.wait_for_notice("unplugged")
            with (
                VirtualWheel("1234:0001"),
                VirtualWheel() as replugged,
            ):  # the first takes the old event number
                log.wait_for_notice("replugged")
                identical_device.send(X=1000)
                replugged.send(X=32770)
                paths = [str(device.path), str(replugged.path)]
                result = {"ambiguous": ambiguous, "paths": paths, "forces": replugged.forces()}
                return result | log.get_summary()


@contextmanager
def start_then_kill_game(**options):
    def play():
        os.setpgid(0, 0)
        with Wheel(**options):
            started.set()
            signal.pause()

    started = Event()
    game = Process(target=play)
    game.start()
    wait_until(started.is_set)
    yield
    os.killpg(game.pid, signal.SIGKILL)


@scenario
def kill_game():
    with VirtualWheel() as device:
        with start_then_kill_game():
            during = device.filters()
        wait_until(lambda: device.filters() != during)
        return {"during": during, "after": device.filters(), "forces": device.forces()}


@scenario
def kill_game_with_range_set():
    with UsbWheel(0xC24F, 0x8900) as usb:
        wait_until(lambda: usb.node.read_setting("range"))
        with start_then_kill_game(range_deg=270):
            during = usb.node.read_setting("range")
        wait_until(lambda: usb.node.read_setting("range") != during)
        return {"during": during, "after": usb.node.read_setting("range")}


@scenario
def open_as_ordinary_user():
    with VirtualWheel():
        os.seteuid(NOBODY)
        try:
            return {"problems": [device.problem for device in discover_wheels()]}
        finally:
            os.seteuid(0)


@scenario
def use_logitech_driver():
    with UsbWheel(0xC24F, 0x8900) as usb:
        wait_until(lambda: usb.node.read_setting("range"))
        result = {"driver": usb.node.get_setting_path("driver").resolve().name}
        usb.node.get_setting_path("range").write_text("540")
        usb.node.get_setting_path("combine_pedals").write_text("1")
        with Wheel() as wheel:
            log = InputLog(wheel)
            result["before_first_report"] = log.get_summary()
            usb.send(x=49151)
            usb.send(x=49151, gas=0)
            usb.send(x=49151, brake=0)
            log.wait_for_reports(3)
            result["combined"] = log.get_summary()
        usb.node.get_setting_path("combine_pedals").write_text("0")
        result["impossible_range"] = get_open_error(range_deg=1080)
        usb.commands()
        with Wheel(range_deg=360) as wheel:
            log = InputLog(wheel)
            usb.unplug()
            log.wait_for_notice("unplugged")
            usb.plug()
            log.wait_for_notice("replugged")
            usb.send(x=49151, gas=192, clutch=0)
            log.wait_for_reports(1)
            result["replugged"] = log.get_summary()
            usb.commands()
        return result | {"range_after": usb.node.read_setting("range"), "commands_on_exit": usb.commands()}


@scenario
def resend_settings():
    with UsbWheel(0xC24F, 0x8900) as usb:
        wait_until(lambda: usb.node.read_setting("range"))
        with Wheel(range_deg=360) as wheel:
            log = InputLog(StartGate(wheel))
            usb.commands()
            for x in (32768, 65535, 0, 32768):
                usb.send(x=x)
            wait_until(lambda: len(log.get_summary()["x"]) == 4)
            result = {"in_sweep": log.get_summary(), "commands_in_sweep": usb.commands()}
            usb.send(gas=0)
            log.wait_for_reports(1)
            return result | log.get_summary() | {"commands": usb.commands()}


@scenario
def use_generic_driver():
    with UsbWheel(0xC266, 0x3800) as usb:
        result = {"unmeasured": get_open_error(range_deg=270)}
        profiles.save_calibration(
            profiles.get_builtin_profile("046d:c266").model_copy(update={"range_measured": True})
        )
        with Wheel() as wheel:
            log = InputLog(wheel)
            for x in (32768, 33768, 33668):
                usb.send(x=x)
            log.wait_for_reports(3)
            return result | log.get_summary()


@scenario
def list_devices():
    with UsbWheel(0xC294, 0x1350), VirtualWheel("046d:c260", name="G29 [/on PS4]"), VirtualWheel():
        return run_racer("wheel", "list")


@scenario
def calibrate_wheel():
    """An inverted steering axis, with separate pedals whose values rise when pressed."""
    pedal = (0, 0, 4095, 15, 255)
    with (
        VirtualWheel("1234:0001", {"WHEEL": (0, -512, 511, 3, 63)}, spring=False) as base,
        VirtualWheel("1234:0002", {"X": pedal, "Y": pedal}, spring=False, name="Virtual pedals") as pedals,
    ):
        result = {"before": get_open_error()}
        steps = [
            ("fully left", base, {"WHEEL": 511}),
            ("fully right", base, {"WHEEL": -512}),
            ("accelerator to the floor", pedals, {"Y": 4000}),
            ("brake to the floor", pedals, {"Y": 0, "X": 3000}),
            ("centre the wheel", base, {"WHEEL": 0}),
            ("quarter turn", base, {"WHEEL": -256}),
        ]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        with subprocess.Popen([RACER_EXECUTABLE, "wheel", "calibrate"], bufsize=0, **pipes) as process:
            output = b""
            for prompt, device, values in steps:
                while prompt.encode() not in output:
                    output += (chunk := process.stderr.read(1000))
                    assert chunk, output
                if prompt == "centre the wheel":
                    pedals.send(X=0)
                device.send(**values)
                time.sleep(0.05)
                process.stdin.write(b"\n")
            result |= {"out": process.communicate()[0].decode(), "status": process.returncode}
        with Wheel() as wheel:
            log = InputLog(wheel)
            base.send(WHEEL=128)
            result["without_pedals"] = log.get_summary()["reports"]
            pedals.send(Y=2000)
            result |= log.get_summary()
            return result | {"nodes": sorted({event.node for event in log.raw_events})}


@scenario
def check_rig():
    def follow_instructions():
        wait_until(lambda: device.filters() == [0, 0])
        while True:
            device.send(X=32768, RZ=0)
            device.send(RZ=255)
            device.tap_pedal()
            time.sleep(0.7)
            device.button(True)
            device.button(False)
            for x in (*range(30000, 30200, 4), 20000, 45000):
                device.send(X=x)
                time.sleep(0.004)

    with VirtualWheel() as device:
        sender = Process(target=follow_instructions, daemon=True)
        sender.start()
        try:
            options = (
                "--seconds",
                "4",
                "--study",
                OUTPUT_DIRECTORY,
                "--save",
                OUTPUT_DIRECTORY / "checked.json",
            )
            return run_racer("wheel", "check", "--headless", "--json", *options) | {"saved": str(options[-1])}
        finally:
            sender.kill()
            sender.join()


@scenario
def install_udev_rule():
    """Runs last, since udev changes the permissions that other scenarios check."""
    with subprocess.Popen(["/lib/systemd/systemd-udevd"], stderr=subprocess.DEVNULL) as daemon:
        try:
            wait_until(Path("/run/udev/control").exists)
            udev.install_rule(lambda _: None)
            with UsbWheel(0xC24F, 0x8900) as usb:
                wait_until(lambda: usb.node.read_setting("range"))
                subprocess.run(["udevadm", "settle"], check=True)
                write = f"echo 270 > {usb.node.get_setting_path('range')}"
                subprocess.run(write, shell=True, user=NOBODY, group=NOBODY, extra_groups=[])
                return {"range_deg": usb.node.read_setting("range")}
        finally:
            daemon.terminate()


if __name__ == "__main__":
    scenario.run_all()
