"""Load and validate the TOML files that users write."""

import re
import tomllib
from pathlib import Path
from typing import Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from tracks.errors import DefinitionError

MAX_CHARACTERS = 1_000_000
MAX_DEPTH = 32
MAX_ERRORS_SHOWN = 10
REASON_TEMPLATES = {
    "extra_forbidden": "no such setting",
    "missing": "it is missing",
    "union_tag_not_found": "{discriminator} is missing",
    "union_tag_invalid": "{discriminator} should be one of {expected_tags} (got {tag!r:.60})",
}

# tomllib's time and memory grow with the square of a dotted key's length.
_DEEP_KEY = re.compile(rf"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){{{MAX_DEPTH}}}""")
# Python raises on converting a much longer integer to or from text.
_LONG_NUMBER = re.compile(r"(?<![0-9a-fA-F_])[0-9a-fA-F_]{1000}")


class StrictModel(BaseModel):
    """An immutable model of a TOML table that rejects unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def normalise_keyword(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


NormalisedKeyword = BeforeValidator(normalise_keyword)


def read_source(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            source = file.read(MAX_CHARACTERS + 1)
    except UnicodeDecodeError as error:
        raise DefinitionError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from error
    if len(source) > MAX_CHARACTERS:
        raise DefinitionError(f"{path} is longer than the limit of {MAX_CHARACTERS:,} characters.")
    return source


def parse_toml[T: BaseModel](model: type[T], source: str, origin: str) -> T:
    """Validate `source` as `model`. DefinitionError gives `origin` and each error's location and reason."""
    try:
        return model.model_validate(_load_toml(source, origin))
    except ValidationError as error:
        messages = (f"{origin}: {_format_error(details)}" for details in error.errors()[:MAX_ERRORS_SHOWN])
        raise DefinitionError("\n".join(messages)) from error


def _load_toml(source: str, origin: str) -> dict[str, Any]:
    depth_error = DefinitionError(f"{origin} is nested deeper than the limit of {MAX_DEPTH} levels.")
    if _DEEP_KEY.search(source):
        raise depth_error
    if _LONG_NUMBER.search(source):
        raise DefinitionError(f"{origin} has a number that reaches the limit of 1,000 digits.")
    try:
        return tomllib.loads(source)
    except RecursionError as error:
        raise depth_error from error
    except tomllib.TOMLDecodeError as error:
        # Quoting the line reveals invisible characters, such as a no-break space.
        match = re.search(r"at line (\d+), column \d+\)$", str(error))
        line = source.split("\n")[int(match[1]) - 1] if match else None
        raise DefinitionError(
            f"{origin} is not valid TOML: {error}{f': {line!a:.100}' if line else ''}"
        ) from error


def _format_error(details: ErrorDetails) -> str:
    location = " ".join(f"#{part + 1}" if isinstance(part, int) else part for part in details["loc"])
    if template := REASON_TEMPLATES.get(details["type"]):
        reason = template.format(**details.get("ctx", {}))
    else:
        reason = details["msg"].removeprefix("Value error, ")
        if not isinstance(details["input"], dict | list):
            reason += f" (got {details['input']!r:.60})"
    return f"{location}: {reason}" if location else reason
