"""The report sections on treatment effects and reliability."""

from collections.abc import Iterator, Sequence
from io import StringIO

from models.effects import summary_text, tables
from models.effects.analysis import EffectAnalysis
from models.effects.comparison import TreatmentComparison
from models.effects.model_text import describe_model
from models.effects.r_export import TABLE_NAME, build_export_table, format_r_script
from models.effects.sensitivity_text import describe_losses, describe_outliers
from models.effects.serialization import serialize_contrasts, serialize_reliabilities
from models.effects.text_format import capitalise
from models.report import result_charts as charts
from models.report.elements import Attachment, Block, Cell, ReportedSite, ReportTable, Section
from models.report.participants import group_subjects
from telemetry.measures import MEASURES
from telemetry.tabular.writer import make_row_writer


def build_results_sections(sites: Sequence[ReportedSite], analysis: EffectAnalysis) -> Iterator[Section]:
    if comparison := analysis.comparisons.get(analysis.main_outcome):
        yield Section("What the treatment did", list(_build_main_outcome_blocks(analysis, comparison)))
        yield Section("Lost drives and outliers", list(_build_sensitivity_blocks(analysis)))
    if analysis.contrasts:
        yield Section(
            "All outcomes", [*_build_all_outcome_blocks(analysis), _build_glossary(sites, analysis)]
        )
    if text := " ".join(summary_text.describe_exposure_response(analysis)):
        exposure = analysis.main.exposure
        yield Section(
            "Against measured BAC",
            [text, *([charts.plot_exposure_response(exposure, analysis.main_format)] if exposure else [])],
        )
    if course := analysis.main.time_course:
        text = " ".join(summary_text.describe_time_course(analysis))
        yield Section(
            "Over the drive",
            [text, charts.plot_time_course(course, analysis.get_format(course.outcome), analysis.design)],
        )
    if analysis.reliabilities:
        yield Section("Test-retest reliability", list(_build_reliability_blocks(analysis)))


def _build_main_outcome_blocks(analysis: EffectAnalysis, comparison: TreatmentComparison) -> Iterator[Block]:
    style = analysis.main_format
    yield " ".join([*summary_text.describe_means(analysis), *summary_text.describe_pooling(analysis)])
    yield " ".join(summary_text.describe_term_tests(analysis))
    yield " ".join(summary_text.describe_non_inferiority(analysis))
    header, *rows = tables.format_main_rows(analysis, style)
    caption = f"Contrasts of {style.name_estimate(comparison.is_ratio)}."
    yield ReportTable(
        "contrasts", caption, header, rows, note=f"By {describe_model(analysis)}. CI is confidence interval."
    )
    yield charts.plot_subject_values(comparison, style, analysis.design)
    if comparison.level_differences:
        yield charts.plot_level_differences(comparison, style)
    if analysis.design.kind == "crossover":
        yield _build_period_table(analysis, comparison)
    values = comparison.values[["subject", "period", "treatment", "baseline", "value"]].dropna(
        axis=1, how="all"
    )
    shown_values = values.assign(
        **{name: style.factor * values[name] for name in ("baseline", "value") if name in values}
    )
    caption = f"Each subject's mean {style.label}."
    yield ReportTable(
        "values", caption, list(values.columns), shown_values.to_numpy(object).tolist(), folded=True
    )
    drives, text = build_export_table(comparison.model), StringIO()
    drives = drives.assign(source="simulated") if analysis.measurements.simulated else drives
    write_row = make_row_writer(text, drives.columns)
    for row in drives.to_numpy(object).tolist():
        write_row(row)
    yield Attachment(f"{TABLE_NAME}.csv", "The model's table has one row for each drive:", text.getvalue())
    yield Attachment(
        "model.R", "This R script reproduces the result from that table:", format_r_script(comparison)
    )


def _build_period_table(analysis: EffectAnalysis, comparison: TreatmentComparison) -> ReportTable:
    values, style = comparison.values, analysis.main_format
    periods = sorted(set(values.period))
    rows: list[list[Cell]] = []
    for name, subjects in group_subjects(sorted(set(values.subject)), analysis).items():
        own_values = values[values.subject.isin(subjects)]
        samples = (own_values.value[own_values.period == period] for period in periods)
        rows.append(
            [name, *(tables.format_sample(sample, style, comparison.pooled_sd) for sample in samples)]
        )
    caption = f"{capitalise(style.label)} by sequence and period: mean (SD), and people."
    return ReportTable("periods", caption, ["sequence", *(f"period {period}" for period in periods)], rows)


def _build_sensitivity_blocks(analysis: EffectAnalysis) -> Iterator[Block]:
    yield " ".join(describe_losses(analysis)) or "No drive was lost."
    yield " ".join(describe_outliers(analysis)) or "No outlier decides the result."
    rows: list[list[Cell]] = [
        [
            name,
            counts.analysed,
            counts.aborted,
            counts.repeated,
            counts.missing,
            f"{counts.mean_minutes:.1f}".replace("nan", ""),
        ]
        for name, counts in analysis.main.drive_counts.items()
    ]
    yield ReportTable(
        "drives",
        f"Test drives behind {analysis.main_format.title}.",
        ["treatment", "analysed", "aborted", "driven again", "missing", "mean minutes"],
        rows,
        note="Missing is what the design gives those who drove, minus what is analysed.",
    )


def _build_all_outcome_blocks(analysis: EffectAnalysis) -> Iterator[Block]:
    header, *rows = tables.format_contrast_rows(analysis, analysis.get_format)
    note = (
        "A count is a rate over the time driven, and its estimate "
        "is a rate ratio. d is the difference in SDs "
        "between people. Holm's p is corrected among the primary comparisons, or among all the others, which "
        "are exploratory. No confidence interval (CI) is corrected."
    )
    caption = f"Each treatment against {analysis.design.reference}."
    yield ReportTable(
        "effects", caption, header, rows, note=note, unrounded_rows=serialize_contrasts(analysis)
    )
    yield charts.plot_contrasts(analysis)
    header, *rows = tables.format_mean_rows(analysis)
    yield ReportTable("means", "Each outcome under each treatment: mean (SD), and people.", header, rows)


def _build_glossary(sites: Sequence[ReportedSite], analysis: EffectAnalysis) -> ReportTable:
    meanings = {name: text for _, protocol in sites for name, text in protocol.scores.items()}
    meanings |= {name: measure.description for name, measure in MEASURES.items()}
    outcomes = dict.fromkeys(outcome._replace(track=None) for outcome in analysis.comparisons)
    rows = [
        [analysis.get_format(outcome).title, meanings.get(outcome.quantity, "As it was entered.")]
        for outcome in outcomes
    ]
    named_rows = [
        {"outcome": outcome.quantity, "title": title, "meaning": meaning}
        for outcome, (title, meaning) in zip(outcomes, rows, strict=True)
    ]
    return ReportTable(
        "outcomes", "What each outcome is.", ["outcome", "meaning"], rows, unrounded_rows=named_rows
    )


def _build_reliability_blocks(analysis: EffectAnalysis) -> Iterator[Block]:
    yield " ".join(summary_text.describe_reliability(analysis))
    header, *rows = tables.format_reliability_rows(analysis.reliabilities, analysis.get_format)
    is_within_a_day = not all(reliability.is_between_days for reliability in analysis.reliabilities)
    note = "ICC(3,1), of one drive. Drift is the mean change from the first repeat to the last. "
    yield ReportTable(
        "reliability",
        "Test-retest reliability, from repeated sober drives.",
        header,
        rows,
        folded=bool(analysis.contrasts),
        note=note + (summary_text.SAME_DAY_NOTE if is_within_a_day else ""),
        unrounded_rows=serialize_reliabilities(analysis),
    )
