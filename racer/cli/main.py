"""The racer command."""

import gc
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup
from typer.main import get_group

from racer.cli import (
    check,
    clone,
    demo,
    effects,
    export,
    features,
    imports,
    participants,
    play,
    power,
    report,
    search,
    session,
    simulate,
    style,
    training,
    wheel,
)
from racer.cli.imports import undo_app
from racer.cli.output import LINE_WIDTH
from telemetry.errors import InputError
from telemetry.text import PlainTextStream, remove_control_characters
from tracks.errors import DefinitionError

# Each module imports its libraries inside its commands, so that --help is fast and analysis needs no OpenGL.
HELP_SECTIONS = {
    "Try it": (demo.app, play.app, wheel.app),
    "Plan a study": (power.app, simulate.app),
    "Run it": (session.app, participants.app, check.app),
    "Data in and out": (imports.app, undo_app, features.app, export.app),
    "What the treatment did": (effects.app, report.app),
    "Estimate impairment": (training.app, search.app),
    "Driving style": (style.app, clone.app),
}


class SectionedHelpGroup(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """List the commands by section. A long summary is wrapped, not truncated."""
        width = max(map(len, self.commands))
        for title, command_apps in HELP_SECTIONS.items():
            section_app = typer.Typer()
            for command_app in command_apps:
                section_app.add_typer(command_app)
            commands = [
                (name, command)
                for name, command in get_group(section_app).commands.items()
                if not command.hidden
            ]
            with formatter.section(title):
                formatter.write_dl(
                    [(name.ljust(width), command.get_short_help_str(1000)) for name, command in commands]
                )


app = typer.Typer(
    cls=SectionedHelpGroup,
    help="Measure impairment from how a person steers.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": LINE_WIDTH},
)
for command_apps in HELP_SECTIONS.values():
    for command_app in command_apps:
        app.add_typer(command_app)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"racer {version('racer')}")
        raise typer.Exit


@app.callback()
def _apply_global_options(
    context: typer.Context,
    measures: Annotated[
        list[Path] | None, typer.Option(metavar="FILE.py", help="Load a lab's own measures. Repeatable.")
    ] = None,
    _: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    context.with_resource(redirect_stdout(PlainTextStream(sys.stdout)))
    if measures:
        from telemetry.measures.plugins import add_measure_files

        add_measure_files(measures)


def main() -> None:
    # Imports allocate many objects. Scanning them in each garbage collection, and again at exit, would take
    # a quarter of a short command's run time.
    gc.set_threshold(100_000)
    try:
        app()
    except (InputError, DefinitionError, OSError) as error:
        sys.exit(remove_control_characters(f"racer: {error}"))
    finally:
        gc.freeze()
