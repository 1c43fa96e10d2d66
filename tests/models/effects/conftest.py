import numpy as np
import pytest
from pandas import DataFrame

from models.effects.design import assign_periods, infer_design
from models.effects.measurements import Measurement
from models.effects.settings import ModelSettings

RATE_HZ, WEAVE_PERIOD_S = 10, 2.5
COLUMNS_TOML = """rate_hz = 10
lane_width_m = 3.6
vehicle_width_m = 1.8
steering = { column = "steer", unit = "deg" }
lane_offset = { column = "offset", unit = "m" }
"""


@pytest.fixture
def make_table_and_design():
    """Return a factory for (table, design) from rows of (subject, visit, treatment, value, overrides)."""

    def build_table(rows, **settings):
        table = DataFrame(
            Measurement(str(subject), visit, treatment, False, "sdlp_m", value)._replace(**dict(*overrides))
            for subject, visit, treatment, value, *overrides in rows
        )
        table = assign_periods(table)
        return table, infer_design(table, {"placebo"}, {}, {}, ModelSettings(**settings))

    return build_table


@pytest.fixture
def import_synthetic_study(run_cli, tmp_path):
    """Return a function that imports synthetic recordings, given rows with `sdlp_m` and `duration_s`."""

    def import_runs(runs, name="study"):
        run_list = DataFrame(runs).assign(file=lambda runs: [f"{name}-{index}.csv" for index in runs.index])
        durations_s = run_list.pop("duration_s") if "duration_s" in run_list else [5] * len(run_list)
        for index, (sdlp_m, duration_s) in enumerate(zip(run_list.pop("sdlp_m"), durations_s, strict=True)):
            wave = np.sin(np.arange(duration_s * RATE_HZ) * 2 * np.pi / WEAVE_PERIOD_S / RATE_HZ)
            recording = DataFrame({"steer": index / 10 + wave, "offset": sdlp_m * wave / wave.std(ddof=1)})
            recording.to_csv(tmp_path / f"{name}-{index}.csv", index=False)
        run_list.to_csv(tmp_path / "runs.csv", index=False)
        (tmp_path / "columns.toml").write_text(COLUMNS_TOML)
        run_cli(
            "import",
            "csv",
            tmp_path / "runs.csv",
            "--into",
            tmp_path / name,
            "--columns",
            tmp_path / "columns.toml",
        )
        return tmp_path / name

    return import_runs
