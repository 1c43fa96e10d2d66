"""Regress an outcome on measured BAC per drive, overall and for each limb of the BAC curve."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from pandas import DataFrame

from models.effects.conditions import get_levels
from models.effects.design import TreatmentDesign
from models.effects.design_matrix import (
    GroupIndices,
    build_nuisance_basis,
    compute_rank,
    demean_by_group,
    encode_groups,
    encode_one_hot,
)
from models.effects.inference import CoefficientEstimate
from telemetry.laps.lap import Floats

LIMBS = ("rising", "peak", "falling")
POSITION_KEYS = ["subject", "visit", "track", "is_baseline", "step"]
MIN_SUBJECTS = 3  # with a drive at BAC > 0, overall or on one limb
# With equal doses, BAC is nearly collinear with the step. The fit is adjusted for order only if more than
# this fraction of BAC's variance remains.
MIN_RESIDUAL_FRACTION = 0.02


@dataclass(frozen=True)
class ExposureResponse:
    """Regression slopes, in the outcome's unit per g/l."""

    slope: CoefficientEstimate
    is_order_adjusted: bool
    drives: DataFrame  # the rows that `slope` was fitted to
    limb_slopes: dict[str, CoefficientEstimate]
    # The earliest limb, and the falling limb's slope minus that limb's slope.
    limb_difference: tuple[str, CoefficientEstimate] | None


def fit_exposure_response(rows: DataFrame, design: TreatmentDesign) -> ExposureResponse | None:
    """Fit the slopes within subject, adjusted for track, conditions, period and step."""
    # A drive with no step is placed by its index among its visit's drives on the track.
    rows = rows.assign(position=rows.groupby(POSITION_KEYS).cumcount())
    drives = rows[rows.bac.notna()]
    if design.sequences:
        drives = drives[drives.is_baseline | (drives.treatment != "")]
    dosed_drives = drives[drives.bac > 0]
    if dosed_drives.subject.nunique() < MIN_SUBJECTS:
        return None
    slopes, is_order_adjusted = _fit_slopes(drives, drives[["bac"]].to_numpy(), np.eye(1), design)
    if not slopes:
        return None
    limbs = [
        limb for limb in LIMBS if dosed_drives[dosed_drives.limb == limb].subject.nunique() >= MIN_SUBJECTS
    ]
    limb_slopes: list[CoefficientEstimate] = []
    if len(limbs) > 1 and limbs[-1] == "falling":
        limb_drives = _drop_unplaceable_drives(rows).loc[lambda kept: kept.index.isin(drives.index)]
        limb_drives = limb_drives[(limb_drives.bac == 0) | limb_drives.limb.isin(limbs)]
        identity = np.eye(len(limbs))
        bac_columns = np.column_stack([limb_drives.bac.where(limb_drives.limb == limb, 0) for limb in limbs])
        limb_slopes, are_limbs_adjusted = _fit_slopes(
            limb_drives, bac_columns, np.vstack([identity, identity[-1] - identity[0]]), design
        )
        is_order_adjusted &= are_limbs_adjusted or not limb_slopes
    return ExposureResponse(
        slopes[0],
        is_order_adjusted,
        drives,
        dict(zip(limbs, limb_slopes, strict=False)),
        (limbs[0], limb_slopes[-1]) if limb_slopes else None,
    )


def _drop_unplaceable_drives(rows: DataFrame) -> DataFrame:
    """Drop each visit with no steps and fewer drives than most, since any of them may be the lost one."""
    sizes = rows.groupby(POSITION_KEYS).value.transform("size")
    usual_sizes = sizes.groupby([rows.track, rows.is_baseline]).transform("median")
    return rows[(rows.step != "") | (sizes >= usual_sizes)]


def _fit_slopes(
    drives: DataFrame, bac_columns: Floats, weights: Floats, design: TreatmentDesign
) -> tuple[list[CoefficientEstimate], bool]:
    """Return a slope for each row of `weights`, and whether the fit is adjusted for drive order."""
    if drives.subject.nunique() < MIN_SUBJECTS:
        return [], False
    subjects = encode_groups(drives.subject)

    def encode_terms(*terms: ArrayLike) -> Floats:
        return demean_by_group(np.hstack([encode_one_hot(term) for term in terms]), subjects)

    demeaned_bac = demean_by_group(bac_columns, subjects)
    nuisances = {
        "road": encode_terms(drives.track, *(get_levels(drives, name) for name in design.conditions))
    }
    road_basis, confounded = build_nuisance_basis(demeaned_bac, nuisances)
    if confounded:
        return [], False
    steps = drives.groupby(["is_baseline", "step", "position"]).ngroup()
    nuisances["order"] = encode_terms(drives.period, drives.visit, steps)
    order_basis, confounded = build_nuisance_basis(demeaned_bac, nuisances)
    residuals = demeaned_bac - order_basis @ (order_basis.T @ demeaned_bac)
    is_order_adjusted = (
        not confounded and (residuals**2).sum() > MIN_RESIDUAL_FRACTION * (demeaned_bac**2).sum()
    )
    columns = np.hstack([demeaned_bac, order_basis if is_order_adjusted else road_basis])
    values = demean_by_group(drives[["value"]].to_numpy(), subjects)[:, 0]
    return _fit_jackknife_regression(values, columns, subjects, weights) or [], bool(is_order_adjusted)


def _fit_jackknife_regression(
    values: Floats, columns: Floats, subjects: GroupIndices, weights: Floats
) -> list[CoefficientEstimate] | None:
    """Fit least squares, and estimate the combination of leading coefficients in each row of `weights`.

    Standard errors come from a leave-one-subject-out jackknife, so a subject's drives may be arbitrarily
    correlated. Return None if omitting any one subject leaves the coefficients unidentifiable.
    """
    subject_count, coefficient_count = int(subjects.max()) + 1, weights.shape[1]
    gram, moments = columns.T @ columns, columns.T @ values
    replicates = []
    for subject in range(subject_count):
        rows = subjects == subject
        reduced_gram = gram - columns[rows].T @ columns[rows]
        if compute_rank(reduced_gram) - compute_rank(reduced_gram[:, coefficient_count:]) < coefficient_count:
            return None
        replicates.append(
            np.linalg.lstsq(reduced_gram, moments - columns[rows].T @ values[rows], rcond=1e-10)[0]
        )
    coefficients = np.linalg.lstsq(gram, moments, rcond=1e-10)[0]
    deviations = (np.array(replicates) - coefficients)[:, :coefficient_count] @ weights.T
    standard_errors = np.sqrt((subject_count - 1) / subject_count * (deviations**2).sum(0))
    return [
        CoefficientEstimate(float(value), float(error), subject_count - 1)
        for value, error in zip(weights @ coefficients[:coefficient_count], standard_errors, strict=True)
    ]
