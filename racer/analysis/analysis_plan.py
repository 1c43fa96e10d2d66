"""Analyse a study according to its protocol's analysis plan.

`models` cannot import `protocol`, so the plan is passed to it as plain data.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any, get_args

from models.effects.analysis import EffectAnalysis, analyse_treatments
from models.effects.measurements import Site
from models.effects.settings import AnalysisOptions, AnalysisPlan, ModelSettings, Scale, Variances
from protocol.catalog import ProtocolVersion, load_protocol_versions
from racer.analysis.methods_text import list_score_titles
from telemetry.errors import InputError
from telemetry.study import StudyStore, event_log
from telemetry.tabular.spreadsheet import normalise_column_name

TASK_FIELDS = ("vehicle", "speed_kmh", "cruise_speed_kmh", "crosswind_deg", "lead_car", "stimulus")
KEYWORDS = {"scale": get_args(Scale), "variances": get_args(Variances)}
MAX_FACTORS = 4


def analyse_sites(sites: Sequence[Site], options: AnalysisOptions, jobs: int | None = None) -> EffectAnalysis:
    """Nothing counts as prespecified unless every site has the same plan."""
    plans = [_load_analysis_plan(site.study) for site in sites]
    plan = replace(
        plans[0] if all(plan == plans[0] for plan in plans) else AnalysisPlan(),
        tasks={name: task for plan in plans for name, task in plan.tasks.items()},
        score_titles={name: title for plan in plans for name, title in plan.score_titles.items()},
    )
    sequences = {
        site.qualify_subject(subject): sequence
        for site in sites
        for subject, sequence in _read_allocated_sequences(site.study).items()
    }
    return analyse_treatments(sites, plan, sequences, options, jobs)


def parse_model_settings(given: Mapping[str, Any]) -> dict[str, Any]:
    """Normalise the fields of `ModelSettings` that `given` sets. A string of columns may have commas."""
    names = [field.name for field in fields(ModelSettings)]
    settings = {name: given[name] for name in names if given.get(name) is not None}
    for name in settings.keys() & {"by", "factors", "covariates", "ignore"}:
        text = settings[name] if isinstance(settings[name], str) else ",".join(settings[name])
        columns = tuple(dict.fromkeys(filter(None, map(normalise_column_name, text.split(",")))))
        if len(columns) > (limit := {"by": 1, "factors": MAX_FACTORS}.get(name, math.inf)):
            raise InputError(f"Invalid {name} {text!r:.100}: expected at most {limit} of the columns.")
        settings[name] = columns if name != "by" else next(iter(columns), None)
    for name in settings.keys() & KEYWORDS:
        if settings[name] not in KEYWORDS[name]:
            raise InputError(
                f"Invalid {name} {settings[name]!r:.40}: expected one of {', '.join(KEYWORDS[name])}."
            )
    return settings


def make_analysis_plan(version: ProtocolVersion) -> AnalysisPlan:
    analysis, tracks = version.plan.analysis, map(version.get_track, version.plan.track_names)
    return AnalysisPlan(
        analysis.primary_outcome,
        None if analysis.secondary_outcomes is None else tuple(analysis.secondary_outcomes),
        analysis.margin,
        ModelSettings(**parse_model_settings(analysis.model_dump())),
        {track.name: tuple(getattr(track.definition, name) for name in TASK_FIELDS) for track in tracks},
        list_score_titles(version.plan),
    )


def _load_analysis_plan(study: StudyStore) -> AnalysisPlan:
    """Return the plan in force at the first enrolment. A later amendment may be informed by the data."""
    versions, entries = load_protocol_versions(study), event_log.read_entries(study, None)
    if not versions:
        return AnalysisPlan()
    enrolment_times_s = [entry.time_s for entry in entries if entry.kind == "withdrawn"]
    enrolment_times_s += [
        event_log.read_entries(study, subject)[0].time_s
        for subject in event_log.find_subjects_with_entry(study, "enrolled")
    ]
    first_enrolment_s = min(enrolment_times_s, default=math.inf)
    index = sum(entry.kind == "amended" and entry.time_s < first_enrolment_s for entry in entries)
    plan, latest = make_analysis_plan(versions[index]), make_analysis_plan(versions[-1])
    return replace(
        plan, tasks={**plan.tasks, **latest.tasks}, score_titles={**plan.score_titles, **latest.score_titles}
    )


def _read_allocated_sequences(study: StudyStore) -> dict[str, tuple[str, ...]]:
    """Return each subject's treatment sequence. It is empty unless the design is a crossover."""
    enrolments = {
        subject: event_log.read_entries(study, subject)[0]
        for subject in event_log.find_subjects_with_entry(study, "enrolled")
    }
    sequences = {subject: entry.detail["allocation"].get("sequence") for subject, entry in enrolments.items()}
    return {subject: tuple(sequence) for subject, sequence in sequences.items() if sequence}
