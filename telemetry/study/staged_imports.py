"""An imported lap's file has a hidden name until the study has recorded it, so a kill leaves no stray lap."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from telemetry.files import sync_directory

SUFFIX = ".importing"


def get_staging_path(path: Path) -> Path:
    return path.with_name(f".{path.stem}{SUFFIX}")


def find_staged_files(study_path: Path, recorded_paths: Iterable[Path]) -> dict[Path, Path | None]:
    """Each staged file, with its final path if that is in `recorded_paths`, which is read only if needed."""
    staged_paths = list(study_path.glob(f"laps/*/.*{SUFFIX}"))
    final_paths = {get_staging_path(path): path for path in recorded_paths} if staged_paths else {}
    return {path: final_paths.get(path) for path in staged_paths}


def publish_staged_files(final_paths: Mapping[Path, Path | None]) -> None:
    """Rename each staged file that has a final path, and delete the others."""
    for staged_path, path in final_paths.items():
        if path and not path.exists():
            staged_path.replace(path)
        else:
            staged_path.unlink()
    for directory in {path.parent for path in final_paths}:
        if any(directory.iterdir()):
            sync_directory(directory)
        else:
            directory.rmdir()
