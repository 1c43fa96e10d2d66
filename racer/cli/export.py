"""racer export"""

import signal
from pathlib import Path
from typing import Annotated, Literal

import typer

from racer.cli import options
from telemetry.status_output import print_status

app = typer.Typer()


@app.command("export")
def run_export(
    context: typer.Context,
    study: options.StudyPath,
    form: Annotated[Literal["csv", "bids", "fann"], typer.Option("--format", help="What to write.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new or empty folder.", show_default=False)],
    window: options.WindowSeconds = None,
    features: options.Features = "all",
    target: options.Target = None,
    threshold: options.Threshold = None,
    personal_baseline: options.PersonalBaseline = False,
    pool: options.Pool = False,
    identifying: Annotated[
        bool, typer.Option("--identifying", help="In BIDS, keep the columns that could identify someone.")
    ] = False,
    unblind: options.Unblind = None,
) -> None:
    """Write a study as tidy CSV, as a BIDS dataset, or as a FANN training file.

    Windows are 30 s for csv and 20 s for fann. The options from --target to --pool are for fann.
    """
    from racer.api import export, open_study
    from racer.api.training import build_training_config

    # Handle SIGTERM like Ctrl-C, so that the partial export is removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    source_study = open_study(study, unblind=unblind)
    config = build_training_config(source_study, window, **options.get_training_options(context))
    export.export_study(source_study, form, out, config, pool=pool, identifying=identifying)
    print_status(f"Saved {out}")
