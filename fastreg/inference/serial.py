"""Newey and West's covariance, for errors that are correlated over time.

With Bartlett weights and L lags, the meat is Σ mₜ·mₜᵀ/(L + 1), where mₜ sums the scores of rows t − L to t
and t runs until the last row has left. So the cost does not depend on L.
"""

import numpy as np

from fastreg.core.errors import DataError
from fastreg.data.training import Source, Training
from fastreg.estimators.covariance import Covariance
from fastreg.estimators.estimate import Estimate
from fastreg.kernels.data.moments import cross_products
from fastreg.kernels.estimates.solution import Solution
from fastreg.kernels.scores import meat
from fastreg.kernels.scores.corrections import residual_factor, usual_lags

# The scores of this many values are held at once, or those of one window if that is more.
BLOCK_VALUES = 1 << 17


def newey_west(estimate: Estimate, source: Source, lags: int | None) -> Covariance:
    """The rows must come in time order. Rows that were dropped leave no gap."""
    if estimate.provenance.weighting.counted_shares:
        raise DataError(
            "HAC needs the observations in order, so with counts it takes 0/1 rows, not proportions; "
            "cluster by period instead"
        )
    if lags is None:
        lags = usual_lags(estimate.nobs)
    elif lags >= estimate.nobs:
        raise DataError(f"lags is {lags}, but there are only {estimate.nobs:g} observations")
    window = Window(estimate.solution, lags)
    source.reduce(window.read, lambda *_: None)
    factor = residual_factor(estimate.nobs, estimate.df_resid)
    return window.covariance("HAC", "HAC", factor, None)


class Window:
    """Takes the scores in time order, and adds up the squares of their moving sums."""

    def __init__(self, solution: Solution, lags: int) -> None:
        self.solution, self.lags = solution, lags
        self.recent = np.zeros((len(solution.coef), lags))
        self.products = np.zeros(solution.root.shape)
        self.block = max(BLOCK_VALUES // len(self.recent), lags + 1, 256)

    def read(self, rows: Training) -> None:
        """Rows that follow each other without a gap."""
        rows = rows.repeated()
        count = rows.design.nrows
        for start in range(0, count, self.block):
            self.push(self._scores(rows, start, min(start + self.block, count)))

    def read_spaced(self, rows: Training, positions: np.ndarray) -> None:
        """Rows at rising positions, at most lags + 1 apart. The scores between them are zero."""
        for first in range(0, positions[-1] + 1, self.block):
            start, end = np.searchsorted(positions, [first, first + self.block]).tolist()
            spaced = np.zeros((len(self.recent), min(self.block, positions[-1] + 1 - first)))
            places = positions[start:end] - first
            for series, scores in zip(spaced, self._scores(rows, start, end), strict=True):
                series[places] = scores
            self.push(spaced)

    def _scores(self, rows: Training, start: int, end: int) -> np.ndarray:
        return meat.scores(rows.design.part(start, end - start), self.solution, threads=rows.threads).T

    def push(self, scores: np.ndarray) -> None:
        """The next scores, one in each column."""
        both = np.concatenate([self.recent, scores], axis=1)
        self.recent = both[:, both.shape[1] - self.lags :].copy()
        self.products += cross_products(meat.moving_sums(both, self.lags + 1).T)

    def covariance(self, kind: str, title: str, correction: float, df: int | None) -> Covariance:
        """The result, which ends the series."""
        self.push(np.zeros_like(self.recent))
        matrix = meat.whitened(self.products, self.solution) * (correction / (self.lags + 1))
        description = f"{title} (Bartlett, {self.lags} lag{'s' * (self.lags != 1)})"
        return Covariance(kind, description, matrix, df, self.lags, correction=correction)
