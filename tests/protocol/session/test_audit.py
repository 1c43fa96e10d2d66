"""Findings of `audit_study` and `racer check`, including rig changes."""

import re
from datetime import UTC, datetime

import pytest
from typer.testing import CliRunner

from protocol.session.audit import audit_study, find_rig_changes
from protocol.session.breath_samples import SampleCorrection, correct_breath_sample
from protocol.session.dose_sheet import show_dose_sheet
from protocol.session.enrolment import start_visit
from racer.cli.main import app
from telemetry.laps.lap import Device, LapInfo, TrackInfo


def run_check(session):
    result = CliRunner().invoke(app, ["check", str(session.study.path)])
    return result.exit_code, result.stdout


def test_check_passes_for_complete_visit(session):
    session.run_until()
    assert audit_study(session.study) == []
    assert run_check(session)[0] == 0


def test_check_names_next_step_of_incomplete_visit(session):
    session.run_until("sober")
    exit_code, report = run_check(session)
    assert exit_code == 1 and "from 'sober: skyline' on" in report


@pytest.mark.parametrize(
    ("damage_file", "expected_text"),
    [
        (lambda path: path.unlink(), "is gone"),
        (lambda path: path.write_bytes(path.read_bytes()[:300]), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes().replace(b"baseline", b"practice")), "altered"),
        (lambda path: path.with_name("P01-099.xml").write_bytes(path.read_bytes()), "no checksum"),
    ],
)
def test_check_fails_for_damaged_lap(session, damage_file, expected_text):
    session.run_until()
    damage_file(session.study.get_lap_path("P01", 3))
    exit_code, report = run_check(session)
    assert exit_code == 1 and expected_text in report and "P01-0" in report


def test_check_fails_for_lap_with_no_nearby_reading(session):
    session.run_until()
    for sample_id in (5, 6, 7, 8):
        correct_breath_sample(
            session.repository, "P01", sample_id, SampleCorrection(is_void=True), "wrong person"
        )
    exit_code, report = run_check(session)
    assert exit_code == 1 and "P01-007 is unlabelled" in report and "was struck out" in report


def test_check_lists_deviations_and_passes(session):
    session.run_until("sober")
    session.repository.skip_task("P01", "sober: skyline", "fire drill")
    session.repository.add_log_entry("P01", "adverse event", text="headache")
    correct_breath_sample(session.repository, "P01", 1, SampleCorrection("0.00"), "misread")
    session.run_until("block 1")
    session.advance_clock(15)
    session.run_until()
    exit_code, report = run_check(session)
    assert exit_code == 0
    assert all(
        expected_text in report for expected_text in ("fire drill", "headache", "misread", "16 min late")
    )


@pytest.fixture
def held_session(start_session):
    """A crossover session at the start of its hold."""
    session = start_session(name="crossover")
    session.run_until()
    session.advance_clock(60)
    start_visit(session.repository, "P01", 2)
    session.run_until("release")
    return session


@pytest.mark.parametrize(("minutes", "is_listed"), [(39, False), (41, True), (200, True)])
@pytest.mark.parametrize("ending", ["release", "leave", "still waiting"])
def test_long_interval_without_a_test_in_the_hold_is_a_deviation(
    held_session, monkeypatch, minutes, is_listed, ending
):
    held_session.now_s = held_session.visit.tests[-1].time_s + 60 * minutes - 30
    monkeypatch.setattr(
        held_session.study, "get_time", lambda: datetime.fromtimestamp(held_session.now_s, UTC)
    )
    if ending == "release":
        held_session.run_until()
    elif ending == "leave":
        held_session.repository.record_early_departure("P01", "collected")
    assert (
        sum("no breath test for" in finding.text for finding in audit_study(held_session.study)) == is_listed
    )


def test_check_lists_dose_sheet_command_but_not_dispenser_screen(start_session):
    session = start_session(name="crossover")
    session.run_until()
    start_visit(session.repository, "P01", 2)
    session.run_until("drink")
    assert "dose-sheet" not in run_check(session)[1]
    show_dose_sheet(session.repository, "P01", is_command=True)
    assert re.search(
        "deviation +P01 +test 1: racer dose-sheet showed their treatment at 2027-03-04", run_check(session)[1]
    )


RIG = {"range_deg": "900", "screen_camera": "chase", "screen_px": "1920x1080", "wheel_path": "event3"}


def make_lap_info(subject, number, driver="person", name="Logitech G29", settings=RIG, **changes):
    return LapInfo(
        subject, number, "test", driver, Device("wheel", name, settings | changes), TrackInfo("probe")
    )


def test_rig_changes_lists_each_change_once_at_first_affected_lap():
    changed = {"range_deg": "270", "screen_camera": "bonnet"}
    laps = [
        make_lap_info("P1", 1),
        make_lap_info("P2", 1, **changed),
        make_lap_info("P1", 2, **changed),
        make_lap_info("P1", 3, name="MOMO"),
    ]
    (first, second) = find_rig_changes(laps)
    assert first == (
        "P2",
        "the rig changed before lap P2-001: wheel range in degrees from 900 to 270; "
        "camera from chase to bonnet",
    )
    assert second[0] == "P1" and "controls from Logitech G29 to MOMO" in second[1]


def test_rig_changes_ignores_replug_simulated_lap_and_missing_settings():
    laps = [
        make_lap_info("P1", 1, settings={}),
        make_lap_info("P1", 2),
        make_lap_info("P1", 3, wheel_path="event9"),
        make_lap_info("S1", 1, "simulated", "Simulated driver", screen_px="640x360"),
        make_lap_info("P1", 4, settings={}),
        make_lap_info("P1", 5),
    ]
    assert list(find_rig_changes(laps)) == []


def test_rig_changes_detects_change_across_lap_without_settings():
    laps = [
        make_lap_info("P1", 1),
        make_lap_info("P1", 2, settings={}),
        make_lap_info("P1", 3, screen_px="1280x720"),
    ]
    ((_, description),) = find_rig_changes(laps)
    assert description.endswith("P1-003: screen size from 1920x1080 to 1280x720")
