"""Determine a log's start time, which is needed to label it from breath readings."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

from telemetry.importers.columns import ColumnMap
from telemetry.importers.recording import ImportDiagnostics, RecordingSpec
from telemetry.tabular.dates import find_date_orders, get_time_zone, parse_date_time

UNIX_TIME_RANGE_S = (1e9, 4e9)  # 2001 to 2096; elapsed times never reach this range
MIN_YEAR = 1971  # a time with no date is parsed as 1900 or 1970


def determine_start_time(
    run: RecordingSpec,
    columns: ColumnMap,
    clock_s: float,
    first_time: tuple[str, float] | None,
    diagnostics: ImportDiagnostics,
) -> datetime | None:
    """Return the lap's start time, or None if it is unknown.

    `clock_s` is the time of the first sample. `run.started` takes precedence over the log's timestamps.
    """
    started = run.started
    if not started and not first_time and UNIX_TIME_RANGE_S[0] < clock_s < UNIX_TIME_RANGE_S[1]:
        return datetime.fromtimestamp(clock_s, UTC)
    if not started and first_time and columns.time:
        with suppress(ValueError, OverflowError):
            if first_timestamp := _parse_start_time(first_time[0], columns.time.format, diagnostics):
                started = first_timestamp + timedelta(seconds=clock_s - first_time[1])
    return started and started.replace(tzinfo=started.tzinfo or get_time_zone(columns.timezone))


def _parse_start_time(text: str, time_format: str | None, diagnostics: ImportDiagnostics) -> datetime | None:
    if time_format:
        timestamp = _parse_with_format(text, time_format)
        return timestamp if timestamp.year >= MIN_YEAR else None
    parsed = parse_date_time("", text)
    if not parsed.dates:
        return None
    if len(orders := find_date_orders([parsed])) > 1:
        diagnostics.warn(
            f"{diagnostics.path}: {text!r} could be day first or month first, so the lap has no start, "
            'and no breath reading can label it. Set its format, as in format = "%d/%m/%Y %H:%M:%S.%f".'
        )
        return None
    return datetime.combine(parsed.dates[orders[0]], parsed.time_of_day)


def _parse_with_format(text: str, time_format: str) -> datetime:
    import pandas as pd  # it parsed the other timestamps, and accepts more fractional digits than strptime

    try:
        timestamp = pd.to_datetime(text, format=time_format)
    except ValueError:
        timestamp = pd.to_datetime(text, format=time_format[:-3])  # a whole second, with no fraction
    return timestamp.floor("us").to_pydatetime()
