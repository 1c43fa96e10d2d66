"""Create an output directory that is either complete or absent, and write JSON files."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import orjson

from telemetry.errors import InputError
from telemetry.files import (
    create_staging_directory,
    find_staging_directories,
    move_privately,
    remove_abandoned_staging_directories,
)
from telemetry.text import remove_control_characters


def write_json(path: Path, content: Mapping[str, object]) -> None:
    text = orjson.dumps(content, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE).decode()
    path.write_text(remove_control_characters(text), encoding="utf-8")


@contextmanager
def create_output_directory(path: Path) -> Iterator[Path]:
    """Yield a staging directory whose contents move to `path` on success.

    Only the owner can access it, as with the source study. Raise InputError unless `path` is absent or empty.
    """
    # Keep a staging directory if files were moved out of it: it alone marks the output as incomplete.
    if set(path.glob("*")) <= set(find_staging_directories(path)):
        remove_abandoned_staging_directories(path)
    if path.is_file() or any(path.glob("*")):
        raise InputError(
            f"Output path {path} is not empty, and racer overwrites nothing. Choose a new or empty directory."
        )
    with create_staging_directory(path) as staging_directory:
        yield staging_directory
        if not path.exists():
            move_privately(staging_directory, path)
            return
        # `path` may be a mount point or a shell's working directory, so fill it instead of replacing it.
        for entry in list(staging_directory.iterdir()):
            move_privately(entry, path / entry.name)
