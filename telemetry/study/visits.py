"""Which visit each lap belongs to, and what was given on it."""

import math
from collections import defaultdict
from collections.abc import Mapping
from operator import itemgetter
from typing import NamedTuple

from telemetry.study import StudyStore

PLACEBO, TREATMENT_CONDITION = "placebo", "treatment"
MAX_ARRIVAL_LEAD_S, MAX_VISIT_S = 4 * 3600, 16 * 3600


class VisitRecord(NamedTuple):
    """One subject at one visit."""

    visit: int = 1  # its number in the protocol
    name: str = ""
    treatment: str | None = None  # None on a visit with none, such as a screening
    is_placebo: bool = False
    target_g_per_l: float | None = None
    started_s: float | None = None


class LapVisitStep(NamedTuple):
    visit: int = 1
    step: str = ""  # of the protocol, or as a run list names it


def add_visit_record(study: StudyStore, subject: str, record: VisitRecord) -> None:
    study.db.insert("visits", [(subject, *record)])


def read_visit_records(study: StudyStore, subject: str) -> list[VisitRecord]:
    """Oldest first. A repeated or corrected visit has several records, of which the last is current."""
    rows = study.db.execute("SELECT * FROM visits WHERE subject = ? ORDER BY rowid", [subject])
    return [VisitRecord(*row[1:])._replace(is_placebo=bool(row[4])) for row in rows]


def find_visit_record(records: list[VisitRecord], time_s: float) -> VisitRecord:
    """The last visit begun by `time_s`, or else the first. An imported one starts with its first lap."""
    timed_records = sorted(
        ((record.started_s, record) for record in records if record.started_s is not None), key=itemgetter(0)
    )
    match, match_s = timed_records[0][1] if timed_records else next(iter(records), VisitRecord()), -math.inf
    for started_s, record in timed_records:
        is_arriving = started_s - time_s < MAX_ARRIVAL_LEAD_S and time_s - match_s > MAX_VISIT_S
        if started_s <= time_s or is_arriving:
            match, match_s = record, started_s
    return match


def assign_lap_to_step(study: StudyStore, subject: str, number: int, visit_step: LapVisitStep) -> None:
    study.db.insert("lap_places", [(subject, number, *visit_step)])


def read_lap_visit_steps(study: StudyStore, subject: str) -> dict[int, LapVisitStep]:
    """By lap number."""
    rows = study.db.execute("SELECT * FROM lap_places WHERE subject = ? ORDER BY rowid", [subject])
    return {number: LapVisitStep(visit, step) for _, number, visit, step in rows}


def add_lap_conditions(study: StudyStore, subject: str, number: int, conditions: Mapping[str, str]) -> None:
    """An empty value removes that condition."""
    study.db.insert("lap_conditions", [(subject, number, *condition) for condition in conditions.items()])


def read_lap_conditions(study: StudyStore, subject: str) -> dict[int, dict[str, str]]:
    """By lap number, then by name."""
    rows = study.db.execute("SELECT * FROM lap_conditions WHERE subject = ? ORDER BY rowid", [subject])
    conditions: defaultdict[int, dict[str, str]] = defaultdict(dict)
    for (number, name), value in {(number, name): value for _, number, name, value in rows}.items():
        if value:
            conditions[number][name] = value
    return dict(conditions)
