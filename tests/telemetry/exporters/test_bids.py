import gzip
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from telemetry.exporters.bids import export_bids


@pytest.fixture
def dataset(study, tmp_path):
    (tmp_path / "bids").mkdir()
    export_bids(study, tmp_path / "bids", {})
    return tmp_path / "bids"


def read_tables(directory, pattern, **options):
    return pd.concat(pd.read_csv(path, sep="\t", **options) for path in sorted(directory.rglob(pattern)))


def test_export_bids_passes_validator(dataset):
    command = [Path(sys.executable).with_name("bids-validator-deno"), dataset, "--format", "json"]
    environment = os.environ | {"DENO_NO_UPDATE_CHECK": "1"}
    report = json.loads(subprocess.run(command, capture_output=True, env=environment, timeout=120).stdout)
    assert [issue for issue in report["issues"]["issues"] if issue["severity"] == "error"] == []
    assert sorted(report["summary"]["subjects"]) == ["P1", "P1x2"]


def test_export_bids_shifts_dates_and_preserves_intervals(dataset):
    laps = pd.to_datetime(read_tables(dataset / "sub-P1", "*_scans.tsv")["acq_time"]).tolist()
    assert pd.to_datetime(read_tables(dataset, "*readings_beh.tsv")["acq_time"]).tolist() == laps
    assert (laps[0].year, laps[1] - laps[0]) == (1900, pd.Timedelta(days=7))
    for path in dataset.rglob("*.*"):
        text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        assert b"2031-" not in text
        assert b"someone" not in text


def test_export_bids_resamples_uneven_lap_with_gaps_as_nan(dataset):
    steering = read_tables(dataset / "sub-P1x2", "*.tsv.gz", header=None)[0]
    assert steering.tolist() == approx([0, 1, 2, 3, 4, *[np.nan] * 9, 14, 15], nan_ok=True)


def test_export_bids_writes_lap_contact_and_pause_events(dataset):
    events = read_tables(dataset / "sub-P1/ses-01", "*_events.tsv").to_numpy().tolist()
    assert events == [[0, 65, "lap"], [2, 1, "contact"], [5, 0, "paused"]]
