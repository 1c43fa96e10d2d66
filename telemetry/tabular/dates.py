"""Parse the dates and times in a spreadsheet's cells."""

import re
from collections.abc import Iterable
from datetime import date, datetime, time, tzinfo
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from dateutil import parser

DateOrder = Literal["dmy", "mdy"]

_NUMERIC_DATE = re.compile(r"(?<![\d:./-])(\d{1,2})([./-])(\d{1,2})\2(\d{4}|\d{2})(?![\d:])")
_HOUR_MINUTE = re.compile(
    r"(?<![\d.:])(\d{1,2})\s?[h.]\s?(\d{2})(?![\d.])(?=\s*([ap]\.?m\.?)?$)", re.IGNORECASE
)
_MERIDIEM = re.compile(r"\d\s*[ap](\.?m\b|$)", re.IGNORECASE)
_SERIAL_DATE = re.compile(r"\d{5}([.,]\d+)?")
_EXCEL_DAY_ZERO = re.compile(r"^(1899-12-3[01]|1900-01-01)T")


class NotATimeError(ValueError):
    """The text has no recognisable time of day."""


class ParsedDateTime(NamedTuple):
    dates: dict[DateOrder, date]  # the date under each valid order; empty if the text has no date
    time_of_day: time  # aware if the text has an offset
    may_be_12_hour: bool = False  # the hour is 1 to 12, with no am, pm or offset


def parse_date_time(day_text: str, time_text: str) -> ParsedDateTime:
    """Parse `time_text`, taking the date from `day_text` if it has none. Raise ValueError if invalid."""
    time_text = _EXCEL_DAY_ZERO.sub("", time_text)
    if not time_text:
        raise ValueError("it is empty. Give each reading its time, and remove any row of totals.")
    if serial := _SERIAL_DATE.fullmatch(time_text) or _SERIAL_DATE.fullmatch(day_text):
        raise ValueError(
            f"{serial[0]:.40} is a spreadsheet's count of days. Format the column as dates and save it again."
        )
    has_date = re.search(r"\d{4}", time_text) or _NUMERIC_DATE.search(time_text)
    text = time_text if has_date else f"{day_text.removesuffix('T00:00:00')} {time_text}".strip()
    text = _HOUR_MINUTE.sub(r"\1:\2", text)
    parse_error = NotATimeError(f"{text!r:.60} is not a time. Write it like 2027-03-14 15:05.")
    if not re.search(r"\d:\d\d", text):
        raise parse_error
    if numeric := _NUMERIC_DATE.search(text):
        text = text.replace(numeric[0], " ")
    try:
        # Parsing with two different defaults reveals which date fields the text contains.
        early, late = (
            parser.parse(text, default=datetime(year, n, n), tzinfos=_require_utc_offset)
            for year, n in ((2000, 1), (2004, 3))
        )
    except (ValueError, ArithmeticError) as error:
        raise parse_error from error
    dates: dict[DateOrder, date] = {}
    if numeric:
        first, second, year = int(numeric[1]), int(numeric[3]), int(numeric[4].rjust(4, "0"))
        orders: dict[DateOrder, tuple[int, int]] = {"dmy": (second, first), "mdy": (first, second)}
        for order, (month, day) in orders.items():
            try:
                dates[order] = date(year + 2000 * (year < 100), month, day)
            except ValueError:
                continue
        if numeric[2] == "." and "dmy" in dates:  # dotted dates are never month first
            dates["mdy"] = dates["dmy"]
        if not dates:
            raise parse_error
    elif early == late:
        dates = {"dmy": early.date(), "mdy": early.date()}
    elif (early.year, early.month, early.day, late.year, late.month, late.day) != (2000, 1, 1, 2004, 3, 3):
        raise ValueError(f"{text!r:.60} has only part of a date. Write it like 2027-03-14 15:05.")
    may_be_12_hour = 1 <= early.hour <= 12 and not (early.tzinfo or _MERIDIEM.search(text))
    return ParsedDateTime(dates, early.timetz(), may_be_12_hour)


def _require_utc_offset(name: str | None, offset_s: int | None) -> int | None:
    if name and offset_s is None:
        raise ValueError(f"{name} is not an offset")
    if offset_s and abs(offset_s) >= 24 * 3600:
        raise ValueError(f"the offset must be under 24 hours, got {offset_s} s")
    return offset_s


def find_date_orders(parsed_values: Iterable[ParsedDateTime]) -> list[DateOrder]:
    """Return the date orders that are valid for every value, or only the first if they give equal dates."""
    candidates = [parsed.dates for parsed in parsed_values if parsed.dates]
    all_orders: list[DateOrder] = ["dmy", "mdy"]
    orders = [order for order in all_orders if all(order in dates for dates in candidates)]
    return orders[:1] if all(len(set(dates.values())) == 1 for dates in candidates) else orders


def get_time_zone(name: str | None) -> tzinfo | None:
    """Return the time zone `name`, or None, which means local time, if there is no such zone."""
    try:
        return ZoneInfo(name) if name else None
    except ZoneInfoNotFoundError, ValueError, OSError:
        return None


def apply_time_zone(timestamp: datetime, zone: tzinfo | None) -> datetime:
    """Return `timestamp` as an aware datetime, using `zone` only if it is naive.

    Raise ValueError if a clock change makes the time ambiguous or nonexistent.
    """
    timestamp = timestamp.replace(tzinfo=timestamp.tzinfo or zone)
    if timestamp.timestamp() != timestamp.replace(fold=1).timestamp():
        raise ValueError(
            f"the clocks changed around {timestamp:%H:%M} that day. Add the offset, as in +01:00."
        )
    return timestamp if timestamp.tzinfo else timestamp.astimezone()


def to_timestamp_s(day: date, time_of_day: time, zone: tzinfo | None) -> float:
    return apply_time_zone(datetime.combine(day, time_of_day), zone).timestamp()
