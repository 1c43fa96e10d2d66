"""racer search"""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from racer.cli import options
from racer.cli.output import format_table, print_json, wrap_paragraph
from telemetry.status_output import print_status

app = typer.Typer()

MAX_HIDDEN_UNITS, MAX_EPOCHS = 256, 10_000
MAX_LISTED_CANDIDATES = 10


@app.command("search")
def run_search(
    context: typer.Context,
    study: options.StudyPath,
    target: options.Target = None,
    unit: options.Unit = "",
    threshold: options.Threshold = None,
    window: options.WindowSeconds = None,
    features: Annotated[str, typer.Option(metavar="SET", help="The measures to choose among.")] = "all",
    method: Annotated[
        Literal["auto", "plain", "robust"], typer.Option(help="The method to tune. auto lets both compete.")
    ] = "auto",
    personal_baseline: options.PersonalBaseline = False,
    hidden: Annotated[str, typer.Option(metavar="N,N", help="Sizes of plain network to try.")] = "2,4,8,16",
    epochs: Annotated[
        str, typer.Option(metavar="N,N", help="Lengths of training to try.")
    ] = "5,10,25,50,100",
    engine: options.EngineName = "fast",
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    pool: options.Pool = False,
    unblind: options.Unblind = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="MODEL", help="Train the winner with FANN, and save it here. --window is then 20."
        ),
    ] = None,
    overwrite: options.OverwriteModel = False,
    as_json: options.AsJson = False,
) -> None:
    """Search measures, layer sizes and epochs, scored by nested cross-validation.

    If it is interrupted, the same command resumes it.
    """
    from racer.api import open_study, training
    from racer.api.model import require_absent_model_path
    from racer.api.training import build_training_config
    from racer.cli.evaluation_output import format_saved_message
    from telemetry.parallel import use_cluster

    hidden_sizes = options.parse_number_list(hidden, "--hidden", int, 1, MAX_HIDDEN_UNITS)
    epoch_counts = options.parse_number_list(epochs, "--epochs", int, 1, MAX_EPOCHS)
    if out:
        require_absent_model_path(out, overwrite)
    source_study = open_study(study, unblind=unblind)
    config = build_training_config(source_study, window, **options.get_training_options(context))
    with use_cluster(scheduler):
        result, model = training.search_hyperparameters(
            source_study,
            config,
            hidden_sizes,
            epoch_counts,
            pool=pool,
            jobs=jobs,
            should_train_model=bool(out),
        )
    if as_json:
        print_json(result)
    else:
        print("\n".join(_format_search_result(result)))
    if out and model:
        model.save(out, overwrite=overwrite)
        print_status(format_saved_message(model, out))


def _format_search_result(result: dict[str, Any]) -> Iterator[str]:
    from racer.cli.evaluation_output import format_evaluation

    metric_key, metric_name = ("auroc", "AUROC") if "auroc" in result else ("mae", "mean error")
    best, ranking = result["best"], result["candidates"]
    yield format_evaluation(result)
    yield f"\nThat score is nested: each fold chose among {len(ranking)} candidates without its test laps."
    yield f"With no search, the {metric_name} on the same folds is {result['unsearched'][metric_key]:.3f}."
    yield f"\nRanked on every subject. These folds chose the winner, so its {metric_name} here flatters it."
    settings = ("measures", "method", "hidden", "epochs")
    rows = [
        [*map(row.get, settings), f"{row[f'selection_{metric_key}']:.3f}", row["folds_won"]]
        for row in ranking[:MAX_LISTED_CANDIDATES]
    ]
    yield format_table([[*settings, metric_name, "folds won"], *rows], text_columns=2)
    yield "\nWinner: the {method} method, {hidden} hidden neurons, {epochs} epochs, on:".format_map(best)
    yield wrap_paragraph(best["features"].replace(",", ", "), indent="  ")
