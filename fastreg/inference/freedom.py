"""The degrees of freedom of each test. Only under CR2 do they depend on what is tested.

There the estimated variance of a contrast is Σ (p_gᵀε)², with a vector p_g for each cluster. Its mean and variance
under independent errors of equal variance follow from the products p_gᵀp_h, and give Satterthwaite's degrees of
freedom. Several contrasts get the approximate Hotelling test of Pustejovsky and Tipton (2018).
"""

import math
from typing import Any

import numpy as np

from fastreg.estimators.covariance import Covariance
from fastreg.estimators.estimate import Estimate
from fastreg.inference.steady import pinned
from fastreg.kernels.data.designs import Design

# The most values in one array while many contrasts are worked on.
BATCH_VALUES = 1 << 20
# A cluster's loadings are this large only if its leverage is near 1. Sums over all pairs would then cancel.
HEAVY_LOADING = 10.0
# Contrasts whose least expected variance is below this share of the largest have no degrees of freedom.
SINGULAR = 1e-12


def t_df(estimate: Estimate, whitened: np.ndarray) -> Any:
    """Of the t test for each column of whitened gradients. It is one number if they all have the same."""
    covariance = estimate.covariance
    if covariance.expectations is None or covariance.loadings is None:
        return estimate.df_inference
    lengths = np.linalg.norm(whitened, axis=0)
    df, (usable,) = np.full(len(lengths), np.nan), np.nonzero((lengths > 0) & np.isfinite(lengths))
    contrasts = (whitened[:, usable] / lengths[usable]).T[:, None]
    width = covariance.loadings.shape[1] // _clusters(covariance)
    step = max(BATCH_VALUES // (width * _clusters(covariance)), 1)
    with pinned():
        for start in range(0, len(usable), step):
            df[usable[start : start + step]] = _wishart_df(covariance, contrasts[start : start + step])
    return df


def coefficient_df(estimate: Estimate) -> Any:
    """`t_df` for each coefficient."""
    return estimate.df_inference if estimate.covariance.loadings is None else t_df(estimate, estimate.root)


def row_df(estimate: Estimate, design: Design) -> Any:
    """`t_df` for the linear predictor of each row."""
    if estimate.covariance.loadings is None:
        return estimate.df_inference
    solution, parts = estimate.solution, [np.empty(0)]
    step = max(BATCH_VALUES // len(solution.root), 1)
    for start in range(0, design.nrows, step):
        columns = design.part(start, min(step, design.nrows - start)).dense()
        columns = columns if solution.intercept else np.column_stack([np.ones(len(columns)), columns])
        parts.append(t_df(estimate, np.einsum("ij,rj->ir", solution.root, columns - solution.shift[:-1])))
    return np.concatenate(parts)


def f_reference(estimate: Estimate, whitened: np.ndarray) -> tuple[float, float]:
    """For q independent whitened gradients, the scale and the df with which scale·Wald/q follows F(q, df)."""
    covariance, count = estimate.covariance, whitened.shape[1]
    if covariance.loadings is None:
        return 1.0, estimate.df_inference
    if not 0 < count <= _clusters(covariance) or not np.isfinite(whitened).all():
        return math.nan, math.nan
    with pinned():
        wishart = float(_wishart_df(covariance, np.linalg.qr(whitened)[0].T[None])[0])
    df = wishart - (count - 1)
    return (df / wishart, df) if df > 0 else (math.nan, math.nan)


def _clusters(covariance: Covariance) -> int:
    assert covariance.df is not None
    return int(covariance.df) + 1


def _wishart_df(covariance: Covariance, contrasts: np.ndarray) -> np.ndarray:
    """For each set of q orthonormal contrasts, in rows: the df of the Wishart matrix that varies as much as their
    estimated covariance does."""
    assert covariance.expectations is not None
    sets, count, m = contrasts.shape

    def by_cluster(matrix: Any, rows: np.ndarray) -> np.ndarray:
        """Indexed by the set, the cluster, the contrast and the matrix's own column."""
        return (rows.reshape(-1, m) @ matrix).reshape(sets, count, _clusters(covariance), -1).swapaxes(1, 2)

    own = by_cluster(covariance.expectations, contrasts) @ contrasts[:, None].swapaxes(-1, -2)
    sizes, axes = np.linalg.eigh(own.sum(axis=1))
    lost = ~(sizes[:, 0] > SINGULAR * sizes[:, -1])
    standardise = axes.swapaxes(-1, -2) / np.sqrt(np.where(lost[:, None], 1, sizes))[..., None]
    own, contrasts = (
        standardise[:, None] @ own @ standardise[:, None].swapaxes(-1, -2),
        standardise @ contrasts,
    )
    left = right = by_cluster(covariance.loadings, contrasts)
    if covariance.partners is not None:
        partners = by_cluster(covariance.partners, contrasts)
        left, right = np.concatenate([left, partners], axis=-1), np.concatenate([partners, left], axis=-1)
    variance = _spread(own).sum(axis=1) + _between_clusters(left, right)
    return count * (count + 1) / np.where(lost, np.nan, variance)


def _spread(products: np.ndarray) -> np.ndarray:
    """What the q × q products P of a pair of clusters add to the total variance: (tr P)² + tr P²."""
    return np.einsum("...ss", products) ** 2 + np.einsum("...st,...ts", products, products)


def _between_clusters(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The sum of `_spread` over all g ≠ h, where P = −left_g·right_hᵀ."""
    sets, clusters, count, width = left.shape
    heavy = (np.abs(left).max(axis=(0, 2, 3)) > HEAVY_LOADING) | (clusters <= width)
    total, stacked = np.zeros(sets), right.reshape(sets, -1, width)
    for g in np.flatnonzero(heavy):
        spreads = _spread((stacked @ left[:, g].swapaxes(-1, -2)).reshape(sets, clusters, count, count))
        spreads[:, g] = 0
        total += spreads @ np.where(heavy, 1.0, 2.0)
    if heavy.all():
        return total
    # Over all the other pairs, the sum factorises, so its cost is linear in the clusters.
    left, right = left[:, ~heavy], right[:, ~heavy]
    for s in range(count):
        ours, theirs = (
            (side[:, :, s].swapaxes(-1, -2) @ side.reshape(sets, -1, count * width)).reshape(
                sets, width, count, width
            )
            for side in (left, right)
        )
        total += np.einsum("natb,natb->n", ours, theirs) + np.einsum("natb,nbta->n", ours, theirs)
    return total - _spread(left @ right.swapaxes(-1, -2)).sum(axis=1)
