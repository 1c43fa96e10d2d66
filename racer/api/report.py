"""Build the report on one or more studies, from their laps and their protocols."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from models.data.training_config import TrainingConfig
from models.effects.measurements import Site
from models.effects.settings import AnalysisOptions
from models.report.build import EstimatorOptions, StudyReport, build_report
from models.report.elements import ProtocolSummary, ReportedSite
from protocol.catalog import load_protocol_versions
from protocol.readings.breathalyser import Breathalyser
from protocol.session.audit import audit_study
from racer.analysis.analysis_plan import analyse_sites
from racer.analysis.methods_text import describe_scores, format_methods
from racer.api.effect_analysis import open_sites
from racer.api.study import Study
from telemetry.errors import InputError

UNSURE_GUESS = "unsure"  # the last answer option of a treatment guess


def build_study_report(
    studies: Sequence[Study],
    options: AnalysisOptions,
    sections: str | None,
    build_config: Callable[[], TrainingConfig],
    *,
    permutations: int,
    jobs: int | None,
) -> StudyReport:
    """`sections` is "study", "estimator" or "all". None adds the estimator if no treatments are compared."""
    if len(studies) > 1 and sections in ("estimator", "all"):
        raise InputError(f"--sections {sections} takes one study, got {len(studies)}. Report on each alone.")
    config = build_config() if sections in ("estimator", "all") else None  # an invalid option fails early
    with open_sites(studies, "The report") as sites:
        has_study_sections = sections != "estimator"
        analysis = analyse_sites(sites, replace(options, compares_treatments=has_study_sections), jobs)
        has_treatments = analysis.contrasts and analysis.design.kind != "before and after"
        if sections is None and len(sites) == 1 and not has_treatments:
            config = build_config()
        estimator = EstimatorOptions(config, permutations, options.pool) if config else None
        reported_sites = [
            ReportedSite(site, summarise_protocol(site) if has_study_sections else ProtocolSummary())
            for site in sites
        ]
        return build_report(reported_sites, analysis, has_study_sections, estimator, jobs)


def summarise_protocol(site: Site) -> ProtocolSummary:
    if not (versions := load_protocol_versions(site.study)):
        return ProtocolSummary()
    breathalyser_fields, plan = site.study.get_setting("breathalyser"), versions[-1].plan
    return ProtocolSummary(
        format_methods(versions, Breathalyser(**breathalyser_fields) if breathalyser_fields else None),
        [
            (finding.subject and site.qualify_subject(finding.subject), finding.kind, finding.text)
            for finding in audit_study(site.study)
        ],
        describe_scores(plan),
        [*plan.treatment_names, UNSURE_GUESS],
        plan.analysis.sample_size,
        plan.washout_days,
    )
