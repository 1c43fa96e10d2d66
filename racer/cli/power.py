"""racer power"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from racer.cli import options
from racer.cli.output import format_table, print_json, wrap_paragraph
from telemetry.errors import InputError
from telemetry.files import find_unused_path, require_absent_path, write_atomically
from telemetry.status_output import print_status

if TYPE_CHECKING:
    from racer.analysis.power_analysis import PowerAnalysis
    from racer.analysis.power_simulation import PowerCurve

DEFAULT_EFFECTS = "0,0.5,1,2"
MAX_MAGNITUDE = 1e9

app = typer.Typer()


@app.command("power")
def run_power(
    context: typer.Context,
    protocol: options.ProtocolName = "controlled",
    outcome: Annotated[
        str | None, typer.Option(metavar="MEASURE", help="By default the protocol's primary one, or sdlp_m.")
    ] = None,
    effects: Annotated[
        str | None,
        typer.Option(
            "--effect", "--effects", metavar="X,X", help=f"1 is as published.  [default: {DEFAULT_EFFECTS}]"
        ),
    ] = None,
    differences: Annotated[
        str | None,
        typer.Option(
            "--difference", metavar="X,X", help="The smallest effect that matters, in the outcome's unit."
        ),
    ] = None,
    sd: Annotated[
        float | None,
        typer.Option(
            min=1 / MAX_MAGNITUDE,
            max=MAX_MAGNITUDE,
            metavar="X",
            callback=options.validate_finite,
            help="Of a person's difference between two treatments. In parallel arms, between people.",
        ),
    ] = None,
    baseline_correlation: Annotated[
        float,
        typer.Option(
            min=0,
            max=0.99,
            metavar="R",
            callback=options.validate_finite,
            help="Of the outcome with its baseline. With it, --sd is before adjustment.",
        ),
    ] = 0.0,
    baseline: options.UsesBaseline = None,
    by: Annotated[
        str | None,
        typer.Option(
            metavar="step|block", help="Size the interaction: --difference from the first to the last."
        ),
    ] = None,
    margin: options.Margin = None,
    reference: options.Reference = None,
    variances: options.Variances = None,
    pilot: Annotated[
        Path | None, typer.Option(metavar="STUDY", help="Take the spread from that study.")
    ] = None,
    drivers: Annotated[
        int | None,
        typer.Option(
            min=12,
            max=5000,
            metavar="N",
            help="Else, from this many simulated ones: 48, or 24 in a crossover.",
        ),
    ] = None,
    subjects: Annotated[
        str, typer.Option(metavar="N,N", help="The study sizes to try.")
    ] = "8,12,16,24,36,48",
    studies: Annotated[
        int, typer.Option(min=1, max=10_000, metavar="N", help="For each effect and size.")
    ] = 2000,
    target_power: Annotated[
        float,
        typer.Option(
            "--power",
            min=0.5,
            max=1,
            metavar="SHARE",
            callback=options.validate_finite,
            help="Of studies that should find the effect.",
        ),
    ] = 0.8,
    out: Annotated[
        Path | None, typer.Option(metavar="PLOT", help="A .png, .svg or .pdf.  [default: power.png]")
    ] = None,
    seed: options.Seed = 0,
    jobs: options.Jobs = None,
    unblind: options.Unblind = None,
    as_json: options.AsJson = False,
) -> None:
    """Say how many subjects a protocol needs, by simulating it."""
    sample_sizes = options.parse_number_list(subjects, "--subjects", int, 4, 500)
    out = out or find_unused_path(Path("power.png"))
    if out.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise typer.BadParameter(f"expected a .png, .svg or .pdf file, got {out}.", param_hint="--out")
    if (effects and differences) or sum(source is not None for source in (sd, pilot, drivers)) > 1:
        raise InputError("Give one of --effects and --difference, and one of --sd, --pilot and --drivers.")
    if margin and not effects:
        differences = differences or "0"
    if (
        (by and (margin or baseline_correlation or not sd))
        or (baseline_correlation and not sd)
        or (margin and effects)
    ):
        raise InputError(
            "--by and --baseline-correlation each need --sd, and --margin takes --difference. "
            "--by goes with neither of the others."
        )
    if (sd or pilot) and not differences:
        raise InputError("Add --difference: the smallest effect that matters, in the outcome's unit.")
    if differences:
        effect_sizes = sorted(
            {
                0.0,
                *options.parse_number_list(differences, "--difference", float, -MAX_MAGNITUDE, MAX_MAGNITUDE),
            }
        )
    else:
        effect_sizes = options.parse_number_list(effects or DEFAULT_EFFECTS, "--effects", float, 0, 20)
    require_absent_path(out)

    from racer.analysis import power_analysis
    from racer.analysis.analysis_plan import parse_model_settings
    from racer.analysis.power_plot import render_power_plot

    assumptions = power_analysis.PowerAssumptions(
        *(outcome, bool(differences), sd, pilot, drivers, unblind),
        *(baseline_correlation, margin, parse_model_settings(context.params)),
    )
    result = power_analysis.analyse_power(
        protocol, assumptions, effect_sizes, sample_sizes, studies, seed, jobs
    )
    title = f"SIMULATED studies of {result.outcome.name} under the {result.protocol} protocol"
    image_bytes = render_power_plot(
        result.curves,
        title,
        lambda curve: _format_curve_label(curve, result),
        target_power,
        out.suffix[1:].lower(),
    )
    write_atomically(out, image_bytes)
    print_status(f"Saved {out}")
    if as_json:
        print_json(_serialize_result(result, studies, target_power))
    else:
        print(f"{title}: {studies} independent ones for each cell.")
        _print_tables(result, target_power)


def _format_curve_label(curve: PowerCurve, result: PowerAnalysis) -> str:
    difference_text = f"{curve.difference:+.3g} {result.outcome.unit}".strip()
    if not curve.effect:
        return "no effect"
    return (
        difference_text
        if curve.difference == curve.effect
        else f"effect {curve.effect:g} ({difference_text})"
    )


def _print_tables(result: PowerAnalysis, target_power: float) -> None:
    design, sample_sizes, test = result.design, result.curves[0].subjects, result.test
    if test.by:
        sd_kind = f"of a person's difference between two {test.by}s"
    else:
        sd_kind = "between people" if design.kind == "parallel" else "of a person's differences"
        sd_kind += ", adjusted for baseline," if result.has_baseline else ""
    sd_text = f"{result.sd:.3g} {result.outcome.unit}".strip()
    print(wrap_paragraph(f"The SD {sd_kind} is {sd_text}, {result.sd_source}."))
    for treatment in dict.fromkeys(curve.treatment for curve in result.curves):
        print(f"\nStudies that {_describe_success(result, treatment)}, with 95% confidence intervals")
        rows: list[list[object]] = [["subjects", *sample_sizes, f"needed for {target_power:.0%}"]]
        if design.kind == "parallel":
            for arm in (design.reference, *design.treatments):
                rows.append([f"given {arm}", *(counts[arm] for counts in result.subject_counts), ""])
        for curve in (curve for curve in result.curves if curve.treatment == treatment):
            power_cells = (
                f"{value:.0%} ({100 * low:.0f}-{100 * high:.0f})" for value, low, high in curve.estimates
            )
            sample_size, min_size, max_size = (
                count or f"over {sample_sizes[-1]}" for count in curve.get_required_sizes(target_power)
            )
            required_text = (
                sample_size if min_size == max_size else f"{sample_size} ({min_size} to {max_size})"
            )
            label = _format_curve_label(curve, result)
            rows.append(
                [
                    label,
                    *power_cells,
                    required_text if curve.difference != (test.margin or 0) else "(false alarms)",
                ]
            )
        print(format_table(rows))
    if design.kind == "before and after":
        print("With no placebo, practice and fatigue cannot be told from alcohol, and raise false alarms.")


def _describe_success(result: PowerAnalysis, treatment: str) -> str:
    design, test = result.design, result.test
    if test.by:
        return f"find the interaction of treatment and {test.by} at p < 0.05"
    if test.margin:
        return (
            f"show {treatment} non-inferior to {design.reference} by {test.margin:g} {result.outcome.unit}"
        ).rstrip()
    correction = " after Holm's correction" if len(design.treatments) > 1 else ""
    return f"tell {treatment} from {design.reference} at p < 0.05{correction}"


def _serialize_result(result: PowerAnalysis, study_count: int, target_power: float) -> dict[str, object]:
    curves = [
        {
            "effect": curve.effect,
            "treatment": curve.treatment,
            "difference": curve.difference,
            "subjects": curve.subjects,
        }
        | dict(zip(("power", "low", "high"), zip(*curve.estimates, strict=True), strict=True))
        | dict(
            zip(("needed", "needed_low", "needed_high"), curve.get_required_sizes(target_power), strict=True)
        )
        for curve in result.curves
    ]
    return {
        "simulated": True,
        "protocol": result.protocol,
        "design": result.design.kind,
        "outcome": result.outcome.name,
        "reference": result.design.reference,
        "sd": result.sd,
        "sd_source": result.sd_source,
        "baseline": result.has_baseline,
        "margin": result.test.margin,
        "by": result.test.by,
        "allocation": result.subject_counts,
        "studies": study_count,
        "curves": curves,
    }
