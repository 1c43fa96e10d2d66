import pytest

from racer.devices import profiles
from racer.devices.calibration import DeviceAxis, calibrate_wheel
from racer.devices.sysfs import list_controllers
from telemetry.errors import InputError

REST_POSITIONS = {"X": 0.5, "Y": 1.0, "Z": 1.0, "RZ": 1.0}
STEP_POSITIONS = {
    "left": {"X": 0.0},
    "right": {"X": 1.0},
    "gas": {"RZ": 0.0, "Y": 0.9},
    "brake": {"Y": 0.25},
    "rest": {},
}


class ScriptedUser:
    def __init__(self, machine, degrees, steps):
        (self._node,) = list_controllers(machine.root)
        self._degrees = degrees
        self._step_positions = iter((STEP_POSITIONS | steps).values())

    def prompt_position(self, instruction):
        self._positions = REST_POSITIONS | next(self._step_positions)

    def prompt_range_deg(self, suggestion):
        return suggestion if self._degrees == "suggested" else self._degrees

    def read_positions(self):
        return {DeviceAxis(self._node, axis): position for axis, position in self._positions.items()}


def run_calibration(machine, degrees=900, **steps):
    scripted_user = ScriptedUser(machine, degrees, steps)
    return calibrate_wheel(scripted_user, scripted_user.read_positions)


def test_calibrate_unknown_wheel_saves_profile(fake_sysfs):
    fake_sysfs.plug("044f:b696", range=900)
    profile = run_calibration(fake_sysfs, "suggested")
    profiles.save_calibration(profile)
    assert profiles.load_calibration("044f:b696") == profile
    assert (profile.range_deg, profile.throttle.axis, profile.brake.axis) == (900, "RZ", "Y")
    assert (profile.brake.get_depth(1.0), profile.brake.get_depth(0.25)) == (0, 1)


def test_calibrate_quarter_turn_measures_range(fake_sysfs):
    fake_sysfs.plug("046d:ca03", range=270)
    profile = run_calibration(fake_sysfs, None, quarter={"X": 0.6})
    assert (profile.range_deg, profile.driver_range_deg, profile.fixed_range) == (900, 270, True)


@pytest.mark.parametrize("driver_deg", [None, 900])
def test_calibrate_adjustable_wheel_measures_unconfirmed_range(fake_sysfs, driver_deg):
    fake_sysfs.plug("046d:c26e", range=driver_deg)
    profile = run_calibration(fake_sysfs, 270, quarter={"X": 0.6})
    assert (profile.range_deg, profile.range_measured) == (900, True)


def test_calibrate_fixed_wheel_rejects_invalid_range(fake_sysfs):
    fake_sysfs.plug("046d:ca03", range=None)
    with pytest.raises(InputError, match="not 9"):
        run_calibration(fake_sysfs, 9)


def test_calibrate_combined_pedals_share_one_axis(fake_sysfs):
    fake_sysfs.plug("044f:b653")
    half = {"Y": 0.5}
    profile = run_calibration(fake_sysfs, gas={"Y": 0.0}, brake={"Y": 1.0}, rest=half)
    assert [(profile.throttle.get_depth(y), profile.brake.get_depth(y)) for y in (0, 0.5, 1)] == [
        (1, 0),
        (0, 0),
        (0, 1),
    ]


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"right": {"X": 0.0}}, "No axis moved with the wheel"),
        ({"gas": {"X": 1.0}}, "No axis moved with the accelerator"),
        ({"brake": {"RZ": 0.0}}, "same pedal"),
        ({"rest": {"X": 1.0}}, "not centred"),
        ({"degrees": None, "quarter": {"X": 0.4}}, "not a quarter turn"),
    ],
)
def test_calibrate_operator_error_is_reported(fake_sysfs, overrides, message):
    fake_sysfs.plug("044f:b696")
    with pytest.raises(InputError, match=message):
        run_calibration(fake_sysfs, **overrides)


def test_calibrate_rejects_driver_combined_pedals(fake_sysfs):
    fake_sysfs.plug("046d:c24f", combine_pedals=1)
    with pytest.raises(InputError, match="combine_pedals"):
        run_calibration(fake_sysfs)
