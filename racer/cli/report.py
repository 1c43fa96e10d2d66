"""racer report"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from racer.cli import options
from racer.cli.output import SIMULATED_NOTICE, wrap_paragraph
from telemetry.status_output import print_status

app = typer.Typer()


@app.command("report")
def run_report(
    context: typer.Context,
    studies: options.StudyPaths,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the report.", show_default=False)],
    sections: Annotated[
        Literal["study", "estimator", "all"] | None,
        typer.Option(help="By default the study's, or all if it has no treatments to compare."),
    ] = None,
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
    target: options.Target = None,
    unit: options.Unit = "",
    threshold: options.Threshold = None,
    window: options.WindowSeconds = None,
    features: options.Features = "all",
    method: options.MethodName = "auto",
    personal_baseline: options.PersonalBaseline = False,
    engine: options.EngineName = "fast",
    seed: options.Seed = 0,
    permutations: Annotated[
        int, typer.Option(min=20, max=100_000, metavar="N", help="For the test that shuffles labels.")
    ] = 1000,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    pool: options.Pool = False,
    unblind: options.Unblind = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a report that is in DIR.")] = False,
) -> None:
    """Write an HTML report: the results as a paper gives them."""
    from models.effects.settings import AnalysisOptions
    from models.report.html_writer import validate_output_directory, write_report
    from racer.analysis.analysis_plan import parse_model_settings
    from racer.api import open_study, report
    from racer.api.effect_analysis import split_outcomes
    from racer.api.training import build_training_config
    from telemetry.parallel import use_cluster

    validate_output_directory(out, overwrite)
    overrides = parse_model_settings({name: value for name, value in context.params.items() if value != ()})
    source_studies = [open_study(path, unblind=unblind) for path in studies]
    for study in source_studies:
        with study.open() as store:
            store.record_output(out)
    with use_cluster(scheduler):
        study_report = report.build_study_report(
            source_studies,
            AnalysisOptions(split_outcomes(outcome), margin, overrides, pool),
            sections,
            lambda: build_training_config(source_studies[0], window, **options.get_training_options(context)),
            permutations=permutations,
            jobs=jobs,
        )
    page_path = write_report(study_report, out, overwrite)
    if study_report.simulated:
        print(SIMULATED_NOTICE)
    print(*map(wrap_paragraph, study_report.verdict), sep="\n")
    if sections is None and not study_report.has_estimator:
        print_status("\nThe estimator's sections are left out. To add them, pass --sections all.")
    print_status(f"\nSaved {page_path}")
