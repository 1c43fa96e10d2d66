import re
from dataclasses import replace
from pathlib import Path

import pytest
from pytest import approx

from racer.devices import profiles
from racer.devices.axis_mapping import get_steering_range
from racer.devices.decoder import InputDecoder
from racer.devices.discovery import WheelDevice
from racer.devices.reader_messages import (
    AxesResynchronised,
    AxisInfo,
    DeviceAttached,
    DeviceConfig,
    DeviceDetached,
)
from racer.devices.sysfs import AXES, EventNode
from racer.interfaces.controls import EvdevEvent

EVTEST_DIRECTORY = Path(__file__).parents[4] / "shared/data/evtest"
G29 = "046d:c24f"


def make_config(usb_id=G29, range_deg=None, combined=False, **maxima):
    """Return the configuration of a device that has never reported, so that every axis reads 0."""
    maxima = maxima or {"X": 65535, "Y": 255, "Z": 255, "RZ": 255}
    axes = {name: AxisInfo(0, 0, maximum, 0, 0) for name, maximum in maxima.items()}
    node = EventNode(Path("event0"), Path("input0"), usb_id, "Wheel", frozenset(axes), None, True)
    return DeviceConfig(node, axes, axes, range_deg, range_deg, None, combined)


def make_wheel_device(usb_id=G29):
    return WheelDevice(make_config(usb_id).node, profiles.get_builtin_profile(usb_id))


def make_decoder(*setups):
    setups = setups or [make_config()]
    return InputDecoder(make_wheel_device(setups[0].node.usb_id), setups)


def make_report_events(time_us=1, node=0, **values):
    changes = [EvdevEvent(time_us, node, 3, AXES.index(axis), value) for axis, value in values.items()]
    return [*changes, EvdevEvent(time_us, node, 0, 0, 0)]


def make_live_decoder(**options):
    wheel = make_decoder(make_config(**options))
    wheel.decode(make_report_events(X=32768, Y=255, Z=255, RZ=255), 0)
    return wheel


def decode_controls(wheel, **values):
    (report,) = wheel.decode(make_report_events(**values), 0).samples
    return report[1:]


@pytest.mark.parametrize(
    ("product", "x_max", "range_deg", "gas", "brake", "clutch"),
    [
        ("ca04", 1023, 180, "Y", "Z", None),
        ("c295", 1023, 270, "Y", "Z", None),
        ("ca03", 1023, 270, "Y", "Z", None),
        ("c294", 1023, 270, "Y", "RZ", None),
        ("c298", 16383, 900, "Y", "RZ", None),
        ("c29a", 16383, 900, "Y", "Z", None),
        ("c299", 16383, 900, "Z", "RZ", "Y"),
        ("c29b", 16383, 900, "Z", "RZ", "Y"),
        ("c24f", 65535, 900, "Z", "RZ", "Y"),
        ("c262", 65535, 900, "Y", "Z", "RZ"),
        ("c266", 65535, 900, "Z", "RZ", "Y"),
        ("c26e", 65535, 900, "Y", "Z", "RZ"),
        ("c268", 65535, 1080, "RX", "RY", "RZ"),
        ("c272", 65535, 1080, "RX", "RY", "RZ"),
    ],
)
def test_decode_logitech_profiles_map_pedals_and_range(product, x_max, range_deg, gas, brake, clutch):
    up, down = (0, 65535) if gas == "RX" else (255, 0)
    pedals = [axis for axis in (gas, brake, clutch) if axis]
    wheel = make_decoder(make_config(f"046d:{product}", X=x_max, **dict.fromkeys(pedals, max(up, down))))
    assert decode_controls(wheel, X=x_max, **dict.fromkeys(pedals, up)) == (range_deg / 2, 0, 0)
    assert decode_controls(wheel, X=0, **{gas: down}) == (-range_deg / 2, 1, 0)
    assert decode_controls(wheel, **{gas: up, brake: down})[1:] == (0, 1)
    if clutch:
        assert decode_controls(wheel, **{brake: up, clutch: down}) == (-range_deg / 2, 0, 0)


def test_decode_steering_has_no_dead_zone():
    assert decode_controls(make_live_decoder(), X=34768)[0] == approx(27.47, abs=0.01)


def test_decode_pedal_dead_zone_covers_only_rest():
    assert decode_controls(make_live_decoder(), Z=192, RZ=254)[1:] == (approx(0.25, abs=0.005), 0)


def test_decode_initial_zeros_and_force_echo_yield_no_sample():
    echo = [EvdevEvent(1, 0, 0x15, 0x61, 19660), EvdevEvent(1, 0, 0, 0, 0)]
    batch = make_decoder().decode(echo, 2)
    assert (batch.samples, batch.raw_events) == ([], echo)


def test_decode_unreported_axis_is_not_read_as_zero():
    wheel = make_decoder()
    assert wheel.decode(make_report_events(Y=255), 0).samples == []
    assert decode_controls(wheel, X=32768) == approx((0, 0, 0), abs=0.01)


def test_decode_initial_values_apply_after_first_report():
    used_config = make_config()
    used_config.axes.update(X=AxisInfo(49151, 0, 65535, 0, 0), Z=AxisInfo(51, 0, 255, 0, 0))
    wheel = make_decoder(used_config)
    assert wheel.decode([], 0).samples == []
    assert decode_controls(wheel, Y=250) == approx((225, 0.8, 0), abs=0.01)


def test_decode_idle_wheel_advances_time_without_events():
    batch = make_live_decoder().decode([], 5_000_000)
    assert (batch.until_us, batch.samples, batch.events) == (5_000_000, [], [])


def test_decode_click_between_polls_is_kept():
    click = [
        EvdevEvent(1, 0, 1, 288, 1),
        EvdevEvent(1, 0, 0, 0, 0),
        EvdevEvent(2, 0, 1, 288, 0),
        EvdevEvent(2, 0, 0, 0, 0),
    ]
    assert make_live_decoder().decode(click, 3).raw_events == click


def decode_presses(*changes):
    """Decode `changes`, each (milliseconds, code, value), to presses of (milliseconds, is_down)."""
    events = [
        EvdevEvent(ms * 1000, 0, *event)
        for ms, code, value in changes
        for event in ((1, code, value), (0, 0, 0))
    ]
    return [
        (press.time_us // 1000, press.is_down)
        for press in make_live_decoder().decode(events, 10**7).button_events
    ]


def test_decode_any_button_yields_timestamped_presses():
    clicks = [(5, 288, 1), (30, 288, 2), (60, 288, 0), (70, 704, 1), (90, 704, 0)]
    assert decode_presses(*clicks) == [(5, True), (60, False), (70, True), (90, False)]


def test_decode_simultaneous_paddles_yield_one_press():
    assert decode_presses((5, 292, 1), (20, 293, 1), (200, 293, 0), (210, 292, 0)) == [
        (5, True),
        (210, False),
    ]


def test_decode_held_button_masks_no_press():
    assert decode_presses((5, 300, 1), (900, 288, 1), (990, 288, 0))[1:] == [
        (900, False),
        (900, True),
        (990, False),
    ]


def test_decode_unplug_releases_button():
    batch = make_live_decoder().decode(
        [EvdevEvent(1, 0, 1, 288, 1), EvdevEvent(1, 0, 0, 0, 0), DeviceDetached(2, 0)], 3
    )
    assert batch.button_events == [(1, True), (2, False)]


def test_decode_split_frame_yields_one_sample():
    wheel, events = make_live_decoder(), make_report_events(X=49151, Z=0)
    assert wheel.decode(events[:1], 0).samples == []
    assert wheel.decode(events[1:], 0).samples == [approx((1, 225, 1, 0), abs=0.01)]


def test_decode_late_event_is_clamped_to_watermark():
    wheel = make_live_decoder()
    wheel.decode([], 100)
    assert wheel.decode(make_report_events(90, X=1), 200).samples[0].time_us == 100


def test_decode_out_of_range_values_clamp_with_one_event_per_excursion():
    frames = [
        *make_report_events(X=70000, Z=-5),
        *make_report_events(X=65535),
        *make_report_events(X=60000),
        *make_report_events(X=0),
    ]
    batch = make_live_decoder().decode(frames, 2)
    assert batch.samples[0][1:] == (450, 1, 0)
    assert batch.raw_events[0].value == 70000
    assert [notice[1:] for notice in batch.events] == [
        ("clipped", "at +450 degrees"),
        ("clipped", "at -450 degrees"),
    ]


def test_decode_overflow_suppresses_samples_until_resync():
    resync = AxesResynchronised(200_001, 0, {"X": 49151, "Y": 255, "Z": 0, "RZ": 255})
    batch = make_live_decoder().decode(
        [EvdevEvent(9, 0, 0, 3, 0), *make_report_events(9, X=100), *make_report_events(10, X=200), resync],
        300_000,
    )
    assert batch.samples == [approx((200_001, 225, 1, 0), abs=0.01)]
    assert batch.events == [(200_001, "gap", "node 0: 200 ms without reports, then X=49151 Y=255 Z=0 RZ=255")]


def test_decode_replug_resets_axes_and_updates_range():
    wheel = make_live_decoder(range_deg=270)
    assert decode_controls(wheel, X=49151, Z=0)[0] == approx(67.5, abs=0.01)
    batch = wheel.decode([DeviceDetached(2, 0), DeviceAttached(3, 0, make_config(range_deg=900))], 0)
    assert ([notice.kind for notice in batch.events], batch.samples) == (["unplugged", "replugged"], [])
    assert decode_controls(wheel, X=49151) == approx((225, 0, 0), abs=0.01)


def test_decode_separate_pedals_must_report_first():
    wheel = make_decoder(make_config(X=65535), make_config("0eb7:183b", Z=255, RZ=255))
    assert wheel.decode(make_report_events(X=49151), 0).samples == []
    assert decode_controls(wheel, node=1, Z=255, RZ=0) == approx((225, 0, 1), abs=0.01)
    assert wheel.decode([DeviceDetached(2, 1), *make_report_events(3, X=40000)], 0).samples == []


@pytest.mark.parametrize(
    ("device", "axis"), [(make_config(combined=True), "Z"), (make_config("046d:ca03", X=1023, Y=255), "Y")]
)
def test_decode_combined_pedals_split_one_axis(device, axis):
    wheel = make_decoder(device)
    depths = [decode_controls(wheel, X=500, **{axis: value})[1:] for value in (127, 124, 0, 255)]
    assert depths == [(0, 0), (0, 0), (1, 0), (0, 1)]


def test_range_option_overrides_driver_for_fixed_wheel():
    assert get_steering_range(make_wheel_device("046d:ca03"), 270) == (270, "driver")
    assert get_steering_range(make_wheel_device("046d:ca03"), 270, 900) == (900, "option")


def test_calibrated_range_scales_with_driver_range():
    measured = make_wheel_device().profile.model_copy(update={"range_deg": 880, "driver_range_deg": 900})
    assert get_steering_range(replace(make_wheel_device(), profile=measured, calibrated=True), 450) == (
        440,
        "calibration",
    )


@pytest.mark.skipif(not EVTEST_DIRECTORY.exists(), reason="the recordings of real wheels are not here")
@pytest.mark.parametrize(
    ("name", "first", "last"),
    [("logitech_g29", (-344.76, 0, 0), (-344.75, 0, 0)), ("logitech_momo", (95.41, 0, 0), (-5.15, 0, 0))],
)
def test_decode_real_evtest_logs_yield_expected_samples(name, first, last):
    head, body = (EVTEST_DIRECTORY / f"{name}.evtest").read_text().split("Testing")
    limits = re.findall(r"\(ABS_(R?[XYZ])\)\s+Value\s+(\d+)\s+Min\s+(\d+)\s+Max\s+(\d+)", head)
    axes = {axis: AxisInfo(*map(int, numbers), 0, 0) for axis, *numbers in limits}
    device = make_config(f"046d:{re.search('product 0x(....)', head)[1]}")._replace(axes=axes)
    lines = re.findall(r"time (\d+)\.(\d+), (?:type (\d+) .*code (\d+) .*value (\d+))?", body)
    events = [EvdevEvent(int(s + us), 0, *(int(field or 0) for field in fields)) for s, us, *fields in lines]
    reports = make_decoder(device).decode(events, 0).samples
    assert len(reports) == body.count("SYN_REPORT")
    assert [reports[0][1:], reports[-1][1:]] == [approx(first, abs=0.01), approx(last, abs=0.01)]
