"""racer evaluate, train and estimate"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from racer.cli import options
from racer.cli.output import print_json
from telemetry.status_output import print_status

app = typer.Typer()


@app.command("evaluate")
def run_evaluate(
    context: typer.Context,
    study: options.StudyPath,
    cv: Annotated[
        Literal["rolling", "subject", "track", "visit"], typer.Option(help="What to hold out.")
    ] = "rolling",
    live: Annotated[
        bool, typer.Option("--live", help="Also score what the game would show of new people.")
    ] = False,
    target: options.Target = None,
    unit: options.Unit = "",
    threshold: options.Threshold = None,
    window_s: options.WindowSeconds = None,
    features: options.Features = "all",
    method: options.MethodName = "auto",
    personal_baseline: options.PersonalBaseline = False,
    engine: options.EngineName = "fann",
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    pool: options.Pool = False,
    unblind: options.Unblind = None,
    as_json: options.AsJson = False,
) -> None:
    """Score a network on data that it has not seen, beside the baselines."""
    from racer import api
    from racer.cli.evaluation_output import format_evaluation

    result = api.evaluate(
        study,
        cv=cv,
        live=live,
        window_s=window_s,
        jobs=jobs,
        pool=pool,
        unblind=unblind,
        **options.get_training_options(context),
    ).details
    if as_json:
        print_json(result)
    else:
        print(format_evaluation(result))


@app.command("train")
def run_train(
    context: typer.Context,
    study: options.StudyPath,
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The .net file to write.", show_default=False)],
    target: options.Target = None,
    unit: options.Unit = "",
    threshold: options.Threshold = None,
    window_s: options.WindowSeconds = 20,
    features: options.Features = "all",
    method: options.MethodName = "auto",
    personal_baseline: options.PersonalBaseline = False,
    engine: options.EngineName = "fann",
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    pool: options.Pool = False,
    unblind: options.Unblind = None,
    overwrite: options.OverwriteModel = False,
    as_json: options.AsJson = False,
) -> None:
    """Train a FANN network on a study, and save it with the scores of what it will show."""
    from racer import api
    from racer.api.model import require_absent_model_path
    from racer.cli.evaluation_output import format_saved_message, format_training_result

    require_absent_model_path(out, overwrite)
    model = api.train(
        study,
        window_s=window_s,
        jobs=jobs,
        pool=pool,
        unblind=unblind,
        **options.get_training_options(context),
    )
    model.save(out, overwrite=overwrite)
    if as_json:
        print_json(model.evaluation.details)
    else:
        print(format_training_result(model))
    print_status(format_saved_message(model, out))


@app.command("estimate")
def run_estimate(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="From racer train.")],
    lap: options.LapPath,
    window_s: Annotated[
        float | None,
        typer.Option(
            "--window",
            min=1,
            callback=options.validate_finite,
            metavar="S",
            help="The estimate's window, with --bare-output.",
        ),
    ] = None,
    bare_output: options.BareOutput = False,
) -> None:
    """Print, as CSV, the estimates that the game would have shown during a lap."""
    from models.live.estimator import LiveEstimator
    from models.live.model import load_model
    from models.live.offline_estimates import estimate_recorded_lap
    from racer.cli.estimate_output import EstimateCsvWriter

    estimator = LiveEstimator(load_model(model), window_s, bare_output=bare_output)
    recorded_lap, estimates = estimate_recorded_lap(lap, estimator)
    if warning := estimator.model.metadata.get_track_warning(recorded_lap.info.road.name):
        print_status(warning)
    writer = EstimateCsvWriter(estimator.model)
    for estimate in estimates:
        writer.write_estimate(recorded_lap.info, estimate)
