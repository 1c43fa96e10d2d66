"""Answers to questionnaires."""

from collections.abc import Iterable
from typing import NamedTuple

from telemetry.study import StudyStore


class Answer(NamedTuple):
    time_s: float
    step: str
    questionnaire: str
    item: str  # an item's number from 1, or the name of a score
    value: float


def add_answers(study: StudyStore, subject: str, answers: Iterable[Answer]) -> None:
    study.db.insert("answers", [(subject, *answer) for answer in answers])


def read_answers(study: StudyStore, subject: str) -> list[Answer]:
    rows = study.db.execute("SELECT * FROM answers WHERE subject = ? ORDER BY rowid", [subject])
    return [Answer(*row[1:]) for row in rows]
