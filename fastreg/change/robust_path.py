"""The Wald and score statistics for a break at each candidate date, under a robust covariance.

In a regime whose coefficients differ from the pooled ones by δ, row t has the score z·(e − zᵀδ) = fₜ·θ, where
fₜ = z·[z, e]ᵀ and θ = (−δ, 1). So the sums of products of f give a regime's meat for any δ, and the whole path of
HC0, HC1 or HAC takes time linear in the rows. Other covariances take a fit for each date.

The score statistic takes the meat at δ = 0. Wald's is largest where a short regime happens to have small residuals,
so the search finds those dates and rejects too often. The pooled residuals leave no such dates to find.
"""

import math
from functools import reduce

import numpy as np

from fastreg.change.history import History
from fastreg.change.interacted import interacted_test
from fastreg.core.errors import DataError
from fastreg.data.sample import CLUSTER_KEYS, Sample
from fastreg.data.training import Training
from fastreg.estimators.model import Method
from fastreg.fitting import fit_sample
from fastreg.frames.factors import cross
from fastreg.inference.steady import pinned
from fastreg.inference.totals import groupings

# The dates that share the sums of the rows before and after them.
BLOCK = 48
# The sums have k⁴ values, which is 20 MB at this width.
WIDEST = 40
# The sums cancel if a regime has less than this of the information on some coefficient, or if a break leaves less
# than this of the residual sum of squares or of some variance. Such a date gets a fit of its own.
LEAST_SHARE = 1e-4
# A share of the information, or of the largest variance, is only rounding below this.
UNDETERMINED = 1e-13


def robust_path(
    history: History, method: Method, positions: np.ndarray
) -> tuple[np.ndarray, np.ndarray, str]:
    """The Wald and score statistics at each position, NaN where they cannot be had; and the covariance in words."""
    sample, statistics = history.copy(), np.full(len(positions), np.nan)
    covariance = fit_sample(method, sample, warn=False).covariance
    method, (n, k) = method._replace(lags=covariance.lags), (len(history.order), history.pooled.rank)
    if not history.pooled.stats["ssr"]:
        return statistics, statistics, covariance.description
    series, scores, lags = history.whitened(), statistics.copy(), method.lags or 0
    series[:, -1] /= math.sqrt(history.pooled.stats["ssr"])
    if method.vcov in ("HC0", "HC1", "HAC") and k <= WIDEST:
        with pinned():
            statistics, scores = _summed_path(series, lags, positions)
        statistics *= 1 if method.vcov == "HC0" else (n - 2 * k) / n
    for i in np.flatnonzero(np.isnan(statistics)):
        statistics[i] = _refitted(sample, method, positions[i])
    ways = groupings(Training(sample, 1), ["time"] if method.vcov == "DK" else CLUSTER_KEYS)
    terms = [(len(own), reduce(cross, own).codes) for own in ways]
    with pinned():
        for i in np.flatnonzero(np.isnan(scores) & ~np.isnan(statistics)):
            scores[i] = _score(series, terms or [(1, np.arange(n))], lags, positions[i])
    return statistics, scores, covariance.description


def _score(series: np.ndarray, terms: list[tuple[int, np.ndarray]], lags: int, position: int) -> float:
    """The score statistic at one date. Each term of the meat crosses some ways, and has a code for each row.

    A meat of several ways is a difference, which is nearly singular at some date or other. So the statistic is the
    least of its own and those of each way alone.
    """
    first = series[:position, :-1]
    # The first regime's columns, net of the pooled ones.
    scores = -series[:, :-1] @ (first.T @ first)
    scores[:position] += first
    sizes, axes = np.linalg.eigh(scores.T @ scores)
    scores = scores @ axes[:, sizes > UNDETERMINED] / np.sqrt(sizes[sizes > UNDETERMINED]) * series[:, -1:]
    whole, alone = np.zeros((scores.shape[1],) * 2), []
    for order, codes in terms:
        sums = np.zeros((int(codes.max()) + 1 + 2 * lags, len(whole)))
        np.add.at(sums[lags:], codes, scores)
        sums = _moving_sums(sums, lags)
        meat = sums.T @ sums / (lags + 1)
        whole += meat if order % 2 else -meat
        alone += [meat] * (order == 1 < len(terms))
    return min(_inverse_form(meat, scores.sum(axis=0)) for meat in (whole, *alone))


def _inverse_form(meat: np.ndarray, score: np.ndarray) -> float:
    """sᵀ·M⁺·s, over the positive eigenvalues."""
    sizes, axes = np.linalg.eigh(meat)
    positive = sizes > UNDETERMINED * sizes.max(initial=0)
    return float(np.sum((score @ axes[:, positive]) ** 2 / sizes[positive]))


def _refitted(sample: Sample, method: Method, position: int) -> float:
    regimes = (np.arange(sample.nrows) >= position).astype(np.int8)
    try:
        test = interacted_test(sample, regimes, 2, list(range(len(sample.spec.names))), method)
    except DataError:  # One row or one cluster determines a regime's coefficient.
        return math.nan
    return test.statistic * np.ravel(test.df)[0]


def _products(series: np.ndarray, start: int, end: int) -> np.ndarray:
    """f for these rows. It is zero outside the series."""
    rows = np.zeros((end - start, series.shape[1]))
    inside = series[max(start, 0) : end]
    rows[max(-start, 0) :][: len(inside)] = inside
    return rows[:, :-1, None] * rows[:, None]


def _moving_sums(values: np.ndarray, lags: int) -> np.ndarray:
    """The sum of every run of lags + 1 along the first axis. Their squares add up to the Bartlett meat."""
    if not lags:
        return values
    totals = values.cumsum(axis=0)
    sums = totals[lags:].copy()
    sums[1:] -= totals[: -lags - 1]
    return sums


def _squares(series: np.ndarray, lags: int, start: int, end: int) -> np.ndarray:
    """The sum of products of the moving sums of f that end at these rows."""
    width = series.shape[1] * (series.shape[1] - 1)
    total, step = np.zeros((width, width)), max(BLOCK * BLOCK, lags)
    for first in range(start, end, step):
        sums = _moving_sums(_products(series, first - lags, min(first + step, end)), lags).reshape(-1, width)
        total += sums.T @ sums
    return total


def _summed_path(series: np.ndarray, lags: int, positions: np.ndarray) -> np.ndarray:
    """Wald's path above the score's, without a small-sample factor; NaN where the sums are not precise enough."""
    whole, squares = series[:, :-1].T @ series, _squares(series, lags, 0, len(series) + lags)
    moments, before, done, parts = np.zeros_like(whole), np.zeros_like(squares), 0, []
    for own in np.split(positions, np.flatnonzero(np.diff(positions // BLOCK)) + 1):
        start, end = own[0], own[-1] + 1
        moments += series[done:start, :-1].T @ series[done:start]
        before += _squares(series, lags, done, start)
        after, done = squares - before - _squares(series, lags, start, end + lags), start
        near = _products(series, start - lags, end + lags)
        first = moments + (near[lags:].cumsum(axis=0) - near[lags:])[own - start]
        later = np.arange(start - lags, end + lags)[:, None] >= own
        sums = (first, whole - first), (before, after)
        parts.append([_block_path(*sums, near, later, lags, pooled) for pooled in (False, True)])
    return np.hstack(parts)


def _block_path(
    moments: tuple[np.ndarray, ...],
    squares: tuple[np.ndarray, ...],
    near: np.ndarray,
    later: np.ndarray,
    lags: int,
    pooled: bool,
) -> np.ndarray:
    """For some dates: each regime's `moments`, and its `squares` but for the `near` rows, which may be `later`.

    The meat is that of the `pooled` residuals, or else of each regime's own.
    """
    count, k, _ = moments[0].shape
    precise, variance, explained = np.ones(count, bool), np.zeros((count, k, k)), np.zeros(count)
    changes, influences = [], []
    for own, far in zip(moments, squares, strict=True):
        precise &= np.linalg.eigvalsh(own[..., :-1])[:, 0] > LEAST_SHARE
        bread = np.linalg.inv(np.where(precise[:, None, None], own[..., :-1], np.eye(k)))
        changes.append((bread @ own[..., -1:])[..., 0])
        explained += (changes[-1] * own[..., -1]).sum(axis=1)
        theta = np.column_stack([-changes[-1] * (not pooled), np.ones(count)])
        halfway = theta @ far.reshape(-1, k + 1).T
        variance += bread @ np.einsum("daib,di->dab", halfway.reshape(count, k, k + 1, k), theta) @ bread
        influences.append(
            (bread[..., None] * theta[:, None, None]).reshape(count * k, -1) @ near.reshape(len(near), -1).T
        )
    influence = np.where(later.T.repeat(k, axis=0), influences[1], -influences[0])
    sums = _moving_sums(influence.T, lags).T.reshape(count, k, -1)
    sizes, axes = np.linalg.eigh((variance + sums @ sums.swapaxes(1, 2)) / (lags + 1))
    precise &= (1 - explained > LEAST_SHARE) & (sizes[:, 0] > LEAST_SHARE**2 * sizes[:, -1])
    gaps = np.einsum("da,dab->db", changes[1] - changes[0], axes)
    return (gaps**2 / np.where(precise[:, None], sizes, np.nan)).sum(axis=1)
