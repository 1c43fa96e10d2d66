"""racer clone train, drive, experiment and choose"""

import os
from collections.abc import Iterable
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from racer.cli import options
from racer.cli.options import CameraName, Fullscreen, Mute, Screenshot
from racer.cli.output import SIMULATED_NOTICE, print_json
from telemetry.errors import InputError, format_install_hint
from telemetry.status_output import print_status

INSTALL_HINT = format_install_hint("clone")
# OpenMP's default of 300,000 halves training speed on a loaded machine, where a spinning thread takes
# CPU time from the thread that it is waiting for.
OPENMP_SPIN_COUNT = 3000

app = typer.Typer(
    name="clone",
    help=f"Clone drivers into networks that steer from pixels.\n\nThis needs PyTorch.\n\n\b\n{INSTALL_HINT}",
    no_args_is_help=True,
)

FrameCount = Annotated[
    int | None,
    typer.Option(
        min=64, max=100_000, metavar="N", help="Pictures for training.  [default: 6000; 2000 to fine-tune]"
    ),
]
EpochCount = Annotated[
    int | None,
    typer.Option(
        min=1, max=500, metavar="N", help="Passes; the best is kept.  [default: 15; 4 to fine-tune]"
    ),
]


@app.command("train")
def run_train(
    source: Annotated[
        Path, typer.Argument(metavar="SOURCE", help="A study, a lap file, or a Udacity log or its folder.")
    ],
    out: Annotated[Path, typer.Option(metavar="CLONE", help="The file to write.")],
    subject: Annotated[
        str | None, typer.Option(metavar="ID", help="Whom to clone. By default, a study's average driver.")
    ] = None,
    first: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Only each driver's first laps.")
    ] = None,
    last: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Only each driver's last laps.")
    ] = None,
    base: Annotated[Path | None, typer.Option(metavar="CLONE", help="Fine-tune this clone.")] = None,
    frames: FrameCount = None,
    epochs: EpochCount = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    as_json: options.AsJson = False,
) -> None:
    """Fit PilotNet from the front camera's picture to a driver's steering."""
    if first and last:
        raise typer.BadParameter("give --first or --last, not both.")
    _import_pytorch()
    from racer.cli.clone_output import format_clone_metadata
    from racer.clones.lap_selection import LapFilter
    from racer.clones.training import FINE_TUNING_BUDGET, FROM_SCRATCH_BUDGET, train_and_save_clone

    budget = (FINE_TUNING_BUDGET if base else FROM_SCRATCH_BUDGET).with_overrides(frames, epochs)
    clone = train_and_save_clone(source, LapFilter(subject, first, last), budget, base, out, seed, jobs)
    print_status(f"Saved {out}")
    if as_json:
        print_json(asdict(clone.description) | {"pace": clone.description.pace._asdict()})
    else:
        _print_lines(format_clone_metadata(clone.description), clone.description.origin.simulated)


@app.command("drive")
def run_drive(
    path: Annotated[Path, typer.Argument(metavar="CLONE", help="From racer clone train.")],
    track: Annotated[
        str | None,
        typer.Option(metavar="T", help="A built-in track, generated-SEED, or a file.  [default: its own]"),
    ] = None,
    laps: options.Laps = 1,
    study: Annotated[Path, typer.Option(metavar="STUDY", help="Where laps go.")] = Path("racer-laps"),
    subject: Annotated[str, typer.Option(metavar="ID", help="The name to keep them under.")] = "clone",
    seed: options.Seed = 0,
    blind: Annotated[bool, typer.Option("--blind", help="Blank the camera, for a baseline.")] = False,
    fullscreen: Fullscreen = None,
    camera: CameraName = "chase",
    mute: Mute = False,
    headless: Annotated[bool, typer.Option("--headless", help="No window, and no waiting.")] = False,
    screenshot: Screenshot = None,
    as_json: options.AsJson = False,
) -> None:
    """Put a clone at the wheel, and report its autonomy."""
    _import_pytorch()
    from models.pilotnet.clone import load_clone
    from racer.cli.clone_output import format_lap_summary, summarise_laps
    from racer.clones.autopilot import drive_clone_laps
    from racer.game.setup import DisplayOptions

    clone = load_clone(path)
    display_options = DisplayOptions(headless, fullscreen, camera, not mute, screenshot)
    driven_laps = drive_clone_laps(clone, track, laps, study, subject, seed, blind, display_options)
    origin = clone.description.origin
    if driven_laps and as_json:
        print_json({"simulated": origin.simulated} | summarise_laps(driven_laps))
    elif driven_laps:
        _print_lines([format_lap_summary(driven_laps)], origin.simulated)


@app.command("experiment")
def run_clone_experiment(
    study: options.StudyPath,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder for the clones, laps and results.")],
    laps: Annotated[int, typer.Option(min=1, max=1000, metavar="N", help="For each clone to drive.")] = 10,
    base: Annotated[
        Path | None, typer.Option(metavar="CLONE", help="The shared network. By default, one is trained.")
    ] = None,
    frames: FrameCount = None,
    epochs: EpochCount = None,
    source: options.SourceKind = None,
    pool: options.Pool = False,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    as_json: options.AsJson = False,
) -> None:
    """Clone each driver as novice and veteran, and see whether the clones keep their style."""
    _import_pytorch()
    from models.pilotnet.clone import load_clone
    from models.style.bend_loading import select_bends
    from racer.cli.clone_output import format_experiment_results
    from racer.clones.experiment import CloneExperimentConfig, run_experiment
    from racer.clones.training import FINE_TUNING_BUDGET, FROM_SCRATCH_BUDGET
    from telemetry.study import StudyStore

    budgets = (
        FROM_SCRATCH_BUDGET.with_overrides(frames, epochs),
        FINE_TUNING_BUDGET.with_overrides(frames, epochs),
    )
    config = CloneExperimentConfig(laps, seed, load_clone(base) if base else None, *budgets)
    with StudyStore(study) as store:
        results = run_experiment(store, select_bends(store, None, source, pool).bends, out, config, jobs)
        store.record_model(out, sorted({pair.subject for pair in results.pairs}))
    print_status(f"Saved {out}")
    if as_json:
        similarities = {side: results.compute_similarity(side)._asdict() for side in ("clone", "control")}
        print_json(results.model_dump(mode="json") | {"likeness": similarities})
    else:
        _print_lines(format_experiment_results(results), results.simulated)


@app.command("choose")
def run_choose(
    study: options.StudyPath,
    subject: Annotated[str, typer.Option(metavar="ID", help="The rider.")],
    among: Annotated[Path, typer.Option(metavar="DIR", help="The folder that racer clone experiment wrote.")],
    as_json: options.AsJson = False,
) -> None:
    """Find the autopilot that drives in a rider's own style, and print its path."""
    _import_pytorch()
    from racer.cli.clone_output import format_match
    from racer.clones.experiment_results import ExperimentDirectory
    from racer.clones.lap_selection import find_lap_paths
    from racer.clones.matching import match_rider
    from telemetry.study import StudyStore

    directory = ExperimentDirectory(among)
    results = directory.read_results()
    with StudyStore(study) as store:
        match = match_rider(map(store.read_lap, find_lap_paths(store, subject)), results)
    path = directory.get_clone_path(match.pair.name)
    if as_json:
        styles = {"rider_style": match.rider_counts.style, "clone_style": match.clone_counts.style}
        print_json({"clone": str(path), **styles, "distance": match.distance, "simulated": results.simulated})
    else:
        print_status("\n".join(format_match(match, subject, results)))
        print(path)


def _print_lines(lines: Iterable[str], simulated: bool) -> None:
    print(*([SIMULATED_NOTICE] if simulated else []), *lines, sep="\n")


def _import_pytorch() -> None:
    os.environ.setdefault("GOMP_SPINCOUNT", str(OPENMP_SPIN_COUNT))  # read once, when PyTorch is imported
    try:
        import_module("safetensors.torch")
    except ImportError as error:
        raise InputError(f"Clones need PyTorch and safetensors ({error}). {INSTALL_HINT}") from error
