"""The report sections on provenance: excluded laps, notes, settings, versions and input hashes."""

import hashlib
import platform
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from models.data.dataset import Dataset
from models.data.training_config import TrainingConfig
from models.effects.analysis import EffectAnalysis
from models.effects.measurements import Site
from models.evaluation.bootstrap import RESAMPLE_COUNT
from models.report.elements import Block, Cell, ReportTable, Section
from telemetry.laps.lap import SOFTWARE
from telemetry.study import DATABASE, event_log

LIBRARIES = ("fann2", "numpy", "numba", "scipy", "scikit-learn", "matplotlib")
# Matches the automatic log entry of each clean lap and questionnaire, which would obscure manual notes.
ROUTINE_ENTRY_PATTERN = re.compile(r"[\d.]+ s; clean|total [\d.]+")


def build_exclusions_section(dataset: Dataset | None) -> Section:
    blocks: list[Block] = []
    if dataset is None:
        blocks.append("The estimator scores no lap.")
    elif dataset.excluded_laps:
        reasons = Counter(reason for _, reason in dataset.excluded_laps)
        reasons_text = ", ".join(f"{reason} ({count})" for reason, count in reasons.items())
        blocks.append(f"Laps that the estimator does not score: {reasons_text}.")
        blocks.append(
            ReportTable("laps-left-out", "Laps left out.", ["lap", "why"], dataset.excluded_laps, folded=True)
        )
    else:
        blocks.append("The estimator scores every lap.")
    return Section("Laps that the estimator leaves out", blocks)


def build_notes_sections(sites: Sequence[Site]) -> Iterator[Section]:
    notes = [
        note
        for site in sites
        for subject in (None, *sorted(site.study.list_subjects()))
        for note in _iter_note_rows(site, subject)
    ]
    if notes:
        header = ["subject", "time (UTC)", "kind", "note"]
        yield Section(
            "Notes", [ReportTable("notes", "The lab's notes.", header, notes, folded=len(notes) > 20)]
        )


def _iter_note_rows(site: Site, subject: str | None) -> Iterator[list[Cell]]:
    name = site.qualify_subject(subject) if subject else site.name
    for (lap_subject, number), reason in site.study.read_excluded_laps().items():
        if lap_subject == subject:
            yield [name, None, f"lap {number} set aside", reason]
    for time_s, kind, step, text, _ in event_log.read_entries(site.study, subject):
        if text and not (kind == "done" and ROUTINE_ENTRY_PATTERN.fullmatch(text)):
            yield [
                name,
                f"{datetime.fromtimestamp(time_s, UTC):%Y-%m-%d %H:%M}",
                f"{step} {kind}".strip(),
                text,
            ]


def build_provenance_section(
    sites: Sequence[Site], analysis: EffectAnalysis, estimator_settings: tuple[TrainingConfig, int] | None
) -> Section:
    """`estimator_settings` are its configuration and its number of permutations, if it is reported."""
    hashes: list[tuple[str, str]] = []
    settings = {
        f"analysis, {name}": ", ".join(value) or None if isinstance(value, tuple) else value
        for name, value in (
            asdict(analysis.design.settings) | {"reference": analysis.design.reference}
        ).items()
    }
    if estimator_settings:
        config, permutation_count = estimator_settings
        settings |= asdict(config) | {
            "method": config.learner,
            "permutations": permutation_count,
            "resamples": RESAMPLE_COUNT,
        }
    for site in sites:
        study, qualify = site.study, site.qualify_subject
        # Stored checksums suffice: each lap was verified against its checksum when it was read.
        files = {study.path / DATABASE: _compute_sha256(study.path / DATABASE), **study.read_checksums()}
        hashes += [
            (qualify(path.relative_to(study.path).as_posix()), digest) for path, digest in files.items()
        ]
        settings |= {qualify(name): value for name, value in asdict(study.thresholds).items()}
        settings |= {
            qualify(f"simulation: {name}"): value
            for name, value in study.get_setting("simulated", {}).items()
        }
    listing = "".join(f"{digest}  {name}\n" for name, digest in hashes)
    settings |= {
        "software": SOFTWARE,
        "python": platform.python_version(),
        **{library: version(library) for library in LIBRARIES},
        "all inputs, SHA-256": hashlib.sha256(listing.encode()).hexdigest(),
    }
    rows: list[list[Cell]] = [
        [name, "none" if value is None else str(value)] for name, value in settings.items()
    ]
    blocks: list[Block] = [
        "The same files, settings and versions give this same page, on any number of cores."
        + (
            " The seed sets the starting weights, the permutations and the resamples."
            if estimator_settings
            else ""
        ),
        ReportTable("settings", "Settings, seeds and versions.", ["name", "value"], rows),
        ReportTable("input-hashes", "The files that were read.", ["file", "SHA-256"], hashes, folded=True),
    ]
    return Section("How this was made", blocks)


def _compute_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
