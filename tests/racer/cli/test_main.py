from importlib.metadata import version
from pathlib import Path
from xml.etree import ElementTree

from typer.main import get_command
from typer.testing import CliRunner

from racer.cli.main import app
from racer.cli.output import SIMULATED_NOTICE


def iter_subcommands(command):
    for child in getattr(command, "commands", {}).values():
        yield child
        yield from iter_subcommands(child)


def test_version_option_matches_software_recorded_in_lap(run_cli, tmp_path):
    run_cli("play", "--driver", "sim", "--headless", "--seconds", 1, "--study", tmp_path, "--subject", "P01")
    (lap_path,) = tmp_path.glob("laps/P01/*.xml")
    # Read the XML itself: a parsed lap's `software` field defaults to the running version.
    recorded_software = ElementTree.parse(lap_path).getroot().attrib["software"]
    assert run_cli("--version") == f"{recorded_software}\n" == f"racer {version('racer')}\n"


def test_command_parameters_all_have_help():
    commands = list(iter_subcommands(get_command(app)))
    assert len(commands) > 30
    assert not [
        (command.name, option.name) for command in commands for option in command.params if not option.help
    ]


def test_features_of_simulated_laps_warns_on_stderr_only(run_cli, tmp_path):
    run_cli("play", "--driver", "sim", "--headless", "--seconds", 5, "--study", tmp_path, "--subject", "P01")
    result = CliRunner().invoke(app, ["features", str(tmp_path), "--features", "paper"])
    assert SIMULATED_NOTICE in result.stderr and result.stdout.startswith("subject,lap,")


def iter_usages(command, path="racer"):
    names = [parameter.opts[0] for parameter in command.params if parameter.param_type_name == "option"]
    yield from (f"{path} {name}".strip() for name in ["", *names])
    for name, child in getattr(command, "commands", {}).items():
        yield from iter_usages(child, f"{path} {name}")


def test_released_commands_and_options_still_exist():
    """Typer derives an option's name from its parameter's, so a rename in the code would change it."""
    released = (Path(__file__).parents[2] / "fixtures/released-options.txt").read_text().splitlines()
    assert len(released) > 200 and set(released) <= set(iter_usages(get_command(app)))
