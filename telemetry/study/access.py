"""The two ways to read a blinded study's hidden columns. import-linter restricts who may import this."""

from contextlib import AbstractContextManager

from telemetry.study import StudyStore
from telemetry.study.database import Grant


def grant_access(study: StudyStore, purpose: str) -> None:
    """Lift the blind for this connection and its workers. The caller has logged it, or the study is over."""
    study.grant = Grant(purpose)
    study.update_blinding()


def allow_hidden_reads(study: StudyStore) -> AbstractContextManager[None]:
    """For code that needs hidden values to reach a decision, and does not output them."""
    return study.db.suspend_blinding()
