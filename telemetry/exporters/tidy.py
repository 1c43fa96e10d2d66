"""Export a study as tidy CSV files, with a data dictionary."""

from collections.abc import Sequence
from datetime import UTC
from functools import partial
from pathlib import Path

from telemetry.exporters import table_schemas
from telemetry.exporters.table_schemas import (
    IDENTIFYING_COLUMNS,
    SUBJECT_COLUMN,
    ItemTexts,
    LapMetadata,
    TimedTable,
    list_timed_tables,
)
from telemetry.measures import Measure, Window
from telemetry.study import StudyStore
from telemetry.study.labelled_laps import LabelledLap
from telemetry.study.parallel import map_laps
from telemetry.tabular.writer import Cells, Column, open_table_writer, write_table

RECORDING_COLUMNS = (
    Column("started", "When the lap began, in ISO 8601 and UTC."),
    Column("duration_s", "The lap's length.", "s"),
    Column("rate_hz", "Samples a second: the median, where they are uneven.", "Hz"),
    Column("device", "The name of the wheel, the simulated driver or the imported format."),
)
WINDOW_COLUMNS = (
    Column("start_s", "Where the window begins, from the start of the lap.", "s"),
    Column("end_s", "Where the window ends, from the start of the lap.", "s"),
)
DICTIONARY_COLUMNS = tuple(map(Column, ("file", "column", "unit", "description", "could_identify")))


class LapTables:
    """The columns and rows of laps.csv and windows.csv."""

    def __init__(self, study: StudyStore, measures: Sequence[Measure]) -> None:
        measure_columns = [Column(measure.name, measure.description, measure.unit) for measure in measures]
        self._measures = measures
        self._metadata = LapMetadata(
            study,
            [
                column.name
                for column in (SUBJECT_COLUMN, *RECORDING_COLUMNS, *WINDOW_COLUMNS, *measure_columns)
            ],
        )
        self.condition_columns = self._metadata.condition_columns
        self.lap_columns = [SUBJECT_COLUMN, *self._metadata.columns, *RECORDING_COLUMNS, *measure_columns]
        self.window_columns = [SUBJECT_COLUMN, *self._metadata.columns, *WINDOW_COLUMNS, *measure_columns]

    def build_lap_row(self, labelled_lap: LabelledLap) -> Cells:
        lap, info = labelled_lap.lap, labelled_lap.lap.info
        rate_hz = 1 / lap.sample_period_s if lap.sample_period_s else None
        recording_cells = (
            info.started and info.started.astimezone(UTC),
            lap.duration_s,
            rate_hz,
            info.device.name,
        )
        return self._build_row(
            labelled_lap, recording_cells, labelled_lap.context.make_window(lap, 0.0, lap.duration_s)
        )

    def build_window_rows(self, labelled_lap: LabelledLap, window_s: float | None) -> list[Cells]:
        windows = labelled_lap.context.iter_windows(labelled_lap.lap, window_s)
        return [self._build_row(labelled_lap, (window.start_s, window.end_s), window) for window in windows]

    def build_lap_and_window_rows(
        self, labelled_lap: LabelledLap, window_s: float
    ) -> tuple[Cells, list[Cells]]:
        return self.build_lap_row(labelled_lap), self.build_window_rows(labelled_lap, window_s)

    def _build_row(self, labelled_lap: LabelledLap, extra_cells: Cells, window: Window) -> Cells:
        measure_values = (measure(window) for measure in self._measures)
        return [
            labelled_lap.lap.info.subject,
            *self._metadata.get_cells(labelled_lap, (window.start_s + window.end_s) / 2),
            *extra_cells,
            *measure_values,
        ]


def build_timed_table(study: StudyStore, table: TimedTable) -> tuple[list[Column], list[Cells]]:
    time_column = Column("time", f"{table.time_description} In ISO 8601 and UTC.")
    return [SUBJECT_COLUMN, time_column, *table.columns], [
        (subject, timestamp, *cells)
        for subject in study.list_subjects()
        for timestamp, cells in table.rows(study, subject)
    ]


def export_tidy(
    study: StudyStore,
    output_directory: Path,
    measures: Sequence[Measure],
    window_s: float,
    item_texts: ItemTexts,
) -> None:
    tables = LapTables(study, measures)
    columns_by_file = {"laps.csv": tables.lap_columns, "windows.csv": tables.window_columns}
    with (
        open_table_writer(output_directory / "laps.csv", tables.lap_columns) as write_lap,
        open_table_writer(output_directory / "windows.csv", tables.window_columns) as write_window,
    ):
        for lap_row, window_rows in map_laps(
            partial(tables.build_lap_and_window_rows, window_s=window_s), study
        ):
            write_lap(lap_row)
            for row in window_rows:
                write_window(row)
    for table in list_timed_tables(item_texts):
        name = f"{table.name}.csv"
        columns_by_file[name], rows = build_timed_table(study, table)
        write_table(output_directory / name, columns_by_file[name], rows)
    columns_by_file["participants.csv"] = list(table_schemas.PARTICIPANT_COLUMNS)
    write_table(
        output_directory / "participants.csv",
        table_schemas.PARTICIPANT_COLUMNS,
        table_schemas.iter_participant_rows(study),
    )
    entries = (
        (
            name,
            column.name,
            column.unit,
            column.description,
            column.name in IDENTIFYING_COLUMNS or column in tables.condition_columns,
        )
        for name, columns in columns_by_file.items()
        for column in columns
    )
    write_table(output_directory / "dictionary.csv", DICTIONARY_COLUMNS, entries)
