"""racer style and rate"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from racer.cli import options
from racer.cli.options import CameraName, Fullscreen
from racer.cli.output import print_json
from telemetry.files import require_absent_path
from telemetry.status_output import print_status

app = typer.Typer()


@app.command("style")
def run_style(
    study: options.StudyPath,
    features: Annotated[
        Literal["handling", "paper"] | None,
        typer.Option(
            help="What tells styles apart: cornering and jitter, or the paper's.  [default: handling]"
        ),
    ] = None,
    save: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the style model, as JSON.")] = None,
    model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Type the drivers with a saved style model.")
    ] = None,
    source: options.SourceKind = None,
    pool: options.Pool = False,
    seed: options.Seed = 0,
    tables: Annotated[
        bool, typer.Option("--tables", help="Print the clusters, the paper's tables, practice and votes.")
    ] = False,
    bends: Annotated[bool, typer.Option("--bends", help="Print every bend as CSV.")] = False,
    as_json: options.AsJson = False,
) -> None:
    """Type each driver as cautious, general or aggressive, from how they take bends."""
    if model and (features or save):
        raise typer.BadParameter(
            "a saved model cannot be combined with --features or --save.", param_hint="--model"
        )
    if bends and (as_json or tables):
        raise typer.BadParameter(
            "its CSV output cannot be combined with --json or --tables.", param_hint="--bends"
        )

    from models.style.bend_loading import select_bends
    from models.style.classification import Classification, classify_drivers
    from models.style.clusters import load_style_model, save_style_model
    from models.style.summary import summarise_styles
    from protocol.session.blinding import authorize_access_if_over
    from racer.cli.style_output import print_bends, print_driver_styles, print_tables
    from telemetry.study import StudyStore

    if save:
        require_absent_path(save)
    if not (features or tables or as_json):
        features = "handling"  # the other feature set would not be printed
    saved_model = load_style_model(model) if model else None
    with StudyStore(study) as store:
        authorize_access_if_over(store)
        bend_selection = select_bends(store, saved_model, source, pool)
        classifications = (
            [Classification(bend_selection.bends, saved_model)]
            if saved_model
            else classify_drivers(bend_selection.bends, features, seed)
        )
        if bends:
            print_bends(classifications[0])
        else:
            summary = summarise_styles(
                store, bend_selection, classifications, seed, refit=saved_model is None
            )
            print_text = print_tables if tables else print_driver_styles
            (print_json if as_json else print_text)(summary)
        if save:
            store.record_model(save, classifications[0].types)
            save_style_model(classifications[0].model, save)
            print_status(f"Saved {save}")


@app.command("rate")
def run_rate(
    study: options.StudyPath,
    rater: Annotated[
        str | None, typer.Option(metavar="ID", help="Who is watching. A pseudonym, such as R1.")
    ] = None,
    votes: Annotated[
        Path | None,
        typer.Option("--import", metavar="FILE", help="Read votes from a table: rater, subject, style, lap."),
    ] = None,
    replays: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="How many to show.  [default: 20, or one a driver if more]"),
    ] = None,
    seconds: Annotated[
        float,
        typer.Option(min=1, callback=options.validate_finite, metavar="S", help="The length of each replay."),
    ] = 20,
    seed: options.Seed = 0,
    fullscreen: Fullscreen = None,
    camera: CameraName = "chase",
) -> None:
    """Judge style by eye: watch shuffled, anonymous replays and vote, or import votes."""
    if (rater is None) == (votes is None):
        raise typer.BadParameter("give either --rater ID, to watch and vote, or --import FILE.")

    from models.style.votes import add_votes, read_votes_file
    from racer.game.rating import run_rating_session
    from telemetry.study import StudyStore

    with StudyStore(study) as store:
        if votes:
            imported_votes = read_votes_file(votes, store)
            added_count = add_votes(store, imported_votes)
            print_status(
                f"Votes read: {len(imported_votes)}, of which new or changed: {added_count}. "
                "racer style shows the agreement."
            )
            return
        rating_session = run_rating_session(store, rater or "", replays, seconds, seed, fullscreen, camera)
    remaining_count = len(rating_session.remaining)
    next_step = "The same command carries on." if remaining_count else "racer style shows the agreement."
    voted_count = rating_session.total - remaining_count
    print_status(
        f"{rating_session.rater} has voted on {voted_count} of {rating_session.total} replays. {next_step}"
    )
