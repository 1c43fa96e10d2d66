"""Compute measures directly from a simulator's logs, without importing them into a study."""

from __future__ import annotations  # so that inspect.signature needs none of the slow imports

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from racer.api.study import PathLike, make_dataframe, validate_window
from telemetry.errors import InputError
from telemetry.exporters.features import FeatureRows, build_feature_header, compute_feature_rows
from telemetry.measures import Measure, select_measures
from telemetry.status_output import print_status
from tracks.errors import DefinitionError
from tracks.toml_loader import parse_toml, read_source

if TYPE_CHECKING:
    from pandas import DataFrame

    from telemetry.importers.columns import ColumnMap


def measure_logs(
    runs: PathLike, columns: PathLike, features: str = "all", window_s: float | None = None
) -> DataFrame:
    """Compute measures from a simulator's logs, as `racer features RUNS.csv --columns COLUMNS.toml` does.

    Parameters
    ----------
    runs : str or Path
        The run list, which names each log file and its subject.
    columns : str or Path
        The TOML file that gives each signal's column and unit.
    features : str, default "all"
        Comma-separated names of measures, or of sets such as "paper", "standard" and "all".
    window_s : float, optional
        The window length in seconds, at least 1. By default, each lap is one window.

    Returns
    -------
    pandas.DataFrame
        One row per window: `subject`, `lap`, `start_s`, `end_s` and one column per measure.

    Raises
    ------
    InputError
        If `features` or `window_s` is invalid, or `columns`, the run list or a log cannot be read.

    Examples
    --------
    >>> table = racer.measure_logs("runs.csv", "columns.toml", features="standard", window_s=10)
    """
    validate_window(window_s)
    measures = select_measures(features)
    laps = iter_log_features(Path(runs).expanduser(), Path(columns).expanduser(), measures, window_s)
    return make_dataframe(build_feature_header(measures), (row for lap in laps for row in lap.rows))


def iter_log_features(
    run_list_path: Path, columns_path: Path, measures: list[Measure], window_s: float | None
) -> Iterator[FeatureRows]:
    """Yield each lap's feature rows, with the lap number that an import would assign."""
    from telemetry.importers.run_list import read_run_list
    from telemetry.importers.time_series import load_laps_without_study

    for lap_number, lap, context in load_laps_without_study(
        read_run_list(run_list_path), read_columns(columns_path), print_status
    ):
        yield compute_feature_rows(measures, window_s, lap_number, lap, context)


def read_columns(path: Path) -> ColumnMap:
    from telemetry.importers.columns import ColumnMap

    try:
        return parse_toml(ColumnMap, read_source(path), str(path))
    except (DefinitionError, OSError) as error:
        raise InputError(str(error)) from error
