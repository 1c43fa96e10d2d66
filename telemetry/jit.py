"""Compile functions with numba, and cache the machine code under a hash of racer's sources.

numba's own cache key covers a function's file, but not the functions and constants compiled in from others.
"""

import hashlib
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any, cast

import numba
from platformdirs import user_cache_path

SOURCE_ROOT = Path(__file__).parents[1]
PACKAGES = ("racer", "protocol", "models", "telemetry", "tracks")
IN_TREE_DIRECTORY = Path(__file__).with_name("__pycache__") / "numba"


def compile_cached[Function: Callable[..., Any]](**options: Any) -> Callable[[Function], Function]:
    """Return a decorator like `numba.njit(cache=True, **options)`."""

    def decorate(function: Function) -> Function:
        # numba reads CACHE_DIR when a function is decorated, so other packages keep their own caches.
        config: Any = numba.config  # its settings are created at run time
        user_directory = config.CACHE_DIR
        config.CACHE_DIR = str(_find_cache_directory(user_directory) or _get_temporary_directory().name)
        try:
            return cast(Function, numba.njit(cache=True, **options)(function))
        finally:
            config.CACHE_DIR = user_directory

    return decorate


@cache
def _find_cache_directory(user_directory: str) -> Path | None:
    """Return a writable directory for this version of the sources, or None if there is none."""
    source_hash = _hash_sources()
    parents = [IN_TREE_DIRECTORY, user_cache_path("racer") / "numba"]
    for parent in [Path(user_directory), *parents] if user_directory else parents:
        directory = parent / source_hash
        with suppress(OSError):
            directory.mkdir(parents=True, exist_ok=True)
            TemporaryFile(dir=directory).close()
            if parent == IN_TREE_DIRECTORY:  # the others may hold the caches of other installations
                for stale_directory in set(IN_TREE_DIRECTORY.iterdir()) - {directory}:
                    shutil.rmtree(stale_directory, ignore_errors=True)
            return directory
    return None


def _hash_sources() -> str:
    digest = hashlib.sha256()
    for path in sorted(path for package in PACKAGES for path in (SOURCE_ROOT / package).rglob("[!.]*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


@cache
def _get_temporary_directory() -> TemporaryDirectory[str]:
    """The name is random, because a fixed path in /tmp would let other users inject code."""
    return TemporaryDirectory(prefix="racer-numba-")
