"""racer report and racer search, on simulated studies."""

import csv
import hashlib
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from lxml import etree, html
from typer.testing import CliRunner

from models.live.model import load_model
from models.report.build import StudyReport
from models.report.elements import ReportTable, Section
from models.report.html_writer import write_report
from racer.cli.main import app
from telemetry.errors import InputError
from telemetry.study import StudyStore

MARKUP = '=1+1 <script>document.title="run"</script><b>bold</b> $\\x$'


def run_command(*arguments):
    result = CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def run_report(study, output_directory, *options):
    run_command(
        "report",
        study,
        "--out",
        output_directory,
        "--permutations",
        20,
        "--features",
        "paper,standard",
        *options,
    )
    return html.parse(output_directory / "report.html").getroot()


def read_table(output_directory, name):
    with (output_directory / "report-files" / f"{name}.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "<i>pilot"
    run_command("simulate", path, "--subjects", 3)
    with StudyStore(path) as store:
        store.db.execute("INSERT INTO log VALUES ('sim01', 1e9, 'note', '', ?, '{}')", [MARKUP])
        store.db.execute("UPDATE arms SET arm = ?", [MARKUP])
    return path


@pytest.fixture(scope="module")
def output_directory(study):
    run_report(study, study.parent / "out")
    return study.parent / "out"


@pytest.fixture
def study_copy(study, tmp_path):
    return shutil.copytree(study, tmp_path / "study")


def test_report_page_is_self_contained_and_links_every_table_and_chart(output_directory):
    page = html.parse(output_directory / "report.html")
    assert all(source.startswith("data:") for source in page.xpath("//@src"))
    files = list((output_directory / "report-files").iterdir())
    assert sorted(page.xpath("//a[@class='file' or @class='attachment']/@href")) == sorted(
        f"report-files/{file.name}" for file in files
    )
    assert all(etree.parse(file).getroot().tag.endswith("svg") for file in files if file.suffix == ".svg")
    text = page.getroot().text_content()
    for expected in (
        "Table I.",
        "Table II.",
        "Table III.",
        "Table IV.",
        "Table V.",
        "Table VI.",
        "Figures 3 and 4",
    ):
        assert expected in text
    for expected in ("One network", "Bland-Altman", "97.73%", "Simulated drivers", "3 subjects are too few"):
        assert expected in text
    assert "nan" not in text.split()


def test_report_scores_match_evaluate_command(study, output_directory):
    evaluated = json.loads(
        run_command("evaluate", study, "--features", "paper,standard", "--engine", "fast", "--json")
    )
    paper_error = evaluated["baselines"]["paper"]["mae"]
    assert float(read_table(output_directory, "paper-table-4-mixed")[-1]["network"]) == pytest.approx(
        paper_error
    )
    new_subject_row = read_table(output_directory, "held-out-scores")[0]
    assert float(new_subject_row["network"]) == pytest.approx(evaluated["held_out_subjects"]["mae"])
    assert new_subject_row["source"] == "simulated"
    first_windows = read_table(output_directory, "paper-table-6-estimate-first")[0]
    assert int(first_windows["successes"]) + int(first_windows["failures"]) == 3 * evaluated["laps"]


def test_report_hashes_every_lap_and_lists_it_as_scored_or_excluded(study, output_directory):
    laps = StudyStore(study).list_lap_paths()
    hashes = {row["file"]: row["SHA-256"] for row in read_table(output_directory, "input-hashes")}
    assert all(
        hashes[str(lap.relative_to(study))] == hashlib.sha256(lap.read_bytes()).hexdigest() for lap in laps
    )
    listed_laps = [
        row["lap"] for name in ("predictions", "laps-left-out") for row in read_table(output_directory, name)
    ]
    assert sorted(listed_laps) == [lap.stem for lap in laps]


def test_report_escapes_markup_in_html_and_csv(output_directory):
    page = html.parse(output_directory / "report.html")
    assert not page.xpath("//script | //b | //i")
    assert page.xpath("//td/text()").count(MARKUP) == 4
    # The notes table omits routine log entries.
    assert [row["note"] for row in read_table(output_directory, "notes")] == [f"'{MARKUP}"]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_report_in_browser_shows_markup_as_text(output_directory, tmp_path):
    options = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    options += [
        "--disable-background-networking",
        "--disable-component-update",
        f"--user-data-dir={tmp_path}",
    ]
    options += ["--no-sandbox"] * (os.geteuid() == 0)
    dom = subprocess.check_output(
        ["chromium", *options, "--dump-dom", (output_directory / "report.html").as_uri()], timeout=120
    )
    page = html.fromstring(dom)
    assert page.findtext(".//title") == "<i>pilot: racer report"
    assert MARKUP in page.xpath("//td/text()")


def test_report_requires_overwrite_and_is_reproducible(study, output_directory):
    before = (output_directory / "report.html").read_bytes()
    with pytest.raises(InputError, match="--overwrite"):
        run_report(study, output_directory)
    (output_directory / "report-files" / "stale.csv").touch()
    run_report(study, output_directory, "--overwrite", "--jobs", 1)
    assert (output_directory / "report.html").read_bytes() == before
    assert sorted(path.name for path in output_directory.iterdir()) == ["report-files", "report.html"]
    assert not (output_directory / "report-files" / "stale.csv").exists()


def test_write_report_on_interrupt_preserves_previous_report(output_directory, tmp_path, monkeypatch):
    def read_contents():
        return {path: path.is_file() and path.read_bytes() for path in copied_directory.rglob("*")}

    def raise_interrupt(*_):
        raise KeyboardInterrupt

    copied_directory = shutil.copytree(output_directory, tmp_path / "out")
    before, table_only = read_contents(), Section("Title", [ReportTable("new", "Caption", ["a"], [[1]])])
    monkeypatch.setattr("models.report.html_writer._render_html", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_report(StudyReport("title", "scope", True, [], [table_only]), copied_directory, overwrite=True)
    assert read_contents() == before


@pytest.mark.parametrize("call", [1, 2, 3])
def test_write_report_after_kill_never_mixes_reports_and_removes_staging_directory(
    tmp_path, run_and_kill, call
):
    def write_named_report(name):
        section = Section(f"The {name} one", [ReportTable(name, "Caption", ["a"], [[1]])])
        write_report(StudyReport("title", "scope", True, [], [section]), tmp_path, overwrite=True)

    write_named_report("old")
    assert run_and_kill(lambda: write_named_report("new"), Path, "rename", call)
    assert (tmp_path / "report.html").exists() == (call == 1)
    write_named_report("new")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["new.csv", "report-files", "report.html"]


def test_report_rejects_invalid_output_directory_before_opening_study(output_directory):
    with pytest.raises(InputError, match=r"report\.html is a file"):
        run_report("no such study", output_directory / "report.html" / "inside")


def test_search_on_two_dask_workers_matches_single_job(study, tmp_path, monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    options = ["search", study, "--features", "paper", "--hidden", "2,3", "--epochs", "10", "--json"]
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=False,
        protocol="tcp",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    ) as cluster:
        cluster_output = run_command(*options, "--scheduler", cluster.scheduler_address)
        assert cluster.scheduler.n_tasks > 0
    assert cluster_output == run_command(*options, "--jobs", 1)


def test_report_with_one_track_and_binary_label_explains_omitted_tables(study_copy, tmp_path):
    with StudyStore(study_copy) as store:
        for lap in list(store.iter_laps()):
            if lap.info.road.name == "skyline":
                row = [lap.info.subject, lap.info.number, "<b>$\\tired$", lap.info.number > 4]
                store.db.execute("INSERT INTO labels VALUES (?, ?, ?, ?)", row)
    page = run_report(study_copy, tmp_path, "--target", "<b>$\\tired$")
    assert not page.xpath("//b")
    for expected in (
        "Tables IV and V need two tracks",
        "only ever 0 or 1",
        "Not tested on a new person on a new",
    ):
        assert expected in page.text_content()


def test_report_without_labels_still_writes_page(study_copy, tmp_path):
    with StudyStore(study_copy) as store:
        store.db.execute("DELETE FROM readings")
        store.db.execute("DELETE FROM labels")
    text = run_report(study_copy, tmp_path).text_content()
    for expected in (
        "no estimator can be trained",
        "What the treatment did",
        "Driving style",
        "Simulated drivers",
    ):
        assert expected in text


def test_report_with_unknown_label_lists_valid_labels_and_writes_nothing(study, tmp_path):
    with pytest.raises(InputError, match="labels are: bac"):
        run_report(study, tmp_path / "out", "--target", "tired")
    assert not (tmp_path / "out").exists()


def test_search_saves_model_with_nested_score(study_copy, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    options = ["search", study_copy, "--features", "paper,standard", "--hidden", "2,3", "--epochs", "10"]
    result = json.loads(run_command(*options, "--json", "--out", tmp_path / "best.net"))
    saved = load_model(tmp_path / "best.net").metadata
    assert saved.evaluation["held_out_subjects"]["mae"] == result["mae"]
    assert saved.recipe.hidden == result["candidates"][0]["hidden"]
    assert sum(candidate["folds_won"] for candidate in result["candidates"]) == 3
    assert result["recipe"]["method"] == "searched"
    assert saved.recipe.window_s == result["recipe"]["window_s"] == 20
    assert f"{result['mae']:.3f}" in run_command(*options, "--window", 20)
