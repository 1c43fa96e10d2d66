"""Keeping users' text from acting as commands in a terminal or a file."""

import re
from typing import Any, TextIO

CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # all but tab and line feed


def remove_control_characters(text: str) -> str:
    return CONTROL_CHARACTERS.sub("", text)


class PlainTextStream:
    """Writes to `stream` without control characters."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        self._stream.write(remove_control_characters(text))
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
