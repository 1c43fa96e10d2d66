"""Parse labels from a run list or the command line."""

import re

from telemetry.errors import InputError
from telemetry.tabular.number_parsing import parse_number
from telemetry.tabular.spreadsheet import normalise_column_name

BOOLEAN_VALUES = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
MAX_BAC_G_PER_L = 5.0
BAC_UNIT_FACTORS = {  # keyed by the unit in lower case, without spaces or punctuation
    **dict.fromkeys(("gl", "gperl", "mgml", "‰", "promille", "permille"), 1.0),
    **dict.fromkeys(("%", "percent", "pct", "gdl", "g100ml", "g%"), 10.0),
    **dict.fromkeys(("mgdl", "mg100ml", "mg%"), 0.01),
}


def parse_label(argument: str) -> tuple[str, float]:
    """Parse a NAME=NUMBER argument into the label's name and value."""
    title, _, text = argument.partition("=")
    try:
        value = parse_label_value(title, text)
    except ValueError as error:
        raise InputError(f"--label {argument}: {error}") from error
    if value is None or not normalise_column_name(title):
        raise InputError(f"--label {argument}: type a name and a number, such as bac=0.5.")
    return normalise_label_name(title), value


def normalise_label_name(title: str) -> str:
    return "bac" if get_bac_unit_factor(title) else normalise_column_name(title)


def get_bac_unit_factor(title: str) -> float | None:
    """Return the factor to g/l for the unit in a `title` such as "BAC (%)".

    Return None for any other title, including a plain "BAC".
    """
    normalised_title = re.sub(r"[^a-z\d%‰]", "", title.lower())
    return (
        BAC_UNIT_FACTORS.get(normalised_title.removeprefix("bac"))
        if normalised_title.startswith("bac")
        else None
    )


def parse_label_value(title: str, text: str, decimal_marks: frozenset[str] = frozenset()) -> float | None:
    """Parse `text`, converting a BAC to g/l. Raise ValueError if it is invalid."""
    if normalise_label_name(title) != "bac":
        return (
            BOOLEAN_VALUES[text.lower()]
            if text.lower() in BOOLEAN_VALUES
            else parse_number(text, decimal_marks)
        )
    unit_factor = get_bac_unit_factor(title)
    if text.endswith("%") and unit_factor in (None, BAC_UNIT_FACTORS["%"]):
        text, unit_factor = text[:-1], BAC_UNIT_FACTORS["%"]
    value = parse_number(text, decimal_marks)
    if value is None:
        return None
    g_per_l = round(value * (unit_factor or 1), 12)
    if not 0 <= g_per_l <= MAX_BAC_G_PER_L:
        raise ValueError(f"{g_per_l:g} is not a BAC in g/l. For 50 mg/100 ml or 0.05%, that is 0.5.")
    return g_per_l
