"""Load a protocol, and store it in a study together with its tracks and language."""

import secrets
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from protocol.design.limits import Violation, find_violations, validate_limits
from protocol.design.schema import ProtocolDefinition
from protocol.design.steps import AskStep, DriveStep, ExternalTestStep
from protocol.design.translation import ENGLISH_BY_KEY, LANGUAGES_DIRECTORY, Language
from telemetry.study import StudyStore
from tracks.catalog import load_track
from tracks.errors import DefinitionError
from tracks.geometry import TIMED_DRIVE_REQUIREMENTS, Track
from tracks.toml_loader import parse_toml, read_source

BUILT_IN_PROTOCOLS = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}

BUILT_IN_LANGUAGES = {path.stem: path for path in sorted(LANGUAGES_DIRECTORY.glob("*.toml"))}


@dataclass(frozen=True)
class ProtocolVersion:
    """A protocol with the sources of its tracks and language, so that it depends on no file."""

    plan: ProtocolDefinition
    source: str
    track_sources: dict[str, str]
    language_source: str = ""  # empty for English
    index: int = 0  # in the study's list of versions

    @property
    def number(self) -> int:
        """The 1-based version number that users see."""
        return self.index + 1

    @cached_property
    def violations(self) -> list[Violation]:
        """Limit violations. Empty unless the version was stored before its values were forbidden."""
        return find_violations(self.plan)

    @cached_property
    def language(self) -> Language:
        return parse_toml(Language, self.language_source, f"The language {self.plan.language}")

    def get_track(self, name: str) -> Track:
        return parse_track(self.track_sources[name])


@cache
def parse_track(source: str) -> Track:
    return Track.from_source(source, "the study's protocol")


def load_protocol(name_or_path: str) -> ProtocolVersion:
    path = BUILT_IN_PROTOCOLS.get(name_or_path.lower(), Path(name_or_path))
    if not path.is_file():
        raise DefinitionError(
            f"There is no protocol called {name_or_path!r}. "
            f"Use {', '.join(BUILT_IN_PROTOCOLS)}, or the path of a protocol file."
        )
    source = read_source(path)
    plan = parse_toml(ProtocolDefinition, source, str(path))
    validate_limits(plan, str(path))
    tracks = {name: load_track(name, path.parent) for name in plan.track_names}
    for step in plan.iter_steps():
        for name in step.tracks if isinstance(step, DriveStep) and step.minutes else []:
            if not tracks[name].supports_timed_drive:
                raise DefinitionError(
                    f"{path}: {name} cannot be used for a timed drive, "
                    f"which needs {TIMED_DRIVE_REQUIREMENTS}."
                )
    answer_sources = [step.questionnaire for step in plan.iter_steps() if isinstance(step, AskStep)]
    answer_sources += [step.name for step in plan.iter_steps() if isinstance(step, ExternalTestStep)]
    plan.analysis.validate_outcomes(str(path), [track.name for track in tracks.values()], answer_sources)
    plan.analysis.validate_model(str(path), plan.treatment_names)
    sources = {name: track.source for name, track in tracks.items()}
    return ProtocolVersion(plan, source, sources, read_language_source(plan.language, path.parent))


def read_language_source(name: str, directory: Path) -> str:
    path = BUILT_IN_LANGUAGES.get(name.lower(), directory / name)
    if not path.is_file():
        raise DefinitionError(
            f"There is no language {name!r}. Use {', '.join(BUILT_IN_LANGUAGES)}, or a language file."
        )
    source = read_source(path)
    phrases = parse_toml(Language, source, str(path)).phrases
    if missing_phrases := [key for key in ENGLISH_BY_KEY if key not in phrases]:
        raise DefinitionError(
            f"{path} lacks {len(missing_phrases)} of the phrases in en.toml, such as {missing_phrases[0]!r}."
        )
    return source


def load_protocol_versions(study: StudyStore) -> list[ProtocolVersion]:
    """Return the original protocol, then each amendment. Empty if `study` has no protocol."""
    return [
        ProtocolVersion(
            parse_toml(ProtocolDefinition, row["source"], f"the protocol in {study.path}"),
            row["source"],
            row["tracks"],
            row.get("language", ""),
            index,
        )
        for index, row in enumerate(study.get_setting_history("protocol"))
    ]


def store_version(study: StudyStore, version: ProtocolVersion, *, seed: int | None = None) -> None:
    """Append `version`, which takes effect at once. Later versions must go through `amend_protocol`.

    `seed` overrides the protocol's allocation seed. The seed is fixed from the first enrolment on.
    """
    plan = version.plan
    with study.transaction():
        if not study.get_setting("enrolments"):
            seed = next(choice for choice in (seed, plan.seed, secrets.randbits(32)) if choice is not None)
            study.add_setting("allocation_seed", seed)
        sources = {
            "source": version.source,
            "tracks": version.track_sources,
            "language": version.language_source,
        }
        study.add_setting("protocol", sources | {"is_blinded": plan.blinding.is_blind})
        study.add_setting("thresholds", plan.measures)
        study.add_setting("labelling", plan.breath.model_dump(include={"reach_min", "mouth_alcohol_min"}))
        ask_steps = [step for step in plan.iter_steps() if isinstance(step, AskStep)]
        study.add_setting(
            "labelling_answers", {step.questionnaire: step.label for step in ask_steps if step.label}
        )
    vars(study).pop("thresholds", None)
