import inspect
import json
import re
import subprocess
import sys
from io import StringIO
from pathlib import Path

import pandas as pd
import pytest

import racer as library
from racer import InputError

MANUAL_PATH = Path(__file__).parents[3] / "docs/python.md"
USER_MEASURE_SOURCE = """
import racer

@racer.measure("mine", "m/s", needs=("speed_mps",))
def top_speed_mps(window):
    return window["speed_mps"].max()
"""


@pytest.fixture(scope="module")
def notebook_directory(run_cli, tmp_path_factory):
    directory = tmp_path_factory.mktemp("notebook")
    run_cli("simulate", directory / "my-study", "--subjects", 6)
    return directory


@pytest.fixture
def study(notebook_directory):
    return library.open_study(notebook_directory / "my-study")


def run_process(*command, cwd):
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)


def test_manual_examples_run_without_error(notebook_directory):
    examples = re.findall(r"```python\n(.*?)```", MANUAL_PATH.read_text(), re.DOTALL)
    (notebook_directory / "models").mkdir()  # a user's directory with the name of one of racer's packages
    process = run_process(sys.executable, "-c", "\n".join(examples), cwd=notebook_directory)
    assert process.returncode == 0, process.stderr
    assert len(examples) >= 3 and "constant" in process.stdout


def test_study_dataframes_equal_csv_export(run_cli, study, tmp_path):
    run_cli("export", study.path, "--format", "csv", "--features", "standard", "--out", tmp_path)
    frames = {
        "laps": study.laps("standard"),
        "windows": study.features("standard", window_s=30),
        "readings": study.readings(),
        "drinks": study.drinks(),
    }
    for name, dataframe in frames.items():
        exported = pd.read_csv(tmp_path / f"{name}.csv")
        assert list(dataframe) == list(exported)
        numeric_columns = [column for column in exported.select_dtypes("number") if column != "typed"]
        pd.testing.assert_frame_equal(
            dataframe[numeric_columns].astype(float), exported[numeric_columns].astype(float)
        )


def test_study_samples_match_lap_measures(study):
    samples = study.samples("SIM02", 3)
    lap = study.laps("speed_mean_mps").query("subject == 'sim02' and lap == 3")
    assert samples.speed_mps.mean() == pytest.approx(lap.speed_mean_mps.item())
    assert len(samples) == round(120 * lap.duration_s.item())


def test_api_results_equal_command_output(run_cli, study, tmp_path):
    result = library.evaluate(study, cv="subject", features="paper")
    expected = json.loads(run_cli("evaluate", study.path, "--cv", "subject", "--features", "paper", "--json"))
    assert result.details == expected
    assert result.table().set_index("predictor").mae["constant"] == expected["baselines"]["constant"]["mae"]
    model, lap = library.train(study, features="paper"), study.lap_path("sim01", 5)
    model.save(tmp_path / "model.net")
    estimates = pd.read_csv(StringIO(run_cli("estimate", tmp_path / "model.net", lap)))
    pd.testing.assert_frame_equal(
        model.estimate(lap).astype({"simulated": int}), estimates, check_dtype=False
    )
    with pytest.raises(InputError, match="already exists"):
        model.save(tmp_path / "model.net")


def test_result_repr_names_simulated_subjects(study):
    text = repr(library.effects(study, outcome="sdlp_m"))
    assert "6 SIMULATED subjects" in text and "95% confidence interval" in text
    assert "6 SIMULATED subjects. It has shown NO SKILL" in repr(library.train(study, features="paper"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda study: study.samples("P09", 1), "has no subject 'P09'"),
        (lambda study: study.samples("sim01", 99), "no lap 99"),
        (lambda study: study.features(window_s=0), "window_s must be"),
        (lambda study: library.evaluate(study, cv="person"), "cv must be one of"),
        (lambda study: library.train(study, engine="Fast"), "engine must be one of"),
        (lambda study: library.open_study(study.path / "laps"), "There is no study"),
    ],
)
def test_api_call_with_bad_input_names_the_problem(study, call, message):
    with pytest.raises(InputError, match=message):
        call(study)


@pytest.mark.parametrize(
    ("name", "group", "needs"),
    [
        ("sdlp_m", "mine", ()),
        ("bac", "mine", ()),
        ("own", "paper", ()),
        ("Own", "mine", ()),
        ("own", "mine", "speed"),
    ],
)
def test_measure_rejects_reserved_or_invalid_definition(name, group, needs):
    def compute(window):
        return 0

    compute.__name__ = name
    with pytest.raises(InputError):
        library.measure(group, "m", needs=needs)(compute)


def test_model_with_unloaded_user_measure_names_it_and_runs_no_code(executable_path, study, tmp_path):
    (tmp_path / "mine.py").write_text(USER_MEASURE_SOURCE)
    command_prefix = (executable_path, "--measures", "mine.py")
    estimate_arguments = ("estimate", "m.net", study.lap_path("sim01", 5))
    assert not run_process(
        *command_prefix, "train", study.path, "--features", "mine,paper", "--out", "m.net", cwd=tmp_path
    ).returncode
    assert (
        "not loaded: top_speed_mps" in run_process(executable_path, *estimate_arguments, cwd=tmp_path).stderr
    )
    assert "sim01,5,10," in run_process(*command_prefix, *estimate_arguments, cwd=tmp_path).stdout


def test_entry_point_registers_user_measures(executable_path, study, tmp_path, monkeypatch):
    (tmp_path / "mine.py").write_text(USER_MEASURE_SOURCE)
    (dist_info := tmp_path / "mine-1.dist-info").mkdir()
    (dist_info / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (dist_info / "entry_points.txt").write_text("[racer.measures]\nmine = mine\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    process = run_process(
        executable_path, "features", study.lap_path("sim01", 1), "--features", "mine", cwd=tmp_path
    )
    assert process.stdout.startswith("subject,lap,start_s,end_s,top_speed_mps\n")


@pytest.mark.parametrize("user_file", ["models.py", "tracks/__init__.py"])
def test_import_with_shadowed_package_names_the_file(tmp_path, user_file):
    (tmp_path / user_file).parent.mkdir(exist_ok=True)
    (tmp_path / user_file).touch()
    assert (
        f"{user_file} hides racer's own package"
        in run_process(sys.executable, "-c", "import racer", cwd=tmp_path).stderr
    )


def test_public_callables_have_inspectable_signatures():
    public = [getattr(library, name) for name in dir(library) if not name.startswith("_")]
    methods = [
        method
        for owner in filter(inspect.isclass, public)
        for _, method in inspect.getmembers(owner, inspect.isfunction)
    ]
    signatures = [
        str(inspect.signature(function)) for function in [*filter(inspect.isfunction, public), *methods]
    ]
    assert any("DataFrame" in signature for signature in signatures)
