"""Prepare a study for a lab session: store its protocol, and lock it to one console and one game."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path

from protocol.catalog import BUILT_IN_PROTOCOLS, ProtocolVersion, load_protocol_versions, store_version
from telemetry.errors import InputError
from telemetry.files import PRIVATE_DIRECTORY_MODE, lock_file
from telemetry.study import StudyStore


def prepare_study(
    study: StudyStore, protocol: ProtocolVersion | None, *, dry_run: bool = False
) -> ProtocolVersion:
    """Store `protocol` if `study` has none, and return the current version."""
    study.path.chmod(PRIVATE_DIRECTORY_MODE)
    with study.transaction():
        versions, is_simulated = load_protocol_versions(study), bool(study.get_setting("simulated"))
        if is_simulated and not dry_run:
            raise InputError(
                f"{study.path} is simulated. Add --dry-run, or choose a new directory for real participants."
            )
        if dry_run and not is_simulated:
            if versions or study.list_subjects():
                raise InputError(f"{study.path} is a real study. Choose a new directory for a dry run.")
            study.add_setting("simulated", {"dry_run": True})
        if versions:
            return versions[-1]
        if protocol is None:
            raise make_missing_protocol_error()
        store_version(study, protocol)
    return protocol


def make_missing_protocol_error() -> InputError:
    return InputError(
        f"Name the protocol with --protocol: {', '.join(BUILT_IN_PROTOCOLS)}, or a TOML file of your own."
    )


@contextmanager
def acquire_console_lock(study_path: Path) -> Iterator[None]:
    with ExitStack() as stack:
        try:
            stack.enter_context(lock_file(study_path / ".console.lock", wait=False))
        except BlockingIOError:
            raise InputError(
                f"A console is already open on {study_path}. Use that one, or close it first."
            ) from None
        yield


def acquire_game_lock(study_path: Path) -> AbstractContextManager[None]:
    """Return the game's lock. It blocks until a game that outlived its console finishes its lap."""
    return lock_file(study_path / ".game.lock")
