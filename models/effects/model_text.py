"""Describe the statistical model, and what the design keeps it from showing."""

from collections.abc import Iterator

from models.effects.analysis import EffectAnalysis
from models.effects.design import BASELINE
from models.effects.model_table import MEAN_BASELINE
from models.effects.text_format import format_list

CONFOUNDING_CLAUSE = "so practice and fatigue cannot be told from alcohol"
TERM_PHRASES = {BASELINE: "the baseline", MEAN_BASELINE: "the subject's mean baseline"}


def describe_model(analysis: EffectAnalysis) -> str:
    """Return a description of the main outcome's model, as a noun phrase that can follow "by"."""
    comparison = analysis.comparisons.get(analysis.main_outcome) or next(iter(analysis.comparisons.values()))
    model, settings = comparison.model, analysis.design.settings
    crossed = [*(settings.factors or ["treatment"]), *([settings.by or ""] if model.level_effects else [])]
    terms = [
        " by ".join(crossed),
        *(TERM_PHRASES.get(name, name) for name in model.terms if name not in crossed),
    ]
    if model.table.is_count:
        kind = (
            "a quasi-Poisson model of each drive's count, with a log link and the time driven as its offset"
        )
    else:
        kind = f"a linear {'mixed model (REML)' if model.intercepts else 'model'} of each drive"
        kind += "'s logarithm" if comparison.is_ratio else ""
    parts = [f"{format_list(terms)} as {'fixed effects' if len(terms) > 1 else 'its fixed effect'}"]
    if model.intercepts:
        parts.append(f"a random intercept for each {format_list(model.intercepts)}")
    if model.has_unequal_variances:
        parts.append("separate variances for each treatment")
    if model.intercepts or model.has_unequal_variances:
        parts.append("Satterthwaite's degrees of freedom")
    return f"{kind}, with {'; '.join(parts[:-1])}{'; and ' * (len(parts) > 1)}{parts[-1]}"


def iter_design_caveats(analysis: EffectAnalysis) -> Iterator[str]:
    design = analysis.design
    if design.kind == "before and after":
        yield f"There is no placebo, {CONFOUNDING_CLAUSE}."
    elif not design.has_placebo:
        yield f"No treatment is marked as a placebo, so each difference is from {design.reference}."
    if design.returning_subjects:
        yield (
            "The arms are parallel, so only the first treatment of "
            f"{format_list(design.returning_subjects):.300} "
            "is analysed."
        )
    if analysis.unmeasured_outcomes:
        yield (
            f"The protocol also names {format_list(analysis.unmeasured_outcomes)}, "
            "which no test drive or answer gives."
        )
    if confounded := analysis.comparisons and {
        name for comparison in analysis.comparisons.values() for name in comparison.model.confounded_terms
    }:
        cause = (
            "did not come in enough different orders" if "period" in confounded else "had steps of their own"
        )
        yield f"The treatments {cause}, {CONFOUNDING_CLAUSE}."
