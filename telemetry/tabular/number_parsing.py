"""Parse numbers in the formats of any locale."""

import math
import re
import unicodedata
from collections.abc import Iterable

MISSING_VALUES = frozenset({"", "-", ".", "na", "n/a", "#n/a", "nan", "null", "none"})

_ACCOUNTING_NEGATIVE = re.compile(r"\((\d.*)\)|(\d.*)-")
_AMBIGUOUS_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_PATTERNS_BY_DECIMAL_MARK = {
    mark: re.compile(
        rf"[+-]?((\d+|[1-9]\d{{0,2}}([{grouping} ']\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?",
        re.ASCII,
    )
    for mark, grouping in (".,", ",.")
}


class AmbiguousNumberError(ValueError):
    """The text is a number whose value depends on the locale."""


def detect_decimal_marks(texts: Iterable[str]) -> frozenset[str]:
    """Return the decimal marks that `texts` use unambiguously: 0,25 implies a comma, but 1,250 does not."""
    candidates = (_find_possible_marks(_normalise_number(text)) for text in texts)
    return frozenset(marks[0] for marks in candidates if len(marks) == 1)


def is_number(text: str) -> bool:
    """Return whether `text` is a number in any locale."""
    return bool(_find_possible_marks(_normalise_number(text)))


def parse_number(text: str, context_marks: frozenset[str] = frozenset()) -> float | None:
    """Parse `text`, or return None if it is empty or "n/a". Raise ValueError if it is invalid or ambiguous.

    `context_marks` is the result of `detect_decimal_marks` for the surrounding cells, and disambiguates a
    value such as 1,250.
    """
    normalised = _normalise_number(text)
    if normalised.lower() in MISSING_VALUES:
        return None
    marks = _find_possible_marks(normalised)
    if not marks:
        raise ValueError(f"{text!r:.60} is not a number. Type the number alone, or leave the cell empty.")
    if _AMBIGUOUS_NUMBER.fullmatch(normalised):
        if normalised[-4] == "." and context_marks != {","}:
            marks = ["."]
        elif normalised[-4] == "," and context_marks == {","}:
            marks = [","]
        else:
            as_integer = normalised[:-4] + normalised[-3:]
            as_decimal = f"{normalised[:-4]}.{normalised[-3:]}0"
            raise AmbiguousNumberError(
                f"{text!r} could mean {as_integer} or {as_decimal}. Type one of those."
            )
    number = float(re.sub(rf"[^\deE+\-{marks[0]}]", "", normalised).replace(",", "."))
    if not math.isfinite(number):
        raise ValueError(f"{text!r:.60} is too large a number.")
    return number


def _normalise_number(text: str) -> str:
    normalised = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-").strip()
    negative = _ACCOUNTING_NEGATIVE.fullmatch(normalised)
    return f"-{negative[1] or negative[2]}" if negative else normalised


def _find_possible_marks(normalised: str) -> list[str]:
    return [mark for mark, pattern in _PATTERNS_BY_DECIMAL_MARK.items() if pattern.fullmatch(normalised)]
