"""Virtual wheels for a real kernel: uinput devices, and USB gadgets that the real drivers bind."""

import os
import select
import struct
import subprocess
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

from evdev import AbsInfo, UInput, ecodes

from racer.devices import profiles
from racer.devices.evdev_device import FORCE_NAMES
from racer.devices.sysfs import AXES, list_controllers

TIMEOUT_S = 420  # the emulator is slow, and slower on a busy host
BUTTON, PADDLE = ecodes.BTN_TRIGGER, ecodes.BTN_TOP2
G29_AXES = {"X": (32768, 0, 65535, 255, 4095), **dict.fromkeys(("Y", "Z", "RZ"), (255, 0, 255, 0, 15))}


def wait_until(condition):
    deadline_s = time.monotonic() + TIMEOUT_S
    while not (result := condition()):
        if time.monotonic() > deadline_s:
            raise TimeoutError(f"condition still false after {TIMEOUT_S} s")
        time.sleep(0.02)
    return result


def pack_report(**values):
    return pack_events([(ecodes.EV_ABS, AXES.index(axis), value) for axis, value in values.items()])


def pack_events(events):
    return b"".join(struct.pack("llHHi", 0, 0, *event) for event in [*events, (0, 0, 0)])


class VirtualWheel(UInput):
    """By default a G29 with the filter that the kernel gives a wheel it does not know.

    uinput has no range file, so a wheel that racer knows is given a calibration, as if it had been measured.
    """

    def __init__(self, usb_id="046d:c24f", axes=G29_AXES, spring=True, name="Virtual wheel"):
        vendor, product = (int(part, 16) for part in usb_id.split(":"))
        if builtin_profile := profiles.get_builtin_profile(usb_id):
            profiles.save_calibration(builtin_profile.model_copy(update={"range_measured": True}))
        capabilities = {
            ecodes.EV_ABS: [(AXES.index(axis), AbsInfo(*limits, 0)) for axis, limits in axes.items()],
            ecodes.EV_KEY: [BUTTON, PADDLE],
        }
        if spring:
            capabilities[ecodes.EV_FF] = [ecodes.FF_CONSTANT, ecodes.FF_GAIN, ecodes.FF_AUTOCENTER]
        super().__init__(capabilities, name=name, vendor=vendor, product=product, max_effects=16 * spring)
        self.path = Path(self.device.path)

    def send(self, **values):
        os.write(self.fd, pack_report(**values))

    def button(self, is_down, code=BUTTON):
        os.write(self.fd, pack_events([(ecodes.EV_KEY, code, int(is_down))]))

    def filters(self):
        axis = self.device.absinfo(ecodes.ABS_X)
        return [axis.fuzz, axis.flat]

    def tap_pedal(self):
        """Press and release the accelerator, which starts a lap if the wheel is near centre."""
        for z in (250, 0, 255):
            self.send(Z=z)

    def sweep(self):
        """Sweep from lock to lock and back to centre, as a Logitech wheel does when it is plugged in."""
        for x in (*range(32768, 65535, 512), *range(65535, 0, -512), *range(0, 32769, 512)):
            self.send(X=x)
            time.sleep(0.008)

    def forces(self):
        """Return the force-feedback commands received since the last call."""
        with suppress(BlockingIOError):
            return [
                [FORCE_NAMES[event.code], event.value] for event in self.read() if event.type == ecodes.EV_FF
            ]
        return []


# A HID joystick: a hat, 28 buttons, 16-bit X, 8-bit Z, RZ and Y, and 7 bytes of commands.
DESCRIPTOR = bytes.fromhex(
    "0501 0904 a101 0939 1500 2507 7504 9501 8142"
    "0509 1901 291c 2501 7501 951c 8102"
    "0501 0930 27ffff0000 7510 9501 8102"
    "0932 0935 0931 26ff00 7508 9503 8102"
    "0600ff 0901 9507 9102 c0"
)


@cache
def _load_usb_drivers():
    subprocess.run(
        ["modprobe", "-a", "dummy_hcd", "usb_f_hid", "usbhid", "hid-generic", "hid-logitech"], check=True
    )
    subprocess.run(["/run/busybox", "mount", "-t", "configfs", "none", "/sys/kernel/config"], check=True)


class UsbWheel:
    """A USB gadget on the guest's own dummy host controller."""

    def __init__(self, product, release):
        _load_usb_drivers()
        self._usb_id = f"046d:{product:04x}"
        profiles.get_calibration_path(self._usb_id).unlink(missing_ok=True)
        self._root = root = Path(f"/sys/kernel/config/usb_gadget/{product:x}")
        if root.exists():
            return
        (root / "functions/hid.0").mkdir(parents=True)
        (root / "configs/c.1").mkdir()
        settings = {"idVendor": 0x046D, "idProduct": product, "bcdDevice": release}
        for name, value in {**settings, "functions/hid.0/report_length": 16}.items():
            (root / name).write_text(str(value))
        (root / "functions/hid.0/report_desc").write_bytes(DESCRIPTOR)
        (root / "configs/c.1/hid.0").symlink_to(root / "functions/hid.0")

    def __enter__(self):
        self.plug()
        return self

    def __exit__(self, *_):
        self.unplug()

    def plug(self):
        (self._root / "UDC").write_text("dummy_udc.0")
        minor = (self._root / "functions/hid.0/dev").read_text().strip().split(":")[1]
        self._fd = os.open(f"/dev/hidg{minor}", os.O_RDWR | os.O_NONBLOCK)
        (self.node,) = wait_until(self._find_nodes)
        self.commands()

    def unplug(self):
        os.close(self._fd)
        (self._root / "UDC").write_text("\n")
        wait_until(lambda: not self._find_nodes())

    def send(self, x=32768, gas=255, brake=255, clutch=255):
        time.sleep(0.1)  # usbhid ignores reports for 50 ms after the first open
        select.select([], [self._fd], [], TIMEOUT_S)
        os.write(self._fd, struct.pack("<IHBBB", 8, x, gas, brake, clutch))

    def commands(self):
        received = []
        while select.select([self._fd], [], [], 0.4)[0]:
            received.append(os.read(self._fd, 64).hex(" "))
        return received

    def _find_nodes(self):
        return [node for node in list_controllers() if node.usb_id == self._usb_id and node.path.exists()]
