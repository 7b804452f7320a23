"""Newey and West's covariance, for errors that are correlated over time.

With Bartlett weights and L lags, the meat is Σ mₜ·mₜᵀ/(L + 1), where mₜ sums the scores of rows t − L to t
and t runs until the last row has left. So the cost does not depend on L.
"""

from dataclasses import replace

import numpy as np

from fastreg.core.errors import DataError
from fastreg.data.training import Source, Training
from fastreg.estimators.covariance import Covariance
from fastreg.estimators.estimate import Estimate
from fastreg.kernels.data.moments import cross_products
from fastreg.kernels.estimates.solution import LINKS, Solution
from fastreg.kernels.scores import meat

# The scores of this many values are held at once, or those of one window if that is more.
BLOCK_VALUES = 1 << 17
# Counts are written out as repeated rows.
MAX_EXPANDED = 1 << 28


def newey_west(estimate: Estimate, source: Source, lags: int | None) -> Covariance:
    """The rows must come in time order. Rows that were dropped leave no gap."""
    if lags is None:
        lags = int(4 * (estimate.nobs / 100) ** (2 / 9))
    elif lags >= estimate.nobs:
        raise DataError(f"lags is {lags}, but there are only {estimate.nobs:g} observations")
    window = _Window(estimate.solution, lags)
    source.reduce(window.read, lambda *_: None)
    window.push(np.zeros((len(estimate.solution.coef), lags)))
    factor = estimate.nobs / estimate.df_resid / (lags + 1) if estimate.df_resid > 0 else np.nan
    description = f"HAC (Bartlett, {lags} lag{'s' * (lags != 1)})"
    return Covariance(
        "HAC", description, meat.whitened(window.products, estimate.solution) * factor, None, lags
    )


class _Window:
    def __init__(self, solution: Solution, lags: int) -> None:
        self.solution, self.lags = solution, lags
        self.recent = np.zeros((len(solution.coef), lags))
        self.products = np.zeros(solution.root.shape)

    def read(self, rows: Training) -> None:
        rows = _observations(rows, self.solution)
        step, count = max(BLOCK_VALUES // len(self.recent), self.lags, 256), rows.design.nrows
        for start in range(0, count, step):
            part = rows.design.part(start, min(step, count - start))
            self.push(meat.scores(part, self.solution, threads=rows.threads).T)

    def push(self, scores: np.ndarray) -> None:
        both = np.concatenate([self.recent, scores], axis=1)
        self.recent = both[:, both.shape[1] - self.lags :].copy()
        self.products += cross_products(meat.moving_sums(both, self.lags + 1).T)


def _observations(rows: Training, solution: Solution) -> Training:
    """One row for each observation."""
    weights = rows.weights
    if weights is None:
        return rows
    if solution.link == LINKS["identity"]:
        return rows if weights.all() else rows.restricted(rows.observed)
    y = rows.response
    if ((y != np.round(y)) | (weights != np.round(weights))).any() or weights.sum() > MAX_EXPANDED:
        raise DataError(
            f"HAC needs the observations in order, so it takes 0/1 rows with whole counts (at most "
            f"{MAX_EXPANDED:,} in all), not proportions; cluster by period instead"
        )
    repeated = np.repeat(rows.rows, weights.astype(np.int64))
    return Training(replace(rows.sample, rows=repeated, weights=None), rows.threads)
