import json
from pathlib import Path

import pytest
from pytest import approx

from tests.racer.devices.playback import Playback

pytestmark = pytest.mark.kernel

FORCES = [["gain", 65535], ["autocentre", round(0.3 * 65535)]]
SPRING_OFF = ["autocentre", 0]


def test_wheel_single_count_ramp_survives_fuzz_255(scenario_results):
    ramp = scenario_results["send_filtered_ramp"]
    assert ramp["x"] == list(range(32769, 33769))
    assert len(ramp["reports"]) == 1000
    assert "fuzz_before=255 fuzz=0 flat_before=4095 flat=0" in ramp["settings"]["wheel_abs_x"]


def test_wheel_timestamps_use_monotonic_clock(scenario_results):
    stamps_us = scenario_results["send_filtered_ramp"][
        "stamps_us"
    ]  # before sending, first, last, after sending
    assert stamps_us == sorted(stamps_us)


def test_wheel_close_restores_filter_and_spring(scenario_results):
    assert scenario_results["send_filtered_ramp"]["filters_after"] == [255, 4095]
    assert scenario_results["send_filtered_ramp"]["forces"] == [*FORCES, SPRING_OFF]


def test_wheel_killed_game_restores_filter_and_spring(scenario_results):
    assert scenario_results["kill_game"] == {
        "during": [0, 0],
        "after": [255, 4095],
        "forces": [*FORCES, SPRING_OFF],
    }


def test_wheel_killed_game_restores_range(scenario_results):
    assert scenario_results["kill_game_with_range_set"] == {"during": 270, "after": 900}


def test_start_gate_first_pedal_press_resends_range_and_spring(scenario_results):
    result = scenario_results["resend_settings"]
    assert result["in_sweep"]["x"] == [32768, 65535, 0, 32768]
    assert result["in_sweep"]["reports"] == result["notices"] == result["commands_in_sweep"] == []
    assert result["reports"] == [approx([0, 1, 0], abs=0.01)]
    assert result["commands"][0].startswith("f8 81 68 01")  # 360 degrees
    assert result["commands"][1].startswith("fe 0d")  # the spring's strength


def test_wheel_settings_record_driver_and_force_feedback(scenario_results):
    settings = scenario_results["resend_settings"]["settings"]
    assert settings["driver"] == "hid_logitech"
    assert settings["force_feedback"] == "gain=65535 autocentre=19660"


def test_udev_rule_lets_unprivileged_user_set_range(scenario_results):
    assert scenario_results["install_udev_rule"]["range_deg"] == 270


def test_wheel_grabbed_by_another_program_is_rejected(scenario_results):
    assert "Another program has an exclusive grab" in scenario_results["send_filtered_ramp"]["second_reader"]


def test_wheel_500_ms_stall_loses_no_event(scenario_results):
    stall = scenario_results["stall_game"]
    print(f"{stall['rate_hz']} reports a second, {stall['during_stall']} of them in the stall's 500 ms")
    assert stall["x"] == list(range(32769, 35769))
    assert (len(stall["reports"]), stall["notices"], stall["overflows"]) == (3000, [], 0)


@pytest.mark.parametrize(
    "scenario", ["stall_game", "overflow_queue", "replug_with_identical_device", "calibrate_wheel"]
)
def test_batch_timestamps_lie_between_watermarks(scenario_results, scenario):
    assert scenario_results[scenario]["out_of_bounds"] == 0


def test_wheel_overflow_emits_gap_and_rereads_axes(scenario_results):
    overflow = scenario_results["overflow_queue"]
    assert overflow["notices"] == ["gap"]
    assert overflow["overflows"] == 1
    assert overflow["reports"][1:] == [approx([103.43, 1, 0], abs=0.01), approx([225, 1, 0], abs=0.01)]


def test_reader_sigterm_restores_filter_and_raises_in_client(scenario_results):
    assert scenario_results["overflow_queue"]["filters_after"] == [255, 4095]
    assert "has ended" in scenario_results["overflow_queue"]["reader_ended"]


def test_wheel_replug_uses_new_node_and_ignores_identical_device(scenario_results):
    replug = scenario_results["replug_with_identical_device"]
    assert replug["notices"] == ["unplugged", "replugged"]
    assert replug["paths"][0] != replug["paths"][1] == replug["settings"]["wheel_path"]
    assert replug["x"] == [32769, 32770]
    assert len(replug["reports"]) == 2
    assert replug["forces"] == FORCES


def test_discovery_rejects_two_wheels(scenario_results):
    assert "several wheels" in scenario_results["replug_with_identical_device"]["ambiguous"]


def test_discovery_root_only_node_reports_fix(scenario_results):
    (problem,) = scenario_results["open_as_ordinary_user"]["problems"]
    assert "racer wheel install-rule" in problem


def test_hid_logitech_range_is_read(scenario_results):
    assert scenario_results["use_logitech_driver"]["driver"] == "logitech"
    combined = scenario_results["use_logitech_driver"]["combined"]
    assert (combined["settings"]["range_deg"], combined["settings"]["range_source"]) == ("540", "driver")
    assert combined["reports"][0][0] == approx(135, abs=0.01)


def test_wheel_before_first_report_yields_no_sample(scenario_results):
    silent = scenario_results["use_logitech_driver"]["before_first_report"]
    assert "start=0" in silent["settings"]["wheel_abs_z"]
    assert silent["reports"] == []


def test_hid_logitech_combined_pedals_are_separated(scenario_results):
    assert [report[1:] for report in scenario_results["use_logitech_driver"]["combined"]["reports"]] == [
        [0, 0],
        [1, 0],
        [0, 1],
    ]


def test_wheel_range_ignored_by_driver_is_rejected(scenario_results):
    assert (
        "rejected a range of 1080 degrees: its driver reports 540"
        in (scenario_results["use_logitech_driver"]["impossible_range"])
    )


def test_wheel_range_is_reapplied_after_replug_and_restored_on_exit(scenario_results):
    driver = scenario_results["use_logitech_driver"]
    assert driver["replugged"]["settings"]["driver_range_deg"] == "before=900 after=360"
    assert driver["replugged"]["reports"] == [approx([90, 0.25, 0], abs=0.01)]
    assert driver["range_after"] == 900
    assert [command[:5] for command in driver["commands_on_exit"]] == ["f5 00", "f8 81"]  # spring off, range


def test_hid_generic_g923_keeps_small_reversals(scenario_results):
    g923 = scenario_results["use_generic_driver"]
    assert "fuzz_before=255" in g923["settings"]["wheel_abs_x"]
    assert g923["x"] == [32768, 33768, 33668]
    assert [report[1:] for report in g923["reports"]] == [[0, 0]] * 3
    assert (g923["settings"]["spring"], g923["settings"]["range_source"]) == ("none", "calibration")


def test_hid_generic_g923_is_rejected_until_range_is_measured(scenario_results):
    assert "Install the driver new-lg4ff" in scenario_results["use_generic_driver"]["unmeasured"]


def test_wheel_list_describes_each_wheel(scenario_results):
    listing = scenario_results["list_devices"]
    assert listing["status"] == 0, listing["err"]
    for expected in ("compatibility mode", "G29 [/on PS4]", "switch on top", "ready", "Logitech G29"):
        assert expected in listing["out"]


def test_wheel_calibrate_supports_unknown_wheel_with_separate_pedals(scenario_results):
    calibration = scenario_results["calibrate_wheel"]
    assert "racer wheel calibrate" in calibration["before"]
    assert calibration["status"] == 0
    assert "360 degrees on WHEEL, accelerator on Y, brake on X" in calibration["out"]
    assert calibration["without_pedals"] == []
    assert calibration["reports"] == [approx([-45, 0.5, 0], abs=0.1)]
    assert calibration["nodes"] == [0, 1]


def test_wheel_check_passes_and_measures_smallest_step(scenario_results):
    assert scenario_results["check_rig"]["status"] == 0, scenario_results["check_rig"]
    metrics = json.loads(scenario_results["check_rig"]["out"])
    assert metrics["smallest_step_counts"] == 4
    assert metrics["smallest_step_deg"] == approx(4 * 900 / 65535)
    assert None not in metrics.values()


def test_wheel_check_capture_replays_to_same_metrics(scenario_results):
    metrics = json.loads(scenario_results["check_rig"]["out"])
    playback = Playback(Path(scenario_results["check_rig"]["saved"]))
    angles_deg = [report.steering_deg for report in playback.poll_all().samples]
    assert [min(angles_deg), max(angles_deg)] == metrics["steering_span_deg"]
    assert playback.device.settings | {"kernel": playback.recording.kernel} == metrics["settings"]
