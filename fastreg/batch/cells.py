"""An absorbed factor in a batch by group. Each level has an effect in each group that has it: one for each cell."""

from typing import NamedTuple

import numpy as np

from fastreg.batch.cuts import ByGroup
from fastreg.batch.fits import Fits, dense_parts, departures, linear_part
from fastreg.batch.solving import single_estimate
from fastreg.data.training import sample_design
from fastreg.estimators.model import Method
from fastreg.frames.factors import compact, factorize
from fastreg.inference.distributions import ratio


class Cells(NamedTuple):
    """The effects, and what a new row must share with its cell for its mean to be determined."""

    name: str
    levels: np.ndarray
    keys: np.ndarray  # of each cell, rising: its fit times the number of levels, plus its level's code
    effects: np.ndarray
    columns: np.ndarray  # those that some fit left out
    along: np.ndarray  # on those columns, the `departures` of a row of each cell
    slack: np.ndarray

    def find(self, owners: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """The cell of each row, or −1 if its fit does not have its level."""
        keys = np.where((owners >= 0) & (codes >= 0), owners * len(self.levels) + codes, -1)
        found = np.searchsorted(self.keys, keys)
        return np.where(np.append(self.keys, -2)[found] == keys, found, -1)


def observed_rows(cut: ByGroup, fits: Fits) -> np.ndarray:
    """A mask of the input rows that have weight in a fit with estimates."""
    owners, weights = cut.owners, cut.sample.total_weights
    observed = (owners >= 0) & fits.estimated[owners]
    return observed if weights is None else observed & (weights > 0)


def estimate_cells(method: Method, cut: ByGroup, fits: Fits) -> Cells:
    """An effect is the mean of what the slopes leave of its cell's responses, or of its linear predictors."""
    sample, factor = cut.sample, cut.sample.labels["absorb"]
    rows = np.flatnonzero(observed_rows(cut, fits))
    owners = cut.owners[rows]
    codes, keys, _ = compact(factorize(owners * len(factor.levels) + factor.codes[rows], "cell"))
    target = sample.response if method.model.least_squares else _linear_predictors(method, cut, fits)
    rest = target[rows].astype(np.float64)
    for part, matrix in dense_parts(sample_design(sample, rows), len(sample.spec.names)):
        rest[part] -= linear_part(fits, matrix, owners[part])
    weights = np.ones(len(rows)) if (total := sample.total_weights) is None else total[rows]
    fitted = np.flatnonzero(~np.isnan(rest))  # A likelihood drops its separated rows.
    totals, weights = (np.bincount(codes[fitted], a[fitted], len(keys)) for a in (weights * rest, weights))
    effects = ratio(totals, weights)

    columns = np.flatnonzero(np.isnan(fits.coef[fits.estimated]).any(axis=0))
    examples, (along, slack) = np.zeros(len(keys), np.int64), np.empty((2, len(keys), len(columns)))
    examples[codes[fitted]] = fitted
    for part, matrix in dense_parts(sample_design(sample, rows[examples]), len(sample.spec.names)):
        along[part], slack[part] = (a[:, columns] for a in departures(fits, matrix, owners[examples[part]]))
    return Cells(factor.name, factor.levels, keys, effects, columns, along, slack)


def _linear_predictors(method: Method, cut: ByGroup, fits: Fits) -> np.ndarray:
    """With the effects and without the offset, from the single fits."""
    eta = np.full(cut.sample.nrows, np.nan)
    for i in np.flatnonzero(fits.estimated).tolist():
        estimate = single_estimate(method.classical, cut.sample_of(i))[0]
        eta[cut.groups.rows_of(i)[estimate.training.rows]] = estimate.rowwise("linear")
    return eta if cut.sample.offset is None else eta - cut.sample.offset
