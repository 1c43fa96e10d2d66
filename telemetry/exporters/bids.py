"""Export a study as a BIDS dataset for sharing, with shifted dates and without notes or paths."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from itertools import compress, count, groupby
from pathlib import Path

from telemetry.exporters import bids_lap
from telemetry.exporters.bids_lap import describe_columns
from telemetry.exporters.output_directory import write_json
from telemetry.exporters.table_schemas import (
    IDENTIFYING_COLUMNS,
    PARTICIPANT_COLUMNS,
    ItemTexts,
    LapMetadata,
    TimedTable,
    iter_participant_rows,
    list_timed_tables,
)
from telemetry.laps.lap import SOFTWARE, Lap
from telemetry.study import StudyStore
from telemetry.study.clock import SAME_VISIT_S
from telemetry.study.labelled_laps import read_labelled_laps
from telemetry.study.visits import read_visit_records
from telemetry.tabular.writer import Cells, Column, write_table

BIDS_VERSION = "1.11.0"
FIRST_DAY = date(1900, 1, 1)  # BIDS recommends shifting dates to 1925 or earlier
SHIFTED_TIME_NOTE = "Local time, with the date shifted."
SCAN_COLUMNS = (
    Column("filename", "The lap's recording."),
    Column("acq_time", f"When the lap began. {SHIFTED_TIME_NOTE}"),
)
PARTICIPANT_ID = Column("participant_id", "The pseudonym, less any character that BIDS does not allow.")
README_TEMPLATE = """\
# {name}

Steering recorded or imported by {software}.
{simulated}
Each lap is a run of the task `drive`. Its channels are in `_recording-wheel_physio.tsv.gz`, interpolated to a
steady rate if they were sampled unevenly. Its role, track, source and labels are in the session's
`_scans.tsv`. Breath readings, drinks and questionnaire answers, where there are any, are `_beh.tsv` tables.

Each subject's dates are shifted by whole days, so that their first is {first_day}. Times of day and the
intervals within a subject are kept. A session is a visit, where the study has more than one. Otherwise a new
one begins after {hours:g} hours with no lap.
"""
SIMULATED_NOTICE = (
    "\nLaps whose source is `simulated` or `clone` were driven by software, and say nothing about people.\n"
)


@dataclass
class _BidsSession:
    prefix: str
    directory: Path
    timestamps: list[datetime] = field(default_factory=list)
    scans: list[tuple[str, datetime | None, Cells]] = field(default_factory=list)

    def get_time_distance_s(self, timestamp: datetime) -> float:
        return min((abs((timestamp - other).total_seconds()) for other in self.timestamps), default=0.0)


def export_bids(
    study: StudyStore, output_directory: Path, item_texts: ItemTexts, *, identifying: bool = False
) -> None:
    """Write `study` to `output_directory`. Omit the IDENTIFYING_COLUMNS unless `identifying` is set."""
    excluded_columns = frozenset() if identifying else IDENTIFYING_COLUMNS
    rows_by_subject = {row[0]: row for row in iter_participant_rows(study)}
    has_multiple_visits = any(
        visit.visit > 1 for subject in study.list_subjects() for visit in read_visit_records(study, subject)
    )
    lap_metadata = LapMetadata(study, [column.name for column in SCAN_COLUMNS], identifying)
    participants: dict[str, str] = {}
    drivers = set()
    for subject, laps in groupby(
        read_labelled_laps(study), lambda labelled_lap: labelled_lap.lap.info.subject
    ):
        participant = _make_participant_id(subject, participants)
        participants[participant] = subject
        sessions: list[_BidsSession] = []
        for labelled_lap in laps:
            drivers.add(labelled_lap.lap.info.driver)
            _add_lap(
                labelled_lap.lap,
                lap_metadata.get_cells(labelled_lap),
                labelled_lap.visit if has_multiple_visits else None,
                sessions,
                output_directory / participant,
            )
        rows_by_table = {table: list(table.rows(study, subject)) for table in list_timed_tables(item_texts)}
        _write_timed_tables(rows_by_table, sessions, lap_metadata, output_directory, excluded_columns)

    name = study.path.resolve().name
    participant_cells = [
        (participant, *rows_by_subject[subject]) for participant, subject in participants.items()
    ]
    columns = _write_filtered_table(
        excluded_columns,
        output_directory / "participants.tsv",
        [PARTICIPANT_ID, *PARTICIPANT_COLUMNS],
        participant_cells,
    )
    write_json(output_directory / "participants.json", describe_columns(columns))
    write_json(output_directory / "scans.json", describe_columns([*SCAN_COLUMNS[1:], *lap_metadata.columns]))
    write_json(
        output_directory / "task-drive_events.json",
        {"TaskName": "drive"} | describe_columns(bids_lap.EVENT_COLUMNS),
    )
    generator = dict(zip(("Name", "Version"), SOFTWARE.split(), strict=True))
    write_json(
        output_directory / "dataset_description.json",
        {"Name": name, "BIDSVersion": BIDS_VERSION, "DatasetType": "raw", "GeneratedBy": [generator]},
    )
    simulated_notice = SIMULATED_NOTICE if drivers & {"simulated", "clone"} else ""
    (output_directory / "README").write_text(
        README_TEMPLATE.format(
            name=name,
            software=SOFTWARE,
            simulated=simulated_notice,
            first_day=FIRST_DAY,
            hours=SAME_VISIT_S / 3600,
        ),
        encoding="utf-8",
    )


def _make_participant_id(subject: str, existing_ids: Iterable[str]) -> str:
    """Return a BIDS ID that is not in `existing_ids`. P-1 and P_1 reduce to the same base ID."""
    base_id, lowercase_ids = "sub-" + re.sub("[-_]", "", subject), {name.lower() for name in existing_ids}
    candidates = (base_id if suffix == 1 else f"{base_id}x{suffix}" for suffix in count(1))
    return next(candidate for candidate in candidates if candidate.lower() not in lowercase_ids)


def _add_lap(
    lap: Lap, metadata_cells: Cells, visit: int | None, sessions: list[_BidsSession], subject_directory: Path
) -> None:
    started = lap.info.started and lap.info.started.astimezone()
    is_new_session = not sessions or (started and sessions[-1].get_time_distance_s(started) > SAME_VISIT_S)
    label = f"ses-{visit or len(sessions) + bool(is_new_session):02d}"
    if not (session := next((existing for existing in sessions if existing.directory.name == label), None)):
        sessions.append(
            session := _BidsSession(f"{subject_directory.name}_{label}", subject_directory / label)
        )
    stem = session.directory / "beh" / f"{session.prefix}_task-drive_run-{lap.info.number:03d}"
    physio_path = bids_lap.write_lap(lap, stem)
    session.scans.append((physio_path.relative_to(session.directory).as_posix(), started, metadata_cells))
    session.timestamps += [started] if started else []


def _write_timed_tables(
    rows_by_table: dict[TimedTable, list[tuple[datetime, Cells]]],
    sessions: list[_BidsSession],
    lap_metadata: LapMetadata,
    output_directory: Path,
    excluded_columns: frozenset[str],
) -> None:
    """Write one subject's tables. Call after their last lap: the shift depends on their earliest time."""
    timestamps = [timestamp for session in sessions for timestamp in session.timestamps]
    timestamps += [timestamp for rows in rows_by_table.values() for timestamp, _ in rows]
    earliest = min(timestamps, default=datetime.now()).astimezone()

    def shift_date(timestamp: datetime) -> datetime:
        # Use one UTC offset, so that a daylight saving change alters no interval and reveals no date.
        return timestamp.astimezone(earliest.tzinfo).replace(tzinfo=None) - (earliest.date() - FIRST_DAY)

    for session in sessions:
        scans = ((name, started and shift_date(started), *cells) for name, started, cells in session.scans)
        write_table(
            session.directory / f"{session.prefix}_scans.tsv", [*SCAN_COLUMNS, *lap_metadata.columns], scans
        )
    for table, rows in rows_by_table.items():
        columns = [Column("acq_time", f"{table.time_description} {SHIFTED_TIME_NOTE}"), *table.columns]
        rows_by_path = defaultdict(list)
        for timestamp, cells in rows:
            session = min(sessions, key=lambda session: session.get_time_distance_s(timestamp))
            path = session.directory / "beh" / f"{session.prefix}_task-{table.name}_beh.tsv"
            rows_by_path[path].append((shift_date(timestamp), *cells))
        for path, file_rows in rows_by_path.items():
            written_columns = _write_filtered_table(excluded_columns, path, columns, file_rows)
        if rows:
            sidecar = {"TaskName": table.name, "TaskDescription": table.description}
            write_json(
                output_directory / f"task-{table.name}_beh.json", sidecar | describe_columns(written_columns)
            )


def _write_filtered_table(
    excluded_columns: frozenset[str], path: Path, columns: Sequence[Column], rows: Iterable[Cells]
) -> list[Column]:
    """Write the table without `excluded_columns`, and return the columns that were written."""
    is_included = [column.name not in excluded_columns for column in columns]
    included_columns = list(compress(columns, is_included))
    write_table(path, included_columns, (list(compress(row, is_included)) for row in rows))
    return included_columns
