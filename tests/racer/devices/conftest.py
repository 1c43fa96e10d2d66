import pytest

from racer.devices.sysfs import AXES


@pytest.fixture(autouse=True)
def isolate_config_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))


class FakeSysfs:
    """A fake of the parts of /sys and /dev that describe input devices."""

    def __init__(self, root):
        self.root = root
        self._count = 0

    def plug_usb(self, usb_id, release=0x0100):
        self._count += 1
        usb = self.root / f"sys/bus/usb/devices/1-{self._count}"
        vendor, product = usb_id.split(":")
        _write_attributes(usb, {"idVendor": vendor, "idProduct": product, "bcdDevice": f"{release:04x}"})
        return usb

    def plug(self, usb_id, axes="X Y Z RZ", keys="1 0 0 0 0", release=0x0100, permitted=True, **settings):
        """Add a device and return its event path. Its driver reports 900 degrees, unless `range` is given."""
        settings = {name: value for name, value in ({"range": 900} | settings).items() if value is not None}
        hid = self.plug_usb(usb_id, release) / "hid"
        sysfs, event = hid / f"input/input{self._count}", f"event{self._count}"
        vendor, product = usb_id.split(":")
        mask = sum(1 << AXES.index(axis) for axis in axes.split())
        identity = {"name": f"Device {self._count}", "id/vendor": vendor, "id/product": product}
        _write_attributes(
            sysfs, {**identity, "capabilities/abs": f"{mask:x}", "capabilities/key": keys, "properties": 0}
        )
        _write_attributes(hid, settings)
        (sysfs / "device").symlink_to(hid)
        (self.root / "sys/class/input" / event).mkdir(parents=True)
        (self.root / "sys/class/input" / event / "device").symlink_to(sysfs)
        if permitted:  # root may open anything, so absence stands in for mode 0600
            _write_attributes(self.root / "dev/input", {event: ""})
        return self.root / "dev/input" / event


def _write_attributes(directory, files):
    for name, value in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(f"{value}\n")


@pytest.fixture
def fake_sysfs(tmp_path):
    return FakeSysfs(tmp_path)
