"""racer features"""

from itertools import chain, islice
from pathlib import Path
from typing import Annotated

import typer

from racer.cli.options import Features, WindowSeconds
from racer.cli.output import SIMULATED_NOTICE, print_csv
from telemetry.errors import InputError
from telemetry.status_output import print_status

app = typer.Typer()


@app.command("features")
def run_features(
    source: Annotated[Path, typer.Argument(metavar="LAP|STUDY|RUNS.csv", help="What to measure.")],
    features: Features = "all",
    window: WindowSeconds = None,
    columns: Annotated[
        Path | None,
        typer.Option(metavar="COLUMNS.toml", help="Measure the logs that RUNS.csv lists, with no study."),
    ] = None,
) -> None:
    """Print the measures of each lap, or each window, as CSV."""
    from racer.api.log_features import iter_log_features
    from telemetry.exporters.features import build_feature_header, iter_feature_rows
    from telemetry.measures import select_measures

    measures = select_measures(features)
    if columns and source.is_dir():
        raise InputError(f"--columns requires a run list, but {source} is a directory. Omit it for a study.")
    if columns:
        laps = iter_log_features(source, columns, measures, window)
    elif source.suffix.lower() in (".csv", ".xlsx") and source.is_file():
        raise InputError(f"To measure the logs that {source} lists, add --columns COLUMNS.toml.")
    else:
        laps = iter_feature_rows(source, measures, window)
    first_laps = list(islice((lap for lap in laps if lap.rows), 1))
    if window and not first_laps:
        print_status(f"No lap is as long as one window of {window:g} s.")
    if any(lap.is_simulated for lap in first_laps):
        print_status(SIMULATED_NOTICE)
    print_csv(build_feature_header(measures), (row for lap in chain(first_laps, laps) for row in lap.rows))
