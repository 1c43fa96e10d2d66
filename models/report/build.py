"""Assemble a study's report from its sections."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from models.data.training_config import TrainingConfig
from models.effects.analysis import EffectAnalysis
from models.effects.measurements import Site
from models.effects.summary_text import describe_missing_contrasts, describe_reliability, format_summary
from models.effects.text_format import format_count, format_list
from models.report.breath import build_bac_sections
from models.report.deviations import build_deviations_section
from models.report.elements import ReportedSite, Section
from models.report.methods import build_methods_section
from models.report.participants import build_participants_section
from models.report.provenance import build_exclusions_section, build_notes_sections, build_provenance_section
from models.report.results import build_results_sections

DESIGN_LABELS = {
    "crossover": "A crossover",
    "parallel": "Parallel arms",
    "before and after": "Before and after",
}


@dataclass(frozen=True)
class StudyReport:
    title: str
    scope: str
    simulated: bool
    verdict: Sequence[str]  # paragraphs, the conclusion first
    sections: Sequence[Section]
    has_estimator: bool = False


class EstimatorOptions(NamedTuple):
    config: TrainingConfig
    permutation_count: int
    pool: bool


def build_report(
    reported_sites: Sequence[ReportedSite],
    analysis: EffectAnalysis,
    has_study_sections: bool,
    estimator_options: EstimatorOptions | None,
    jobs: int | None = None,
) -> StudyReport:
    """Build the study's sections, in the order of a scientific paper, then the first site's estimator's."""
    sites, sections, summary = [site for site, _ in reported_sites], list[Section](), format_summary(analysis)
    if has_study_sections:
        sections += [
            build_participants_section(reported_sites, analysis),
            *build_bac_sections(sites, analysis),
            *build_results_sections(reported_sites, analysis),
            build_deviations_section(reported_sites, analysis),
            build_methods_section(reported_sites, analysis),
        ]
    if analysis.measurements.is_pilot and (reliability_text := " ".join(describe_reliability(analysis))):
        summary.append(reliability_text)
    if estimator_options:
        # These load the learners' libraries, which the study's sections do not need.
        from models.report.estimator_sections import build_estimator_sections
        from models.report.style import build_style_sections

        study = sites[0].study
        estimator = build_estimator_sections(
            study, *estimator_options, jobs, is_optional=bool(analysis.contrasts)
        )
        sections += [
            *estimator.sections,
            *build_style_sections(study, jobs),
            build_exclusions_section(estimator.dataset),
        ]
        summary += estimator.summary[:1] if analysis.contrasts else estimator.summary
    estimator_settings = estimator_options and (estimator_options.config, estimator_options.permutation_count)
    sections += [*build_notes_sections(sites), build_provenance_section(sites, analysis, estimator_settings)]
    return StudyReport(
        format_list(site.name or site.study.path.resolve().name for site in sites),
        _describe_scope(sites, analysis),
        analysis.measurements.simulated,
        summary or [describe_missing_contrasts(analysis)],
        sections,
        estimator_options is not None,
    )


def _describe_scope(sites: Sequence[Site], analysis: EffectAnalysis) -> str:
    drives = analysis.measurements.drives
    counts = [
        *([format_count(len(sites), "site")] if len(sites) > 1 else []),
        format_count(len({drive.subject for drive in drives}), "subject"),
        format_count(len(drives), "drive"),
        format_count(len({drive.info.road.name for drive in drives}), "track"),
    ]
    design = f"{DESIGN_LABELS[analysis.design.kind]}: " if analysis.contrasts else ""
    scope = f"{design}{', '.join(counts)} ({'; '.join(analysis.measurements.sources) or 'practice alone'})."
    effects = {site.study.get_setting("simulated", {}).get("effect", 1) for site in sites}
    if effects != {1}:
        multiples = format_list(f"{effect:g}" for effect in sorted(effects))
        scope += f" Alcohol's simulated effect is set to {multiples} times the published one."
    return scope
