"""Two blinded studies that differ only in who had which treatment must look the same from every interface.

Commands and Python calls are taken from the application, and one with an unknown parameter fails the test.
"""

import asyncio
import inspect
import itertools
import re
import shutil
from contextlib import chdir, suppress
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from typing import get_args

import pytest
from typer.main import get_command
from typer.testing import CliRunner

import racer as library
from protocol.catalog import load_protocol, store_version
from protocol.design.allocation import allocate_participant
from protocol.session import enrolment
from protocol.session.repository import ParticipantRepository
from racer import api
from racer.cli.main import app
from racer.console.dispenser_app import DispenserApp
from racer.console.experimenter_app import ExperimenterApp
from racer.console.ipc_messages import GameConfig
from racer.drivers.population import Conditions
from racer.simulated_lab.cohort import FIRST_DAY_S, Cohort, SimulatedLab
from racer.simulated_lab.participant import SIMULATED_BREATHALYSER
from telemetry.errors import InputError
from telemetry.study import StudyStore
from telemetry.study.database import HIDDEN_TABLES, BlindedError
from tests.racer.console.console_driver import ConsoleDriver
from tests.racer.console.test_crossover import make_short_protocol

SUBJECTS = ("P01", "P02")
LAP_PATH = "study/laps/P01/P01-004.xml"
NOW = datetime.fromtimestamp(FIRST_DAY_S + 2 * 86400 + 7200, UTC)
INPUT_FILES = {
    "sheet.csv": "subject,time,value,unit\nP01,2000-01-03 13:00Z,0.31,g/l\nP01,2000-01-04 12:45Z,0.31,g/l\n",
    "votes.csv": "rater,subject,style\nR1,P01,cautious\n",
    "runs.csv": "file,subject,visit\nlog.csv,P01,2\n",
    "columns.toml": 'time = { column = "t", unit = "s" }\nsteering = { column = "angle", unit = "deg" }\n',
    "log.csv": "t,angle\n" + "".join(f"{index / 10},{index % 7}\n" for index in range(400)),
}
# By parameter name. Each required parameter needs a value, and an optional one gets any that is listed.
VALUES = {
    **dict.fromkeys(("study", "studies", "source", "into", "pilot", "path"), "study"),
    **dict.fromkeys(("lap", "lap_path"), LAP_PATH),
    **{"subject": "P01", "out": "out.png", "file": "sheet.csv", "files": "log.csv", "votes": "votes.csv"},
    **{"runs": "runs.csv", "among": "out", "differences": "0.02", "permutations": 20},
    **{"frames": 64, "laps": 1, "seconds": 1, "headless": True, "verify": True, "yes": True, "driver": "sim"},
}
VALUES_IF_REQUIRED = {"model": "model.net", "columns": "columns.toml"}
VALUES_BY_COMMAND = {
    "style": {"source": None},
    "power": {"studies": 10},
    "clone train": {"epochs": 1},
    "clone experiment": {"source": None, "epochs": 1},
    "session": {"driver": None},
}
PROGRESS_LINE = re.compile(r"[A-Za-z ]+: \d+/(\d+|\?)")  # printed only if a loop is slow
COMMANDS_WITHOUT_A_STUDY = ("demo", "wheel")
LOGGED_COMMANDS = {"unblind": "unblinded", "dose-sheet": "dose sheet shown"}


class SessionInterruptedError(Exception):
    pass


class InterruptedLab(SimulatedLab):
    """Stop each of `SUBJECTS` before their release, and any other subject before their drink."""

    async def submit_form(self, form):
        visit = self._repository.get_visit(form.subject)
        if visit.task.step.do == ("release" if form.subject in SUBJECTS else "drink"):
            raise SessionInterruptedError
        return await super().submit_form(form)

    async def drive_lap(self, request):
        self._repository.study.save_lap(lap := await super().drive_lap(request))
        return lap


def build_study(path, version, has_alcohol):
    def allocate_treatment(plan, seed, position):
        candidates = (allocate_participant(plan, seed, candidate) for candidate in itertools.count())
        allocation = next(
            candidate
            for candidate in candidates
            if (candidate.is_placebo or candidate.sequence[:1] == ("placebo",)) != has_alcohol
        )
        return allocation._replace(position=position, rank=0)

    with StudyStore.open_or_create(path) as study, pytest.MonkeyPatch.context() as patch:
        patch.setattr(enrolment, "allocate_participant", allocate_treatment)
        store_version(study, version, seed=0)
        study.add_setting("breathalyser", asdict(SIMULATED_BREATHALYSER))
        study.add_setting("timezone", "UTC")
        lab = InterruptedLab(study, Cohort(version, conditions=Conditions(effect=0)))
        for position, subject in enumerate((*SUBJECTS, "P03")):
            with suppress(SessionInterruptedError):
                asyncio.run(lab.run_subject(position, subject))


@pytest.fixture(scope="module", params=["crossover", "controlled"])
def study_pair(request, tmp_path_factory, train_model):
    """Two directories whose studies differ only in treatment, and whose other files are equal."""
    root = tmp_path_factory.mktemp(request.param)
    source = (
        load_protocol("controlled")
        .source.replace("times = 4", "times = 1")
        .replace('"highway", "probe", ', "")
    )
    (root / "controlled.toml").write_text(source)
    version = (
        make_short_protocol(root)
        if request.param == "crossover"
        else load_protocol(str(root / "controlled.toml"))
    )
    for name in ("placebo", "alcohol"):
        build_study(root / name / "study", version, has_alcohol=name == "alcohol")
        shutil.copy(train_model(), root / name / "model.net")
        for file_name, text in INPUT_FILES.items():
            (root / name / file_name).write_text(text)
    return root / "placebo", root / "alcohol"


@pytest.fixture
def run_on_both(study_pair, tmp_path, monkeypatch):
    """Return a function that runs `action` in a copy of each directory of `study_pair`.

    It returns each run's result and the files outside the study.
    """
    # An untrained clone never finishes its lap.
    monkeypatch.setattr("racer.clones.autopilot.TIMEOUT_FACTOR", 0.01)
    monkeypatch.setattr(StudyStore, "get_time", lambda _: NOW)

    def run(action):
        results = []
        for source_directory in study_pair:
            shutil.rmtree(directory := tmp_path / "copy", ignore_errors=True)
            with chdir(shutil.copytree(source_directory, directory)):
                result, paths = action(), [path for path in Path().rglob("*") if path.is_file()]
                results.append(
                    (result, {path: read_content(path) for path in paths if "study" not in path.parts})
                )
        return results

    return run


def read_content(path):
    """Return the file's bytes, or only the size for a clone, whose metadata has no fixed order."""
    content = path.read_bytes()
    return len(content) if b'"__metadata__"' in content[:100] else content


def iter_commands(command=None, names=()):
    command = command or get_command(app)
    for name, child in getattr(command, "commands", {}).items():
        yield from iter_commands(child, (*names, name))
    if not hasattr(command, "commands") and names[0] not in COMMANDS_WITHOUT_A_STUDY:
        yield " ".join(names), command


def iter_argument_lists(name, command):
    """Yield an argument list for each value of a required choice, with and without --json."""
    values, alternatives = VALUES | VALUES_BY_COMMAND.get(name, {}), []
    for parameter in command.params:
        prefix = parameter.opts[:1] if parameter.param_type_name == "option" else []
        if parameter.name == "as_json":
            alternatives.append([[], prefix])
        elif parameter.required and parameter.name not in values:
            choices = get_args(parameter.type_descriptor.annotation) or [VALUES_IF_REQUIRED[parameter.name]]
            alternatives.append([[*prefix, choice] for choice in choices])
        elif (value := values.get(parameter.name)) is not None:
            alternatives.append([prefix if value is True else [*prefix, str(value)]])
    for parts in itertools.product(*alternatives):
        yield [*name.split(), *itertools.chain(*parts)]


def run_command(arguments):
    result = CliRunner().invoke(app, arguments)
    assert result.exit_code != 2, result.output  # the arguments themselves must be valid
    assert isinstance(result.exception, InputError | SystemExit | None) and not isinstance(
        result.exception, BlindedError
    )
    messages = [line for line in result.stderr.splitlines() if not PROGRESS_LINE.fullmatch(line)]
    return result.stdout, messages, str(result.exception)


COMMANDS = dict(iter_commands())


@pytest.mark.parametrize("name", [name for name in COMMANDS if name not in LOGGED_COMMANDS])
def test_command_output_is_equal_or_refused(run_on_both, name):
    for arguments in iter_argument_lists(name, COMMANDS[name]):
        assert {"study", LAP_PATH} & set(arguments), (
            "give it the study, or add it to COMMANDS_WITHOUT_A_STUDY"
        )
        placebo, alcohol = run_on_both(lambda arguments=arguments: run_command(arguments))
        assert placebo == alcohol


@pytest.mark.parametrize("name", ["features", "check", "due", "estimate", "undo-import", "import csv"])
def test_command_without_hidden_values_is_not_refused(run_on_both, name):
    arguments = next(iter_argument_lists(name, COMMANDS[name]))
    ((stdout, _, error), _), _ = run_on_both(lambda: run_command(arguments))
    assert stdout or (error and "blind" not in error)


@pytest.mark.parametrize(
    ("arguments", "kind"),
    [
        (["unblind", "study", "P01"], "unblinded"),
        (["dose-sheet", "study", "P03"], "dose sheet shown"),
        (
            ["export", "study", "--format", "csv", "--features", "paper", "--out", "out", "--unblind", "why"],
            "unmasked",
        ),
        (["evaluate", "study", "--features", "paper", "--unblind", "why"], "unmasked"),
        (["import", "readings", "sheet.csv", "--into", "study", "--unblind", "why"], "unmasked"),
    ],
)
def test_command_that_unblinds_is_logged_once(run_on_both, arguments, kind):
    def count_entries():
        with StudyStore(Path("study")) as study:
            return study.db.fetch_value("SELECT count(*) FROM log WHERE kind = ?", [kind])

    def run():
        count = count_entries()
        output = run_command(arguments)
        assert count_entries() == count + 1
        return output

    placebo, alcohol = run_on_both(run)
    assert placebo != alcohol


def iter_python_calls():
    """Yield the name and a getter of each public function and method that takes a study or a lap."""
    for name in api.__all__:
        if inspect.isfunction(getattr(api, name)) and name not in ("measure", "measure_logs", "load_model"):
            yield name, lambda name=name: getattr(library, name)
    owners = {
        api.Study: lambda: library.open_study("study"),
        api.Model: lambda: library.load_model("model.net"),
    }
    for owner, make_instance in owners.items():
        for name, _ in inspect.getmembers(owner, inspect.isfunction):
            if not name.startswith("_") and name != "save":
                yield f"{owner.__name__}.{name}", lambda name=name, make=make_instance: getattr(make(), name)


PYTHON_CALLS = dict(iter_python_calls())


@pytest.mark.parametrize("name", PYTHON_CALLS)
def test_python_result_is_equal_or_refused(run_on_both, name):
    def call():
        function, values = PYTHON_CALLS[name](), VALUES | {"lap": 4, "purpose": "A test"}
        parameters = inspect.signature(function).parameters.values()
        required = [
            parameter.name
            for parameter in parameters
            if parameter.default is parameter.empty and parameter.kind is not parameter.VAR_KEYWORD
        ]
        try:
            result = function(*map(values.__getitem__, required))
        except InputError as error:
            return str(error)
        if isinstance(result, StudyStore):
            return result.is_blinded
        return result.to_csv() if hasattr(result, "to_csv") else repr(result)

    placebo, alcohol = run_on_both(call)
    assert placebo == alcohol


@pytest.mark.parametrize(
    "query", [*(f"SELECT * FROM {table}" for table in sorted(HIDDEN_TABLES)), "SELECT json FROM log"]
)
def test_store_refuses_hidden_values_after_safety_rules_read_them(study_pair, query):
    with StudyStore(study_pair[1] / "study") as study:
        assert ParticipantRepository(study).get_visit("P01").treatment.target_g_per_l
        for read in (lambda: study.db.execute(query), lambda: study.get_setting("allocation_seed")):
            with pytest.raises(BlindedError, match="blinded study"):
                read()


def test_console_hides_treatment_and_dispenser_app_shows_it(run_on_both, study_pair):
    async def read_screen(make_screen):
        with StudyStore(Path("study")) as study:
            async with (screen := make_screen(study)).run_test(size=(120, 40)):
                driver, texts = ConsoleDriver(screen), []
                for subject in driver.repository.list_subjects():
                    driver.select(subject)
                    texts += [
                        driver.read_panel("person"),
                        *map(str, screen.query_one("DataTable").get_row(subject)),
                    ]
                return texts + ([driver.read_panel("log")] if isinstance(screen, ExperimenterApp) else [])

    def make_console(study):
        return ExperimenterApp(study, GameConfig(study.path, "keyboard", ""), launcher=lambda _: None)

    (placebo, _), (alcohol, _) = run_on_both(lambda: asyncio.run(read_screen(make_console)))
    assert (placebo == alcohol) == ("crossover" in str(study_pair[0]))
    (placebo, _), _ = run_on_both(lambda: asyncio.run(read_screen(DispenserApp)))
    assert ": placebo" in placebo[0]
