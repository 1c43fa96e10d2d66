"""A linear mixed model with nested random intercepts, fitted by REML, with Satterthwaite's df.

The results are those of R's lmerTest (Kuznetsova, Brockhoff and Christensen 2017). statsmodels gives only
z-tests, which are anti-conservative for small samples.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from models.effects.design_matrix import GroupIndices
from models.effects.inference import CoefficientEstimate, FTest
from telemetry.laps.lap import Floats

MAX_PARAMETER = 10.0  # a variance ratio of about 1e8
# Added to the residual variance, as a fraction of the total. It keeps the optimum within the bounds where
# the values are constant within each group.
MIN_VARIANCE = 2e-7
GRADIENT_STEP, HESSIAN_STEP = 1e-5, 1e-3
MIN_CURVATURE = 1e-3  # the deviance is flat in a direction with less, as for a variance at its bound
ROUNDOFF_TOLERANCE = 1e-6  # as a fraction of the values' SD


class VarianceLevel(NamedTuple):
    """A random intercept for each of `groups`. Each of `classes` has one variance. Both are by row."""

    groups: GroupIndices
    classes: GroupIndices


class _Solutions(NamedTuple):
    """Generalised least squares solutions. The first axis is the parameter vector."""

    deviances: Floats
    coefficients: Floats
    covariances: Floats
    residual_variances: Floats  # of the first residual class, at weight 1


class MixedModel:
    """`columns` has full rank. `levels` run from the innermost to the outermost, each nested in the next.

    A row's residual variance is that of its class in `residual_classes`, divided by its weight. The residual
    variance of the first class is profiled out. The parameters are then the log variance ratio of each other
    class, and asinh(SD ratio) of each random intercept, which is symmetric about 0 and so needs no bound.
    """

    def __init__(
        self,
        values: Floats,
        columns: Floats,
        levels: Sequence[VarianceLevel],
        residual_classes: GroupIndices,
        weights: Floats | None = None,
    ) -> None:
        self._values, self._columns, self._levels = values, columns, levels
        self._weights = np.ones(len(values)) if weights is None else weights
        self._residual_classes, self._class_counts = residual_classes, np.bincount(residual_classes)
        self._residual_df = len(values) - columns.shape[1]
        # Fitting the standardised least squares residuals keeps the sums of squares well conditioned.
        self._offsets = np.linalg.lstsq(columns, values)[0]
        self._tolerance = ROUNDOFF_TOLERANCE * (values.std() or 1.0)
        self._unit = max((values - columns @ self._offsets).std(), ROUNDOFF_TOLERANCE * self._tolerance)
        self._accumulate_rows((values - columns @ self._offsets) / self._unit)
        self._parameters = self._minimise_deviance()
        deviance, coefficients, covariance, variance = (
            part[0] for part in self._solve(self._parameters[None])
        )
        self.deviance = float(deviance)  # up to a constant that depends only on `values` and `columns`
        self.coefficients: Floats = self._offsets + self._unit * coefficients
        self.covariance: Floats = self._unit**2 * covariance
        self.residual_variance = float(self._unit**2 * variance * self._weights.mean())

    @property
    def parameter_count(self) -> int:
        return len(self._parameters)

    @property
    def residual_variance_ratios(self) -> Floats:
        """Each class's residual variance, relative to the first class's."""
        return np.exp([0, *self._parameters[: len(self._class_counts) - 1]])

    def estimate_contrast(self, weights: Floats) -> CoefficientEstimate:
        value, standard_error = (
            float(number) if abs(number) > self._tolerance else 0.0
            for number in (weights @ self.coefficients, np.sqrt(weights @ self.covariance @ weights))
        )
        return CoefficientEstimate(value, standard_error, self._compute_df(weights))

    def test_contrasts(self, weights: Floats) -> FTest:
        """Test that the contrasts in the rows of `weights` are all 0, by Fai and Cornelius's (1996) df."""
        _, eigenvectors = np.linalg.eigh(weights @ self.covariance @ weights.T)
        independent = eigenvectors.T @ weights
        variances = np.einsum("ij,jk,ik->i", independent, self.covariance, independent)
        f = np.mean((independent @ self.coefficients) ** 2 / np.maximum(variances, self._tolerance**2))
        dfs = np.array([self._compute_df(row) for row in independent])
        if np.ptp(dfs) < 1e-8:
            return FTest(float(f), len(dfs), float(dfs[0]))
        if dfs.min() <= 2:
            return FTest(float(f), len(dfs), 2.0)
        expectation = (dfs / (dfs - 2)).sum()
        return FTest(float(f), len(dfs), float(2 * expectation / (expectation - len(dfs))))

    def predict_intercepts(self) -> list[Floats]:
        """Return the best linear unbiased prediction of each level's intercept, by row."""
        precisions = (
            self._weights / self._weights.mean() / self.residual_variance_ratios[self._residual_classes]
        )
        residuals = self._values - self._columns @ self.coefficients
        row_precisions, gains = [], []
        for level, variances in zip(self._levels, self._get_variances(self._parameters[None]), strict=True):
            shrinkage = 1 / (1 + variances[0] * np.bincount(level.groups, precisions))
            row_precisions.append(precisions)
            gains.append(variances[0] * shrinkage)
            precisions = precisions * shrinkage[level.groups]
        intercepts: list[Floats] = []
        for level, precisions, gain in reversed(list(zip(self._levels, row_precisions, gains, strict=True))):
            intercepts.insert(0, (gain * np.bincount(level.groups, precisions * residuals))[level.groups])
            residuals = residuals - intercepts[0]
        return intercepts

    def _accumulate_rows(self, values: Floats) -> None:
        """Reduce the rows to the sums that `_solve` needs, so that its cost depends only on the groups."""
        rows = np.column_stack([np.ones(len(values)), self._columns, values])
        classes = np.eye(len(self._class_counts))[self._residual_classes].T
        weighted_rows = (classes * self._weights / self._weights.mean())[:, :, None] * rows
        self._products = weighted_rows.mT @ rows
        self._products[:, -1, -1] += MIN_VARIANCE * self._class_counts
        self._parents, self._group_classes = [], []
        children = self._levels[0].groups if self._levels else np.zeros(len(values), int)
        self._sums = _sum_groups(weighted_rows, children)
        for level in self._levels:
            self._parents.append(level.groups[np.unique(children, return_index=True)[1]])
            self._group_classes.append(level.classes[np.unique(level.groups, return_index=True)[1]])
            children = level.groups

    def _get_variances(self, parameters: Floats) -> list[Floats]:
        """Return each level's variance ratios, with shape (parameter vectors, groups)."""
        variances, start = [], len(self._class_counts) - 1
        for classes in self._group_classes:
            variances.append(np.sinh(parameters[:, start + classes]) ** 2)
            start += int(classes.max()) + 1
        return variances

    def _solve(self, parameters: Floats) -> _Solutions:
        """Solve for each row of `parameters`, adding one level at a time by the Sherman-Morrison formula."""
        log_ratios = np.pad(parameters[:, : len(self._class_counts) - 1], ((0, 0), (1, 0)))
        products, sums = (np.tensordot(np.exp(-log_ratios), part, 1) for part in (self._products, self._sums))
        log_determinants = log_ratios @ self._class_counts
        for parents, variances in zip(self._parents, self._get_variances(parameters), strict=True):
            sums = _sum_groups(sums, parents)
            inflations = 1 + variances * sums[:, :, 0]
            products -= (sums * (variances / inflations)[:, :, None]).mT @ sums
            log_determinants += np.log(inflations).sum(1)
            sums /= inflations[:, :, None]
        information, moments = products[:, 1:-1, 1:-1], products[:, 1:-1, -1:]
        inverse = np.linalg.inv(information)
        coefficients = inverse @ moments
        squares = products[:, -1, -1] - (moments.mT @ coefficients)[:, 0, 0]
        squares = np.maximum(squares, MIN_VARIANCE * np.exp(-log_ratios) @ self._class_counts)
        deviances = log_determinants + np.linalg.slogdet(information)[1] + self._residual_df * np.log(squares)
        variances = squares / self._residual_df
        return _Solutions(deviances, coefficients[:, :, 0], variances[:, None, None] * inverse, variances)

    def _minimise_deviance(self) -> Floats:
        intercept_count = sum(int(classes.max()) + 1 for classes in self._group_classes)
        start = np.repeat([0.0, 1.0], [len(self._class_counts) - 1, intercept_count])
        if not len(start):
            return start
        steps = GRADIENT_STEP * np.vstack([np.eye(len(start)), -np.eye(len(start)), np.zeros(len(start))])

        def compute_deviance_and_gradient(parameters: Floats) -> tuple[float, Floats]:
            deviances = self._solve(parameters + steps).deviances
            return deviances[-1], np.subtract(*deviances[:-1].reshape(2, -1)) / (2 * GRADIENT_STEP)

        return minimize(
            compute_deviance_and_gradient,
            start,
            method="L-BFGS-B",
            jac=True,
            bounds=[(-MAX_PARAMETER, MAX_PARAMETER)] * len(start),
            options={"ftol": 1e-13, "gtol": 1e-5},
        ).x

    @cached_property
    def _covariance_gradients(self) -> Floats:
        """The change in `covariance` for one standard error along each principal axis of the parameters."""
        if not self.parameter_count:
            return np.zeros((0, *self.covariance.shape))
        steps = HESSIAN_STEP * np.eye(self.parameter_count)
        corners = np.array([steps[:, None] + steps, steps[:, None] - steps])
        deviances = sum(
            np.array([self._solve(self._parameters + sign * points).deviances for points in corner])
            * corner_sign
            for corner, corner_sign in zip(corners, (1, -1), strict=True)
            for sign in (1, -1)
        )
        curvatures, axes = np.linalg.eigh(deviances / (4 * HESSIAN_STEP**2))
        above, below = (self._solve(self._parameters + sign * steps).covariances for sign in (1, -1))
        is_curved = curvatures > MIN_CURVATURE
        scaled_axes = axes[:, is_curved] * np.sqrt(2 / curvatures[is_curved])
        return np.tensordot(scaled_axes.T, self._unit**2 * (above - below) / (2 * HESSIAN_STEP), 1)

    def _compute_df(self, weights: Floats) -> float:
        """Satterthwaite's df is 2 / the variance of the log of the contrast's estimated variance."""
        log_gradients = self._covariance_gradients @ weights @ weights / (weights @ self.covariance @ weights)
        return float(2 / (2 / self._residual_df + log_gradients @ log_gradients))


def _sum_groups(rows: Floats, groups: GroupIndices) -> Floats:
    """Sum `rows` by `groups` along the second axis."""
    order = np.argsort(groups, kind="stable")
    return np.add.reduceat(
        rows[:, order], np.searchsorted(groups[order], np.arange(groups.max() + 1)), axis=1
    )
