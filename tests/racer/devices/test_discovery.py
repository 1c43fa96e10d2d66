import pytest

from racer.devices import profiles
from racer.devices.discovery import WheelDevice, discover_wheels, select_wheel
from racer.devices.wheel import Wheel
from telemetry.errors import InputError
from tracks.errors import DefinitionError

G29 = "046d:c24f"


def discover_wheel(machine, path=None):
    return select_wheel(discover_wheels(machine.root), path)


def test_discovery_no_wheel_reports_fix(fake_sysfs):
    with pytest.raises(InputError, match=r"No steering wheel was found.*--driver keyboard"):
        discover_wheel(fake_sysfs)


def test_discovery_selects_wheel_among_other_nodes(fake_sysfs):
    fake_sysfs.plug("045e:028e", axes="X Y RX RY")  # a gamepad
    fake_sysfs.plug(G29, axes="")
    fake_sysfs.plug(G29, axes="Y")
    path = fake_sysfs.plug(G29)
    assert discover_wheel(fake_sysfs).wheel.path == path


def test_discovery_ignores_touchpad(fake_sysfs):
    fake_sysfs.plug("06cb:0001", axes="X Y", keys="420 10000 0 0 0 0")
    assert discover_wheels(fake_sysfs.root) == []


def test_discovery_two_wheels_require_path(fake_sysfs):
    first, second = fake_sysfs.plug(G29), fake_sysfs.plug("046d:c262")
    with pytest.raises(InputError, match=f"(?s)several wheels.*{first}.*{second}"):
        discover_wheel(fake_sysfs)
    (link := fake_sysfs.root / "by-id").symlink_to(second)
    assert discover_wheel(fake_sysfs, link).profile.name == "Logitech G920"


def test_discovery_rejects_non_event_path(fake_sysfs):
    fake_sysfs.plug(G29)
    with pytest.raises(InputError, match="js0 is not a wheel's event node"):
        discover_wheel(fake_sysfs, fake_sysfs.root / "dev/input/js0")


@pytest.mark.parametrize(
    ("device", "fix"),
    [
        ({"usb_id": "046d:c260"}, "switch on top of the wheel to PS3"),
        ({"usb_id": "046d:c267"}, "new-lg4ff"),
        ({"usb_id": "046d:c294", "release": 0x1350}, "compatibility mode"),
        ({"usb_id": "046d:c294", "release": 0x8900}, "compatibility mode"),
        ({"usb_id": "046d:c29b", "permitted": False}, "no permission.*install-rule"),
        ({"usb_id": "044f:b66e"}, "racer wheel calibrate"),
        ({"usb_id": "046d:c26e", "range": None}, "how far it turns.*hidpp from Linux 6.3"),
        ({"usb_id": "046d:c266", "range": None}, "how far it turns.*new-lg4ff"),
        ({"usb_id": G29, "axes": "X Y"}, "no Z axis"),
        ({"usb_id": G29, "combine_pedals": 2}, "echo 0 . sudo tee .*combine_pedals"),
    ],
)
def test_discovery_unusable_wheel_reports_fix(fake_sysfs, device, fix):
    fake_sysfs.plug(**device)
    with pytest.raises(InputError, match=fix):
        discover_wheel(fake_sysfs)


@pytest.mark.parametrize(
    ("usb_id", "fix"),
    [("046d:c261", "Xbox mode.*modeswitch"), ("046d:c26d", "Xbox.*install-rule"), (G29, "dmesg")],
)
def test_discovery_wheel_without_event_node_reports_fix(fake_sysfs, usb_id, fix):
    fake_sysfs.plug_usb(usb_id)
    with pytest.raises(InputError, match=fix):
        discover_wheel(fake_sysfs)


def test_discovery_driving_force_is_not_compatibility_mode(fake_sysfs):
    fake_sysfs.plug("046d:c294", axes="X Y RZ", release=0x2100)
    assert discover_wheel(fake_sysfs).profile.name == "Logitech Driving Force"


def test_discovery_calibration_takes_precedence_and_requires_pedals(fake_sysfs):
    profiles.save_calibration(
        profiles.get_builtin_profile(G29).model_copy(update={"pedals_usb_id": "0eb7:183b"})
    )
    fake_sysfs.plug(G29)
    with pytest.raises(InputError, match="pedals 0eb7:183b, and 0 such"):
        discover_wheel(fake_sysfs)
    pedals = fake_sysfs.plug("0eb7:183b", axes="Z RZ", keys="0")
    (wheel_device,) = discover_wheels(fake_sysfs.root)
    assert wheel_device.calibrated
    assert wheel_device.pedals.path == pedals


def test_catalog_adjustable_wheels_name_range_driver():
    assert all(wheel.fixed_range or wheel.range_driver for wheel in profiles.load_catalog().wheel)


@pytest.mark.parametrize(
    ("calibration", "is_trusted"),
    [
        ({"range_measured": True}, True),
        ({}, False),  # entered by the user
        ({"range_measured": True, "driver_range_deg": 270}, False),  # measured under a removed driver
    ],
)
def test_discovery_without_driver_accepts_only_measured_range(fake_sysfs, calibration, is_trusted):
    profiles.save_calibration(profiles.get_builtin_profile("046d:c26e").model_copy(update=calibration))
    fake_sysfs.plug("046d:c26e", range=None)
    (device,) = discover_wheels(fake_sysfs.root)
    assert isinstance(device, WheelDevice) == is_trusted


def test_wheel_without_range_driver_rejects_range_option(fake_sysfs, monkeypatch):
    profiles.save_calibration(
        profiles.get_builtin_profile("046d:c26e").model_copy(update={"range_measured": True})
    )
    fake_sysfs.plug("046d:c26e", range=None)
    monkeypatch.setattr("racer.devices.wheel.discover_wheels", lambda: discover_wheels(fake_sysfs.root))
    with pytest.raises(InputError, match="measured as 900 degrees"), Wheel(range_deg=270):
        pass


def test_discovery_invalid_calibration_reports_file_and_key(fake_sysfs):
    path = profiles.save_calibration(profiles.get_builtin_profile(G29))
    path.write_text(path.read_text().replace('"RZ"', '"Q"'))
    fake_sysfs.plug(G29)
    with pytest.raises(DefinitionError, match=r"046d-c24f\.toml: brake axis: should be one of"):
        discover_wheel(fake_sysfs)


@pytest.mark.parametrize("range_deg", [0, -900, 1e6, float("nan")])
def test_wheel_rejects_invalid_range(range_deg):
    with pytest.raises(InputError, match="from lock to lock"):
        Wheel(range_deg=range_deg)
