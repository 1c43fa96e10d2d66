import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from fann2 import libfann

from telemetry.errors import InputError

DISTRACTION_DIRECTORY = Path(__file__).parents[4] / "shared/data/distraction"


@pytest.fixture
def study(run_cli, tmp_path):
    runs = ["file,subject,tired"]
    for index in range(4):
        angles = (1 + index) * np.sin(np.arange(800) / 10)
        np.savetxt(tmp_path / f"{index}.csv", angles, header="angle", comments="")
        runs.append(f"{index}.csv,P0{index // 2},{index % 2}")
    (tmp_path / "runs.csv").write_text("\n".join(runs))
    (tmp_path / "columns.toml").write_text('rate_hz = 20\nsteering = { column = "angle", unit = "deg" }')
    command = ("import", "csv", tmp_path / "runs.csv", "--columns", tmp_path / "columns.toml")
    assert "Added 4 laps" in run_cli(*command, "--into", tmp_path / "study")
    assert "Added 0 laps" in run_cli(*command, "--into", tmp_path / "study")
    return tmp_path / "study"


def test_features_unsupported_by_recording_are_empty(run_cli, study):
    table = pd.read_csv(io.StringIO(run_cli("features", study, "--window", 20)))
    assert list(table)[:4] == ["subject", "lap", "start_s", "end_s"]
    assert len(table) == 8
    assert table[["collisions", "sdlp_m"]].isna().all(axis=None)
    assert table[["actions", "reversal_rate_per_min"]].notna().all(axis=None)


def test_fann_export_is_readable_by_libfann(run_cli, study, tmp_path):
    run_cli("export", study, "--format", "fann", "--target", "tired", "--out", tmp_path / "out")
    data = libfann.training_data()
    assert data.read_train_from_file(str(tmp_path / "out/all.train"))
    description = json.loads((tmp_path / "out/description.json").read_text())
    assert np.shape(data.get_input()) == (8, len(description["inputs"]))
    assert np.ravel(data.get_output()).tolist() == [0, 0, 1, 1] * 2
    assert "collisions" in description["inputs_left_out"]
    assert pd.read_csv(tmp_path / "out/rows.csv")["subject"].tolist() == ["P00"] * 4 + ["P01"] * 4


@pytest.mark.skipif(not DISTRACTION_DIRECTORY.exists(), reason="needs the distraction recordings")
def test_texting_recordings_import_completely_and_predict_distraction(run_cli, tmp_path):
    runs = DISTRACTION_DIRECTORY / "texting.csv"
    row_count = sum(
        pd.read_csv(DISTRACTION_DIRECTORY / name)["Time"].nunique() for name in pd.read_csv(runs)["file"]
    )
    output = run_cli(
        "import", "csv", runs, "--columns", DISTRACTION_DIRECTORY / "columns.toml", "--into", tmp_path
    )
    assert f"{row_count:,} samples, {row_count:,}.0 s" in output
    options = "--target distracted --cv subject --features standard --window 60 --json"
    result = json.loads(run_cli("evaluate", tmp_path, *options.split()))
    assert (result["subjects"], result["predictions"]) == (32, 250)
    assert result["auroc"] > 0.7


def test_import_readings_failure_leaves_no_study(run_cli, tmp_path):
    sheet, study = tmp_path / "readings.csv", tmp_path / "new" / "study"
    sheet.write_text("subject,time,value\nP01,2025-03-14 15:05,0.5\n")
    with pytest.raises(InputError, match="never guesses"):
        run_cli("import", "readings", sheet, "--into", study)
    assert list(tmp_path.iterdir()) == [sheet]
    assert "Readings added: 1" in run_cli("import", "readings", sheet, "--into", study, "--unit", "g/l")
    with pytest.raises(InputError, match="The study has"):
        run_cli("import", "readings", sheet, "--into", study, "--unit", "promille")
    assert "already there: 1" in run_cli("import", "readings", sheet, "--into", study, "--unit", "g/l")
