"""Sensitivity of the main result to drives that were lost, and to drives that are outliers."""

import math
from dataclasses import dataclass, replace

import numpy as np
from pandas import DataFrame, Series

from models.effects.comparison import TreatmentComparison, compare_treatments
from models.effects.inference import ALPHA, CoefficientEstimate
from models.effects.model_table import ModelTable
from models.effects.treatment_model import TreatmentModel, fit_treatment_model
from telemetry.laps.lap import Floats

LOST_DRIVE_SDS = 2.0  # how far from the model's prediction a lost drive is assumed to have been
OUTLIER_SDS, CANDIDATE_SDS = 3.0, 2.3  # one outlier can mask another, so the search continues below 3
MAX_OUTLIERS = 4
OUTLIER_TERM = "outlier {}"


@dataclass(frozen=True)
class DriveCounts:
    """One treatment's test drives. `missing` is the design's count minus `analysed`, and may overlap."""

    analysed: int
    aborted: int
    repeated: int
    missing: int
    mean_minutes: float

    @property
    def lost(self) -> int:
        return max(self.missing, self.aborted + self.repeated)

    @property
    def lost_fraction(self) -> float:
        return min(self.lost / (self.analysed + self.missing), 1.0)


@dataclass(frozen=True)
class LossSensitivity:
    """A pattern-mixture analysis: every lost drive is `shift` higher, or lower, than predicted."""

    shift: float
    if_higher: CoefficientEstimate
    if_lower: CoefficientEstimate
    with_aborted: CoefficientEstimate | None  # with each aborted drive measured as far as it went


@dataclass(frozen=True)
class OutlierInfluence:
    drives: DataFrame  # the model table's rows that decide the result
    differences: dict[str, CoefficientEstimate]  # without them, for each treatment whose result they decide
    rank_p_values: dict[str, float]  # with them: Wilcoxon's signed-rank test, or Mann and Whitney's in arms


def count_drives(all_rows: DataFrame, comparison: TreatmentComparison) -> dict[str, DriveCounts]:
    """Count each treatment's drives. `all_rows` are the outcome's, including those of excluded drives."""
    design, rows = comparison.design, comparison.model.table.rows
    excluded = all_rows[all_rows.status != "complete"]
    # A visit should have as many drives as the fullest treatment's median visit.
    visit_size = math.ceil(
        rows.groupby(["treatment", "subject", "period"]).size().groupby("treatment").median().max()
    )
    counts = {}
    for name in (design.reference, *comparison.differences):
        own_rows, statuses = rows[rows.treatment == name], excluded.status[excluded.treatment == name]
        if design.kind == "crossover":
            sequences = (design.sequences.get(subject, ()) for subject in {*rows.subject, *excluded.subject})
            visit_count = sum(sequence.count(name) for sequence in sequences)
        else:
            visits = all_rows[
                (all_rows.treatment == name) & ~all_rows.subject.isin(design.returning_subjects)
            ]
            visit_count = visits[visits.period > 0].groupby(["subject", "period"]).ngroups
        visit_sizes = own_rows.groupby(["subject", "period"]).size()
        missing = (visit_size - visit_sizes).clip(lower=0).sum() + visit_size * max(
            visit_count - len(visit_sizes), 0
        )
        counts[name] = DriveCounts(
            len(own_rows),
            int((statuses == "aborted").sum()),
            int((statuses == "repeated").sum()),
            0 if design.kind == "before and after" else int(missing),
            float(own_rows.minutes.mean()),
        )
    return counts


def analyse_losses(
    all_rows: DataFrame, comparison: TreatmentComparison, counts: dict[str, DriveCounts]
) -> dict[str, LossSensitivity]:
    """Return a sensitivity analysis for each treatment that lost drives, or whose reference did."""
    design, measured_rows = comparison.design, all_rows[all_rows.value.notna()]
    has_aborted = (measured_rows.status == "aborted").any()
    with_aborted = compare_treatments(measured_rows, design) if has_aborted else None
    results = {}
    for name, difference in comparison.differences.items():
        if not (counts[name].lost or counts[design.reference].lost):
            continue
        shift = LOST_DRIVE_SDS * comparison.compute_contrast_sd(name)
        bias = shift * (counts[name].lost_fraction - counts[design.reference].lost_fraction)
        results[name] = LossSensitivity(
            shift,
            replace(difference, value=difference.value + bias),
            replace(difference, value=difference.value - bias),
            with_aborted.differences.get(name) if with_aborted else None,
        )
    return results


def find_decisive_outliers(comparison: TreatmentComparison) -> OutlierInfluence | None:
    """Return the outliers, if omitting them changes significance or moves a result by two standard errors.

    Outliers are found by Rosner's generalised extreme studentised deviate procedure, on the residuals.
    """
    model, indices, outlier_count = comparison.model, list[int](), 0
    cleaned = comparison
    for count in range(1, min(MAX_OUTLIERS, len(model.table.rows) // 6) + 1):
        deviates = np.abs(_compute_residuals(model))
        deviates[indices] = 0
        deviates /= np.sqrt((deviates**2).sum() / (len(deviates) - len(indices))) or 1.0
        indices.append(int(deviates.argmax()))
        refitted = deviates.max() > CANDIDATE_SDS and fit_treatment_model(
            _omit_rows(comparison.model.table, indices), comparison.design
        )
        if not refitted:
            break
        model = refitted
        if deviates.max() > OUTLIER_SDS:
            cleaned, outlier_count = TreatmentComparison(model, comparison.design), count
    differences = {
        name: after
        for name, before in comparison.differences.items()
        if (after := cleaned.differences.get(name))
        and (
            (before.p < ALPHA) != (after.p < ALPHA)
            or abs(before.value - after.value) > 2 * after.standard_error
        )
    }
    if not differences:
        return None
    rank_p_values = {name: _test_ranks(cleaned, name) for name in differences}
    return OutlierInfluence(model.table.rows.iloc[indices[:outlier_count]], differences, rank_p_values)


def _omit_rows(table: ModelTable, indices: list[int]) -> ModelTable:
    """Give each row a term of its own, which is equivalent to deleting it but keeps its other terms."""
    terms = {OUTLIER_TERM.format(index): Series(table.rows.index == index, dtype=float) for index in indices}
    return replace(table, terms=table.terms | terms)


def _compute_residuals(model: TreatmentModel) -> Floats:
    """Keep the intercepts that share a treatment in the residuals, or a whole visit could hide in one."""
    intercepts = zip(reversed(model.intercepts), model.fit.predict_intercepts(), strict=True)
    fitted = sum(
        (values for name, values in intercepts if name not in model.treatment_intercepts),
        model.fixed_effects.basis @ model.fit.coefficients,
    )
    if not model.table.is_count:
        return model.table.response - fitted
    minutes = model.table.rows.minutes.to_numpy()
    return np.sqrt(model.table.response * minutes) - np.sqrt(np.exp(fitted) * minutes)


def _test_ranks(cleaned: TreatmentComparison, treatment: str) -> float:
    """Test the subjects' means of all drives, adjusted for the terms as they are without the outliers."""
    from scipy.stats import mannwhitneyu, wilcoxon  # slow to import

    model, blocks = cleaned.model, cleaned.model.fixed_effects.blocks
    coefficients = np.linalg.lstsq(
        np.hstack(list(blocks.values())), model.fixed_effects.basis @ model.fit.coefficients
    )[0]
    parts = np.split(coefficients, np.cumsum([block.shape[1] for block in blocks.values()])[:-1])
    adjustment = sum(
        block @ part
        for (name, block), part in zip(blocks.items(), parts, strict=True)
        if name and not name.startswith(OUTLIER_TERM.format(""))
    )
    values = (
        model.table.response / np.exp(adjustment)
        if model.table.is_count
        else model.table.response - adjustment
    )
    means = model.table.rows.assign(value=values).pivot_table("value", "subject", "treatment")
    treated, reference = means[treatment], means[cleaned.design.reference]
    if cleaned.design.kind == "parallel":
        return float(mannwhitneyu(treated.dropna(), reference.dropna()).pvalue)
    return float(wilcoxon((treated - reference).dropna()).pvalue)
