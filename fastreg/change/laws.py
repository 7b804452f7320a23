"""Limiting distributions of the sup-F, ave-F and exp-F tests for a break at an unknown date.

With no break, the Wald statistic for a break after a share π of the rows tends to
Q(π) = |B(π)|² / (π(1 − π)), where B is a Brownian bridge in k dimensions (Andrews, 1993). Over a range of π,

    sup-F = max Q,    ave-F = mean Q,    exp-F = log mean exp(Q/2).

On the clock t = log(π / (1 − π)), Q is the squared length r² of a stationary Ornstein-Uhlenbeck process
with correlation exp(−|t − s|/2), so that dr = ((k − 1)/r − r)/2 dt + dW. Each tail is computed directly,
never as one minus a distribution function, and so keeps its relative accuracy when it is small.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Trim = float | tuple[float, float]
# Tail probability of (statistic, k, start, stop, fineness); its error falls as 1 / fineness².
Law = Callable[[float, int, float, float, int], float]

_CELLS = 64
_STEPS = 24


def sup_f_pvalue(statistic: float, k: int, trim: Trim = 0.15) -> float:
    """The limiting probability that sup-F exceeds `statistic` when there is no break.

    Parameters
    ----------
    statistic : float
        On the Wald scale: k times Chow's F.
    k : int
        The number of coefficients that may change.
    trim : float or (float, float)
        The break falls between the shares `trim` and 1 − `trim` of the rows, or between the two shares given.

    Examples
    --------
    >>> round(sup_f_pvalue(14.925, k=2), 3)
    0.014
    """
    return _pvalue(_sup_tail, statistic, k, trim)


def ave_f_pvalue(statistic: float, k: int, trim: Trim = 0.15) -> float:
    """As `sup_f_pvalue`, for the mean of the Wald statistics."""
    return _pvalue(_ave_tail, statistic, k, trim)


def exp_f_pvalue(statistic: float, k: int, trim: Trim = 0.15) -> float:
    """As `sup_f_pvalue`, for the logarithm of the mean of exp(Wald / 2)."""
    return _pvalue(_exp_tail, 2 * statistic, k, trim)


def sup_f_critical(alpha: float, k: int, trim: Trim = 0.15) -> float:
    """The value that sup-F exceeds with probability `alpha`; the inverse of `sup_f_pvalue`."""
    from scipy.optimize import brentq
    from scipy.special import chdtri

    if not 1e-250 <= alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1 (and be at least 1e-250), not {alpha!r}")
    # Q at one date is χ²(k), and the search over dates multiplies its tail by far less than 1e9.
    low, high = chdtri(k, alpha) / 2, chdtri(k, alpha * 1e-9)
    return brentq(lambda x: math.log(sup_f_pvalue(x, k, trim) / alpha), low, high, xtol=1e-12, rtol=1e-9)


def _pvalue(law: Law, statistic: float, k: int, trim: Trim) -> float:
    from scipy.special import chdtrc, logit

    if operator.index(k) < 1:
        raise ValueError(f"k is the number of coefficients that may change, at least 1, not {k!r}")
    first, last = trim if isinstance(trim, tuple | list) else (trim, 1 - trim)
    if not 0 < first <= last < 1:
        raise ValueError(f"trim must be in (0, 0.5], or a rising pair of shares in (0, 1), not {trim!r}")
    if math.isnan(statistic):
        return math.nan
    start, stop = float(logit(first)), float(logit(last))
    # All three statistics, on the scale of Q, are at most sup-F, whose tail underflows soon after χ²'s.
    single_date = float(chdtrc(k, max(statistic, 0)))
    if single_date in (0, 1) or stop - start < 1e-12:
        return single_date
    coarse, fine = (law(float(statistic), k, start, stop, fineness) for fineness in (1, 2))
    # Richardson's extrapolation, of the logarithm so that the result stays positive.
    return min(fine * (fine / coarse) ** (1 / 3), 1.0) if min(coarse, fine) > 0 else 0.0


def _sup_tail(level: float, k: int, start: float, stop: float, fineness: int) -> float:
    """The chance that r starts above √level or reaches it."""
    edges = _cell_edges(k, level, level, stop - start, 2 * _CELLS * fineness)
    survive = np.zeros((1, len(edges) - 1))
    return float(_killed_share(k, edges, survive, np.zeros(2 * _STEPS * fineness), stop - start)[0])


def _exp_tail(level: float, k: int, start: float, stop: float, fineness: int) -> float:
    """The chance that A = mean(exp(Q/2) − 1) / (exp(level/2) − 1) exceeds 1.

    By Feynman and Kac, 1 − E exp(−sA) is the chance of being killed at s times the rate at which A grows.
    Divided by s, it is the Laplace transform of the tail of A.
    """
    from scipy.special import expit

    steps = max(_STEPS, math.ceil(4 * (stop - start))) * fineness
    share = expit(np.linspace(start, stop, steps + 1))
    density = share * (1 - share) / (share[-1] - share[0])  # dπ/dt, as a share of the range
    # A visit this high lasts about 1 / level, which is ample to take A past 1.
    ceiling = level + 2 * math.log(1 + (level + k) / density.min()) + 12
    edges = _cell_edges(k, level, ceiling, stop - start, _CELLS * fineness)
    q = _midpoints(edges) ** 2
    growth = np.exp((q - level) / 2) * np.expm1(-q / 2) / math.expm1(-level / 2)
    nodes, weights = _euler_rule()
    killed = _killed_share(k, edges, np.outer(nodes, growth), density[1:], stop - start)
    return float(np.sum(weights * (killed / nodes).real))


def _euler_rule() -> tuple[Array, Array]:
    """Nodes and weights that invert a Laplace transform at 1 (Abate and Whitt, 1995).

    The trapezoid rule on Re s = damping gives an alternating series, with relative error exp(−2·damping).
    Its last partial sums are averaged with binomial weights.
    """
    from scipy.special import bdtrc

    terms, averaged, damping = 12, 11, 7.0
    j = np.arange(terms + averaged + 1)
    weights = math.exp(damping) * (-1.0) ** j * bdtrc(j - terms - 1, averaged, 0.5)
    weights[0] /= 2
    return damping + 1j * np.pi * j, weights


def _midpoints(edges: Array) -> Array:
    return (edges[1:] + edges[:-1]) / 2


def _cell_edges(k: int, level: float, ceiling: float, duration: float, cells: int) -> Array:
    """Cells of r up to √ceiling. They are smallest at √level, where the solution has a boundary layer."""
    from scipy.special import gammaincinv

    focus = math.sqrt(level)
    floor = math.sqrt(2 * gammaincinv(k / 2, 1e-20))
    layer = min(2 / focus, focus, 2 * math.sqrt(duration))
    ends = np.arcsinh((np.array([floor, math.sqrt(ceiling)]) - focus) / layer)
    return np.maximum(focus + layer * np.sinh(np.linspace(ends[0], ends[1], cells + 1)), floor)


def _killed_share(k: int, edges: Array, hazards: Array, schedule: Array, duration: float) -> Array:
    """The chance that the stationary process r is killed, for each row of `hazards`.

    It dies above the last edge, and in cell i during step n at the rate hazards[:, i] · schedule[n].
    The chance v(r, t) solves v' = Lv + rate · (1 − v), where L is the generator of r. Finite volumes turn L
    into a birth-and-death chain with the exact χ masses, and BDF2 steps are stable however large the rate.
    """
    from scipy.linalg import get_lapack_funcs
    from scipy.special import chdtrc, logsumexp, xlogy

    def log_density(r: Array) -> Array:
        return xlogy(k - 1, r) - r * r / 2 - (k / 2 - 1) * math.log(2) - math.lgamma(k / 2)

    centres, half = _midpoints(edges), np.diff(edges)[:, None] / 2
    points, weights = np.polynomial.legendre.leggauss(8)
    log_mass = logsumexp(log_density(centres[:, None] + half * points), b=half * weights, axis=1)
    log_flow = log_density(edges[1:]) - np.log(2 * np.diff(centres, append=edges[-1]))
    step = duration / len(schedule)
    up = step * np.exp(log_flow - log_mass)
    down = step * np.append(0, np.exp(log_flow[:-1] - log_mass[1:]))
    leave = up + down
    mass, escape = np.exp(log_mass), np.zeros_like(up)
    escape[-1], up[-1] = up[-1], 0

    # The unknown is mass · v. Its matrix is diagonally dominant by columns, so LAPACK never pivots and tiny
    # entries keep their digits. The rows' chains do not touch, so together they are one tridiagonal system.
    below, above = -np.tile(up, len(hazards))[:-1], -np.tile(down, len(hazards))[1:]
    solve = get_lapack_funcs("gtsv", (hazards,))
    before = killed = np.zeros_like(hazards)
    for n, intensity in enumerate(schedule):
        rate = step * intensity * hazards
        diagonal = (1.5 if n else 1.0) + leave + rate
        known = 2 * killed - before / 2 + mass * (rate + escape)
        before, killed = killed, solve(below, diagonal.ravel(), above, known.ravel())[3].reshape(rate.shape)
    return chdtrc(k, edges[-1] ** 2) + killed.sum(axis=1)


def _ave_tail(level: float, k: int, start: float, stop: float, fineness: int) -> float:
    """ave-F is Σ λ·χ²(k), over the eigenvalues λ of the process's correlation, weighted by dπ."""
    from scipy.special import expit

    edges = np.linspace(start, stop, max(_CELLS // 2, math.ceil(3 * (stop - start))) * fineness + 1)
    t = _midpoints(edges)
    weight = expit(t) * expit(-t)
    root = np.sqrt(weight / weight.sum())
    correlation = np.exp(-np.abs(t[:, None] - t) / 2)
    return _chi_square_sum_tail(level, k, np.linalg.eigvalsh(root[:, None] * correlation * root))


def _chi_square_sum_tail(level: float, k: int, weights: Array) -> float:
    """P(Σ weights·χ²(k) > level), for weights that sum to 1.

    It is the integral of M(s)·exp(−s·level) / (2πi·s) up a path right of zero, where M is the moment
    generating function. Through the saddle point, the integrand does not cancel. Below the mean
    the path passes left of zero, and the pole there adds 1.
    """

    def exponent(s: Array) -> Array:
        return -k / 2 * np.log(1 - 2 * np.outer(s, weights)).sum(axis=1) - s * level

    upper = level >= k
    ratios = np.exp(np.linspace(-12, 12, 241))
    trials = ratios / (1 + ratios) / (2 * weights.max()) if upper else -ratios * k / level
    saddle = trials[np.argmin(exponent(trials) - np.log(np.abs(trials)))]
    spread = (2 * k * np.sum((weights / (1 - 2 * weights * saddle)) ** 2) + saddle**-2) ** -0.5
    # A hyperbola that leans right, where exp(−s·level) decays; its lower half is the conjugate.
    step = 0.08
    u = np.arange(step / 2, 7, step)
    path = saddle + spread * ((np.cosh(u) - 1) / 2 + 1j * np.sinh(u))
    velocity = spread * (np.sinh(u) / 2 + 1j * np.cosh(u))
    integral = step / np.pi * float(np.sum(np.exp(exponent(path)) * velocity / path).imag)
    return integral if upper else 1 + integral
