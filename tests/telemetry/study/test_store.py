from concurrent.futures import ThreadPoolExecutor

import pytest

from telemetry.errors import InputError
from telemetry.files import find_unused_path, write_atomically
from telemetry.study import DATABASE, StudyStore
from tracks.catalog import load_track


@pytest.fixture
def study(tmp_path):
    with StudyStore.open_or_create(tmp_path / "study") as study:
        yield study


def test_study_directory_is_private(study):
    assert study.path.stat().st_mode & 0o077 == 0


def test_reserve_lap_from_two_connections_gives_distinct_numbers(study):
    with StudyStore(study.path) as other:
        assert [store.reserve_lap("P01") for store in (study, other, study)] == [1, 2, 3]


def test_save_lap_rejects_an_existing_file(study, make_simulated_lap):
    lap = make_simulated_lap(load_track("skyline"), study.reserve_lap("S01"))
    content = study.save_lap(lap).read_bytes()
    with pytest.raises(InputError, match="overwrites nothing"):
        study.save_lap(make_simulated_lap(load_track("highway")))
    assert [path.read_bytes() for path in study.path.glob("laps/S01/*")] == [content]


def test_open_or_create_rejects_a_directory_with_other_files(tmp_path):
    (tmp_path / "thesis.txt").touch()
    with pytest.raises(InputError, match="not a study"):
        StudyStore.open_or_create(tmp_path)


def test_store_rejects_a_newer_format(study):
    study.db.execute("PRAGMA user_version = 4")
    with pytest.raises(InputError, match="study format 4, and this racer reads 3"):
        StudyStore(study.path)


@pytest.mark.parametrize("content", [b"", b"not a database, but long enough to be taken for one" * 9])
def test_store_error_names_a_damaged_database(tmp_path, content):
    (tmp_path / DATABASE).write_bytes(content)
    with pytest.raises(InputError, match=DATABASE):
        StudyStore(tmp_path)


def test_transaction_rolls_back_on_error(study):
    with pytest.raises(OSError, match="NOT NULL"):
        study.reserve_lap("P01", {"bac": float("nan")})
    assert study.list_subjects() == []


def test_write_atomically_when_interrupted_leaves_no_file(tmp_path, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr("os.fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_atomically(tmp_path / "model.net", b"half")
    assert not any(tmp_path.iterdir())


def test_find_unused_path_numbers_an_existing_name(tmp_path):
    (tmp_path / "power.png").touch()
    assert find_unused_path(tmp_path / "power.png").name == "power-2.png"


def test_open_or_create_concurrently_loses_no_write(tmp_path):
    def start(number):
        with StudyStore.open_or_create(tmp_path / "new" / "study") as study:
            study.add_setting("starter", number)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(start, range(8)))
    with StudyStore(tmp_path / "new" / "study") as study:
        assert sorted(study.get_setting_history("starter")) == list(range(8))
