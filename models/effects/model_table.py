"""Build the table that the model is fitted to: one row for each drive, with each term's value."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pandas import DataFrame, Series, concat
from pandas.api.types import is_numeric_dtype

from models.effects.conditions import EMPTY_LEVEL, get_column, get_levels
from models.effects.design import BASELINE, TreatmentDesign
from models.effects.design_matrix import demean_by_group, encode_groups, encode_one_hot
from models.effects.outcomes import OutcomeVariable
from telemetry.laps.lap import Floats

MEAN_BASELINE = "mean baseline"
ORDER_TERMS = ("period", "step")
BASELINE_EVENTS = 0.5  # added to a baseline's count, so that its log rate is finite


@dataclass(frozen=True)
class ModelTable:
    rows: DataFrame  # fields of Measurement, with `period`, `baseline` and `level` (of --by, or else empty)
    terms: dict[str, Series[Any]]  # the fixed effects besides treatment: text is a factor, a number a slope
    is_count: bool
    is_ratio: bool  # whether the model's coefficients are logarithms

    @property
    def response(self) -> Floats:
        values = self.rows.value.to_numpy(float)
        return np.log(values) if self.is_ratio and not self.is_count else values

    def drop_baselines(self) -> ModelTable:
        terms = {name: term for name, term in self.terms.items() if name not in (BASELINE, MEAN_BASELINE)}
        return replace(self, terms=terms)

    def compute_visit_means(self) -> DataFrame:
        """Average `value` by subject, period and treatment, for description. A lost drive biases no mean."""
        keys = ["subject", "period", "treatment"]
        terms = [
            term
            for name, term in self.terms.items()
            if name not in ("period", "sequence") and not is_numeric_dtype(term)
        ]
        values = _subtract_term_effects(self.rows.value, self.rows.groupby(keys).ngroup(), terms)
        groups = self.rows.assign(value=values).groupby(keys, as_index=False)
        return groups.agg(visit=("visit", "first"), baseline=(BASELINE, "first"), value=("value", "mean"))


def build_model_table(rows: DataFrame, design: TreatmentDesign) -> ModelTable:
    """`rows` hold one outcome's measurements. The result is empty if it has no test drive."""
    settings, is_count = design.settings, any(OutcomeVariable(name).is_count for name in rows.quantity[:1])
    is_ratio = is_count or (settings.scale == "log" and bool((rows.value > 0).all()))
    baseline_rows, test_rows = rows[rows.is_baseline], rows[~rows.is_baseline]
    baseline_rows = baseline_rows[baseline_rows.track.isin(set(test_rows.track))]
    if design.kind == "before and after":
        test_rows, baseline_rows = _pair_with_baselines(test_rows, baseline_rows, design), baseline_rows[:0]
    else:
        test_rows = _drop_second_treatments(test_rows[test_rows.treatment != ""], design)
    test_rows = _assign_levels(test_rows, design).reset_index(drop=True)
    test_rows[BASELINE] = _match_baselines(test_rows, baseline_rows)
    terms: dict[str, Series[Any]] = {"site": test_rows.site, "track": test_rows.track}
    terms |= {name: get_levels(test_rows, name) for name in design.conditions}
    terms |= {name: _get_covariate(test_rows, name) for name in settings.covariates}
    if design.kind != "before and after":
        terms = {**terms, "period": test_rows.period.astype(str), "step": test_rows.step} | terms
    # The European Medicines Agency's model of a replicate crossover has the sequence too.
    if (
        design.kind == "crossover"
        and test_rows.groupby(["subject", "treatment"]).period.nunique().median() > 1
    ):
        terms["sequence"] = test_rows.subject.map(lambda subject: " > ".join(design.sequences[subject]))
    if settings.baseline and test_rows[BASELINE].notna().any():
        if is_count:
            baseline_rows = baseline_rows.assign(
                value=baseline_rows.value + BASELINE_EVENTS / baseline_rows.minutes
            )
        baselines = _match_baselines(
            test_rows, baseline_rows.assign(value=np.log(baseline_rows.value)) if is_ratio else baseline_rows
        )
        # Imputing a mean keeps the subject, and biases no randomised treatment.
        terms[BASELINE] = baselines.fillna(baselines.groupby(test_rows.subject).first().mean())
        # Without it, the slopes within and between subjects would be forced to be equal.
        if terms[BASELINE].groupby(test_rows.subject).nunique().max() > 1:
            terms[MEAN_BASELINE] = terms[BASELINE].groupby(test_rows.subject).transform("mean")
    varying_terms = {name: term for name, term in terms.items() if term.nunique() > 1}
    return ModelTable(test_rows, varying_terms, is_count, is_ratio)


def encode_term(term: Series[Any]) -> Floats:
    """Return a factor's indicator columns, in sorted order of its levels, or a standardised covariate."""
    if is_numeric_dtype(term):
        scores: Floats = ((term - term.mean()) / term.std()).to_numpy(float)
        return scores[:, None]
    return encode_one_hot(term)


def _pair_with_baselines(
    test_rows: DataFrame, baseline_rows: DataFrame, design: TreatmentDesign
) -> DataFrame:
    """Return the rows of subjects with both kinds of drive, with the baseline as the reference treatment."""
    test_rows = test_rows[test_rows.treatment != ""] if design.sequences else test_rows
    test_rows = test_rows[test_rows.track.isin(set(baseline_rows.track))]
    rows = concat(
        [baseline_rows.assign(treatment=BASELINE), test_rows.assign(treatment=design.treatments[0])]
    )
    return rows[rows.subject.isin(set(baseline_rows.subject) & set(test_rows.subject))].assign(period=1)


def _drop_second_treatments(test_rows: DataFrame, design: TreatmentDesign) -> DataFrame:
    if not design.returning_subjects:
        return test_rows
    first_treatments = test_rows.sort_values("period").groupby("subject").treatment.first()
    return test_rows[test_rows.treatment == test_rows.subject.map(first_treatments)]


def _assign_levels(test_rows: DataFrame, design: TreatmentDesign) -> DataFrame:
    """Add `level`. If the reference shares none, as a placebo has no dose or limb, its rows get no level."""
    if not design.settings.by:
        return test_rows.assign(level="")
    levels, is_reference = get_levels(test_rows, design.settings.by), test_rows.treatment == design.reference
    if (set(levels[is_reference]) & set(levels[~is_reference])) - {EMPTY_LEVEL}:
        return test_rows.assign(level=levels if levels.nunique() > 1 else "")
    if (levels[~is_reference] == EMPTY_LEVEL).all():
        return test_rows.assign(level="")
    return test_rows.assign(level=levels.mask(is_reference, ""))[is_reference | (levels != EMPTY_LEVEL)]


def _get_covariate(rows: DataFrame, name: str) -> Series[Any]:
    """A missing value becomes the subject's own, if they have only one, and otherwise the mean or a level."""
    values = get_column(rows, name)
    by_subject = values.groupby(rows.subject)
    values = values.fillna(by_subject.transform("first").where(by_subject.transform("nunique") == 1))
    if is_numeric_dtype(values):
        return values.fillna(values.mean())
    return values.fillna(EMPTY_LEVEL).astype(str)


def _match_baselines(test_rows: DataFrame, baseline_rows: DataFrame) -> Series[float]:
    """Return each test row's mean baseline: of its treatment, or else its visit, or else its subject."""
    baselines = Series(np.nan, test_rows.index)
    if baseline_rows.empty:
        return baselines
    visits = baseline_rows.groupby(["subject", "visit"]).ngroup()
    baseline_rows = baseline_rows.assign(
        value=_subtract_term_effects(baseline_rows.value, visits, [baseline_rows.track])
    )
    for keys in (["subject", "visit", "treatment"], ["subject", "visit"], ["subject"]):
        if baselines.isna().any():
            baselines = baselines.fillna(
                test_rows[keys].join(baseline_rows.groupby(keys).value.mean(), on=keys).value
            )
    return baselines


def _subtract_term_effects(
    values: Series[float], groups: Series[int], terms: list[Series[Any]]
) -> Series[float]:
    """Subtract the effects of `terms` within `groups`. No mean changes if all groups have the same drives."""
    if not terms:
        return values
    columns = np.hstack([encode_one_hot(term) for term in terms])
    demeaned = demean_by_group(columns, encode_groups(groups))
    effects = np.linalg.lstsq(demeaned, values.to_numpy(float), rcond=1e-10)[0]
    return values - (columns - columns.mean(0)) @ effects
