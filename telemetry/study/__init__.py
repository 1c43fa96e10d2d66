"""A study is a directory: one XML file per lap, and one SQLite file for the rest. All SQL is here."""

from telemetry.study.store import DATABASE, SUBJECT_ID, StudyStore

__all__ = ["DATABASE", "SUBJECT_ID", "StudyStore"]
