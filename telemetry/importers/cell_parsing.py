"""Parse a log's cells as numbers or timestamps, and match them against filter values."""

import warnings
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from telemetry.errors import InputError
from telemetry.importers.recording import BoolArray, IntArray
from telemetry.laps.lap import Floats
from telemetry.tabular.number_parsing import AmbiguousNumberError, detect_decimal_marks, parse_number

BOOLEAN_VALUES = {"true": 1.0, "false": 0.0}
DECIMAL_COMMA_PATTERN = r"^[+-]?\d+(,\d+)?([eE][+-]?\d+)?$"


def parse_numbers(
    cells: pl.Series, marks: frozenset[str], rows: IntArray, path: Path
) -> tuple[Floats, BoolArray]:
    """Return the parsed numbers and a mask of the cells that are neither numeric nor empty."""
    if cells.dtype == pl.Float64:
        return cells.to_numpy(), np.zeros(len(cells), bool)
    normalised = cells
    if marks == {","}:  # a point may then be a thousands separator
        normalised = cells.str.extract(DECIMAL_COMMA_PATTERN, 0).str.replace(",", ".", literal=True)
    numbers = normalised.cast(pl.Float64, strict=False)
    is_unparsed = numbers.is_null() & cells.is_not_null()
    unparsed_texts = cells.filter(is_unparsed).unique(maintain_order=True).to_list()
    marks, values = marks or detect_decimal_marks(unparsed_texts), dict[str, float]()
    for text in unparsed_texts:
        try:
            number = (
                BOOLEAN_VALUES[text.lower()] if text.lower() in BOOLEAN_VALUES else parse_number(text, marks)
            )
            values[text] = np.nan if number is None else number
        except AmbiguousNumberError as error:
            row = rows[(cells == text).arg_true()[0]]
            raise InputError(
                f"{path}, row {row}: {error} Or save the file with no thousands separators."
            ) from error
        except ValueError:
            continue
    if values:
        numbers = numbers.fill_null(cells.replace_strict(values, default=None, return_dtype=pl.Float64))
    return numbers.to_numpy(), (numbers.is_null() & is_unparsed).to_numpy()


def parse_timestamps_s(cells: pl.Series, time_format: str | None) -> tuple[Floats, BoolArray]:
    """Return seconds since 1970, taking naive times as UTC, and a mask of the unparseable cells."""
    if time_format:
        seconds = _parse_epoch_s(cells, time_format)
        if (is_whole_second := np.isnan(seconds)).any() and time_format.endswith(
            "%f"
        ):  # Python leaves out .000000
            seconds[is_whole_second] = _parse_epoch_s(cells.filter(is_whole_second), time_format[:-3])
    else:
        dated = cells.str.replace(r"(:\d\d),", "${1}.").str.replace(r"^(\d\d?:\d\d:)", "1970-01-01 ${1}")
        seconds = _parse_epoch_s(dated, "ISO8601")
        is_local = np.isnan(seconds) & dated.str.contains(r"\d:\d\d:\d\d").fill_null(False).to_numpy()
        # Swapping day and month changes no interval within a day, and is detected as a jump at midnight.
        seconds[is_local] = _parse_epoch_s(dated.filter(is_local), "mixed")
    return seconds, np.isnan(seconds) & cells.is_not_null().to_numpy()


def _parse_epoch_s(texts: pl.Series, time_format: str) -> Floats:
    import pandas as pd  # slow to import, but unlike Polars it accepts strptime formats

    with warnings.catch_warnings(action="ignore"):  # about the order of day and month
        timestamps: Any = pd.to_datetime(texts.to_list(), format=time_format, errors="coerce", utc=True)
    return np.array((timestamps.to_numpy("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s"))


def match_cells(cells: pl.Series, accepted_values: Iterable[object]) -> BoolArray:
    """Return a mask of the `cells` that equal any of `accepted_values`.

    FALSE, false and 0 are equal, as are 1, 1.0 and 1,0, since saving a file again can interchange them.
    """
    values = {_normalise_cell(str(value)) for value in accepted_values}
    texts = cells.fill_null("")
    return texts.is_in([text for text in texts.unique() if _normalise_cell(text) in values]).to_numpy()


def _normalise_cell(text: str) -> str | float:
    normalised = text.strip().casefold()
    with suppress(ValueError):
        if np.isfinite(number := float(normalised.replace(",", "."))):
            return number
    return BOOLEAN_VALUES.get(normalised, normalised)
