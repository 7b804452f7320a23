"""The studentized range Q = W/s, where W is the range of k standard normals and s² is χ²/df.

SciPy takes its tail as 1 − cdf, one value at a time, which loses small p-values and is slow for many pairs. Here
both integrands are smooth and vanish at their ends, so the trapezoid rule converges geometrically.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from fastreg.inference.distributions import critical

# Past this range the tail underflows.
WIDEST = 56.0
# With more degrees of freedom than this, s is 1 to the digits that matter.
MOST_DF = 1e14
# The most values in one array.
BATCH_VALUES = 1 << 19
# The bisection for a quantile stops at this relative width.
QUANTILE_TOLERANCE = 1e-11


@functools.lru_cache(maxsize=16)
def _log_range_tail(k: int) -> Callable[[np.ndarray], np.ndarray]:
    """w → log P(W > w). Given the largest value z, that is the chance that some other lies below z − w."""
    from scipy import interpolate, special

    step = 0.125
    w = np.concatenate([np.arange(0, 12, 0.01), np.arange(12, WIDEST + 0.1, 0.1)])[:, None]
    z = w / 2 + np.arange(-9, 9, step)
    below = special.log_ndtr(z)
    log_share = np.minimum(special.log_ndtr(z - w) - below, 0)
    with np.errstate(divide="ignore"):
        log_some = np.log(-np.expm1((k - 1) * np.log1p(-np.exp(log_share))))
    terms = (k - 1) * below - z * z / 2 + log_some
    logs = special.logsumexp(terms, axis=1) + math.log(k * step / math.sqrt(2 * math.pi))
    return interpolate.CubicSpline(w[:, 0], logs)


def range_tail(q: np.ndarray, k: int, df: np.ndarray) -> np.ndarray:
    """P(Q > q), for vectors q and df of one length."""
    tail = np.where(np.isposinf(q) & (df > 0), 0.0, np.nan)
    (known,) = np.nonzero(np.isfinite(q) & (df > 0))
    if not len(known):
        return tail
    df = np.minimum(df, MOST_DF)
    # The nodes are in log s. They reach where the integrand is 1e-16 of its peak, in steps that resolve both the
    # density of s and the fall of the range's tail.
    down, up = 6.5 / np.sqrt(df) + 36 / df, np.minimum(6.5 / np.sqrt(df) + 15 / df, 4)
    count = math.ceil(((down + up) / np.minimum(0.25 / np.sqrt(df), 0.04))[known].max())
    for rows in np.array_split(known, 1 + len(known) * count // BATCH_VALUES):
        own, size, nodes = df[rows, None], q[rows, None], np.linspace(-down[rows], up[rows], count, axis=1)
        log_s = nodes - np.log(np.hypot(1, size / np.sqrt(2 * own)))  # around the integrand's peak
        ranges = np.minimum(size * np.exp(log_s), WIDEST)
        total = np.exp(_log_density(log_s, own) + _log_range_tail(k)(ranges)).sum(axis=1)
        tail[rows] = np.minimum(total / np.exp(_log_density(nodes, own)).sum(axis=1), 1)
    return tail


def _log_density(log_s: np.ndarray, df: np.ndarray) -> np.ndarray:
    """Of log s, but for a constant."""
    return df * (log_s - np.expm1(2 * log_s) / 2)


def range_critical(alpha: float, k: int, df: np.ndarray) -> np.ndarray:
    """The q with P(Q > q) = alpha. It lies between those of one comparison and of Bonferroni's bound."""
    distinct, position = np.unique(np.minimum(df, MOST_DF), return_inverse=True)
    low, high = (math.sqrt(2) * critical(level, distinct) for level in (alpha, 2 * alpha / (k * (k - 1))))
    while (high > low * (1 + QUANTILE_TOLERANCE)).any():
        middle = np.sqrt(low * high)
        short = range_tail(middle, k, distinct) > alpha
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    return low[position]
