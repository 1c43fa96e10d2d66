"""racer session and dispense"""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from racer.cli.options import Fullscreen, Lsl, ScreenCm, StudyPath, TriggerPort, WheelNode, WheelRange
from telemetry.errors import InputError
from telemetry.status_output import print_status

app = typer.Typer()


@app.command("session")
def run_session(
    study: StudyPath,
    protocol: Annotated[
        str | None,
        typer.Option(
            metavar="P",
            help="crossover, controlled, paper or a TOML file. A new study needs one, and keeps it.",
        ),
    ] = None,
    amend: Annotated[
        str,
        typer.Option(
            metavar="REASON", help="Show what --protocol changes, and ask to record it as an amendment."
        ),
    ] = "",
    driver: Annotated[
        Literal["wheel", "keyboard"], typer.Option(help="What participants drive with.")
    ] = "wheel",
    model: Annotated[
        Path | None, typer.Option("--model", metavar="MODEL", help="Show its live estimate.")
    ] = None,
    fullscreen: Fullscreen = None,
    screen_cm: ScreenCm = None,
    lsl: Lsl = False,
    trigger_port: TriggerPort = None,
    wheel_range: WheelRange = None,
    wheel_node: WheelNode = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Rehearse with simulated participants and a fast clock.")
    ] = False,
    real_time: Annotated[
        bool, typer.Option("--real-time", help="In a dry run, drive laps at their true pace.")
    ] = False,
) -> None:
    """Run a day in the lab: the console here, and the game on the participant's screen."""
    from protocol.catalog import load_protocol
    from protocol.session.amendment import amend_protocol
    from protocol.session.repository import ParticipantRepository
    from protocol.session.study_setup import acquire_console_lock, make_missing_protocol_error, prepare_study
    from racer.console.experimenter_app import ExperimenterApp
    from racer.console.ipc_messages import GameConfig
    from racer.game.setup import require_display
    from racer.view import has_display
    from telemetry.study import StudyStore

    requested_version = load_protocol(protocol) if protocol else None
    if requested_version is None and (amend or not study.exists()):
        raise make_missing_protocol_error()
    if not dry_run:
        require_display("Run the console on the lab's desktop, or rehearse with --dry-run.")
    _require_terminal("To run a protocol without one, use racer simulate.")
    if model:
        from models.live.model import load_model

        load_model(model)
    with (
        (StudyStore.open_or_create if requested_version else StudyStore)(study) as store,
        acquire_console_lock(study),
    ):
        prepare_study(store, requested_version, dry_run=dry_run)
        repository = ParticipantRepository(store)
        if requested_version:
            amend_protocol(repository, requested_version, amend, _confirm_amendment)
        version = repository.versions[-1]
        game_config = GameConfig(
            study,
            "simulated" if dry_run else driver,
            next(iter(version.track_sources.values())),
            window=has_display(),
            real_time=real_time or lsl or bool(trigger_port) or not dry_run,
            monitor=fullscreen,
            wheel_range_deg=wheel_range,
            wheel_node=wheel_node,
            model=model,
            language=version.language,
            screen_cm=screen_cm,
            lsl=lsl,
            trigger_port=trigger_port,
        )
        experimenter_app = ExperimenterApp(store, game_config)
        experimenter_app.run()
        if unfinished_subjects := [
            subject for subject in repository.list_subjects() if repository.get_visit(subject).task
        ]:
            print_status(
                f"Not finished: {', '.join(unfinished_subjects)}. "
                "Timers run on, and the same command resumes."
            )
    raise typer.Exit(experimenter_app.return_code or 0)


@app.command("dispense")
def run_dispense(study: StudyPath) -> None:
    """Open the dispenser's screen: dose sheets and breath tests, out of the experimenter's sight."""
    from racer.console.dispenser_app import DispenserApp
    from telemetry.study import StudyStore

    with StudyStore(study) as store:
        dispenser_app = DispenserApp(store)
        _require_terminal("racer dose-sheet prints a dose without one.")
        dispenser_app.run()
    raise typer.Exit(dispenser_app.return_code or 0)


def _confirm_amendment(preview: str) -> None:
    print_status(preview)
    typer.confirm("Accept this amendment?", abort=True, err=True)


def _require_terminal(alternative: str) -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise InputError(f"This screen needs a terminal. {alternative}")
