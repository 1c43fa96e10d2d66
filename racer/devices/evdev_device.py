"""An open evdev device, with the kernel's filters disabled. Its settings are restored on close."""

import errno
import fcntl
import os
import struct
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress

from evdev import InputDevice, ecodes

from racer.devices.reader_messages import AxisInfo, DeviceConfig, DeviceRequest
from racer.devices.sysfs import AXES
from racer.interfaces.controls import EvdevEvent

EVIOCSCLOCKID = 0x400445A0  # python-evdev has no wrapper
FULL_FORCE = 0xFFFF
FORCE_NAMES = {ecodes.FF_GAIN: "gain", ecodes.FF_AUTOCENTER: "autocentre"}
RANGE_TIMEOUT_S = 1.0


class EvdevDevice:
    """Once the device is unplugged, every method except `close` raises OSError."""

    def __init__(self, index: int, request: DeviceRequest) -> None:
        self.index = index
        self._node, self._request = request.node, request
        with ExitStack() as cleanup:
            self._cleanup = cleanup
            self._device: InputDevice[str] = InputDevice(str(self._node.path))
            self._register_cleanup(self._device.close)
            fcntl.ioctl(self.fileno(), EVIOCSCLOCKID, struct.pack("i", time.CLOCK_MONOTONIC))
            # Take the grab first: another program's grab would block our events with no error.
            self._device.grab()
            axes_before, range_before_deg = self.read_axes(), self._node.read_setting("range")
            self._disable_filters(axes_before)
            self._range_deg = request.range_deg or range_before_deg
            if range_before_deg is not None:
                self._register_cleanup(self._restore_range, range_before_deg)
            self._forces = self._select_forces()
            if self._forces.get(ecodes.FF_AUTOCENTER):
                # The strength cannot be read. Logitech's drivers start with the spring off.
                self._register_cleanup(self._device.write, ecodes.EV_FF, ecodes.FF_AUTOCENTER, 0)
            self._send_settings()
            self.setup = DeviceConfig(
                node=self._node,
                axes_before=axes_before,
                axes=self.read_axes(),
                range_before_deg=range_before_deg,
                range_deg=self._node.read_setting("range"),
                spring=request.spring if ecodes.FF_AUTOCENTER in self._forces else None,
                combined_pedals=self._node.read_setting("combine_pedals") == 1,
                driver=self._node.driver,
                force_feedback=self._describe_forces(),
                range_is_writable=os.access(
                    self._node.get_setting_path("range"), os.W_OK, effective_ids=True
                ),
            )
            self._cleanup = cleanup.pop_all()

    def fileno(self) -> int:
        return self._device.fd

    def read_axes(self) -> dict[str, AxisInfo]:
        return {
            name: AxisInfo(*self._device.absinfo(code)[:5])
            for code, name in enumerate(AXES)
            if name in self._node.axes
        }

    def read_events(self) -> list[EvdevEvent]:
        """Return some of the queued events. The list is empty only if the queue is empty."""
        try:
            return [
                EvdevEvent(
                    event.sec * 1_000_000 + event.usec, self.index, event.type, event.code, event.value
                )
                for event in self._device.read()
            ]
        except BlockingIOError:
            return []

    def refresh_settings(self) -> DeviceConfig:
        self._send_settings()
        self.setup = self.setup._replace(range_deg=self._node.read_setting("range") or self.setup.range_deg)
        return self.setup

    def close(self) -> None:
        self._cleanup.close()

    def _register_cleanup(self, action: Callable[..., object], *args: object, **options: object) -> None:
        def run_action() -> None:
            with suppress(OSError):  # an unplugged device has no settings to restore
                action(*args, **options)

        self._cleanup.callback(run_action)

    def _disable_filters(self, axes: dict[str, AxisInfo]) -> None:
        for name, axis in axes.items():
            if axis.fuzz or axis.flat:
                self._register_cleanup(
                    self._device.set_absinfo, AXES.index(name), fuzz=axis.fuzz, flat=axis.flat
                )
                self._device.set_absinfo(AXES.index(name), fuzz=0, flat=0)

    def _send_settings(self) -> None:
        """Send the range and forces, even if the driver has them: the wheel may have missed them."""
        if self._range_deg is not None:
            self._set_range(self._range_deg)
        for code, value in self._forces.items():
            self._device.write(ecodes.EV_FF, code, value)

    def _set_range(self, requested_deg: int) -> None:
        """Request `requested_deg`. Drivers ignore an unsupported range, so callers must read it back."""
        previous_deg = self._node.read_setting("range")
        try:
            self._node.get_setting_path("range").write_text(str(requested_deg))
        except OSError as error:
            if error.errno in (errno.EACCES, errno.EROFS, errno.EINVAL):
                return
            raise
        deadline_s = time.monotonic() + RANGE_TIMEOUT_S
        while (
            requested_deg != previous_deg == self._node.read_setting("range")
            and time.monotonic() < deadline_s
        ):
            time.sleep(0.02)  # hid-logitech-hidpp applies it later, from a work queue

    def _restore_range(self, original_deg: int) -> None:
        if self._node.read_setting("range") != original_deg:
            self._node.get_setting_path("range").write_text(str(original_deg))

    def _select_forces(self) -> dict[int, int]:
        """Return the supported force settings, including the gain: a stale gain would scale the spring."""
        if self._request.spring is None:
            return {}
        requested_forces = {
            ecodes.FF_GAIN: FULL_FORCE,
            ecodes.FF_AUTOCENTER: round(self._request.spring * FULL_FORCE),
        }
        supported_codes = self._device.capabilities().get(ecodes.EV_FF, [])
        return {code: value for code, value in requested_forces.items() if code in supported_codes}

    def _describe_forces(self) -> str:
        descriptions = [f"{FORCE_NAMES[code]}={value}" for code, value in self._forces.items()]
        if (
            gain := self._node.read_setting("gain")
        ) is not None:  # new-lg4ff and hid-tmff2 apply their own gain
            descriptions.append(f"driver_gain={gain}")
        return " ".join(descriptions) or "none"
