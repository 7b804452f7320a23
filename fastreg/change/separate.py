"""The robust Chow test of many groups, from each group's own fit.

If no row or cluster joins two groups, their estimates bₘ are independent, and the Wald statistic for their equality
is the least value of Σ (bₘ − β)ᵀ·Vₘ⁻¹·(bₘ − β). So the time is linear in the groups, where that of one fit with
all the interactions is cubic.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import linalg

from fastreg.change.split import FEW_GROUPS, Split
from fastreg.core.errors import DataError
from fastreg.data.sample import CLUSTER_KEYS
from fastreg.data.training import Training
from fastreg.estimators.covariance import VCOVS
from fastreg.estimators.estimate import Estimate
from fastreg.estimators.model import Method
from fastreg.inference.hypotheses import TestResult, chi2_result, f_result
from fastreg.inference.steady import pinned
from fastreg.inference.variances import wald_form
from fastreg.kernels.data import grouping
from fastreg.kernels.data.designs import Design
from fastreg.kernels.scores.corrections import cluster_factor
from fastreg.kernels.scores.meat import small_sample_factor
from fastreg.kernels.solvers import ols

# Up to this width, one fit of all the interactions is quick, and may test what a group's own covariance cannot.
QUICK_WIDTH = 1000
# Contrasts of norm 1 are dependent if some combination of them is shorter than this.
DEPENDENT = 1e-9


class Evidence(NamedTuple):
    """What one group says of the tested coefficients."""

    contrasts: np.ndarray  # the combinations that it determines, in rows
    standardised: np.ndarray  # independent ones of variance 1, with their estimates in a last column
    nobs: float
    rank: int


def separate_test(split: Split, tested: list[int], method: Method) -> TestResult | None:
    """None if the test needs the fit with all the interactions."""
    if len(split.solutions) <= FEW_GROUPS or method.model.has_theta:  # Its groups share θ.
        return None
    if not (
        method.vcov.startswith("HC") or (method.vcov == "cluster" and _clusters_are_nested(split, tested))
    ):
        return None
    try:
        with pinned():
            groups = [_evidence(split, code, tested, method) for code in split.solutions]
    except DataError:
        if _is_quick(split):
            return None
        raise
    wald, count = _disagreement(groups, method.threads)
    nobs, rank = sum(group.nobs for group in groups), sum(group.rank for group in groups)
    if method.vcov == "cluster":
        way = split.sample.labels["cluster"]
        name, df = f"clustered by {way.name} ({len(way.levels):,} clusters)", len(way.levels) - 1.0
        wald /= cluster_factor(len(way.levels), nobs, rank if method.model.least_squares else 1)
    else:
        name, df = method.vcov, nobs - rank
        wald /= small_sample_factor(VCOVS.index(method.vcov), nobs, df)
    return (
        f_result(name, wald, count, df)
        if method.model.family.has_dispersion
        else chi2_result(name, wald, count)
    )


def _is_quick(split: Split) -> bool:
    return len(split.solutions) * len(split.sample.spec.names) <= QUICK_WIDTH


def _clusters_are_nested(split: Split, tested: list[int]) -> bool:
    sample = split.sample
    if CLUSTER_KEYS[1] in sample.labels:
        return False
    way, observed = sample.labels["cluster"], Training(sample, 1).observed
    untested = len(sample.spec.names) - len(tested)
    fewest = sum(max(own.stats["rank"] - untested, 0) for own in split.solutions.values()) - len(tested)
    if fewest >= len(way.levels):
        if _is_quick(split):  # The fit with all the interactions can say more exactly what is wrong.
            return False
        raise DataError(
            f"the covariance from {len(way.levels):,} clusters has too low a rank to test {fewest:,.0f} "
            "restrictions together; use fewer groups, or test fewer terms"
        )
    return not sample.effects and grouping.nested(
        way.codes[observed], len(way.levels), split.codes[observed].astype(np.int64)
    )


def _determined(estimate: Estimate, tested: list[int]) -> np.ndarray:
    """The combinations of the tested coefficients that no null direction moves."""
    if estimate.null_space is None:
        return np.eye(len(tested))
    directions = estimate.null_space.directions[:, int(not estimate.spec.intercept) :][:, tested]
    sizes = np.abs(directions).max(axis=0)
    sizes[sizes == 0] = 1
    contrasts = linalg.null_space(directions / sizes).T
    return np.where(np.abs(contrasts) > DEPENDENT**1.5, contrasts, 0) / sizes


def _evidence(split: Split, code: int, tested: list[int], method: Method) -> Evidence:
    estimate = split.complete(code, method).estimate
    contrasts, covariance = _determined(estimate, tested), estimate.covariance
    rows = np.column_stack([contrasts, contrasts @ np.nan_to_num(estimate.params[tested])])
    if len(rows):
        basis, triangle = np.linalg.qr(estimate.root[:, tested] @ contrasts.T)
        if math.isnan(wald_form(estimate, basis, np.ones(len(rows)))):
            raise DataError(
                f"in the group {split.keys[code]!r}, the covariance ({covariance.description}) has too low a rank "
                "for the tested coefficients, or one cluster or row determines some; drop or merge small groups"
            )
        factor = np.linalg.cholesky(basis.T @ covariance.meat @ basis / covariance.correction)
        rows = np.linalg.solve(factor, linalg.solve_triangular(triangle, rows, trans="T", check_finite=False))
    return Evidence(contrasts, rows, estimate.nobs, estimate.rank)


def _disagreement(groups: list[Evidence], threads: int | None) -> tuple[float, int]:
    """The Wald statistic without a small-sample factor, and its number of restrictions."""
    contrasts = np.vstack([group.contrasts for group in groups])
    if not len(contrasts):
        return math.nan, 0
    sizes = np.linalg.norm(contrasts, axis=0)
    with pinned():
        triangle, order = linalg.qr(contrasts / np.where(sizes > 0, sizes, 1), mode="r", pivoting=True)
    shared = order[: np.count_nonzero(np.abs(np.diag(triangle)) > DEPENDENT)]
    rows = np.vstack([group.standardised for group in groups])
    common = ols.fit(Design([rows[:, shared]], len(rows), rows[:, -1], intercept=False), threads)
    return common.stats["ssr"], len(rows) - len(shared)
