"""How the columns that were left out depend on the others."""

import numpy as np

from fastreg.estimators.estimate import Estimate
from fastreg.kernels.data.moments import Moments
from fastreg.kernels.solvers import ols


def null_directions(estimate: Estimate, moments: Moments | None = None) -> np.ndarray:
    """For each collinear column, a change of the working coefficients that leaves the fit as it is.

    `moments` are the precise ones of the fit's rows, if they are at hand.
    """
    solution = estimate.solution
    own = np.flatnonzero(np.isnan(solution.params)) + (not estimate.spec.intercept)
    if not len(own):
        return np.empty((0, len(solution.coef)))
    moments = (moments or Moments.of(estimate.training.design, True, estimate.training.threads)).shifted(
        solution.shift
    )
    kept = np.where(np.diag(solution.root)[1:] != 0, np.arange(moments.ncols), -1)
    root = ols.solve(moments.select(kept), estimate.spec.intercept).root
    shares, norms = moments.hi[own, :-1] @ root.T @ root, np.sqrt(np.diag(moments.hi)[:-1])
    shares[np.abs(shares) * norms <= 1e-9 * norms[own, None]] = 0
    if estimate.absorbed is not None:  # What is left of a column that is constant within levels is rounding.
        sizes = estimate.training.centres.sizes[own - 1] if estimate.training.centres else 0
        shares[norms[own] <= 1e-12 * sizes * norms[0]] = 0
    return np.eye(len(root))[own] - shares
