from datetime import UTC, datetime

import pytest

from telemetry.errors import InputError
from telemetry.importers.columns import ColumnMap
from telemetry.importers.run_list import read_run_list
from telemetry.importers.study_writer import import_recordings
from telemetry.importers.time_series import load_laps_without_study, read_runs
from telemetry.study import StudyStore
from telemetry.study.database import BlindedError
from telemetry.study.labelled_laps import read_labelled_laps
from telemetry.study.visits import read_lap_conditions

COLUMNS = ColumnMap(rate_hz=10, steering={"column": "steer", "unit": "deg"})


@pytest.fixture
def import_rows(tmp_path):
    for number, name in enumerate("abc", 1):
        (tmp_path / name).write_text(f"steer\n0\n{number}\n0\n")

    def import_list(*rows):
        (tmp_path / "runs.csv").write_text("\n".join(["file,subject,visit,treatment,started", *rows]))
        runs = read_run_list(tmp_path / "runs.csv")
        import_recordings(tmp_path / "study", read_runs(runs, COLUMNS, print))
        with StudyStore(tmp_path / "study") as study:
            return list(read_labelled_laps(study))

    return import_list


def test_import_assigns_visit_treatment_to_each_lap(import_rows):
    laps = import_rows("a,P01,1,n/a,", "b,P01,1,Placebo,", "c,P01,2,alcohol,")
    assert [(labelled.visit, labelled.treatment, labelled.is_placebo) for labelled in laps] == [
        (1, "Placebo", True),
        (1, "Placebo", True),
        (2, "alcohol", False),
    ]
    assert not laps[0].labels


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Alcohol", "alcohol"),
        ("0.5 g/l", "0,5g/L"),
        ("low dose", "low\N{NO-BREAK SPACE} dose"),
        ("café", "cafe\N{COMBINING ACUTE ACCENT}"),
    ],
)
@pytest.mark.parametrize("is_single_list", [True, False])
def test_import_keeps_first_spelling_of_treatment(import_rows, first, second, is_single_list):
    rows = [f"a,P01,,{first},", f'b,P02,,"{second}",']
    if not is_single_list:
        import_rows(rows.pop(0))
    assert [labelled.treatment for labelled in import_rows(*rows)] == [first, first]


def test_import_distinguishes_treatments_by_sign(import_rows):
    assert [labelled.treatment for labelled in import_rows("a,P01,,THC+,", "b,P02,,THC-,")] == [
        "THC+",
        "THC-",
    ]


def test_import_treatment_correction_requires_whole_visit(import_rows):
    import_rows("a,P01,1,placebo,", "b,P01,1,placebo,")
    with pytest.raises(InputError, match="'placebo' for visit 1 of P01"):
        import_rows("c,P01,1,alcohol,")
    laps = import_rows("a,P01,1,alcohol,", "b,P01,1,alcohol,")
    assert [(labelled.treatment, labelled.is_placebo) for labelled in laps] == [("alcohol", False)] * 2


def test_import_start_uses_study_time_zone_and_rejects_change(import_rows, tmp_path):
    with StudyStore.open_or_create(tmp_path / "study") as study:
        study.add_setting("timezone", "Asia/Tokyo")
    [labelled] = import_rows("a,P01,,,2026-03-14 15:00")
    assert labelled.lap.info.started == datetime(2026, 3, 14, 6, tzinfo=UTC)
    assert len(import_rows("a,P01,,,14/03/2026 15:00")) == 1
    with pytest.raises(InputError, match="another role, track, start"):
        import_rows("a,P01,,,2026-03-14 16:00")


def test_load_laps_without_study_uses_same_visit_baseline(import_rows, tmp_path):
    def get_baseline_angles(laps):
        return [
            [baseline.samples["steering_deg"][1] for baseline in context.baseline.select_laps(lap.info)]
            for lap, context in laps
        ]

    (tmp_path / "runs.csv").write_text(
        "file,subject,visit,role\na,P01,1,baseline\nb,P01,2,baseline\nc,P01,2,"
    )
    runs = read_run_list(tmp_path / "runs.csv")
    import_recordings(tmp_path / "study", read_runs(runs, COLUMNS, print))
    with StudyStore(tmp_path / "study") as study:
        stored = get_baseline_angles(
            (labelled.lap, labelled.context) for labelled in read_labelled_laps(study)
        )
    assert (
        get_baseline_angles(entry[1:] for entry in load_laps_without_study(runs, COLUMNS, print))
        == stored
        == [[1], [2], [2]]
    )


@pytest.fixture
def import_conditions(import_rows, tmp_path):
    def import_list(*rows):
        (tmp_path / "runs.csv").write_text("\n".join(["file,subject,Step,Task", *rows]))
        import_recordings(tmp_path / "study", read_runs(read_run_list(tmp_path / "runs.csv"), COLUMNS, print))
        with StudyStore(tmp_path / "study") as study:
            return [(labelled.step, labelled.conditions) for labelled in read_labelled_laps(study)]

    return import_list


def test_reimport_adds_corrects_and_removes_steps_and_conditions(import_rows, import_conditions):
    import_rows("a,P01,1,placebo,", "b,P01,1,placebo,")
    assert import_conditions("a,P01,peak,Quiet", "b,P01,2,=texting") == [
        ("peak", {"task": "Quiet"}),
        ("2", {"task": "=texting"}),
    ]
    expected = [("peak", {}), ("peak", {"task": "Quiet"})]
    assert import_conditions("a,P01,peak,n/a", "b,P01,PEAK,quiet ") == expected
    assert [(labelled.step, labelled.conditions) for labelled in import_rows("a,P01,1,placebo,")] == expected


def test_conditions_are_exported_but_not_shared_by_default(import_conditions, run_cli, tmp_path):
    import_conditions("a,P01,peak,private note")
    for name in ("csv", "bids"):
        run_cli("export", tmp_path / "study", "--format", name, "--out", tmp_path / name)
    assert "private note" in (tmp_path / "csv/laps.csv").read_text()
    assert (
        'laps.csv,task,,"The condition task, as it was given.",1'
        in (tmp_path / "csv/dictionary.csv").read_text()
    )
    assert not any(b"private note" in path.read_bytes() for path in (tmp_path / "bids").rglob("*.*"))


def test_blinded_study_hides_conditions(import_conditions, tmp_path):
    import_conditions("a,P01,peak,drunk")
    with StudyStore(tmp_path / "study") as study:
        study.add_setting("protocol", {"is_blinded": True})
        with pytest.raises(BlindedError):
            read_lap_conditions(study, "P01")
