"""Synthetic files in the formats of labs' logs, each of which was once rejected or measured wrongly."""

import csv
import math
import re
from io import StringIO
from pathlib import Path

import pandas as pd
import pytest
from pytest import approx
from typer.testing import CliRunner

from racer.api.log_features import measure_logs
from racer.api.study import open_study
from racer.cli.main import app
from telemetry.errors import InputError

LOG_ARGUMENTS = ("runs.csv", "--columns", "columns.toml")
MISSING = math.nan
STEERING_MEASURES = {"end_s": 20, "steering_sd_deg": 5.67, "reversal_rate_per_min": 24}
BURST_MEASURES = {
    "steering_hold_share": 0.265,
    "adjustment_peak_deg_per_s": 14.3,
    "steering_jerk_deg_per_s3": 56.9,
}
EXPECTED = {  # an entry for each lap
    "automation_flag": [{"sdlp_m": 0.142, "reversal_rate_per_min": 24}],
    "bursts_give_zero": [dict.fromkeys(["reversal_rate_per_min", *list(BURST_MEASURES)[1:]], MISSING)],
    "clock_colon_fraction": [STEERING_MEASURES],
    "hash_separated": [STEERING_MEASURES],
    "joined_clips": [{"end_s": 10, "sdlp_m": 0.142, "speed_rate_sd_mps2": 0.144}] * 3,
    "lane_change": [{"sdlp_m": 0.138, "lane_offset_rate_sd_mps": 0.31, "lane_departures": 0}],
    "no_steering": [{"sdlp_m": 0.142, "steering_sd_deg": MISSING, "actions": MISSING}],
    "opends_colons": [STEERING_MEASURES | {"speed_mean_mps": 25}],
    "other_vehicles": [STEERING_MEASURES | {"sdlp_m": 0.142}],
    "rows_in_bursts": [BURST_MEASURES, BURST_MEASURES],
    "space_separated": [STEERING_MEASURES | {"sdlp_m": 0.142}],
    "steering_always_zero": [
        {"sdlp_m": 0.142, "reversal_rate_per_min": MISSING, "steering_hold_share": MISSING}
    ],
    "stisim_blocks": [STEERING_MEASURES | {"sdlp_m": 0.142}],
    "units_row": [STEERING_MEASURES | {"speed_mean_mps": 25}],
}
EXPECTED_WARNINGS = {
    "lane_change": "row 302: a lane change",
    "steering_always_zero": "the steering never changes",
    "stisim_blocks": "row 211: outside the block",
}


def make_csv_encoder(separator, decimal_mark="."):
    def encode(text):
        rows, buffer = csv.reader(StringIO(text)), StringIO()
        converted_rows = ([re.sub(r"(?<=\d)\.(?=\d)", decimal_mark, cell) for cell in row] for row in rows)
        csv.writer(buffer, delimiter=separator).writerows(converted_rows)
        return buffer.getvalue().encode()

    return encode


ENCODINGS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-8 with a mark": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "cp1252": lambda text: f"Conduite é\n{text}".encode("cp1252"),
}
SEPARATORS = {
    "tabs": make_csv_encoder("\t"),
    "spaces": make_csv_encoder(" "),
    "semicolons and decimal commas": make_csv_encoder(";", ","),
    "quoted decimal commas": make_csv_encoder(",", ","),
}


@pytest.fixture
def enter_case(extract_archive, monkeypatch):
    return lambda name: monkeypatch.chdir(extract_archive("import-cases", f"import-cases/{name}/"))


def remove_setting(name, added=""):
    settings = Path("columns.toml")
    settings.write_text(added + re.sub(rf"(?m)^({name}) =.*\n", "", settings.read_text()))


@pytest.mark.parametrize("case", EXPECTED)
def test_log_gives_expected_measures_with_or_without_study(run_cli, enter_case, case):
    enter_case(case)
    warnings = CliRunner().invoke(app, ["import", "csv", *LOG_ARGUMENTS, "--into", "S"]).stderr.splitlines()
    assert [EXPECTED_WARNINGS[case] in line for line in warnings] == (
        [True] if case in EXPECTED_WARNINGS else []
    )
    output = run_cli("features", "S")
    assert run_cli("features", *LOG_ARGUMENTS) == output
    for lap, expected in zip(pd.read_csv(StringIO(output)).to_dict("records"), EXPECTED[case], strict=True):
        assert {name: lap[name] for name in expected} == approx(expected, rel=0.02, nan_ok=True)


@pytest.mark.parametrize("case", EXPECTED)
def test_log_measures_are_independent_of_encoding_and_separator(run_cli, enter_case, case):
    enter_case(case)
    log = Path(pd.read_csv("runs.csv")["file"][0])
    text, expected_output = log.read_text(), run_cli("features", *LOG_ARGUMENTS, "--features", "standard")
    is_csv = log.suffix == ".csv" and case != "no_steering"
    for name, encode in (ENCODINGS | SEPARATORS if is_csv else ENCODINGS).items():
        log.write_bytes(encode(text))
        assert run_cli("features", *LOG_ARGUMENTS, "--features", "standard") == expected_output, name


def test_import_csv_requires_unit_for_bac_in_percent(run_cli, run_cli_expecting_error, enter_case):
    enter_case("bac_in_percent")
    assert "looks like percent" in run_cli_expecting_error("import", "csv", *LOG_ARGUMENTS, "--into", "S")
    Path("runs.csv").write_text(Path("runs.csv").read_text().replace("BAC", "BAC (%)"))
    run_cli("import", "csv", *LOG_ARGUMENTS, "--into", "S")
    run_cli("export", "S", "--format", "csv", "--out", "out")
    assert pd.read_csv("out/laps.csv")["bac"].tolist() == [0, 0.21, 0.44, 0.81]


@pytest.mark.parametrize(("removed_pattern", "added"), [("where", ""), ("where|time", "rate_hz = 10\n")])
def test_log_with_several_vehicles_is_rejected_with_or_without_time_column(
    run_cli_expecting_error, enter_case, removed_pattern, added
):
    enter_case("other_vehicles")
    remove_setting(removed_pattern, added)
    message = run_cli_expecting_error("features", *LOG_ARGUMENTS)
    assert "2 vehicles" in message
    assert "rate_hz" not in message


def test_fixed_rate_log_excludes_other_vehicles_from_duration(enter_case):
    enter_case("other_vehicles")
    remove_setting("time", "rate_hz = 10\n")
    assert measure_logs("runs.csv", "columns.toml", "sdlp_m").iloc[0, 3:].tolist() == approx(
        [20, 0.142], 0.01
    )


def test_joined_clips_are_measured_separately_without_split_on(enter_case, capsys):
    enter_case("joined_clips")
    remove_setting("split_on")
    [lap] = measure_logs("runs.csv", "columns.toml").to_dict("records")
    assert (lap["sdlp_m"], lap["speed_rate_sd_mps2"]) == approx((0.142, 0.144), rel=0.02)
    assert "rows 202, 402: a jump" in capsys.readouterr().err


def test_log_features_use_later_baseline_as_study_does(run_cli, enter_case):
    enter_case("bac_in_percent")
    Path("runs.csv").write_text("file,subject,role\nd0.csv,B,\nd1.csv,A,\nd2.csv,B,baseline\nd3.csv,B,\n")
    run_cli("import", "csv", *LOG_ARGUMENTS, "--into", "S")
    options = ("--features", "steering_entropy", "--window", 10)
    assert run_cli("features", *LOG_ARGUMENTS, *options) == run_cli("features", "S", *options)
    assert measure_logs("runs.csv", "columns.toml")["steering_entropy"].notna().tolist() == [0, 1, 1, 1]


@pytest.fixture
def import_case_lap(run_cli, enter_case):
    def import_lap(case):
        enter_case(case)
        run_cli("import", "csv", *LOG_ARGUMENTS, "--into", "S")
        return "import", "readings", "readings.csv", "--into", "S"

    return import_lap


def test_import_readings_labels_imported_lap(run_cli, import_case_lap):
    run_cli(*import_case_lap("readings_never_label_imports"))
    assert open_study("S").laps(None)["bac"].tolist() == [0.5]


@pytest.mark.parametrize(("case", "unit"), [("readings_elapsed_minutes", "mg/dl"), ("readings_wide", "%")])
def test_import_readings_in_minutes_requires_minute_zero(
    run_cli, run_cli_expecting_error, import_case_lap, case, unit
):
    command = (*import_case_lap(case), "--unit", unit)
    assert "--minute-zero" in run_cli_expecting_error(*command)
    run_cli(*command, "--minute-zero", "14:00")
    assert open_study("S").readings()["bac"].tolist() == [0, 0.35, 0.62, 0.55]
    assert open_study("S").laps(None)["bac"].tolist() == approx([0.62], abs=0.001)


def test_import_readings_rejects_numbered_time_point_columns(run_cli_expecting_error, import_case_lap):
    import_case_lap("readings_wide")
    message = run_cli_expecting_error(
        "import", "readings", "readings_numbered.csv", "--into", "S", "--unit", "%"
    )
    assert "BAC1, BAC2, BAC3, BAC4 look like readings at different times" in message


def test_import_readings_names_out_of_order_row(run_cli_expecting_error, import_case_lap):
    assert "row 6 is out of order" in run_cli_expecting_error(
        *import_case_lap("readings_query_blames_other_row")
    )


@pytest.mark.parametrize(("content", "message"), [(None, "No such file"), ("time = 3", "columns.toml: time")])
def test_measure_logs_raises_input_error_for_a_bad_columns_file(tmp_path, content, message):
    (tmp_path / "log.csv").write_text("t,wheel\n")
    (tmp_path / "runs.csv").write_text("file,subject\nlog.csv,P01\n")
    if content:
        (tmp_path / "columns.toml").write_text(content)
    with pytest.raises(InputError, match=message):
        measure_logs(tmp_path / "runs.csv", tmp_path / "columns.toml")
