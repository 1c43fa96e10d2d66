"""racer effects"""

from typing import TYPE_CHECKING

import typer

from racer.cli import options
from racer.cli.output import SIMULATED_NOTICE, format_table, print_json, wrap_paragraph

if TYPE_CHECKING:
    from models.effects.analysis import EffectAnalysis

app = typer.Typer()


@app.command("effects")
def run_effects(
    context: typer.Context,
    studies: options.StudyPaths,
    outcome: options.Outcomes = None,
    reference: options.Reference = None,
    margin: options.Margin = None,
    by: options.ByColumn = None,
    factors: options.Factors = None,
    covariates: options.Covariates = None,
    ignore: options.IgnoredColumns = None,
    scale: options.Scale = None,
    baseline: options.UsesBaseline = None,
    variances: options.Variances = None,
    pool: options.Pool = False,
    unblind: options.Unblind = None,
    as_json: options.AsJson = False,
) -> None:
    """Say what each treatment did, and how steady each measure is."""
    from racer import api

    keywords = {name: value for name, value in context.params.items() if name not in ("studies", "as_json")}
    result = api.effects(studies, **{name: value for name, value in keywords.items() if value != ()})
    if as_json:
        print_json(result.details)
        return
    if result.simulated:
        print(SIMULATED_NOTICE, end="\n\n")
    _print_contrasts(result.analysis)
    _print_reliability(result.analysis)


def _print_contrasts(analysis: EffectAnalysis) -> None:
    from models.effects import summary_text
    from models.effects.model_text import describe_model
    from models.effects.tables import format_contrast_rows, format_main_rows
    from models.effects.text_format import OutcomeFormat

    if not analysis.contrasts:
        print(wrap_paragraph(summary_text.describe_missing_contrasts(analysis)))
    else:
        print(*map(wrap_paragraph, summary_text.format_summary(analysis)), sep="\n", end="\n\n")
        comparison_text = f"{len(analysis.subjects)} subjects, compared with {analysis.design.reference} by"
        print(wrap_paragraph(f"{comparison_text} {describe_model(analysis)}. d is in SDs between people."))
        text_columns = 3 if analysis.design.settings.by else 2
        print(format_table(format_contrast_rows(analysis, OutcomeFormat.for_commands), text_columns))
        comparison = analysis.comparisons.get(analysis.main_outcome)
        style = OutcomeFormat.for_commands(analysis.main_outcome)
        if comparison and len(rows := format_main_rows(analysis, style, with_reference=False)) > 1:
            print(f"\nOther contrasts of {style.name_estimate(comparison.is_ratio)}")
            print(format_table(rows))
    for describe in (
        summary_text.describe_term_tests,
        summary_text.describe_non_inferiority,
        summary_text.describe_exposure_response,
        summary_text.describe_time_course,
    ):
        if paragraph := " ".join(describe(analysis)):
            print(f"\n{wrap_paragraph(paragraph)}")


def _print_reliability(analysis: EffectAnalysis) -> None:
    from models.effects.summary_text import SAME_DAY_NOTE
    from models.effects.tables import format_reliability_rows
    from models.effects.text_format import OutcomeFormat

    main_quantity = analysis.main_outcome.quantity
    reliabilities = [
        reliability
        for reliability in analysis.reliabilities
        if reliability.outcome.quantity == main_quantity or not analysis.contrasts
    ]
    if reliabilities:
        print("\nTest-retest reliability of one sober drive. Drift is from the first repeat to the last.")
        print(
            format_table(format_reliability_rows(reliabilities, OutcomeFormat.for_commands), text_columns=3)
        )
        if not all(reliability.is_between_days for reliability in reliabilities):
            print(SAME_DAY_NOTE)
