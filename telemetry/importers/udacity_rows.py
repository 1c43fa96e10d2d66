"""Parse one row of a Udacity log. The simulator writes numbers in the computer's locale, without quotes."""

import math
import re
from contextlib import suppress
from itertools import combinations, pairwise

from telemetry.tabular.number_parsing import parse_number

FIELDS = ("steering", "throttle", "brake", "speed")
TIMESTAMP_FORMAT = "%Y_%m_%d_%H_%M_%S_%f"
IMAGE_PATTERN = re.compile(r"center_(?P<stamp>\d{4}(?:_\d\d){5}_\d{3})\.(?:jpe?g|png)", re.IGNORECASE)

_AFTER_IMAGES = re.compile(r""".*\.(?:jpe?g|png|JPE?G|PNG)["' ]*([,;\t|])""")
# Numbers as the simulator prints them, with no trailing zeros.
_SCIENTIFIC = r"\d(,\d*[1-9])?E-\d\d"
_UNIT_INTERVAL = rf"(1|0(,\d*[1-9])?|{_SCIENTIFIC})"
_FIELD_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        f"-?{_UNIT_INTERVAL}",
        _UNIT_INTERVAL,
        _UNIT_INTERVAL,
        rf"(0|[1-9]\d?)(,\d*[1-9])?|{_SCIENTIFIC}",
    )
]


def split_row(line: str) -> tuple[str, tuple[float, ...]] | None:
    """Return the centre image's timestamp and the values of FIELDS, or None if `line` names no image."""
    image = IMAGE_PATTERN.search(line)
    if not image:
        return None
    images = _AFTER_IMAGES.match(line, image.start())
    if not images:
        return image["stamp"], (math.nan,) * len(FIELDS)
    separator, numbers_text = images[1], line[images.end() :].rstrip(" ,;\t|")
    cells = numbers_text.split(separator)
    if separator == "," and len(cells) > len(FIELDS) and "." not in numbers_text:
        cells = _split_with_decimal_commas(numbers_text)
    try:
        steering, throttle, brake, speed = map(float, cells)
    except ValueError:
        steering, throttle, brake, speed = map(_parse_cell, [*cells, "", "", ""][: len(FIELDS)])
    return image["stamp"], (steering, throttle, brake, speed)


def _split_with_decimal_commas(numbers_text: str) -> list[str]:
    """Split `numbers_text` into cells, where the comma is both the separator and the decimal mark."""
    if '"' in numbers_text:
        return [
            quoted or bare for quoted, bare in re.findall(r' *(?:"([^"]*)"|([^,]*)) *(?:,|$)', numbers_text)
        ]
    if len(cells := numbers_text.split(", ")) >= len(FIELDS):
        return cells
    parts = numbers_text.strip().split(",")
    if len(parts) > 2 * len(FIELDS):
        return [""]
    candidates = []
    for cuts in combinations(range(1, len(parts)), len(FIELDS) - 1):
        cells = [",".join(parts[start:stop]) for start, stop in pairwise((0, *cuts, len(parts)))]
        if all(pattern.fullmatch(cell) for pattern, cell in zip(_FIELD_PATTERNS, cells, strict=True)):
            candidates.append(cells)
    # A measured speed is almost never an integer.
    candidates = [cells for cells in candidates if "," in cells[-1]] or candidates
    return [choices[0] if len(set(choices)) == 1 else "" for choices in zip(*candidates, strict=True)] or [""]


def _parse_cell(cell: str) -> float:
    text = cell.strip(' "')
    with suppress(ValueError):
        number = parse_number(text, frozenset("," if "," in text else "."))
        return math.nan if number is None else number
    return math.nan
