"""The contrasts and tests that one outcome's model gives."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from pandas import DataFrame

from models.effects.design import BASELINE, MIN_DOSE_GAP, TreatmentDesign
from models.effects.inference import CoefficientEstimate, FTest
from models.effects.model_table import build_model_table
from models.effects.treatment_model import Cell, TreatmentModel, fit_treatment_model
from telemetry.laps.lap import Floats

MIN_TREND_DOSES = 3
MIN_RELATIVE_SD = 1e-7  # an outcome that varies less is constant, apart from rounding


class TermTest(NamedTuple):
    name: str
    test: FTest
    estimate: CoefficientEstimate | None = None  # of a factor or interaction with one df
    weights: tuple[Floats, ...] = ()


@dataclass(frozen=True)
class TreatmentComparison:
    """Estimates are log ratios if `is_ratio`, and otherwise differences in the outcome's unit."""

    model: TreatmentModel
    design: TreatmentDesign

    @property
    def is_ratio(self) -> bool:
        return self.model.table.is_ratio

    @property
    def uses_baseline(self) -> bool:
        return BASELINE in self.model.terms

    @cached_property
    def differences(self) -> dict[str, CoefficientEstimate]:
        """Each treatment against the reference."""
        return self._estimate_each(self.model.effects)

    @cached_property
    def level_differences(self) -> dict[Cell, CoefficientEstimate]:
        return self._estimate_each(self.model.level_effects)

    @property
    def pair_differences(self) -> dict[tuple[str, str], CoefficientEstimate]:
        """By (treatment, reference), for every pair of treatments."""
        pairs = combinations(self._effects.items(), 2)
        return self._estimate_each({(second, first): b - a for (first, a), (second, b) in pairs})

    @property
    def level_changes(self) -> dict[tuple[Cell, str], CoefficientEstimate]:
        """A treatment's effect at each later level against that at its first, by (cell, first level)."""
        return self._estimate_each(self._level_change_weights)

    @property
    def period_differences(self) -> dict[int, CoefficientEstimate]:
        """Each later period against the first."""
        if "period" not in self.model.terms or self.model.table.terms["period"].dtype == float:
            return {}
        levels = sorted(set(self.model.table.terms["period"]))
        if not all(map(str.isdigit, levels)):
            return {}
        (_, first), *later = sorted(zip(map(int, levels), np.eye(len(levels)), strict=True))
        return self._estimate_each({period: weights - first for period, weights in later}, "period")

    @property
    def dose_trend(self) -> CoefficientEstimate | None:
        """The least squares slope of the treatments' means on their doses."""
        doses = np.array([self.design.doses.get(name, math.nan) for name in self._effects])
        # Two treatments at one dose differ in something else, such as a drug.
        if len(doses) < MIN_TREND_DOSES or not np.diff(np.sort(doses)).min() > MIN_DOSE_GAP * doses.max():
            return None
        deviations = doses - doses.mean()
        return self.model.estimate(
            deviations / (deviations @ deviations) @ np.array([*self._effects.values()])
        )

    @cached_property
    def term_tests(self) -> list[TermTest]:
        """Type III tests: of the treatment, of its interaction with --by, and of --factors."""
        hypotheses = {"treatment": list(self.model.effects.values())}
        hypotheses[f"treatment:{self.design.settings.by}"] = list(self._level_change_weights.values())
        hypotheses |= self._iter_factor_hypotheses()
        return [
            TermTest(
                name, test, self.model.estimate(weights[0]) if len(weights) == 1 else None, tuple(weights)
            )
            for name, weights in hypotheses.items()
            if (test := self.model.test(weights))
        ]

    @cached_property
    def values(self) -> DataFrame:
        """One row per subject and period, with `visit`, `treatment`, `baseline` and the mean `value`."""
        return self.model.table.compute_visit_means()

    @cached_property
    def pooled_sd(self) -> float:
        """The between-subject SD of `values` within a treatment, pooled over treatments."""
        by_treatment = self.values.groupby("treatment").value
        sum_of_squares = ((self.values.value - by_treatment.transform("mean")) ** 2).sum()
        return float(np.sqrt(sum_of_squares / max(len(self.values) - by_treatment.ngroups, 1)))

    @cached_property
    def reference_mean(self) -> float:
        return float(self.values.value[self.values.treatment == self.design.reference].mean())

    def compute_contrast_sd(self, treatment: str) -> float:
        """Return the SD of a subject's difference from the reference, or between subjects in an arm."""
        counts = self.model.table.rows.groupby("treatment").subject.nunique()[
            [treatment, self.design.reference]
        ]
        sd = self.differences[treatment].standard_error / math.sqrt((1 / counts).sum())
        return sd if self.design.kind == "parallel" else sd * math.sqrt(2)

    def standardise(self, difference: float) -> float:
        """Convert `difference` to between-subject SDs. A log ratio applies to the overall mean."""
        scale = float(self.values.value.mean()) if self.is_ratio else 1.0
        return scale * difference / (self.pooled_sd or math.nan)

    def to_wide_table(self) -> DataFrame:
        """Return `values` with one row per subject and one column per treatment."""
        return self.values.pivot_table("value", "subject", "treatment")

    @property
    def _effects(self) -> dict[str, Floats]:
        return {self.design.reference: np.zeros(len(self.model.cells))} | self.model.effects

    @property
    def _level_change_weights(self) -> dict[tuple[Cell, str], Floats]:
        weights, first_cells = self.model.level_effects, dict[str, Cell]()
        return {
            (cell, first.level): weights[cell] - weights[first]
            for cell in weights
            if (first := first_cells.setdefault(cell.treatment, cell)) != cell
        }

    def _estimate_each[Key](
        self, weights: dict[Key, Floats], term: str = ""
    ) -> dict[Key, CoefficientEstimate]:
        return {key: estimate for key, row in weights.items() if (estimate := self.model.estimate(row, term))}

    def _iter_factor_hypotheses(self) -> Iterator[tuple[str, list[Floats]]]:
        """Each factor's levels are compared with the reference treatment's, and averaged over the others."""
        factors, levels_by_treatment = self.design.settings.factors, self.design.factor_levels
        if not factors or self._effects.keys() - levels_by_treatment.keys():
            return
        effects = {levels_by_treatment[name]: weights for name, weights in self._effects.items()}
        levels = [list(dict.fromkeys(column)) for column in zip(*effects, strict=True)]
        if len(effects) < math.prod(map(len, levels)):
            return
        means = np.array([effects[combination] for combination in product(*levels)])
        contrasts = [np.eye(len(names))[1:] - np.eye(len(names))[0] for names in levels]
        averages = [np.full((1, len(names)), 1 / len(names)) for names in levels]
        for size in range(1, len(factors) + 1):
            for indices in combinations(range(len(factors)), size):
                parts = [
                    (contrasts if index in indices else averages)[index] for index in range(len(factors))
                ]
                yield ":".join(factors[index] for index in indices), list(reduce(np.kron, parts) @ means)


def compare_treatments(rows: DataFrame, design: TreatmentDesign) -> TreatmentComparison | None:
    """Fit the model to one outcome's `rows`. Return None if they cannot compare any treatment."""
    table = build_model_table(rows, design)
    values = table.rows.value
    if not (values.any() if table.is_count else values.std() > MIN_RELATIVE_SD * values.abs().max()):
        return None  # such as collisions that are all 0
    model = fit_treatment_model(table, design)
    return TreatmentComparison(model, design) if model else None
