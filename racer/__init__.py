"""Measure impairment from how a person steers. docs/python.md documents these names."""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from racer.api import *  # noqa: F403


def __getattr__(name: str) -> object:
    """Import `racer.api` on first use, so that `racer --help` starts quickly."""
    if (name.startswith("_") and name != "__all__") or find_spec(f"racer.{name}"):
        raise AttributeError(name)
    return getattr(import_module("racer.api"), name)


def __dir__() -> list[str]:
    return list(import_module("racer.api").__all__)


def _require_unshadowed_packages() -> None:
    for package in ("models", "protocol", "telemetry", "tracks"):
        spec = find_spec(package)
        location = spec and (spec.origin or next(iter(spec.submodule_search_locations or ()), None))
        if location and Path(location).resolve().parent != Path(__file__).resolve().parents[1] / package:
            raise ImportError(
                f"{location} hides racer's own package {package!r}. "
                "Rename it, or start Python in another directory."
            )


_require_unshadowed_packages()
