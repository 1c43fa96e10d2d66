"""Load a track by name or path."""

import os
import re
from pathlib import Path

from tracks.errors import DefinitionError
from tracks.generate import generate_track
from tracks.geometry import Track
from tracks.toml_loader import read_source

BUILT_IN_TRACKS = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}
GENERATED_NAME = re.compile(r"generated-(\d{1,18})")
STIMULUS_SUFFIX = "-stimulus"


def load_track(name_or_path: str, base_directory: Path = Path()) -> Track:
    """Load a built-in name, `generated-SEED`, either with `-stimulus`, or a file in `base_directory`."""
    if track := _load_built_in(name_or_path.lower()):
        return track
    path = base_directory / name_or_path
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises on too long a name)
        raise DefinitionError(
            f"There is no track called {name_or_path!r:.200}. "
            f"Use {', '.join(BUILT_IN_TRACKS)}, generated-SEED, or the path of a track file."
        )
    track = Track.from_source(read_source(path), str(path))
    # Analyses group laps by track name, so two different tracks must never share one.
    built_in = _load_built_in(track.name.lower())
    if built_in and track.definition != built_in.definition:
        raise DefinitionError(f"{path}: name: {track.name!r} is a built-in track. Give yours another name.")
    return track


def _load_built_in(name: str) -> Track | None:
    base_name = name.removesuffix(STIMULUS_SUFFIX)
    if base_name in BUILT_IN_TRACKS:
        track = Track.from_source(read_source(BUILT_IN_TRACKS[base_name]), base_name)
    elif match := GENERATED_NAME.fullmatch(base_name):
        track = generate_track(int(match[1]))
    else:
        return None
    if name == base_name or track.definition.stimulus:
        return track
    # The stimulus makes it a different task, so it gets a different name and analyses separate the two.
    header = f'name = "{track.name}{STIMULUS_SUFFIX}"\nstimulus = true'
    return Track.from_source(track.source.replace(f'name = "{track.name}"', header), name)
