"""How the columns that were left out depend on the others."""

import numpy as np

from fastreg.kernels.data.moments import Moments
from fastreg.kernels.solvers import ols
from fastreg.results.fit import Fit


def null_directions(fit: Fit, moments: Moments | None = None) -> np.ndarray:
    """For each collinear column, a change of the working coefficients that leaves the fit as it is.

    `moments` are the precise ones of the fit's rows, if they are at hand.
    """
    solution = fit.solution
    own = np.flatnonzero(np.isnan(solution.params)) + (not fit.spec.intercept)
    if not len(own):
        return np.empty((0, len(solution.coef)))
    moments = (moments or Moments.of(fit.training.design, True, fit.training.threads)).shifted(solution.shift)
    kept = np.where(np.diag(solution.root)[1:] != 0, np.arange(moments.ncols), -1)
    root = ols.solve(moments.select(kept), fit.spec.intercept).root
    shares, norms = moments.hi[own, :-1] @ root.T @ root, np.sqrt(np.diag(moments.hi)[:-1])
    shares[np.abs(shares) * norms <= 1e-9 * norms[own, None]] = 0
    if fit.absorbed is not None:  # What is left of a column that is constant within levels is rounding.
        sizes = fit.training.centres[1][own - 1] if fit.training.centres else 0
        shares[norms[own] <= 1e-12 * sizes * norms[0]] = 0
    return np.eye(len(root))[own] - shares
