import json
from pathlib import Path

import pandas
import pytest
from scipy import stats

import racer as library
from protocol.catalog import BUILT_IN_PROTOCOLS, load_protocol
from protocol.session.amendment import amend_protocol
from protocol.session.repository import ParticipantRepository
from telemetry.study import StudyStore, event_log
from telemetry.study.access import allow_hidden_reads
from telemetry.study.answers import Answer, add_answers
from telemetry.study.readings import read_drinks
from tracks.catalog import load_track

EMA_DATASET_PATH = Path(__file__).parents[3].parent / "shared/data/crossover/ema-data-set-1.csv"
ANALYSIS_PLAN_TOML = '\n[analysis]\nprimary_outcome = "sdlp_m"\nmargin = 0.02\n'
SHORT_PROTOCOL_TOML = (
    BUILT_IN_PROTOCOLS["controlled"]
    .read_text()
    .replace('"highway", "probe", "skyline"', '"probe"')
    .replace("times = 4", "times = 2")
)


@pytest.fixture(scope="module")
def parallel_study(run_cli, tmp_path_factory):
    directory = tmp_path_factory.mktemp("parallel")
    (directory / "short.toml").write_text(SHORT_PROTOCOL_TOML + ANALYSIS_PLAN_TOML)
    run_cli(
        "simulate",
        directory / "study",
        "--protocol",
        directory / "short.toml",
        "--subjects",
        12,
        "--effect",
        6,
    )
    return directory / "study"


def make_two_by_two_runs(subject_count=6):
    return [
        {
            "subject": f"P{index}",
            "visit": visit,
            "treatment": name,
            "sdlp_m": 0.2 + index / 50 + dose * (0.03 + index / 900),
        }
        for index in range(subject_count)
        for visit, (name, dose) in enumerate([("Placebo", 0), ("wine", 1)][:: 1 if index % 2 else -1], 1)
    ]


@pytest.mark.skipif(
    not EMA_DATASET_PATH.exists(), reason="the European Medicines Agency's data set is not available"
)
def test_effects_on_published_crossover_matches_reference_result(run_cli, import_synthetic_study):
    runs = pandas.read_csv(EMA_DATASET_PATH, comment="#").rename(
        columns={"period": "visit", "logPK": "sdlp_m"}
    )
    # scaled to the width of a lane
    study = import_synthetic_study(
        runs[["subject", "visit", "treatment", "sdlp_m"]].assign(sdlp_m=runs.sdlp_m / 40)
    )
    result = json.loads(run_cli("effects", study, "--outcome", "sdlp_m", "--reference", "R", "--json"))
    (contrast,) = result["contrasts"]
    assert (result["subjects"], result["simulated"], round(contrast["df"])) == (77, False, 217)
    assert (40 * contrast["difference"], 40 * contrast["standard_error"]) == pytest.approx(
        (0.146088, 0.046513), abs=1e-6
    )


def test_effects_on_imported_crossover_without_readings_compares_and_validates_options(
    run_cli, run_cli_expecting_error, import_synthetic_study
):
    study = import_synthetic_study(make_two_by_two_runs())
    text = " ".join(run_cli("effects", study).split())
    assert (
        "With wine, SDLP was 3.2" in text
        and "every result is exploratory" in text
        and "SIMULATED" not in text
    )
    (flipped,) = library.effects(study, outcome="SDLP_m", reference="Wine").contrasts
    assert (flipped["treatment"], flipped["difference"]) == ("Placebo", pytest.approx(-0.03 - 2.5 / 900))
    assert "expected one of Placebo, wine" in run_cli_expecting_error(
        "effects", study, "--reference", "water"
    )
    assert "Did you mean sdlp_m" in run_cli_expecting_error("effects", study, "--outcome", "sdlp")
    assert "cannot support" in run_cli_expecting_error("effects", study, "--outcome", "speed_sd_mps")
    assert "Unknown track 'moon'" in run_cli_expecting_error("effects", study, "--outcome", "sdlp_m on moon")
    assert "A margin is a number" in run_cli_expecting_error("effects", study, "--margin", "nan")


def test_effects_without_placebo_warns_of_practice_and_fatigue(run_cli, import_synthetic_study):
    before, after = [0.2, 0.25, 0.3, 0.22], [0.24, 0.26, 0.36, 0.25]
    study = import_synthetic_study(
        {"subject": f"P{index}", "role": role, "sdlp_m": values[index]}
        for index in range(4)
        for role, values in (("baseline", before), ("test", after))
    )
    result = library.effects(study, outcome="sdlp_m")
    assert result.contrasts[0]["p"] == pytest.approx(stats.ttest_rel(after, before).pvalue, rel=1e-3)
    assert "practice and fatigue cannot be told from alcohol" in " ".join(run_cli("effects", study).split())


def test_effects_adjusts_primary_outcome_separately_from_exploratory(parallel_study):
    result = library.effects(parallel_study)
    table = result.table()
    primary, secondary = table.iloc[0], table.iloc[1:]
    assert result.simulated and (primary.outcome, primary.exploratory, primary.p_holm) == (
        "sdlp_m",
        False,
        primary.p,
    )
    assert primary.low > 0 and secondary.exploratory.all()
    assert secondary.p_holm.min() == pytest.approx(min(1, secondary.p.min() * len(secondary)))
    assert result.details["bac"]["low"] > 0 and not result.details["non_inferiority"][0]["shown"]
    laps = library.open_study(parallel_study).laps("sdlp_m")
    means = laps[laps.role == "test"].groupby("subject").sdlp_m.mean()
    assert result.values().query("outcome == 'sdlp_m'").value.tolist() == pytest.approx(means.tolist())


def test_effects_marks_primary_outcome_amended_after_enrolment_as_exploratory(parallel_study, tmp_path):
    (tmp_path / "later.toml").write_text(
        SHORT_PROTOCOL_TOML + ANALYSIS_PLAN_TOML.replace("sdlp_m", "actions")
    )
    with StudyStore(parallel_study) as study:
        amended_protocol = load_protocol(str(tmp_path / "later.toml"))
        amend_protocol(ParticipantRepository(study, lambda: 2e9), amended_protocol, "it looked better", print)
    assert library.effects(parallel_study, outcome="actions").contrasts[0]["exploratory"]


def test_effects_on_questionnaire_score_uses_answer_before_drink_as_baseline(parallel_study):
    with StudyStore(parallel_study) as study:
        for index, subject in enumerate(study.list_subjects()):
            (drink,) = read_drinks(study, subject)
            increase = 2 if drink.ethanol_g else 0
            answers = [(-60, "before", index), (3000, "after", 99), (3100, "after", index + increase)]
            add_answers(
                study,
                subject,
                [
                    Answer(drink.first_sip_s + offset_s, step, "Mood", "total", value)
                    for offset_s, step, value in answers
                ],
            )
    table = library.effects(parallel_study).table().set_index("outcome")
    assert table.difference["mood.total"] == pytest.approx(2)


def test_effects_on_pilot_study_reports_reliability_without_contrasts(run_cli, tmp_path):
    (tmp_path / "pilot.toml").write_text(
        BUILT_IN_PROTOCOLS["pilot"].read_text().replace("minutes = 5", "minutes = 0.5")
    )
    run_cli("simulate", tmp_path / "pilot", "--protocol", tmp_path / "pilot.toml", "--subjects", 4)
    result = library.effects(tmp_path / "pilot")
    sdlp = result.reliability().query("outcome == 'sdlp_m'")
    assert not result.contrasts and len(sdlp) == 2 and (sdlp.repeats == 3).all()
    assert "Nobody was given alcohol" in run_cli("effects", tmp_path / "pilot")


def test_help_lists_untruncated_commands_by_stage(run_cli):
    text = run_cli("--help")
    assert "..." not in text.partition("\n")[2]
    assert (
        text.index("Plan a study:")
        < text.index("  power ")
        < text.index("Run it:")
        < text.index("  effects ")
    )


def test_effects_on_unfinished_blinded_study_requires_and_logs_reason(
    run_cli, run_cli_expecting_error, tmp_path
):
    (tmp_path / "short.toml").write_text(SHORT_PROTOCOL_TOML)
    run_cli("simulate", tmp_path / "study", "--protocol", tmp_path / "short.toml", "--subjects", 4)
    with StudyStore(tmp_path / "study") as study:
        study.add_setting("simulated", {"dry_run": True})
    assert "--unblind" in run_cli_expecting_error("effects", tmp_path / "study")
    assert run_cli("effects", tmp_path / "study", "--outcome", "sdlp_m", "--unblind", "the safety board asks")
    with StudyStore(tmp_path / "study") as study, allow_hidden_reads(study):
        assert "the safety board asks" in event_log.read_entries(study, None)[-1].text


def test_effects_on_mixed_lap_sources_requires_pool(
    run_cli, run_cli_expecting_error, import_synthetic_study, make_simulated_lap
):
    study, lap = import_synthetic_study(make_two_by_two_runs()), make_simulated_lap(load_track("probe"))
    with StudyStore(study) as store:
        store.reserve_lap(lap.info.subject)
        store.save_lap(lap)
    assert "Add --pool" in run_cli_expecting_error("effects", study)
    assert "With wine" in run_cli("effects", study, "--pool")
