"""Erase the data of a participant who withdraws."""

from dataclasses import replace

from protocol.session import safety
from protocol.session.drink_receipts import remove_receipts
from protocol.session.repository import ParticipantRepository
from telemetry.errors import InputError
from telemetry.study import StudyStore, event_log
from telemetry.study.erasure import erase_subject, find_foreign_files, find_lap_directories


def find_models_trained_on(study: StudyStore, subject: str) -> list[str]:
    models = study.get_setting_history("model")
    return list(dict.fromkeys(model["path"] for model in models if subject in model["subjects"]))


def require_erasable(study: StudyStore, subject: str, *, is_restart: bool = False) -> str:
    """Return the pseudonym as the study spells it, or raise InputError if their record is still needed.

    `is_restart` is for a caller outside a console, to which the study may be a restored backup.
    """
    if subject.casefold() in map(str.casefold, study.list_subjects()) or not find_lap_directories(
        study, subject
    ):
        subject = study.resolve_subject(subject)
    if subject in event_log.find_subjects_with_entry(study, "enrolled"):
        visit = ParticipantRepository(study).get_visit(subject)
        if refusal := safety.get_erasure_refusal(
            replace(visit, restarted_s=visit.now_s) if is_restart else visit
        ):
            raise InputError(f"{subject} cannot be erased yet: {refusal}.")
    return subject


def withdraw_participant(study: StudyStore, subject: str, time_s: float) -> list[str]:
    """Erase `subject`, and return the paths of the models trained on their laps, which are also logged."""
    subject = require_erasable(study, subject)
    models = find_models_trained_on(study, subject)
    erase_subject(study, subject, event_log.LogEntry(time_s, "withdrawn", text=_describe_models(models)))
    remove_receipts(study, subject)
    return models


def find_unfinished_withdrawals(study: StudyStore) -> list[str]:
    return event_log.find_subjects_with_entry(study, "withdrawing")


def describe_remaining_data(study: StudyStore, models: list[str]) -> str:
    """Describe the data that erasure cannot delete. File names may hold the pseudonym, so never log this."""
    paths = find_foreign_files(study)
    advice = (
        "\nThese are in the study but are not racer's, and may still hold their data. Check and delete them:"
    )
    return _describe_models(models) + (advice + "".join(f"\n  {path}" for path in paths) if paths else "")


def _describe_models(models: list[str]) -> str:
    trained = f"Delete or retrain these models, which learnt from their laps: {', '.join(models)}."
    return (
        f"{trained if models else 'No saved model learnt from their laps in this study.'} "
        "Exports, reports and backups made earlier still hold their data."
    )
