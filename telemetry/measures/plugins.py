"""Load user-defined measures, only from installed entry points and files that the user names."""

import os
import runpy
from collections.abc import Iterable
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path

from telemetry.errors import InputError

ENTRY_POINT_GROUP = "racer.measures"
FILES_VARIABLE = "RACER_MEASURES"  # an environment variable, so that the game process and workers inherit it


def add_measure_files(paths: Iterable[Path]) -> None:
    entries = [os.environ.get(FILES_VARIABLE, ""), *(str(path.absolute()) for path in paths)]
    os.environ[FILES_VARIABLE] = os.pathsep.join(entries)
    load_user_measures()


def load_user_measures() -> None:
    _load_entry_points()
    for path in filter(None, os.environ.get(FILES_VARIABLE, "").split(os.pathsep)):
        _load_file(Path(path).absolute())


@cache
def _load_entry_points() -> None:
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        entry.load()


@cache
def _load_file(path: Path) -> None:
    if not path.is_file():
        raise InputError(f"There is no file of measures at {path}. Check --measures and {FILES_VARIABLE}.")
    runpy.run_path(str(path))
