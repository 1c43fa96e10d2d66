"""Write one lap as a BIDS physio file and events file."""

import gzip
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import orjson

from telemetry.exporters.output_directory import write_json
from telemetry.laps.channels import CHANNELS
from telemetry.laps.lap import Floats, Lap
from telemetry.measures.signals import get_lap_max_bridged_gap_s
from telemetry.measures.window import TIME_TOLERANCE_S
from telemetry.tabular.writer import Column, write_table

ROWS_PER_WRITE = 100_000
EVENT_COLUMNS = (
    Column("onset", "From the start of the lap, on a clock that stands still during pauses.", "s"),
    Column("duration", "How long it lasted.", "s"),
    Column(
        "trial_type", "lap for the whole drive, contact for a collision or a fall, or what else was logged."
    ),
)


def write_lap(lap: Lap, stem: Path) -> Path:
    """Write the lap's files, whose paths begin with `stem`, and return the physio file's path."""
    names = [name for name in lap.samples if name != "time_s"]
    rate_hz = lap.info.rate_hz or round(1 / (lap.sample_period_s or 1), 6)
    channels = [
        lap.samples[name] if lap.info.rate_hz else _resample_channel(lap, name, rate_hz) for name in names
    ]
    physio_path = Path(f"{stem}_recording-wheel_physio.tsv.gz")
    physio_path.parent.mkdir(parents=True, exist_ok=True)
    # mtime=0 keeps the date out of the gzip header.
    with physio_path.open("wb") as raw_file, gzip.GzipFile("", "wb", 3, raw_file, mtime=0) as file:
        for start in range(0, len(channels[0]), ROWS_PER_WRITE):
            block = np.column_stack([values[start : start + ROWS_PER_WRITE] for values in channels])
            json_rows = orjson.dumps(block, option=orjson.OPT_SERIALIZE_NUMPY)[2:-2]
            file.write(json_rows.replace(b"],[", b"\n").replace(b",", b"\t").replace(b"null", b"n/a") + b"\n")
    sidecar = {
        "TaskName": "drive",
        "SamplingFrequency": rate_hz,
        "StartTime": 0,
        "Columns": names,
        "PhysioType": "generic",
    }
    write_json(
        Path(f"{stem}_recording-wheel_physio.json"),
        sidecar | describe_columns(CHANNELS.get(name, Column(name, name)) for name in names),
    )
    write_table(Path(f"{stem}_events.tsv"), EVENT_COLUMNS, _build_event_rows(lap))
    return physio_path


def describe_columns(columns: Iterable[Column]) -> dict[str, object]:
    return {
        name: {"Description": description} | ({"Units": unit} if unit else {})
        for name, description, unit in columns
    }


def _resample_channel(lap: Lap, channel: str, rate_hz: float) -> Floats:
    """Resample `channel` at `rate_hz`, since BIDS requires uniform sampling. Gaps become NaN."""
    time_s, values = lap.time_s, lap.samples[channel]
    grid_s = np.arange(int((time_s[-1] + TIME_TOLERANCE_S) * rate_hz) + 1) / rate_hz
    previous_indices = np.searchsorted(time_s, grid_s + TIME_TOLERANCE_S) - 1
    gaps_s = np.diff(time_s, append=time_s[-1])
    in_gap = (gaps_s[previous_indices] > get_lap_max_bridged_gap_s(lap)) & (
        grid_s > time_s[previous_indices] + TIME_TOLERANCE_S
    )
    resampled = (
        values[previous_indices] if channel == "contact" else np.interp(grid_s, time_s, values).round(6)
    )
    return np.where(in_gap, np.nan, resampled)


def _build_event_rows(lap: Lap) -> list[tuple[float, float, str]]:
    events = [(0.0, lap.duration_s, "lap"), *((event.time_s, 0.0, event.kind) for event in lap.events)]
    if "contact" in lap.samples:
        edge_indices = np.flatnonzero(np.diff(lap.samples["contact"] > 0, prepend=False, append=False))
        intervals_s = np.append(lap.time_s, lap.duration_s)[edge_indices].reshape(-1, 2).tolist()
        events += [(start_s, end_s - start_s, "contact") for start_s, end_s in intervals_s]
    return sorted(events, key=lambda event: event[0])
