"""Select the laps that a clone is trained on."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import Literal, NamedTuple

from telemetry.errors import InputError
from telemetry.laps.lap import Lap
from telemetry.laps.lapfile import read_lap
from telemetry.status_output import print_status, track_progress
from telemetry.study import StudyStore
from tracks.definition import TrackDefinition
from tracks.toml_loader import parse_toml


class LapFilter(NamedTuple):
    subject: str | None = None
    first: int | None = None
    last: int | None = None

    def to_slice(self, lap_count: int) -> slice:
        return slice(max(0, lap_count - self.last) if self.last else 0, self.first)


def get_camera_kind(lap: Lap) -> Literal["racer", "udacity"] | None:
    """Return the source of the lap's frames, or None if it has none."""
    if lap.info.road.source:
        return "racer"
    return "udacity" if "frames" in lap.info.device.settings else None


def find_lap_paths(store: StudyStore, subject: str | None) -> list[Path]:
    paths = store.list_lap_paths()
    selected_paths = [
        path for path in paths if subject is None or path.parent.name.lower() == subject.lower()
    ]
    store.require_laps()
    if not selected_paths:
        subject_names = ", ".join(dict.fromkeys(path.parent.name for path in paths))
        raise InputError(f"{store.path} has no laps by {subject!r}. Its drivers are {subject_names}.")
    return selected_paths


def read_study_laps(store: StudyStore, lap_filter: LapFilter) -> Iterator[Lap]:
    """Read the selected laps lazily. A clone's laps are included only if `lap_filter` names the subject."""
    paths: list[Path] = []
    for _, group in groupby(find_lap_paths(store, lap_filter.subject), lambda path: path.parent):
        subject_paths = list(group)
        paths += subject_paths[lap_filter.to_slice(len(subject_paths))]
    laps = map(store.read_lap, track_progress(paths, "Reading laps"))
    return filter_trainable_laps(laps, store.path, with_clones=lap_filter.subject is not None)


def read_file_laps(path: Path, lap_filter: LapFilter) -> Iterator[Lap]:
    """Read the laps at `path`: a lap file, a Udacity log or the directory that contains one."""
    if path.suffix.lower() == ".xml":
        return filter_trainable_laps([read_lap(path)], path, with_clones=True)

    from telemetry.importers.recording import ImportDiagnostics, RecordingSpec  # pandas is slow to import
    from telemetry.importers.udacity import LOG_NAME, read_udacity

    log_path = path / LOG_NAME if path.is_dir() else path
    if not log_path.is_file():
        raise InputError(f"There is no study, lap file or Udacity {LOG_NAME} at {path}.")
    recordings = read_udacity(
        RecordingSpec(log_path, lap_filter.subject or log_path.resolve().parent.name),
        ImportDiagnostics(log_path, print_status),
    )
    laps = [recording.as_lap(number) for number, recording in enumerate(recordings, 1)]
    return filter_trainable_laps(laps[lap_filter.to_slice(len(laps))], path, with_clones=False)


def filter_trainable_laps(laps: Iterable[Lap], origin: Path, *, with_clones: bool) -> Iterator[Lap]:
    """Yield the laps that can train a clone, all with one camera kind. Raise `InputError` if none can."""
    camera, exclusion_counts = None, Counter[str]()
    for lap in laps:
        if get_camera_kind(lap) is None:
            exclusion_counts["imported with no pictures"] += 1
        elif _is_car_lap(lap):
            exclusion_counts["driven in the car"] += 1
        elif lap.info.driver == "clone" and not with_clones:
            exclusion_counts["driven by a clone"] += 1
        elif camera not in (None, get_camera_kind(lap)):
            exclusion_counts["from another simulator than the first"] += 1
        else:
            camera = get_camera_kind(lap)
            yield lap
    reasons = ", ".join(f"{count} {reason}" for reason, count in exclusion_counts.items())
    if camera is None:
        raise InputError(
            f"No lap in {origin} can train a clone ({reasons or 'it has none'}). "
            "Use laps driven in racer's kart, or a Udacity log with its images."
        )
    if exclusion_counts:
        print_status(f"Laps left out: {reasons}.")


def _is_car_lap(lap: Lap) -> bool:
    """Return whether `lap` was driven in the car. A clone's steering and pedals apply only to the kart."""
    source, origin = lap.info.road.source, f"The track in lap {lap.info.name}"
    return bool(source) and parse_toml(TrackDefinition, source, origin).vehicle == "car"
