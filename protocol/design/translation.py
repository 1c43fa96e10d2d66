"""Translate the participant's screen. A language file maps each phrase's key to its wording.

A key is the phrase's first English wording. Labs' language files and frozen studies hold the keys, so a key
never changes: to reword a phrase, edit its value in en.toml.
"""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, model_validator

from tracks.toml_loader import StrictModel

PLACEHOLDER = re.compile(r"\{([a-z_]+)\}")
LANGUAGES_DIRECTORY = Path(__file__).parents[1] / "languages"
ENGLISH_BY_KEY: dict[str, str] = tomllib.loads((LANGUAGES_DIRECTORY / "en.toml").read_text("utf-8"))[
    "phrases"
]


class Phrase(str):
    """English text that keeps its key and arguments, so that it can be translated after formatting."""

    key: str
    arguments: Mapping[str, str]


class JoinedLines(str):
    """Text whose lines are translated separately."""

    lines: tuple[str, ...]


def format_phrase(key: str, **arguments: str) -> Phrase:
    phrase = Phrase(_substitute_placeholders(ENGLISH_BY_KEY[key], arguments))
    phrase.key, phrase.arguments = key, arguments
    return phrase


def join_lines(*lines: str) -> JoinedLines:
    text = JoinedLines("\n".join(lines))
    text.lines = lines
    return text


class Language(StrictModel):
    name: str = "English"
    translated_by: str = ""
    phrases: dict[str, Annotated[str, Field(pattern=r"\S")]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _validate_placeholders(self) -> Self:
        for key, translated in self.phrases.items():
            if sorted(PLACEHOLDER.findall(key)) != sorted(set(PLACEHOLDER.findall(translated))):
                raise ValueError(f"the translation of {key!r} must have the same placeholders, each once")
        return self

    def __call__(self, text: str) -> str:
        """Translate a `Phrase` by its key, and a protocol's own text by its sentences.

        Text with no translation is returned unchanged.
        """
        if isinstance(text, JoinedLines):
            return "\n".join(map(self, text.lines))
        if isinstance(text, Phrase) and text.key in self.phrases:
            arguments = {name: self.phrases.get(value, value) for name, value in text.arguments.items()}
            return _substitute_placeholders(self.phrases[text.key], arguments)
        if text in self.phrases:
            return self.phrases[text]
        return "".join(self.phrases.get(part, part) for part in re.split(r"(\n|(?<=\.) )", text))


def _substitute_placeholders(text: str, arguments: Mapping[str, str]) -> str:
    return PLACEHOLDER.sub(lambda match: arguments.get(match[1], match[0]), text)
