"""Data integrity: read-only studies, damaged laps, withdrawal during other work, and blinding."""

import shutil
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pandas as pd
import pytest

import racer as library
from protocol.catalog import load_protocol, store_version
from protocol.session.enrolment import enrol_participant
from protocol.session.repository import ParticipantRepository
from protocol.session.withdrawal import withdraw_participant
from racer.drivers.driver import Driver, SyntheticClock
from racer.drivers.driver_model import SIMULATED_DEVICE, DriverParameters, SimulatedDriver
from racer.game.game import Game, LapConfig
from telemetry.errors import InputError
from telemetry.measures.registry import RESERVED_NAMES
from telemetry.study import StudyStore
from tracks.catalog import load_track

CSV = ("--format", "csv", "--features", "paper")


@pytest.fixture(scope="module")
def simulated_study(run_cli, tmp_path_factory):
    run_cli("simulate", path := tmp_path_factory.mktemp("guarded") / "study", "--subjects", 3)
    return path


@pytest.fixture
def study(simulated_study, tmp_path):
    return shutil.copytree(simulated_study, tmp_path / "study")


def test_read_only_format_1_study_with_leftover_journal_is_usable_and_unchanged(
    executable_path, extract_archive, tmp_path
):
    if subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("a read-only mount takes user namespaces")
    extract_archive("format-1")
    (tmp_path / "study/laps/sim01/sim01-099.journal").write_text("{}\n")
    before = (tmp_path / "study/study.sqlite").read_bytes()
    script = (
        'mount --bind -o ro study study && "$0" check study && "$0" export study --format csv --out csv '
        '--features paper && "$0" train study --out new.net --features paper --pool'
    )
    subprocess.run(["unshare", "-rm", "sh", "-c", script, executable_path], cwd=tmp_path, check=True)
    assert (tmp_path / "new.net").exists() and (tmp_path / "study/study.sqlite").read_bytes() == before


def test_open_or_create_from_concurrent_threads_shares_study(tmp_path):
    def reserve_lap(path):
        with StudyStore.open_or_create(path) as study:
            return study.reserve_lap("P01")

    with ThreadPoolExecutor(4) as executor:
        for attempt in range(5):
            assert sorted(executor.map(reserve_lap, [tmp_path / str(attempt)] * 4)) == [1, 2, 3, 4]


def test_features_ignores_conflicted_copy_of_lap(run_cli, study):
    before = run_cli("features", study, "--features", "paper")
    shutil.copy(study / "laps/sim01/sim01-005.xml", study / "laps/sim01/sim01-005 (conflicted copy).xml")
    assert run_cli("features", study, "--features", "paper") == before


@pytest.mark.parametrize("number", [3, 5])
def test_replaced_lap_file_is_rejected_by_evaluate_and_export(
    run_cli_expecting_error, study, tmp_path, number
):
    shutil.copy(study / f"laps/sim02/sim02-00{number}.xml", study / f"laps/sim01/sim01-00{number}.xml")
    assert "altered or replaced" in run_cli_expecting_error("evaluate", study)
    assert "altered or replaced" in run_cli_expecting_error("export", study, *CSV, "--out", tmp_path / "out")


def test_withdraw_is_refused_during_lap_and_prevents_next_lap(study):
    def try_to_withdraw(scene, lap):
        with StudyStore(study) as other_store, pytest.raises(InputError, match="is driving"):
            withdraw_participant(other_store, "sim01", 0)
        return scene

    driver = Driver(
        "simulated",
        SyntheticClock(SIMULATED_DEVICE, False),
        lambda run: SimulatedDriver(DriverParameters(), run),
    )
    lap_config = LapConfig(load_track("skyline"), "sim01", seconds=1)
    with StudyStore(study) as store, StudyStore(study) as other_store:
        game = Game(driver, study=store, overlays=[try_to_withdraw])
        game.drive(lap_config)
        withdraw_participant(other_store, "sim01", 0)
        with pytest.raises(InputError, match="withdrawn"):
            game.drive(lap_config)
        assert "sim01" not in store.list_subjects() and not (study / "laps/sim01").exists()


def test_model_save_after_withdrawal_writes_no_model_or_subject_id(run_cli, study, tmp_path):
    model = library.train(study, features="paper")
    run_cli("withdraw", study, "SIM01", "--yes")
    with pytest.raises(InputError, match="withdrawn"):
        model.save(tmp_path / "model.net")
    assert not (tmp_path / "model.net").exists() and b"sim01" not in (study / "study.sqlite").read_bytes()


def test_withdraw_removes_leftovers_of_killed_import_and_export(run_cli, executable_path, study, tmp_path):
    with subprocess.Popen(
        [executable_path, "export", study, "--format", "csv", "--out", tmp_path / "out"]
    ) as export:
        while not list(tmp_path.glob("out.*/content/laps.csv")):
            assert export.poll() is None
        export.kill()
    shutil.copytree(study / "laps/sim01", study / "laps/P77")
    run_cli("withdraw", study, "P77", "--yes")
    assert [path.name for path in tmp_path.iterdir()] == ["study"] and not (study / "laps/P77").exists()


def test_export_of_blinded_study_requires_logged_reason(run_cli, run_cli_expecting_error, tmp_path):
    with StudyStore.open_or_create(path := tmp_path / "study") as study:
        store_version(study, load_protocol("controlled"))
        enrol_participant(ParticipantRepository(study), "P01")
        assert "--unblind" in run_cli_expecting_error("export", path, *CSV, "--out", tmp_path / "out")
        with pytest.raises(InputError, match="not over"):
            library.open_study(path).participants()
        run_cli("export", path, *CSV, "--out", tmp_path / "out", "--unblind", "safety review")
        assert [entry.text for entry in ParticipantRepository(study).read_study_log()] == [
            "An export: safety review"
        ]
    assert "Treatment: " in run_cli("unblind", path, "p01")


def test_crossover_export_labels_visits_and_omits_body_data_from_bids(run_cli, tmp_path):
    short_source = (
        load_protocol("crossover")
        .source.replace("minutes = 20", "minutes = 0.6")
        .replace("minutes = 5", "minutes = 0.6")
        .replace('["detection"]', '["probe"]')
        .replace("minutes = 3\n", "")
    )
    (tmp_path / "short.toml").write_text(short_source)
    run_cli("simulate", study := tmp_path / "study", "--protocol", tmp_path / "short.toml", "--subjects", 1)
    assert "missing 0, deviations 0" in run_cli("check", study)
    run_cli("export", study, *CSV, "--out", tmp_path / "csv")
    for name in ("laps", "windows", "readings", "drinks", "answers"):
        table = pd.read_csv(tmp_path / f"csv/{name}.csv").query("visit > 1")
        assert table.step.notna().any()
        assert set(zip(table.treatment, table.target_g_per_l, strict=True)) == {
            ("placebo", 0),
            ("0.5 g/l", 0.5),
            ("0.8 g/l", 0.8),
        }
    assert (
        "How drunk do you feel now?" in set(table.text)
        and table.query("questionnaire == 'sleepiness'").value.nunique() > 1
    )
    assert pd.read_csv(tmp_path / "csv/participants.csv").weight_kg.item() > 35
    assert "weight_kg" in set(
        pd.read_csv(tmp_path / "csv/dictionary.csv").query("could_identify == 1").column
    )
    for directory_name, options in (("bids", ()), ("named", ("--identifying",))):
        run_cli("export", study, "--format", "bids", "--out", tmp_path / directory_name, *options)
        text = "".join(path.read_text() for path in (tmp_path / directory_name).rglob("*.tsv"))
        assert ("weight_kg" in text) == ("ethanol_g" in text) == bool(options)
    assert sorted(path.name for path in (tmp_path / "bids/sub-sim01").iterdir()) == [
        f"ses-0{n}" for n in (1, 2, 3, 4)
    ]


@pytest.mark.parametrize("archive_name", ["format-1", "format-2"])
def test_unblind_on_full_disk_prints_treatment(executable_path, extract_archive, tmp_path, archive_name):
    """Opening either study tries to write: format 1 needs a migration, and format 2 a clock anchor."""
    if subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("a small disk takes user namespaces")
    with closing(sqlite3.connect(extract_archive(archive_name, "study") / "study.sqlite")) as db, db:
        db.execute("DELETE FROM clock_anchors")
    script = (
        "mkdir disk && mount -t tmpfs -o size=1m small disk && cp study/study.sqlite disk && "
        '! cat /dev/zero > disk/filler && "$0" unblind disk sim01 && cmp disk/study.sqlite study/study.sqlite'
    )
    output = subprocess.check_output(
        ["unshare", "-rm", "sh", "-c", script, executable_path], cwd=tmp_path, text=True
    )
    assert "Treatment: " in output and "could NOT be logged" in output


def test_checksum_exists_only_for_exact_name_of_recorded_lap(study):
    with StudyStore(study) as store:
        path = store.get_lap_path("sim01", 5)
        assert store.get_checksum(path) == store.read_checksums()[path]
        for name in ("sim01-5.xml", "sim02-005.xml", "sim01-005 (copy).xml", "sim01-999.xml"):
            assert store.get_checksum(path.with_name(name)) is None
        path.unlink()
        with pytest.raises(InputError, match="no lap file"):
            store.read_lap(path)


def test_control_characters_are_removed_from_output_and_export(
    run_cli, run_cli_expecting_error, study, tmp_path
):
    text = "a\x1b]0;title\x07\x9b2J\x00b"
    with StudyStore(study) as store:
        ParticipantRepository(store).add_log_entry("sim01", "adverse event", text=text)
        store.db.execute("UPDATE visits SET treatment = ?", [text])
    run_cli("export", study, *CSV, "--out", tmp_path / "out")
    outputs = [
        run_cli("check", study),
        (tmp_path / "out/laps.csv").read_text(),
        run_cli_expecting_error("check", text[:-2] + "b"),
    ]
    assert all("a]0;title2Jb" in output for output in outputs)


@pytest.mark.parametrize("subject", ["P01", "newcomer"])
def test_simulated_lap_is_refused_in_a_study_of_real_people(run_cli_expecting_error, tmp_path, subject):
    with StudyStore.open_or_create(tmp_path) as study:
        store_version(study, load_protocol("paper"))
        enrol_participant(ParticipantRepository(study), "P01")
        message = run_cli_expecting_error(
            "play", "--driver", "sim", "--headless", "--study", tmp_path, "--subject", subject
        )
        assert "study of real people" in message
        assert study.list_subjects() == ["P01"] and not study.get_last_lap_number("P01")


def test_subject_never_mixes_real_and_synthetic_laps(extract_archive):
    with StudyStore(extract_archive("format-1", "study")) as study:
        for subject, driver in (
            ("imported", "simulated"),
            ("imported", "clone"),
            ("sim01", "person"),
            ("sim01", "import"),
        ):
            with pytest.raises(InputError, match="a real person, so a lap with driver"):
                study.start_journal(
                    replace(next(study.iter_laps("sim01")).info, subject=subject, driver=driver)
                )


def test_measure_with_reserved_column_name_is_rejected(study):
    source_study = library.open_study(study)
    for table in (source_study.laps("sdlp_m"), source_study.features("sdlp_m")):
        assert set(table.columns) - RESERVED_NAMES == {"sdlp_m"}

    def treatment(window):
        return 0.0

    with pytest.raises(InputError, match="already uses the name 'treatment'"):
        library.measure("mine", "")(treatment)
