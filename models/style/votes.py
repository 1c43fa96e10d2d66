"""Raters' votes on driving style, appended to the study's settings.

A vote references a lap by its checksum and never stores the subject ID. Withdrawal deletes the subject's
laps, so their votes then match no lap, even if the subject ID is reused.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from models.style.agreement import STYLES, StyleCounts, TypesBySubject
from telemetry.errors import InputError
from telemetry.study import SUBJECT_ID, StudyStore
from telemetry.tabular.spreadsheet import Row, normalise_column_name, read_sheet

VOTE_SETTING = "style_vote"
COLUMN_ALIASES = {
    "rater": ["judge", "voter", "observer", "rater_id"],
    "subject": ["driver", "participant", "player", "subject_id"],
    "style": ["vote", "type", "rating", "category"],
    "lap": ["lap_number"],
}
STYLE_ALIASES = {
    **{spelling: style for style in STYLES for spelling in (style, style[0])},
    **dict.fromkeys(("regular", "average"), "general"),  # the paper uses all three words
}


class Vote(NamedTuple):
    rater: str
    subject: str
    lap: int | None  # None for a vote on the driver as a whole
    style: str


def read_votes(study: StudyStore) -> list[Vote]:
    """Return each rater's latest vote on each lap or driver, if the lap is still in `study`."""
    laps = {sha256: lap for lap, sha256 in _read_lap_checksums(study).items()}
    latest_votes = {}
    for stored in study.get_setting_history(VOTE_SETTING):
        if stored["lap_sha256"] in laps:
            subject, number = laps[stored["lap_sha256"]]
            vote = Vote(stored["rater"], subject, None if stored["whole_driver"] else number, stored["style"])
            latest_votes[_get_vote_key(vote)] = vote
    return list(latest_votes.values())


def add_votes(study: StudyStore, votes: Iterable[Vote]) -> int:
    """Store `votes` atomically, and return the number that were new or changed."""
    with study.transaction():
        checksums, existing_votes = _read_lap_checksums(study), set(read_votes(study))
        first_laps = dict(sorted(checksums, reverse=True))
        new_votes = [vote for vote in votes if vote not in existing_votes]
        for vote in new_votes:
            sha256 = checksums.get((vote.subject, vote.lap or first_laps.get(vote.subject, 0)))
            if sha256 is None:
                raise InputError(
                    f"The study has no record of subject={vote.subject}, lap={vote.lap}. Run racer check."
                )
            stored = {"rater": vote.rater, "style": vote.style, "whole_driver": vote.lap is None}
            study.add_setting(VOTE_SETTING, stored | {"lap_sha256": sha256})
    return len(new_votes)


def parse_rater_id(text: str) -> str:
    """Normalise `text`, so that "r1", "R1" and "R 1" are the same ID."""
    rater = "".join(text.split()).upper()
    if not SUBJECT_ID.fullmatch(rater):
        raise InputError(
            f"{text!r} cannot be a rater ID. Use a pseudonym such as R1: up to 32 letters, digits, - and _."
        )
    return rater


def read_votes_file(path: Path, study: StudyStore) -> list[Vote]:
    """Read one vote per row: rater, subject, style and optionally lap. An empty style is an abstention."""
    laps = set(_read_lap_checksums(study))
    subjects = {subject.casefold(): subject for subject, _ in laps}
    votes: dict[tuple[str, str, int | None], Vote] = {}
    for row in read_sheet(path, ["rater", "subject", "style"], COLUMN_ALIASES).rows:
        if not row["style"]:
            continue
        vote = _parse_vote(row, subjects)
        if vote.lap is not None and (vote.subject, vote.lap) not in laps:
            raise row.make_error(f"{vote.subject} has no lap {vote.lap} in the study.", "lap")
        if votes.setdefault(_get_vote_key(vote), vote) != vote:
            raise row.make_error(
                f"{vote.rater} has already given {vote.subject} another style. "
                "Remove one vote, or give each vote's lap number in a column called lap."
            )
    return list(votes.values())


def count_votes_by_subject(votes: Iterable[Vote]) -> dict[str, StyleCounts]:
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for vote in votes:
        counts[vote.subject][vote.style] += 1
    return {subject: StyleCounts(**styles) for subject, styles in counts.items()}


def count_votes_by_replay(votes: Sequence[Vote]) -> list[StyleCounts]:
    """Return the vote counts for each rated (subject, lap) pair."""
    return list(
        count_votes_by_subject(vote._replace(subject=f"{vote.subject} {vote.lap}") for vote in votes).values()
    )


def get_voted_types(votes: Iterable[Vote]) -> TypesBySubject:
    """Omit a driver whose votes are tied, since there is no type to compare with."""
    return {
        subject: style_counts.style
        for subject, style_counts in count_votes_by_subject(votes).items()
        if style_counts.style
    }


def _parse_vote(row: Row, subjects: Mapping[str, str]) -> Vote:
    try:
        rater = parse_rater_id(row["rater"])
    except InputError as error:
        raise row.make_error(str(error), "rater") from error
    if row["subject"].casefold() not in subjects:
        raise row.make_error(f"the study has no laps by {row['subject']!r}.", "subject")
    style = STYLE_ALIASES.get(normalise_column_name(row["style"]).removesuffix("_driver"))
    if style is None:
        raise row.make_error(
            f"{row['style']!r} is not a style. Write {', '.join(STYLES)}, or c, g, a.", "style"
        )
    lap = row.get_number("lap")
    if lap is not None and not lap.is_integer():
        raise row.make_error(f"{row['lap']!r} is not a lap number. Expected an integer.", "lap")
    return Vote(rater, subjects[row["subject"].casefold()], None if lap is None else int(lap), style)


def _get_vote_key(vote: Vote) -> tuple[str, str, int | None]:
    return vote.rater, vote.subject, vote.lap


def _read_lap_checksums(study: StudyStore) -> dict[tuple[str, int], str]:
    existing_files = (
        file for file in study.list_lap_records() if study.get_lap_path(file.subject, file.number).exists()
    )
    return {(file.subject, file.number): file.sha256 for file in existing_files}
