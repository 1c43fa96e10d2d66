"""The report sections on driving style."""

import math
from collections.abc import Iterator, Sequence

from models.report.elements import Block, Chart, ReportTable, Section
from models.report.style_charts import plot_clusters, plot_practice_curves, plot_style_by_bac
from models.style import tables
from models.style.bend_loading import StudyBends, read_bends
from models.style.classification import Classification, classify_drivers
from models.style.clusters import TooFewBendsError
from models.style.summary import StyleSummary, summarise_styles
from models.style.trends import LapStyle, compare_novice_and_veteran, compute_lap_styles
from telemetry.study import StudyStore

TITLE = "Driving style"


def build_style_sections(study: StudyStore, jobs: int | None = None) -> list[Section]:
    """Build one section per lap source. Sources are never pooled implicitly."""
    all_bends, sections = read_bends(study, jobs=jobs), []
    sources = all_bends.laps_by_source
    for index, source in enumerate(sources, 1):
        bends = all_bends.select_source(source)
        title, prefix = (f"{TITLE}: {source}", f"style-{index}") if len(sources) > 1 else (TITLE, "style")
        try:
            blocks = list(_build_style_blocks(study, bends, classify_drivers(bends.bends), prefix))
        except TooFewBendsError as error:
            blocks = [str(error)]
        sections.append(Section(title, blocks))
    return sections


def _build_style_blocks(
    study: StudyStore, bends: StudyBends, classifications: list[Classification], prefix: str
) -> Iterator[Block]:
    summary = summarise_styles(study, bends, classifications, seed=0, refit=True)
    suffix = " (simulated)" if summary.simulated else ""
    yield (
        f"{summary.clips:,} bends of {summary.laps:,} laps{suffix} are clustered into three styles, and each "
        f"driver's type is their largest share. {' '.join(summary.notes)} In this section, “the paper” is "
        "“Application of Game Refinement Theory to Automated Driving”."
    )
    for classification in classifications:
        name = classification.model.feature_set
        grouping, caption = summary.groupings[name], f"Bends by {tables.TITLES[name]}{suffix}."
        yield Chart(
            f"{prefix}-clusters-{name}", f"{caption} Crosses are centres.", plot_clusters(classification)
        )
        yield _to_report_table(
            f"{prefix}-centres-{name}", tables.build_clusters_table(name, grouping), suffix
        )
        types = tables.build_types_table(name, grouping, summary.votes)
        yield _to_report_table(f"{prefix}-types-{name}", types, suffix, folded=name != summary.feature_set)
    yield _to_report_table(f"{prefix}-motion", tables.build_motion_table(summary), suffix, folded=True)
    if summary.votes:
        yield _to_report_table(f"{prefix}-votes", tables.build_votes_table(summary.votes), suffix)
    yield from _build_trend_blocks(
        summary, compute_lap_styles(classifications[0], bends.bac_g_per_l), prefix, suffix
    )


def _build_trend_blocks(
    summary: StyleSummary, laps: Sequence[LapStyle], prefix: str, suffix: str
) -> Iterator[Block]:
    if periods := compare_novice_and_veteran(laps):
        caption = f"The practice curve, and each driver's first laps against their last{suffix}."
        yield Chart(f"{prefix}-practice", caption, plot_practice_curves(laps, periods))
        yield _to_report_table(
            f"{prefix}-novice-veteran", tables.build_practice_table(summary), suffix, folded=True
        )
    labelled_laps = [lap for lap in laps if lap.style_counts.total and not math.isnan(lap.bac_g_per_l)]
    if len({lap.bac_g_per_l for lap in labelled_laps}) > 1:
        caption = (
            f"Style against BAC{suffix}. Where sober laps come first, practice and fatigue change along with "
            "BAC, here and in the practice curve."
        )
        yield Chart(f"{prefix}-bac", caption, plot_style_by_bac(labelled_laps))


def _to_report_table(
    name: str, table: tables.StyleTable, suffix: str, *, folded: bool = False
) -> ReportTable:
    return ReportTable(name, table.title + suffix, table.header, table.rows, folded, " ".join(table.remarks))
