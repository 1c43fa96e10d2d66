"""A methods section for a paper. Every statement is derived from the study's records."""

from collections import Counter
from collections.abc import Iterator, Sequence
from importlib.metadata import version

from models.effects.analysis import EffectAnalysis
from models.effects.measurements import SEGMENT_S, DriveRecord
from models.effects.model_text import describe_model
from models.effects.text_format import format_count, format_list
from models.report.elements import Block, Gap, ReportedSite, Section
from telemetry.laps.lap import SOFTWARE
from telemetry.measures import MEASURES

SCREEN_TEMPLATES = {
    "screen_px": "at {} pixels",
    "screen_refresh_hz": "at {} Hz",
    "screen_field_of_view_deg": "filling {} degrees from side to side",
    "screen_camera": "from the {} camera",
}


def build_methods_section(sites: Sequence[ReportedSite], analysis: EffectAnalysis) -> Section:
    blocks: list[Block] = []
    is_shared = len({tuple(protocol.methods) for _, protocol in sites}) == 1
    for site, protocol in sites[:1] if is_shared else sites:
        blocks += [] if is_shared else [f"At {site.name}:"]
        blocks += protocol.methods or [
            Gap("the design, dosing and tasks. The study has no protocol that records them.")
        ]
    statements = dict.fromkeys(protocol.sample_size for _, protocol in sites if protocol.sample_size)
    blocks += [
        " ".join(_describe_apparatus(analysis.measurements.drives)),
        *(
            statements
            or [Gap("how the sample size was chosen. A protocol can state it, as sample_size in [analysis].")]
        ),
        " ".join(_describe_analysis(analysis)),
        Gap(
            "eligibility criteria and recruitment, the drink and its placebo, "
            "who generated and concealed the "
            "allocation, ethical approval, trial registration and funding."
        ),
    ]
    return Section("Methods", blocks)


def _describe_apparatus(drives: list[DriveRecord]) -> Iterator[str]:
    if not drives:
        return
    rates = format_list(
        f"{rate:g}" for rate, _ in Counter(float(f"{drive.rate_hz:.3g}") for drive in drives).most_common(3)
    )
    driver_kinds = {drive.info.driver for drive in drives}
    if "import" in driver_kinds:
        yield f"Recordings from another simulator were imported, at {rates} samples a second."
    if driver_kinds - {"import"}:
        software = format_list(
            dict.fromkeys(drive.info.software for drive in drives if drive.info.driver != "import")
        )
        yield f"The simulator was {software}, which recorded {rates} samples a second."
    if driver_kinds & {"simulated", "clone"}:
        yield "The drivers were SIMULATED, and no person took part."
    rig_counts = Counter(_describe_rig(drive) for drive in drives if drive.info.driver == "person")
    for rig, count in rig_counts.most_common():
        yield (
            f"Participants {rig}."
            if len(rig_counts) == 1
            else f"On {format_count(count, 'drive')}, they {rig}."
        )


def _describe_rig(drive: DriveRecord) -> str:
    device, settings = drive.info.device, drive.info.device.settings
    rotation = f" turning through {settings['range_deg']} degrees" if "range_deg" in settings else ""
    controls = f"a wheel ({device.name}){rotation}" if device.kind == "wheel" else f"a {device.kind}"
    screen = ", ".join(
        template.format(settings[name]) for name, template in SCREEN_TEMPLATES.items() if name in settings
    )
    return f"steered with {controls}" + (f", and saw the road {screen}" if screen else "")


def _describe_analysis(analysis: EffectAnalysis) -> Iterator[str]:
    main, design, title = analysis.main_outcome, analysis.design, analysis.main_format.title
    if analysis.contrasts:
        if main == analysis.primary_outcome:
            yield f"The primary outcome, named before the first participant, was {title}."
        else:
            yield f"The outcome reported first is {title}, and was not named in advance."
        if main.quantity in MEASURES:
            yield f"It is defined as follows. {MEASURES[main.quantity].description}"
        opening = "Each of" if len(design.treatments) > 1 else "The treatment"
        yield (
            f"{opening} {format_list(design.treatments)} was compared with "
            f"{design.reference} by {describe_model(analysis)}."
        )
        if analysis.primary_outcome and not analysis.is_model_prespecified:
            yield "This model or its reference was not prespecified."
        if design.settings.variances == "auto" and (len(design.treatments) > 1 or design.kind == "parallel"):
            causes = ["the arms differed in size by a fifth"] if design.kind == "parallel" else []
            causes += ["a likelihood ratio test rejected equal ones at 5%"] * (len(design.treatments) > 1)
            yield f"Treatments had separate variances if {' or '.join(causes)}."
        if any(outcome.is_count for outcome in analysis.comparisons) and not main.is_count:
            yield "Counts had a quasi-Poisson mixed model with the same terms, offset by the time driven."
        if design.kind == "crossover":
            yield "People who missed a visit were kept, with no outcome imputed. Carry-over was not modelled."
        if any(
            comparison.uses_baseline and comparison.values.baseline.isna().any()
            for comparison in analysis.comparisons.values()
        ):
            yield "A missing baseline was imputed by the subject's mean, or else by everyone's."
        yield (
            "Tests were two-sided at 5%. Holm's method corrected the primary comparisons, "
            "and the exploratory ones, as two families."
        )
    if analysis.main.losses:
        yield (
            "Sensitivity to lost drives was assessed by shifting them "
            "2 SD each way (a pattern-mixture analysis)."
        )
    if analysis.main.non_inferiority_tests:
        yield (
            "Non-inferiority was judged by the 90% confidence interval, and symmetry by McNemar's exact test."
        )
    if exposure := analysis.main.exposure:
        order = ", period and step" if exposure.is_order_adjusted else ""
        yield (
            f"The slope on BAC was fitted to single drives within subject, adjusted for track{order}, with "
            "standard errors from a jackknife over subjects."
        )
    if analysis.main.time_course:
        yield f"Long drives were also compared for each {SEGMENT_S / 60:g} min, and in their linear trend."
    if analysis.reliabilities:
        yield "Test-retest reliability is the two-way consistency ICC of single sober drives."
    yield f"The analysis used {SOFTWARE} and SciPy {version('scipy')}."
