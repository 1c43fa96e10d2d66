"""A study's contents as DataFrames. pandas is imported lazily, because the commands do not need it."""

from __future__ import annotations  # so that inspect.signature needs none of the slow imports

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from telemetry.errors import InputError
from telemetry.exporters import table_schemas
from telemetry.exporters.table_schemas import ItemTexts, list_timed_tables
from telemetry.exporters.tidy import LapTables, build_timed_table
from telemetry.measures import select_measures
from telemetry.study import StudyStore
from telemetry.study.database import Grant
from telemetry.study.labelled_laps import read_lap_with_context
from telemetry.study.parallel import map_laps

if TYPE_CHECKING:
    from pandas import DataFrame


def make_dataframe(header: Iterable[str], rows: Iterable[Sequence[object]]) -> DataFrame:
    """Build a DataFrame from `rows`. None becomes NaN, as when pandas reads the CSV export."""
    import pandas

    cells = [[float("nan") if cell is None else cell for cell in row] for row in rows]
    return pandas.DataFrame(cells, columns=list(header))


PathLike = str | Path


@dataclass(frozen=True)
class Study:
    """A study directory, returned by `open_study`.

    It keeps no file open, so each call reads the study's current state, even during a session.

    Attributes
    ----------
    path : Path
        The study's absolute directory.
    unblind : str or None
        The reason for reading a blinded study before it ends.
    """

    path: Path
    unblind: str | None = None
    grant: Grant | None = field(default=None, repr=False, compare=False)  # internal

    def open(self) -> StudyStore:
        """Internal: open the store. Without `grant`, a blinded study's store returns no hidden value."""
        return StudyStore(self.path, grant=self.grant)

    def authorize(self, purpose: str) -> Study:
        """Internal: return a copy with a grant for `purpose`, which a blinded study logs or refuses."""
        with self.open() as store:
            if store.is_blinded:
                from protocol.session.blinding import authorize_access  # slow to import

                authorize_access(store, purpose, self.unblind)
            return replace(self, grant=store.grant)

    def subjects(self) -> list[str]:
        """List the study's subjects.

        Returns
        -------
        list of str
            The subject IDs.

        Raises
        ------
        InputError
            If `path` no longer contains a study.

        Examples
        --------
        >>> racer.open_study("my-study").subjects()[:2]
        ['sim01', 'sim02']
        """
        with self.open() as store:
            return store.list_subjects()

    def laps(self, features: str | None = "all") -> DataFrame:
        """Tabulate the laps, with their labels and measures.

        Parameters
        ----------
        features : str or None, default "all"
            Comma-separated names of measures or of sets. None computes no measures, which is faster.

        Returns
        -------
        pandas.DataFrame
            One row per lap, with the columns of laps.csv in the CSV export.

        Raises
        ------
        InputError
            If `features` is unknown, a lap is damaged, or the study is blinded and has no `unblind` reason.

        Examples
        --------
        >>> laps = racer.open_study("my-study").laps(features="sdlp_m")
        >>> mean_sdlp_m = laps.groupby("subject").sdlp_m.mean()
        """
        with self.authorize("This table").open() as store:
            tables = LapTables(store, select_measures(features) if features else [])
            return make_dataframe(
                (column.name for column in tables.lap_columns), map_laps(tables.build_lap_row, store)
            )

    def features(self, features: str = "all", window_s: float | None = None) -> DataFrame:
        """Compute measures on consecutive windows of each lap.

        Parameters
        ----------
        features : str, default "all"
            Comma-separated names of measures, or of sets such as "paper", "standard" and "all".
        window_s : float, optional
            The window length in seconds, at least 1. By default, each lap is one window.

        Returns
        -------
        pandas.DataFrame
            One row per window, with the columns of windows.csv in the CSV export.

        Raises
        ------
        InputError
            If `features` or `window_s` is invalid, a lap is damaged, or the study is blinded and has no
            `unblind` reason.

        Examples
        --------
        >>> windows = racer.open_study("my-study").features(features="standard", window_s=30)
        """
        validate_window(window_s)
        with self.authorize("This table").open() as store:
            tables = LapTables(store, select_measures(features))
            rows = chain.from_iterable(map_laps(partial(tables.build_window_rows, window_s=window_s), store))
            return make_dataframe((column.name for column in tables.window_columns), rows)

    def samples(self, subject: str, lap: int) -> DataFrame:
        """Read one lap's time series.

        Parameters
        ----------
        subject : str
            The subject ID, which is not case-sensitive.
        lap : int
            The lap number, starting at 1.

        Returns
        -------
        pandas.DataFrame
            One row per sample: `time_s`, then each recorded channel.

        Raises
        ------
        InputError
            If `subject` or `lap` does not exist, or the lap is damaged.

        Examples
        --------
        >>> top_speed_mps = racer.open_study("my-study").samples("sim01", 3).speed_mps.max()
        """
        import pandas

        recorded_lap, _ = read_lap_with_context(self.lap_path(subject, lap))
        return pandas.DataFrame({"time_s": recorded_lap.time_s, **recorded_lap.samples})

    def readings(self) -> DataFrame:
        """Tabulate the breath readings.

        Returns
        -------
        pandas.DataFrame
            One row per breath sample, with the columns of readings.csv in the CSV export.

        Raises
        ------
        InputError
            If the study is blinded and has no `unblind` reason.

        Examples
        --------
        >>> readings = racer.open_study("my-study").readings()
        """
        return self._read_timed_table("readings")

    def drinks(self) -> DataFrame:
        """Tabulate the drinks.

        Returns
        -------
        pandas.DataFrame
            One row per drink, with the columns of drinks.csv in the CSV export.

        Raises
        ------
        InputError
            If the study is blinded and has no `unblind` reason.

        Examples
        --------
        >>> drinks = racer.open_study("my-study").drinks()
        """
        return self._read_timed_table("drinks")

    def answers(self) -> DataFrame:
        """Tabulate the questionnaire answers.

        Returns
        -------
        pandas.DataFrame
            One row per item or score, with the columns of answers.csv in the CSV export.

        Raises
        ------
        InputError
            If the study is blinded and has no `unblind` reason.

        Examples
        --------
        >>> answers = racer.open_study("my-study").answers()
        """
        return self._read_timed_table("answers")

    def participants(self) -> DataFrame:
        """Tabulate the participants.

        Returns
        -------
        pandas.DataFrame
            One row per participant, with the columns of participants.csv in the CSV export.

        Raises
        ------
        InputError
            If the study is blinded and has no `unblind` reason.

        Examples
        --------
        >>> participants = racer.open_study("my-study").participants()
        """
        with self.authorize("This table").open() as store:
            return make_dataframe(
                (column.name for column in table_schemas.PARTICIPANT_COLUMNS),
                table_schemas.iter_participant_rows(store),
            )

    def lap_path(self, subject: str, lap: int) -> Path:
        """Locate one lap's file.

        Parameters
        ----------
        subject : str
            The subject ID, which is not case-sensitive.
        lap : int
            The lap number, starting at 1.

        Returns
        -------
        Path

        Raises
        ------
        InputError
            If `subject` or `lap` does not exist.

        Examples
        --------
        >>> racer.open_study("my-study").lap_path("sim01", 5).name
        'sim01-005.xml'
        """
        with self.open() as store:
            path = store.get_lap_path(store.resolve_subject(subject), lap)
        if not path.is_file():
            raise InputError(f"{self.path} has no lap {lap} of {subject}.")
        return path

    def _read_timed_table(self, name: str) -> DataFrame:
        with self.authorize("This table").open() as store:
            tables = {table.name: table for table in list_timed_tables(read_item_texts(store))}
            columns, rows = build_timed_table(store, tables[name])
        return make_dataframe((column.name for column in columns), rows)


def open_study(path: PathLike | Study, *, unblind: str | None = None) -> Study:
    """Open a study, and recover any lap that was being recorded when a process died.

    Parameters
    ----------
    path : str, Path or Study
        The study's directory. A `Study` is copied, and keeps its `unblind` reason unless one is given.
    unblind : str, optional
        The reason for reading a blinded study before it ends. Each call that uses it is logged.

    Returns
    -------
    Study

    Raises
    ------
    InputError
        If `path` contains no study.

    Examples
    --------
    >>> study = racer.open_study("my-study")
    >>> len(study.subjects())
    6
    """
    if isinstance(path, Study):
        return replace(path, unblind=unblind or path.unblind)
    with StudyStore(Path(path).expanduser()) as store:
        return Study(store.path.absolute(), unblind)


def read_item_texts(store: StudyStore) -> ItemTexts:
    from protocol.catalog import load_protocol_versions
    from protocol.session.questionnaire_steps import get_item_texts

    return {
        item: text
        for version in load_protocol_versions(store)
        for item, text in get_item_texts(version.plan).items()
    }


def validate_window(window_s: float | None) -> None:
    if window_s is not None and not 1 <= window_s < math.inf:
        raise InputError(f"window_s must be at least 1, or None for whole laps, got {window_s}.")
