"""The append-only event log, from which each participant's position in the protocol is derived."""

import json
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import starmap
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

from telemetry.study import StudyStore

LogEntryKind = Literal[
    # About one step.
    "done",
    "skipped",
    "repeated",
    "lap started",
    "lap failed",
    # About one participant.
    "enrolled",
    "visit started",
    "visit missed",
    "dropped out",
    "undone",
    "body corrected",
    "drink struck out",
    "drink recovered",
    "record confirmed",
    "alarm acknowledged",
    "unblinded",
    "note",
    "adverse event",
    "dose sheet shown",
    "stopped",
    "left early",
    "withdrawing",
    # About the study.
    "amended",
    "unit mended",
    "unmasked",
    "dispenser screen opened",
    "withdrawn",
]


class LogEntry(NamedTuple):
    time_s: float
    kind: LogEntryKind
    step: str = ""
    text: str = ""
    detail: Mapping[str, Any] = MappingProxyType({})


def add_entry(study: StudyStore, subject: str | None, entry: LogEntry) -> None:
    study.db.insert("log", [(subject, *entry[:-1], json.dumps(dict(entry.detail)))])


def find_subjects_with_entry(study: StudyStore, kind: LogEntryKind) -> list[str]:
    """The subjects who have an entry of `kind`, in the order of their first one."""
    rows = study.db.execute("SELECT subject FROM log WHERE kind = ? ORDER BY rowid", [kind])
    return list(dict.fromkeys(subject for (subject,) in rows))


def find_subjects_with_body(study: StudyStore, body: Mapping[str, Any]) -> list[str]:
    """Those who were ever recorded with exactly this body."""
    conditions = " AND ".join("json_extract(json, ?) = ?" for _ in body)
    parameters = [part for name, value in body.items() for part in (f"$.body.{name}", value)]
    query = f"""SELECT DISTINCT subject FROM log WHERE instr(json, '"body"') AND {conditions}"""
    return [subject for (subject,) in study.db.execute(query, parameters)]


def find_last_body(entries: Sequence[LogEntry]) -> Mapping[str, Any]:
    """The last recorded sex, age, height_cm and weight_kg in `entries`. Empty if there are none."""
    return next((entry.detail["body"] for entry in reversed(entries) if "body" in entry.detail), {})


def read_entries(study: StudyStore, subject: str | None) -> list[LogEntry]:
    """The entries of `subject`, or of the study for None, without any that was undone."""
    query = "SELECT time_s, kind, step, text, json FROM log WHERE subject IS ? ORDER BY rowid"
    entries: list[LogEntry] = []
    for entry in starmap(_parse_entry, study.db.execute(query, [subject])):
        if entry.kind == "undone":
            entries = [
                earlier for earlier in entries if [earlier.time_s, earlier.kind] != entry.detail["entry"]
            ]
        entries.append(entry)
    return entries


@lru_cache(maxsize=4096)  # the whole log is read again at every step
def _parse_entry(time_s: float, kind: LogEntryKind, step: str, text: str, detail: str) -> LogEntry:
    return LogEntry(time_s, kind, step, text, MappingProxyType(json.loads(detail)))
