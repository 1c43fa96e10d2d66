import pytest

from telemetry.errors import InputError
from telemetry.importers.labels import parse_label
from telemetry.importers.run_list import read_run_list


@pytest.fixture
def read_runs_csv(tmp_path):
    (tmp_path / "runs").mkdir()
    for name in "ab":
        (tmp_path / "runs" / name).touch()

    def read_list(text):
        (tmp_path / "runs.csv").write_text(text)
        return read_run_list(tmp_path / "runs.csv")

    return read_list


def test_read_run_list_parses_roles_tracks_and_labels(read_runs_csv):
    first, second = read_runs_csv(
        "File;Participant;Track;Role;BAC;Hours awake;tired;remarks\n"
        "runs\\a;P01;Highway;Baseline;;2;no;fine\nruns/b;P01;highway;;0,5;;TRUE;\nruns/b;P01;highway;;0,5;;TRUE;\n"
    )
    assert (first.role, first.track, first.labels) == ("baseline", "Highway", {"hours_awake": 2, "tired": 0})
    assert (second.role, second.track, second.labels) == ("test", "Highway", {"bac": 0.5, "tired": 1})
    assert (first.conditions, second.conditions) == ({"remarks": "fine"}, {"remarks": ""})


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("file,subject\nruns/c,P01", "row 2, file: there is no file"),
        ("file,subject\nruns/a,../P01", "row 2, subject"),
        ("file,subject,role\nruns/a,P01,sober", "not one of practice"),
        ("file,subject,bac\nruns/a,P01,50", "not a BAC in g/l"),
        ("file,subject,kss\nruns/a,P01,5\nruns/b,P01,7ish", "row 3, kss"),
        ("file,subject\nruns/a,P01\nruns/a,P02", "also on row 2"),
        ("file,subject,role,bac\nruns/a,P01,baseline,0.9", "row 2: A baseline is driven sober"),
        ("file,subject,bac\nruns/a,P01,0\nruns/b,P01,0.081", "looks like percent"),
        ("file,subject,bac,BAC (g/l)\nruns/a,P01,0.5,0.5", "BAC twice"),
        ("file,subject,treatment\nruns/a,P01,\x1b[32mplacebo", "row 2, treatment: .* control code"),
        ("file,subject,track\nruns/a,P01,\x1b[32mcity", "row 2, track: .* control code"),
        ("file,subject,visit\nruns/a,P01,0", "row 2, visit"),
        ("file,subject,visit\nruns/a,P01,2\nruns/b,P01,", "row 3, visit"),
        ("file,subject,treatment\nruns/a,P01,x\nruns/b,P01,y", "add a visit column"),
        ("file,subject,visit,treatment\nruns/a,P01,1,x\nruns/b,P01,1,y", "row 3: .* on row 2"),
        ("file,subject,started\nruns/a,P01,15:05", "no date"),
        ("file,subject,started\nruns/a,P01,03/04/2026 15:05", "day first or month first"),
        (
            "file,subject,visit,started\nruns/a,P01,1,2026-03-14 15:05\nruns/b,P01,2,2026-03-07 15:05",
            "rows 2 and 3: P01 drives on visit 2 before",
        ),
    ],
)
def test_read_run_list_invalid_input_error_names_row(read_runs_csv, text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        read_runs_csv(text)


def test_read_run_list_joins_multiline_name(read_runs_csv):
    [run] = read_runs_csv('file,subject,track,treatment\nruns/a,P01,"ring\nroad","low\tdose"')
    assert (run.track, run.treatment) == ("ring road", "low dose")


def test_parse_label_requires_name_and_number():
    assert parse_label("BAC=0,5") == ("bac", 0.5)
    with pytest.raises(InputError, match="a name and a number"):
        parse_label("bac")


@pytest.mark.parametrize(
    ("title", "raw_value"),
    [
        ("BAC (g/L)", 0.15),
        ("BAC (%)", 0.015),
        ("BAC (%)", "0.015%"),
        ("bac_mg_dl", 15),
        ("BAC [mg/100 ml]", 15),
        ("BAC ‰", 0.15),
    ],
)
def test_bac_label_with_unit_in_heading_converts_to_g_per_l(read_runs_csv, title, raw_value):
    assert read_runs_csv(f"file,subject,{title}\nruns/a,P01,{raw_value}")[0].labels == {"bac": 0.15}
    assert parse_label(f"{title}={raw_value}") == ("bac", 0.15)
