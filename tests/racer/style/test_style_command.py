import csv
import json
import re

import pytest

from models.report.elements import Chart, ReportTable
from models.report.style import build_style_sections
from protocol.catalog import load_protocol
from protocol.session.withdrawal import withdraw_participant
from telemetry.errors import InputError
from telemetry.study import StudyStore

EXPECTED_TYPES = {"P1": "cautious", "P2": "general", "P3": "aggressive"}


@pytest.fixture(autouse=True)
def reduced_resample_count(monkeypatch):
    monkeypatch.setattr("models.style.classification.RESAMPLES", 4)


def test_style_json_has_both_groupings_and_table_4(run_cli, study):
    result = json.loads(run_cli("style", study.path, "--json"))
    assert (result["simulated"], result["subjects"], result["laps"], result["clips"]) == (True, 3, 6, 78)
    assert result["types"] == EXPECTED_TYPES
    assert result["groupings"]["handling"]["against_planted"]["same"] == 3
    assert result["groupings"]["paper"]["features"] == ["F1", "Ep", "acceleration"]
    assert result["motion"]["P1"]["v"] == pytest.approx(1 / result["motion"]["P1"]["N"])
    assert result["votes"] is None


def test_style_default_output_is_one_table_with_definitions(run_cli, study):
    text = run_cli("style", study.path)
    assert text.startswith("SIMULATED")
    assert re.findall(r"^ +(P\d) +(\w+)", text, re.MULTILINE) == list(EXPECTED_TYPES.items())
    assert all(f"{term} is " in text for term in ("Type", "Share", "Sure"))
    assert not re.search(r"kappa|k-means|F1|log_", text, re.IGNORECASE)


def test_style_with_paper_features_matches_json_types(run_cli, study):
    types = json.loads(run_cli("style", study.path, "--features", "paper", "--json"))["types"]
    text = run_cli("style", study.path, "--features", "paper")
    assert dict(re.findall(r"^ +(P\d) +(\w+)", text, re.MULTILINE)) == {
        subject: style or "tie" for subject, style in types.items()
    }


def test_style_tables_show_both_feature_sets(run_cli, study):
    text = run_cli("style", study.path, "--tables")
    assert text.startswith("SIMULATED")
    assert (text.count("Table 4"), text.count("Table 5"), text.count("Novice and veteran")) == (1, 2, 1)


def test_style_compares_imported_votes_with_types(run_cli, study, tmp_path):
    (tmp_path / "votes.csv").write_text("rater,subject,style\nR1,P1,c\nR1,P2,a\nR1,P3,a\n")
    run_cli("rate", study.path, "--import", tmp_path / "votes.csv")
    overview = run_cli("style", study.path)
    assert re.search(r"P2 +general .* aggressive\n", overview)
    assert "Same type as the raters gave: 2 of 3 drivers (chance gives 1.0)." in overview
    text = run_cli("style", study.path, "--features", "handling", "--tables")
    assert "Same type as the raters gave: 2 of 3 drivers (chance gives 1.0; kappa 0.50)." in text


def test_style_saved_model_classifies_single_new_driver(run_cli, study, tmp_path, add_lap):
    run_cli("style", study.path, "--save", tmp_path / "style.json")
    with pytest.raises(InputError, match="already exists"):
        run_cli("style", study.path, "--save", tmp_path / "style.json")
    with StudyStore.open_or_create(tmp_path / "new") as new:
        add_lap(new, "Q1", "aggressive", driver="clone")
    arguments = "style", new.path, "--model", tmp_path / "style.json", "--json"
    with pytest.raises(InputError, match="another kind"):
        run_cli(*arguments)
    assert json.loads(run_cli(*arguments, "--pool"))["types"] == {"Q1": "aggressive"}


def test_withdraw_removes_votes_and_lists_saved_model(run_cli, study, tmp_path):
    (tmp_path / "votes.csv").write_text("rater,subject,style\nR1,P1,c\nR1,P2,a\n")
    run_cli("rate", study.path, "--import", tmp_path / "votes.csv")
    run_cli("style", study.path, "--bends", "--save", tmp_path / "style.json")
    assert withdraw_participant(study, "P1", 0.0) == [str(tmp_path / "style.json")]
    result = run_cli("style", study.path, "--json")
    assert "P1" not in result
    assert json.loads(result)["votes"]["votes"] == 1


def test_style_pools_sources_only_on_request(run_cli, study, add_lap):
    add_lap(study, "C1", driver="clone")
    with pytest.raises(InputError, match=r"mixes laps of different kinds: 'clone' \(1 laps\)"):
        run_cli("style", study.path)
    for option, subjects in (
        (["--source", "Simulated"], {*EXPECTED_TYPES}),
        (["--pool"], {*EXPECTED_TYPES, "C1"}),
    ):
        rows = csv.DictReader(run_cli("style", study.path, "--bends", *option).splitlines())
        assert {row["subject"] for row in rows} == subjects
    titles = [section.title for section in build_style_sections(study)]
    assert titles == ["Driving style: clone", "Driving style: simulated"]


def test_style_without_bends_raises_and_adds_no_report_section(run_cli, tmp_path, add_lap):
    with StudyStore.open_or_create(tmp_path) as study:
        assert build_style_sections(study) == []
        add_lap(study, "P1", track="highway")
        assert build_style_sections(study) == []
    with pytest.raises(InputError, match="has a bend"):
        run_cli("style", tmp_path)


def test_style_report_has_all_charts_labelled_simulated(study):
    (section,) = build_style_sections(study)
    charts = [block.name for block in section.blocks if isinstance(block, Chart)]
    assert charts == ["style-clusters-handling", "style-clusters-paper", "style-practice", "style-bac"]
    assert all(
        "simulated" in block.caption for block in section.blocks if isinstance(block, Chart | ReportTable)
    )


def test_style_protocol_is_twenty_sober_mountain_road_laps():
    plan = load_protocol("style").plan
    assert [(step.tracks, step.laps) for step in plan.steps if step.do == "drive"] == [
        (["mountain-road"], 20)
    ]
    assert not any(step.do in ("breath", "drink") for step in plan.iter_steps())
