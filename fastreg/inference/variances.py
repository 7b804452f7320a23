"""Robust variances, and the three reasons for which one is NaN although the estimate is not."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastreg.estimators.covariance import CLUSTERED, VANISHED
from fastreg.estimators.estimate import Estimate
from fastreg.kernels.data.designs import Design
from fastreg.kernels.estimates import leverage
from fastreg.kernels.scores import meat as kernel

# With more of its classical variance than this in one cluster's own columns, an estimate has no robust one.
# The excess keeps a share of exactly a fifth from being decided by rounding.
MOST_CONFINED = 0.2 + 1e-9
# A variance that is this share of its terms keeps six digits. The kernels' `standard_error` has the same rule.
CANCELLED = 1e-9
# A prediction's variance must be this many times the noise of the whole meat.
ROUNDING_MARGIN = 100
# A meat is singular if an eigenvalue is below this share of its trace.
SINGULAR = 1e-10
# A covariance whose least eigenvalue is below this share of its largest gives no Wald test.
UNINVERTIBLE = 1e-13


class Doubts(NamedTuple):
    """For each of some estimates, whether its robust variance is…"""

    confined: np.ndarray  # …short of the errors of a cluster, or a row, that the estimate rests on
    negative: np.ndarray  # …below zero, as one that is clustered in several ways can be
    rounding: np.ndarray  # …no more than rounding

    @property
    def any(self) -> np.ndarray:
        return self.confined | self.negative | self.rounding


def doubts(
    estimate: Estimate, form: Callable[[np.ndarray], np.ndarray], classical: np.ndarray, lost: np.ndarray
) -> Doubts:
    """`form(A)` gives gᵀAg for each whitened gradient g, `classical` is gᵀg, and `lost` marks rounding."""
    confined, unclipped = estimate.covariance.confined, estimate.covariance.unclipped
    none = np.zeros(len(classical), bool)
    return Doubts(
        none if confined is None else form(confined @ confined.T) > MOST_CONFINED * classical,
        none if unclipped is None else form(unclipped) < 0,
        lost,
    )


def judge(estimate: Estimate, whitened: np.ndarray) -> tuple[np.ndarray, Doubts]:
    """The robust variance of each column of whitened gradients, as it stands, and the doubts about it."""
    meat = estimate.covariance.meat
    assert meat is not None

    def form(matrix: np.ndarray) -> np.ndarray:
        return (whitened * (matrix @ whitened)).sum(axis=0)

    variances, classical = form(meat), (whitened**2).sum(axis=0)
    terms = (np.sqrt(np.abs(meat.diagonal())) @ np.abs(whitened)) ** 2
    lost = variances < np.maximum(CANCELLED * terms, VANISHED * estimate.meat_scale * classical)
    return variances, doubts(estimate, form, classical, lost)


def robust_variances(estimate: Estimate, whitened: np.ndarray) -> np.ndarray:
    """Those variances, with NaN for the ones in doubt."""
    variances, found = judge(estimate, whitened)
    return np.where(found.any, np.nan, variances)


def has_singular_meat(estimate: Estimate) -> bool:
    """Whether some combination of the coefficients has next to no robust variance."""
    assert estimate.covariance.meat is not None
    return is_singular(estimate, estimate.covariance.meat)


def is_singular(estimate: Estimate, meat: np.ndarray) -> bool:
    """The same, under a meat that need not be the estimate's own."""
    return kernel.is_singular(estimate.solution, np.ascontiguousarray(meat), SINGULAR, estimate.meat_scale)


def row_variances(estimate: Estimate, design: Design, threads: int | None) -> np.ndarray:
    """The robust variance of each row's linear predictor, with NaN for the ones in doubt."""
    covariance = estimate.covariance

    def form(matrix: np.ndarray | None) -> np.ndarray:
        return leverage.forms(design, estimate.solution, matrix, threads)

    variances = np.maximum(form(covariance.meat), 0)
    if covariance.confined is not None or has_singular_meat(estimate):
        classical = form(None)
        rounding = variances < covariance.noise(estimate.meat_scale) * ROUNDING_MARGIN * classical
        variances[doubts(estimate, form, classical, rounding).any] = np.nan
    return variances


def wald_form(estimate: Estimate, basis: np.ndarray, values: np.ndarray) -> float:
    """uᵀ·V[u]⁻¹·u for estimates u along an orthonormal basis; NaN if any combination of them is in doubt."""
    covariance = estimate.covariance
    assert covariance.meat is not None
    variances, axes = np.linalg.eigh(np.nan_to_num(basis.T @ covariance.meat @ basis))
    if not len(values) or not variances[0] > max(
        UNINVERTIBLE * variances[-1], covariance.noise(estimate.meat_scale)
    ):
        return np.nan
    if (
        covariance.confined is not None
        and np.linalg.norm(covariance.confined.T @ basis, 2) ** 2 > MOST_CONFINED
    ):
        return np.nan
    if covariance.unclipped is not None and np.linalg.eigvalsh(basis.T @ covariance.unclipped @ basis)[0] < 0:
        return np.nan
    if len(values) == 1 and judge(estimate, basis)[1].any[0]:
        return np.nan
    return float(((values @ axes) ** 2 / variances).sum())


def notes(estimate: Estimate, whitened: np.ndarray) -> dict[str, np.ndarray]:
    """Each reason that applies to some of these gradients, in words, with the mask of those."""
    if estimate.covariance.meat is None or not estimate.df_resid > 0:
        return {}
    confined, negative, rounding = judge(estimate, whitened)[1]
    kind = estimate.covariance.kind
    unit = "cluster" if kind in CLUSTERED else "period" if kind == "DK" else "row"
    reasons = {
        f"one {unit} determines each": confined,
        f"the {'two' if estimate.covariance.ways == 2 else 'multi'}-way variance is negative": negative
        & ~confined,
        "the variance is only rounding": rounding & ~confined & ~negative,
    }
    return {reason: mask for reason, mask in reasons.items() if mask.any()}
