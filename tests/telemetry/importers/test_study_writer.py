from pathlib import Path

import numpy as np
import pytest

from telemetry.errors import InputError
from telemetry.importers import study_writer
from telemetry.importers.recording import ImportedRecording, RecordingSpec
from telemetry.importers.study_writer import import_recordings
from telemetry.laps.lap import Device, TrackInfo
from telemetry.study import StudyStore
from telemetry.study.labels import LabelIndex


def make_recording(drive_id, subject="P01", role="test", **labels):
    run = RecordingSpec(Path(f"{drive_id}.csv"), subject, role, None, labels)
    return ImportedRecording(
        run,
        str(drive_id),
        {"steering_deg": np.arange(5.0) * drive_id},
        Device("unknown", "csv"),
        TrackInfo("r"),
        1,
    )


def snapshot_directory(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


def test_import_recordings_repeated_adds_nothing(tmp_path):
    import_recordings(tmp_path, [make_recording(1, bac=0.5)])
    before = snapshot_directory(tmp_path)
    assert import_recordings(tmp_path, [make_recording(1, bac=0.5)]) == ([], 1, 0)
    assert snapshot_directory(tmp_path) == before


def test_import_recordings_longer_list_adds_new_laps_and_updates_labels(tmp_path):
    import_recordings(tmp_path, [make_recording(1, bac=0.5)])
    import_recordings(tmp_path, [make_recording(1, bac=0.4), make_recording(2, bac=0)])
    with StudyStore(tmp_path) as study:
        assert [LabelIndex(study).get_labels(lap) for lap in study.iter_laps()] == [{"bac": 0.4}, {"bac": 0}]


@pytest.mark.parametrize(
    ("duplicate", "expected_message"),
    [
        (make_recording(1, "P02"), "cannot also be P02's"),
        (make_recording(1, role="baseline"), "another role"),
    ],
)
def test_import_recordings_rejects_duplicate_with_other_subject_or_role(
    tmp_path, duplicate, expected_message
):
    import_recordings(tmp_path, [make_recording(1)])
    with pytest.raises(InputError, match=expected_message):
        import_recordings(tmp_path, [duplicate])


def test_import_recordings_reimports_lap_whose_file_was_removed(tmp_path):
    import_recordings(tmp_path, [make_recording(1)])
    (tmp_path / "laps/P01/P01-001.xml").unlink()
    assert len(import_recordings(tmp_path, [make_recording(1, role="baseline")]).added) == 1


@pytest.mark.parametrize("exists", [True, False])
@pytest.mark.parametrize("failure", ["reading", "saving", "interrupted"])
def test_import_recordings_failure_rolls_back(tmp_path, monkeypatch, exists, failure):
    path = tmp_path / "studies" / "one"
    if exists:
        import_recordings(path, [make_recording(1)])
    before, write = snapshot_directory(tmp_path), study_writer._write_durably

    def generate_recordings():
        yield from (
            make_recording(2),
            make_recording(3, "P02"),
            make_recording(4, "p02" if failure == "saving" else "P03"),
        )
        if failure == "reading":
            raise InputError("a bad file")

    def write_until_interrupted(file, content):
        write(file, content)
        if "P03" in file.name:
            raise KeyboardInterrupt

    monkeypatch.setattr(study_writer, "_write_durably", write_until_interrupted)
    with pytest.raises((InputError, KeyboardInterrupt)):
        import_recordings(path, generate_recordings())
    assert snapshot_directory(tmp_path) == before


@pytest.mark.parametrize(
    ("owner", "function_name", "expected_files"),
    [(study_writer, "record_visits", []), (StudyStore, "finish_imports", ["P01-001.xml", "P02-001.xml"])],
)
def test_import_recordings_killed_is_atomic(tmp_path, run_and_kill, owner, function_name, expected_files):
    assert run_and_kill(
        lambda: import_recordings(tmp_path, [make_recording(1, bac=0.5), make_recording(2, "P02")]),
        owner,
        function_name,
    )
    with StudyStore(tmp_path) as study:
        assert len(study.list_lap_paths()) == len(study.list_lap_records()) == len(expected_files)
    import_recordings(tmp_path, [make_recording(3, "P03")])
    assert sorted(path.name for path in tmp_path.glob("laps/*/*")) == [*expected_files, "P03-001.xml"]
    assert len(list(tmp_path.glob("laps/*"))) == len(expected_files) + 1
