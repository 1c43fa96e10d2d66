"""The votes here are synthetic fixtures, not human judgements."""

import shutil

import pytest

from models.style.votes import Vote, add_votes, get_voted_types, read_votes, read_votes_file
from telemetry.errors import InputError
from telemetry.study import StudyStore


@pytest.fixture
def study(tmp_path, make_lap):
    with StudyStore.open_or_create(tmp_path / "study") as study:
        for subject in ("P1", "P1", "P2"):
            study.save_lap(make_lap(10, subject, study.reserve_lap(subject)))
        yield study


def parse_votes_text(study, text):
    path = study.path.parent / "votes.csv"
    path.write_text(text)
    return read_votes_file(path, study)


def test_read_votes_file_accepts_aliases_and_irregular_formatting(study):
    text = "Friday's votes\n\nJudge;Driver;Vote;Lap\n"
    text += "r 1;p1;Cautious driver;2\n;;;\nR1;P2; A ;\nR2;P2;average;\nR3;P2;;"
    assert parse_votes_text(study, text) == [
        Vote("R1", "P1", 2, "cautious"),
        Vote("R1", "P2", None, "aggressive"),
        Vote("R2", "P2", None, "general"),
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("R1,P9,c,", "row 3, subject: the study has no laps by 'P9'"),
        ("R1,P2,wild,", "'wild' is not a style"),
        ("R1,P2,c,2", "P2 has no lap 2"),
        ("R1,P2,c,1.5", "not a lap number"),
        (",P2,c,", "cannot be a rater ID"),
        ("r1,P1,a,", "R1 has already given P1 another style"),
    ],
)
def test_read_votes_file_reports_invalid_row(study, row, message):
    with pytest.raises(InputError, match=message):
        parse_votes_text(study, f"rater,subject,style,lap\nR1,P1,c,\n{row}\n")


def test_add_votes_ignores_duplicates_and_appends_corrections(study):
    votes = [Vote("R1", "P1", None, "cautious"), Vote("R1", "P1", 1, "general")]
    assert (add_votes(study, votes), add_votes(study, votes)) == (2, 0)
    add_votes(study, [Vote("R1", "P1", 1, "aggressive")])
    assert read_votes(study) == [votes[0], Vote("R1", "P1", 1, "aggressive")]
    assert len(study.get_setting_history("style_vote")) == 3


def test_read_votes_drops_withdrawn_subject_even_if_id_is_reused(study, make_lap):
    remaining_vote = Vote("R1", "P2", 1, "general")
    add_votes(study, [Vote("R1", "P1", None, "cautious"), Vote("R1", "P1", 1, "cautious"), remaining_vote])
    shutil.rmtree(study.path / "laps" / "P1")
    assert read_votes(study) == [remaining_vote]
    study.db.execute("DELETE FROM subjects WHERE id = 'P1'")
    assert "P1" not in str(study.db.execute("SELECT * FROM settings"))
    study.save_lap(make_lap(10, "P1", study.reserve_lap("P1"), speed_mps=12))
    assert read_votes(study) == [remaining_vote]


def test_voted_types_omit_tied_driver():
    votes = [Vote("R1", "P1", 1, "cautious"), Vote("R2", "P1", 1, "general"), Vote("R1", "P2", 1, "general")]
    assert get_voted_types(votes) == {"P2": "general"}
