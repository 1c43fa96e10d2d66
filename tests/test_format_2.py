"""A study and a model of format 2. Never regenerate them: later releases must give the same results.

Three simulated subjects completed a crossover in the car, and a fourth drove the two other tasks.
"""

import json
import sqlite3
from contextlib import closing
from io import StringIO

import pytest

from telemetry.laps.lapfile import read_lap
from telemetry.study import StudyStore


@pytest.fixture
def fixture_directory(extract_archive):
    return extract_archive("format-2")


def test_format_2_study_keeps_visits_treatments_answers_and_measures(
    run_cli, fixture_directory, assert_csv_matches
):
    assert "subjects 4, laps 8, damaged 0, missing 0" in run_cli("check", fixture_directory / "study")
    run_cli("export", fixture_directory / "study", "--format", "csv", "--out", fixture_directory / "now")
    for name in ("laps.csv", "readings.csv", "drinks.csv", "answers.csv", "participants.csv"):
        assert_csv_matches(fixture_directory / "now" / name, fixture_directory / "expected" / name)


def test_format_2_protocol_gives_same_primary_effect(run_cli, fixture_directory):
    primary = json.loads(run_cli("effects", fixture_directory / "study", "--json"))["contrasts"][0]
    assert (primary["treatment"], primary["reference"], primary["exploratory"]) == (
        "0.6 g/l",
        "placebo",
        False,
    )
    assert primary["difference"] == pytest.approx(0.305, abs=0.001)


@pytest.mark.parametrize("lap", ["sim02/sim02-002", "sim03/sim03-001"])
def test_format_2_model_gives_same_estimates(run_cli, fixture_directory, assert_csv_matches, lap):
    path = fixture_directory / f"study/laps/{lap}.xml"
    output = run_cli("estimate", fixture_directory / "robust.net", path)
    assert_csv_matches(StringIO(output), fixture_directory / f"expected/{path.stem}.csv")


@pytest.mark.parametrize("lap", ["sim01/sim01-002.xml", "tasks/tasks-001.xml", "tasks/tasks-002.xml"])
def test_format_2_car_lap_passes_replay_verification(run_cli, fixture_directory, lap):
    assert "ticks match" in run_cli("replay", fixture_directory / "study/laps" / lap, "--verify")


def test_format_2_detection_lap_keeps_stimulus_and_response_events(fixture_directory):
    events = read_lap(fixture_directory / "study/laps/tasks/tasks-001.xml").events
    assert [event.kind for event in events] == ["timed", "ready", "go", *["stimulus", "response"] * 6]
    assert events[3] == (3.0281, "stimulus", 14028137, "1")


def test_format_2_finished_blinded_study_opens_without_unblinding(run_cli, fixture_directory):
    with closing(sqlite3.connect(fixture_directory / "study/study.sqlite")) as db, db:
        db.execute("DELETE FROM settings WHERE name = 'simulated'")
    with StudyStore(fixture_directory / "study") as study:
        assert study.is_blinded  # its protocol does not say whether it is
    assert json.loads(run_cli("effects", fixture_directory / "study", "--json"))["contrasts"]


def test_format_2_study_is_migrated_after_a_backup(fixture_directory):
    StudyStore(fixture_directory / "study").db.close()
    with closing(sqlite3.connect(fixture_directory / "study/study-format-2.sqlite")) as backup:
        tables = [name for (name,) in backup.execute("SELECT name FROM sqlite_schema WHERE type = 'table'")]
        with StudyStore(fixture_directory / "study") as study:
            assert study.db.fetch_value("PRAGMA user_version") == 3 and "lap_conditions" not in tables
            for query in (f"SELECT * FROM {table}" for table in tables):
                assert study.db.execute(query) == backup.execute(query).fetchall()
