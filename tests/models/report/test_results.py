"""The report's results sections, for a simulated crossover with protocol deviations."""

import csv
import json
import re
from dataclasses import replace

import pytest
from lxml import html

import racer as library
from models.report.elements import ProtocolSummary, ReportedSite
from models.report.methods import build_methods_section
from protocol.catalog import BUILT_IN_PROTOCOLS, load_protocol
from protocol.session import enrolment
from racer.simulated_lab import cohort
from telemetry.laps.lap import Device
from telemetry.study import StudyStore

MARKUP = "=<b>$\\x$"
SHORT_PROTOCOL_TOML = (
    BUILT_IN_PROTOCOLS["crossover"]
    .read_text()
    .replace('"0.5 g/l"', f"'{MARKUP}'")
    .replace('["detection"]', '["probe"]')
    .replace("minutes = 20", "minutes = 0.5")
    .replace("minutes = 5\n", "minutes = 0.3\n")
    .replace("[analysis]", "[analysis]\nmargin = 0.04")
)


def inject_deviations(repository, visit):
    match visit.subject, visit.number:
        case "sim02", 2:
            enrolment.record_missed_visit(repository, "sim02", "had a cold")
        case "sim03", 1:
            enrolment.record_dropout(repository, "sim03", "moved away")
        case "sim04", 3:
            repository.add_log_entry("sim04", "adverse event", text="nausea")
    return enrolment.get_next_appointment(repository, repository.get_visit(visit.subject))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    directory = tmp_path_factory.mktemp("results")
    (directory / "short.toml").write_text(SHORT_PROTOCOL_TOML)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(cohort, "get_next_appointment", inject_deviations)
        cohort.simulate_study(
            directory / "study", cohort.Cohort(load_protocol(str(directory / "short.toml")), 6)
        )
    return directory / "study"


@pytest.fixture(scope="module")
def page(run_cli, study):
    run_cli("report", study, "--out", study.parent, "--jobs", 1)
    return html.parse(study.parent / "report.html").getroot()


@pytest.fixture
def read_table(study, page):
    def read_rows(name):
        with (study.parent / "report-files" / f"{name}.csv").open(encoding="utf-8") as file:
            return list(csv.DictReader(file))

    return read_rows


def test_report_starts_with_treatment_effect_and_orders_sections(page):
    assert page.xpath("string(//div[@class='verdict']/p)").startswith(f"With {MARKUP}, SDLP")
    titles = page.xpath("//h2/text()")
    assert titles[:3] == ["Who took part", "Blood alcohol", "What the treatment did"]
    assert "Estimating BAC from driving" not in titles
    assert not page.xpath("//b")
    assert not re.search(
        r"the paper|sdlp_m|intoxication\.1|95% interval|\(m\)", page.find(".//main").text_content()
    )


def test_report_effects_table_matches_effects_command(run_cli, study, read_table):
    contrasts = json.loads(run_cli("effects", study, "--json"))["contrasts"]
    assert [float(row["difference"]) for row in read_table("effects")] == pytest.approx(
        [contrast["difference"] for contrast in contrasts]
    )
    assert contrasts[0]["outcome"] == "sdlp_m on road-tracking"
    assert not any(contrast["outcome"].startswith("guess") for contrast in contrasts)


def test_report_participant_tables_account_for_every_subject(read_table):
    *sequences, total_row = read_table("flow")
    count_columns = ("subjects", "drove in period: 1", "drove in period: 2", "dropped out", "analysed")
    assert len(sequences) == 6 and [total_row[name] for name in count_columns] == ["6", "5", "4", "1", "5"]
    assert [(row["subject"], row["period"], row["reason"]) for row in read_table("losses")] == [
        ("sim02", "2", "had a cold"),
        ("sim03", "screening", "moved away"),
    ]
    assert [(row["subject"], row["what happened"]) for row in read_table("adverse-events")] == [
        ("sim04", "nausea")
    ]
    guesses = [
        int(count) for row in read_table("guesses") for name, count in row.items() if "guessed" in name
    ]
    assert sum(guesses) == 2 * 14


def test_report_has_the_items_of_consort_for_a_crossover(page, read_table):
    text = " ".join(page.text_content().split())
    for expected in (
        "Flow of participants",
        "washout between periods had a median of 7.0",
        "guesses were right",
    ):
        assert expected in text
    assert any("sample size" in gap for gap in page.xpath("//mark/text()"))
    assert read_table("baseline")[-1]["subjects"] == "6" and len(read_table("periods")) == 5
    assert sum(int(row["missing"]) for row in read_table("drives")) == 2


def test_secondary_outcomes_keep_unlike_tasks_apart(study):
    outcomes = set(library.effects(study).table().outcome)
    assert {"sdlp_m on probe", "speed_sd_mps on road-tracking"} <= outcomes
    assert not {"sdlp_m", "speed_sd_mps"} & outcomes


@pytest.mark.parametrize("options", [{"reference": "0.8 g/l"}, {"baseline": False}, {"covariates": "age"}])
def test_model_chosen_afterwards_is_exploratory(study, options):
    outcome = "sdlp_m on road-tracking"
    assert not library.effects(study, outcome=outcome, reference="Placebo").table().exploratory.any()
    result = library.effects(study, outcome=outcome, **options)
    assert result.table().exploratory.all() and not result.details["non_inferiority"][0]["promised"]


def test_report_on_two_sites_names_each_subject_by_its_site(
    run_cli, run_cli_expecting_error, study, tmp_path
):
    run_cli(
        "simulate",
        tmp_path / "north",
        "--protocol",
        study.parent / "short.toml",
        "--subjects",
        2,
        "--seed",
        1,
    )
    arguments = ("report", study, tmp_path / "north", "--out", tmp_path / "out")
    assert "takes one study" in run_cli_expecting_error(*arguments, "--sections", "all")
    run_cli(*arguments, "--by", "block", "--outcome", "sdlp_m on road-tracking")
    text = html.parse(tmp_path / "out/report.html").getroot().text_content()
    for expected in (
        "2 sites, 7 subjects",
        "north/sim01",
        "study/sim04",
        "interaction of treatment and block",
    ):
        assert expected in text


def test_methods_section_describes_protocol(page):
    methods = page.xpath("string(//section[h2='Methods'])")
    for expected in (
        "6 orders of a Williams",
        "7 days apart",
        "road-tracking (0.5 min)",
        "SIMULATED",
        "90%",
        "95 km/h",
    ):
        assert expected in methods


def test_report_rejects_unfinished_blinded_study(run_cli_expecting_error, study, page, tmp_path):
    with StudyStore(study) as store:
        store.add_setting("simulated", {"dry_run": True})
        try:
            assert "--unblind" in run_cli_expecting_error("report", study, "--out", tmp_path / "out")
        finally:
            store.add_setting("simulated", {"seed": 0})
    assert not (tmp_path / "out").exists()


def test_methods_section_describes_each_rig(study):
    analysis = library.effects(study, outcome="sdlp_m").analysis
    drives = analysis.measurements.drives
    for index, drive in enumerate(drives):
        settings = {
            "range_deg": "900" if index else "270",
            "screen_px": "1920x1080",
            "screen_refresh_hz": "60",
        }
        info = replace(drive.info, driver="person", device=Device("wheel", "G29", settings))
        drives[index] = drive._replace(info=info)
    text = " ".join(build_methods_section([ReportedSite(None, ProtocolSummary())], analysis).blocks)
    assert "a wheel (G29) turning through 900 degrees, and saw the road at 1920x1080 pixels, at 60 Hz" in text
    assert "On 1 drive, they steered with a wheel (G29) turning through 270" in text
