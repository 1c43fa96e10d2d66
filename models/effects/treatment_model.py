"""Fit the mixed model to one outcome's table, choosing its random intercepts and variances."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from pandas import DataFrame
from scipy.special import chdtrc

from models.effects.conditions import get_column
from models.effects.count_model import CountModel
from models.effects.design import BASELINE, TreatmentDesign
from models.effects.design_matrix import (
    RANK_TOLERANCE,
    GroupIndices,
    compute_rank,
    demean_by_group,
    encode_groups,
)
from models.effects.inference import ALPHA, CoefficientEstimate, FTest
from models.effects.mixed_model import MixedModel, VarianceLevel
from models.effects.model_table import MEAN_BASELINE, ORDER_TERMS, ModelTable, encode_term
from telemetry.errors import InputError
from telemetry.laps.lap import Floats

# The grouping columns of each random intercept, from the outermost.
INTERCEPT_KEYS = {
    "subject": ["subject"],
    "visit": ["subject", "visit"],
    "treatment within a visit": ["subject", "visit", "treatment"],
}
MIN_UNEQUAL_ARM_RATIO = 1.2  # below it, a doubled SD leaves the pooled test's false positives under 6.5%
MIN_SUBJECTS_PER_VARIANCE = 3


class ConfoundingError(InputError):
    pass


class Cell(NamedTuple):
    treatment: str
    level: str


class _FixedEffects:
    """The design matrix: a mean for each cell, then each term's columns. It may be rank deficient."""

    def __init__(self, blocks: dict[str, Floats]) -> None:
        self.blocks = blocks
        left, singular_values, right = np.linalg.svd(np.hstack(list(blocks.values())), full_matrices=False)
        is_kept = singular_values > RANK_TOLERANCE
        self.basis: Floats = left[:, is_kept]
        self._row_space, self._singular_values = right[is_kept], singular_values[is_kept]

    def convert_weights(self, weights: Floats, term: str = "") -> Floats | None:
        """Express `weights` on `term`'s columns as weights on `basis`. Return None if inestimable."""
        padded = np.hstack(
            [
                weights if name == term else np.zeros((len(weights), block.shape[1]))
                for name, block in self.blocks.items()
            ]
        )
        coordinates = padded @ self._row_space.T
        is_estimable = np.allclose(coordinates @ self._row_space, padded, atol=1e-6)
        return coordinates / self._singular_values if is_estimable else None


@dataclass(frozen=True)
class TreatmentModel:
    table: ModelTable
    cells: list[Cell]
    effects: dict[str, Floats]  # each treatment's weights on `cells`: its mean difference from the reference
    level_effects: dict[Cell, Floats]  # the same, at each level of --by
    confounded_terms: tuple[str, ...]  # omitted, since they cannot be told from the treatment
    intercepts: dict[str, GroupIndices]  # from the outermost
    treatment_intercepts: tuple[str, ...]  # those whose groups have one treatment each
    has_unequal_variances: bool
    fixed_effects: _FixedEffects
    fit: MixedModel

    @property
    def terms(self) -> list[str]:
        return list(self.fixed_effects.blocks)[1:]

    def estimate(self, weights: Floats, term: str = "") -> CoefficientEstimate | None:
        """Estimate a contrast of the cells, or of the levels of `term`."""
        converted = self.fixed_effects.convert_weights(weights[None], term)
        return None if converted is None else self.fit.estimate_contrast(converted[0])

    def test(self, weights: list[Floats]) -> FTest | None:
        converted = self.fixed_effects.convert_weights(np.array(weights)) if weights else None
        return None if converted is None else self.fit.test_contrasts(converted)


def fit_treatment_model(table: ModelTable, design: TreatmentDesign) -> TreatmentModel | None:
    """Return None if there are too few subjects. Raise ConfoundingError if a term hides the treatment."""
    rows = table.rows
    cells = _list_cells(rows, design)
    effects, level_effects = _build_effect_weights(cells, design)
    if not effects:
        return None
    index_by_cell = {cell: index for index, cell in enumerate(cells)}
    cell_indices = [index_by_cell[Cell(*cell)] for cell in zip(rows.treatment, rows.level, strict=True)]
    cell_columns = {"": np.eye(len(cells))[cell_indices]}
    fixed_effects, confounded_terms = _add_terms(cell_columns, table, np.array(list(effects.values())))
    treatments = encode_groups(rows.treatment)
    if (intercepts := _select_intercepts(rows, treatments, fixed_effects.basis)) is None:
        return fit_treatment_model(table.drop_baselines(), design) if BASELINE in table.terms else None
    treatment_intercepts = tuple(
        name for name, groups in intercepts.items() if _is_nested(groups, treatments)
    )

    def fit_model(classes: GroupIndices) -> MixedModel:
        levels = [
            VarianceLevel(groups, classes * (name in treatment_intercepts))
            for name, groups in reversed(intercepts.items())
        ]
        if table.is_count:
            return CountModel(table.response, rows.minutes.to_numpy(), fixed_effects.basis, levels)
        return MixedModel(table.response, fixed_effects.basis, levels, classes)

    subject_counts = rows.groupby("treatment").subject.nunique().tolist()
    variances = "equal" if table.is_count else choose_variances(subject_counts, design)
    fit = fit_model(treatments * (variances == "unequal"))
    if variances == "tested":
        unequal_fit = fit_model(treatments)
        if (
            chdtrc(unequal_fit.parameter_count - fit.parameter_count, fit.deviance - unequal_fit.deviance)
            < ALPHA
        ):
            fit, variances = unequal_fit, "unequal"
    return TreatmentModel(
        *(table, cells, effects, level_effects, confounded_terms, intercepts, treatment_intercepts),
        *(variances == "unequal", fixed_effects, fit),
    )


def _list_cells(rows: DataFrame, design: TreatmentDesign) -> list[Cell]:
    """Order the cells by treatment, then by level: ascending if numeric, and otherwise in driving order."""
    levels = [""]
    if design.settings.by and rows.level.any():
        values = get_column(rows, design.settings.by)
        order = values if values.dtype == float else rows.groupby(["subject", "visit"]).lap.rank(pct=True)
        levels = list(order.groupby(rows.level).mean().sort_values(kind="stable").index)
    present = set(zip(rows.treatment, rows.level, strict=True))
    names = (design.reference, *design.treatments)
    return [Cell(name, level) for name in names for level in levels if (name, level) in present]


def _build_effect_weights(
    cells: list[Cell], design: TreatmentDesign
) -> tuple[dict[str, Floats], dict[Cell, Floats]]:
    """A treatment's effect is the unweighted mean over the levels at which it has a reference."""
    units = dict(zip(cells, np.eye(len(cells)), strict=True))
    level_effects = {
        cell: units[cell] - units[reference]
        for cell in cells
        for reference in {Cell(design.reference, cell.level), Cell(design.reference, "")}
        if cell.treatment != design.reference and reference in units
    }
    effects = {
        name: np.mean(weights, axis=0)
        for name in design.treatments
        if (weights := [row for cell, row in level_effects.items() if cell.treatment == name])
    }
    return effects, {cell: weights for cell, weights in level_effects.items() if cell.level}


def _add_terms(
    blocks: dict[str, Floats], table: ModelTable, effects: Floats
) -> tuple[_FixedEffects, tuple[str, ...]]:
    """Add each term that leaves `effects` estimable. Return the result, and the order terms that did not."""
    columns = {name: encode_term(term) for name, term in table.terms.items()}
    fixed_effects, confounded = _FixedEffects(blocks | columns), []
    if fixed_effects.convert_weights(effects) is not None:
        return fixed_effects, ()
    for name, block in columns.items():
        if _FixedEffects(blocks | {name: block}).convert_weights(effects) is not None:
            blocks = blocks | {name: block}
        elif name in ORDER_TERMS:
            confounded.append(name)
        elif name not in (BASELINE, MEAN_BASELINE, "sequence"):
            raise ConfoundingError(
                f"The treatment is confounded with {name}, so their effects cannot be told apart. "
                f"Some {name} must occur with more than one treatment."
            )
    return _FixedEffects(blocks), tuple(confounded)


def _select_intercepts(
    rows: DataFrame, treatments: GroupIndices, basis: Floats
) -> dict[str, GroupIndices] | None:
    """Return the intercepts with an estimable variance, or None if the unit of treatment has no df."""
    intercepts: dict[str, GroupIndices] = {}
    outer_rank, has_unit, groups = basis.shape[1], False, np.zeros(len(rows), int)
    for name, keys in INTERCEPT_KEYS.items():
        groups = encode_groups(groups * len(rows) + rows[keys[-1]].factorize()[0])
        rank = groups.max() + 1 + compute_rank(demean_by_group(basis, groups))
        if not has_unit and (has_unit := _is_nested(groups, treatments)) and rank == outer_rank:
            return None
        if outer_rank < rank < len(rows):
            intercepts[name] = groups
        outer_rank = rank
    return intercepts


def _is_nested(groups: GroupIndices, outer_groups: GroupIndices) -> bool:
    return len(set(zip(groups.tolist(), outer_groups.tolist(), strict=True))) == groups.max() + 1


def choose_variances(subject_counts: list[int], design: TreatmentDesign) -> str:
    """Return "equal", "unequal", or "tested" to let a likelihood ratio test decide.

    A pooled variance is safe for two treatments on the same subjects, or on equally many.
    """
    if min(subject_counts) < MIN_SUBJECTS_PER_VARIANCE:
        return "equal"
    if design.settings.variances != "auto":
        return design.settings.variances
    if design.kind == "parallel" and max(subject_counts) >= MIN_UNEQUAL_ARM_RATIO * min(subject_counts):
        return "unequal"
    return "tested" if len(subject_counts) > 2 else "equal"
