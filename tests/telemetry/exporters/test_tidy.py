from pathlib import Path

import pandas as pd
import pytest

from telemetry.errors import InputError
from telemetry.exporters.output_directory import create_output_directory
from telemetry.exporters.tidy import export_tidy
from telemetry.measures import select_measures


@pytest.fixture
def tables(study, tmp_path):
    with create_output_directory(tmp_path / "out") as staging_directory:
        export_tidy(study, staging_directory, select_measures("paper,standard"), 30, {})
    return {path.name: pd.read_csv(path) for path in (tmp_path / "out").iterdir()}


def test_export_tidy_writes_laps_windows_and_readings(tables):
    laps = tables["laps.csv"]
    assert laps["bac"].tolist()[:2] == tables["readings.csv"]["bac"].tolist() == [0, 0.7]
    assert laps["collisions"].fillna(-1).tolist() == [1, 1, -1]
    assert laps["label_actions"][0] == 7 != laps["actions"][0]
    assert laps["started"][0] == "2031-05-17T12:00:00.000+00:00"
    assert tables["windows.csv"][["lap", "start_s"]].to_numpy().tolist() == [[1, 0], [1, 30], [2, 0], [2, 30]]


def test_export_tidy_dictionary_describes_every_column(tables):
    dictionary = tables.pop("dictionary.csv").dropna(subset="description")
    described_columns = set(zip(dictionary["file"], dictionary["column"], strict=True))
    assert described_columns == {(name, column) for name, table in tables.items() for column in table}


def test_export_tidy_escapes_formulas_and_preserves_numbers(tables):
    first_row = tables["laps.csv"].iloc[0]
    assert (first_row["track"], first_row["device"]) == ('\'=HYPERLINK("x") and more', "'@wheel")
    assert tables["readings.csv"]["typed"][1] == "'+0.7"
    assert tables["windows.csv"]["steering_mean_deg"].dtype == float


@pytest.mark.parametrize("exists", [True, False])
def test_output_directory_is_complete_or_absent_and_never_overwritten(tmp_path, exists):
    output_directory = tmp_path / "out"
    if exists:
        output_directory.mkdir()
    with pytest.raises(KeyboardInterrupt), create_output_directory(output_directory) as staging_directory:
        (staging_directory / "half").touch()
        raise KeyboardInterrupt
    assert list(tmp_path.rglob("*")) == [output_directory] * exists
    with create_output_directory(output_directory) as staging_directory:
        (staging_directory / "whole").touch()
    with pytest.raises(InputError, match="overwrites nothing"), create_output_directory(output_directory):
        pass
    assert list(output_directory.iterdir()) == [output_directory / "whole"]


def test_output_directory_after_kill_during_move_stays_marked_unfinished(tmp_path, run_and_kill):
    def run_export():
        with create_output_directory(tmp_path) as staging_directory:
            for name in ("one", "two"):
                (staging_directory / name).touch()

    assert run_and_kill(run_export, Path, "hardlink_to", call=2)
    with pytest.raises(InputError, match="not empty"):
        run_export()
    assert len(list(tmp_path.glob("*.unfinished-by-racer-*/content/*"))) == 1
