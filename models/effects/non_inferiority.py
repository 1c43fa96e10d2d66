"""Non-inferiority: whether a treatment is worse than the reference by less than a margin."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass

from models.effects.comparison import TreatmentComparison
from models.effects.inference import ALPHA
from models.effects.outcomes import OutcomeVariable
from models.effects.sensitivity import LossSensitivity
from telemetry.errors import InputError

UNIT_FACTORS = {"m": {"m": 1.0, "cm": 0.01, "mm": 0.001}, "s": {"s": 1.0, "ms": 0.001}}


@dataclass(frozen=True)
class Symmetry:
    """Counts of subjects whose paired difference from the reference exceeds the margin."""

    people: int
    worse: int
    better: int
    p: float  # McNemar's exact test that `worse` and `better` are equally likely


@dataclass(frozen=True)
class NonInferiority:
    treatment: str
    margin: float  # on the model's scale; negative where lower is worse
    low: float  # of the 90% confidence interval, which is equivalent to a one-sided test at 5%
    high: float
    bound_with_losses: float  # the worse limit, if lost drives were worse than the model predicts
    symmetry: Symmetry | None  # parallel arms have no paired differences

    @property
    def is_shown_without_losses(self) -> bool:
        return (self.high if self.margin > 0 else self.low) / self.margin < 1

    @property
    def is_shown(self) -> bool:
        return self.is_shown_without_losses and self.bound_with_losses / self.margin < 1


def parse_margin(margin: float | str, outcome: OutcomeVariable) -> float:
    """Return `margin` in the outcome's unit. Text may end in a unit of length or time, as in "2.4 cm"."""
    number, unit = re.split(r"\s*(?=[a-z]*$)", str(margin).strip().lower(), maxsplit=1)
    factors = {"": 1.0} | UNIT_FACTORS.get(outcome.unit, {})
    try:
        value = float(number.replace(",", ".")) * factors[unit]
    except KeyError, ValueError:
        value = math.nan
    if not (math.isfinite(value) and value):
        units = f" Its unit may be {', '.join(filter(None, factors))}." if len(factors) > 1 else ""
        raise InputError(
            "A margin is a number, positive if a higher outcome is worse and negative otherwise. "
            f"Got margin={margin!r:.40}.{units}"
        )
    return value


def evaluate_non_inferiority(
    comparison: TreatmentComparison,
    outcome: OutcomeVariable,
    margin: float,
    losses: Mapping[str, LossSensitivity],
) -> list[NonInferiority]:
    """`margin` is in the outcome's unit, or per drive for a count. A ratio's is relative to the reference."""
    rows = comparison.model.table.rows
    if outcome.unit in UNIT_FACTORS and abs(margin) >= (mean := rows.value.abs().mean()):
        smaller_unit = list(UNIT_FACTORS[outcome.unit])[1]
        raise InputError(
            f"A margin of {margin:g} {outcome.unit} exceeds {outcome.name} itself, whose mean is {mean:.3g} "
            f"{outcome.unit}. If it is in {smaller_unit}, pass --margin {margin:g}{smaller_unit}."
        )
    margin = scaled_margin = margin / rows.minutes.mean() if outcome.is_count else margin
    if comparison.is_ratio:
        if comparison.reference_mean <= max(-margin, 0):
            raise InputError(
                f"The mean of {outcome.name} under the reference is too low for a margin on its ratio."
            )
        scaled_margin = math.log1p(margin / comparison.reference_mean)
    tests = []
    for name, difference in comparison.differences.items():
        worse = (
            difference
            if name not in losses
            else losses[name].if_higher
            if margin > 0
            else losses[name].if_lower
        )
        tests.append(
            NonInferiority(
                name,
                scaled_margin,
                *difference.compute_interval(1 - 2 * ALPHA),
                worse.compute_interval(1 - 2 * ALPHA)[1 if margin > 0 else 0],
                _compute_symmetry(comparison, name, comparison.design.reference, margin),
            )
        )
    return tests


def _compute_symmetry(
    comparison: TreatmentComparison, treatment: str, reference: str, margin: float
) -> Symmetry | None:
    from scipy.stats import binomtest  # slow to import, and few studies have a margin

    values = comparison.to_wide_table()
    scaled_differences = ((values[treatment] - values[reference]) / margin).dropna()
    if scaled_differences.empty:
        return None
    worse, better = int((scaled_differences > 1).sum()), int((scaled_differences < -1).sum())
    p = float(binomtest(worse, worse + better).pvalue) if worse + better else 1.0
    return Symmetry(len(scaled_differences), worse, better, p)
