"""Receipts of recent drinks, kept outside the study so that restoring a backup cannot lose them.

A breath test cannot show a drink that has worn off, or a placebo. A receipt is an empty file named by a hash
and the time of the first sip. It only adds to the record check, so failing to write one is no error.
"""

import hashlib
from contextlib import suppress
from pathlib import Path

from platformdirs import user_state_path

from telemetry.files import PRIVATE_DIRECTORY_MODE
from telemetry.study import StudyStore
from telemetry.study.access import allow_hidden_reads

MAX_RECEIPT_AGE_S = 16 * 3600


def add_receipt(study: StudyStore, subject: str, first_sip_s: float) -> None:
    """Also delete every expired receipt."""
    if study.get_setting("simulated"):
        return
    with suppress(OSError):
        _get_directory().mkdir(PRIVATE_DIRECTORY_MODE, parents=True, exist_ok=True)
        (_get_directory() / f"{_hash_subject(study, subject)}_{int(first_sip_s)}").touch()
        for time_s, path in _list_files("*"):
            if time_s < first_sip_s - MAX_RECEIPT_AGE_S:
                path.unlink()


def list_receipts(study: StudyStore, subject: str) -> list[int]:
    """Return the first sip of each of `subject`'s receipts in whole seconds, oldest first."""
    return [time_s for time_s, _ in _list_files(_hash_subject(study, subject))]


def remove_receipts(study: StudyStore, subject: str, first_sip_s: float | None = None) -> None:
    """Remove the receipt for `first_sip_s`, or all of `subject`'s."""
    for time_s, path in _list_files(_hash_subject(study, subject)):
        if first_sip_s is None or time_s == int(first_sip_s):
            with suppress(OSError):
                path.unlink()


def _get_directory() -> Path:
    return user_state_path("racer") / "drinks"


def _list_files(hash_pattern: str) -> list[tuple[int, Path]]:
    paths = _get_directory().glob(f"{hash_pattern}_*")
    return sorted((int(text), path) for path in paths if (text := path.name.partition("_")[2]).isdecimal())


def _hash_subject(study: StudyStore, subject: str) -> str:
    """The seed tells the study from an earlier one at the same path."""
    with allow_hidden_reads(study):
        key = repr((str(study.path.resolve()), study.get_setting("allocation_seed"), subject.casefold()))
    return hashlib.sha256(key.encode()).hexdigest()[:32]
