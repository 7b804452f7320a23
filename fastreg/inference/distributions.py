"""Tail probabilities and quantiles. Infinite degrees of freedom give the normal and the χ² limits."""

import math
from typing import Any

import numpy as np

# Below this a p-value begins to lose digits, so its logarithm is computed directly.
SMALLEST_P = 1e-290
# Python answers for one number several times sooner than NumPy.
_NUMBERS = (float, int)


def _is_infinite(df: Any) -> bool:
    return math.isinf(df) if isinstance(df, _NUMBERS) else bool(np.isinf(df).all())


def two_sided(statistic: Any, df: Any) -> Any:
    """P(|t| > |statistic|)."""
    from scipy import special

    tail = -np.abs(statistic)
    return 2 * (special.ndtr(tail) if _is_infinite(df) else special.stdtr(df, tail))


def neg_log10_two_sided(statistic: np.ndarray, df: np.ndarray) -> np.ndarray:
    """−log₁₀ of `two_sided`, for arrays of one shape, also where that underflows."""
    from scipy import special

    size, pvalue = np.abs(statistic), two_sided(statistic, df)
    logs = np.log(np.maximum(pvalue, SMALLEST_P))
    normal, student = (pvalue < SMALLEST_P) & np.isinf(df), (pvalue < SMALLEST_P) & np.isfinite(df)
    logs[normal] = math.log(2) + special.log_ndtr(-size[normal])
    logs[student] = _log_far_tails(size[student], df[student])
    return 0 - logs / math.log(10)


def _log_far_tails(t: np.ndarray, df: np.ndarray) -> np.ndarray:
    """log P(|T| > t) for t > 36. With a = df/2 and x = df/(df + t²), that probability is

    xᵃ/(√(1 − x)·a·B(a, ½))·₂F₁(½, 1; a + 1; −df/t²), and term n + 1 of the series is under (2n + 1)/t² of term n.
    """
    from scipy import special

    a, odds = df / 2, df / t / t
    term, series = np.ones_like(t), np.ones_like(t)
    for n in range(8):
        term *= -odds * (n + 0.5) / (a + 1 + n)
        series += term
    log_x = -np.logaddexp(0, 2 * np.log(t / np.sqrt(df)))
    return a * log_x + np.log1p(odds) / 2 - np.log(a) - special.betaln(a, 0.5) + np.log(series)


def critical(alpha: float, df: Any) -> Any:
    """The c with P(|t| > c) = alpha."""
    from scipy import special

    check_alpha(alpha)
    return -(special.ndtri(alpha / 2) if _is_infinite(df) else special.stdtrit(df, alpha / 2))


def chi2_tail(statistic: Any, df: Any) -> Any:
    """P(χ² > statistic)."""
    from scipy import special

    if isinstance(df, _NUMBERS) and df > 0:
        return special.chdtrc(df, statistic)
    return np.where(df > 0, special.chdtrc(df, statistic), np.nan)[()]


def f_tail(statistic: Any, numerator: Any, denominator: Any) -> Any:
    """P(F > statistic)."""
    from scipy import special

    if _is_infinite(denominator):
        return chi2_tail(statistic * numerator, numerator)
    return special.fdtrc(numerator, denominator, statistic)


def check_alpha(alpha: float) -> None:
    """Refuse a level that is not a probability."""
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1, such as 0.05 for 95% intervals, not {alpha!r}")


def ratio(top: Any, bottom: Any) -> Any:
    """top/bottom, which is infinite or NaN, silently, where a fit is perfect."""
    if isinstance(top, _NUMBERS) and isinstance(bottom, _NUMBERS) and bottom:
        return np.float64(float(top) / float(bottom))
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.divide(top, bottom)


def estimate_columns(estimate: Any, std_error: Any, df: Any, alpha: float) -> dict[str, np.ndarray]:
    """The columns that every table of estimates has, and `df` if each row has its own."""
    estimate, std_error = np.asarray(estimate), np.asarray(std_error)
    statistic, margin = ratio(estimate, std_error), critical(alpha, df) * std_error
    return {
        "estimate": estimate,
        "std_error": std_error,
        "statistic": statistic,
        "p_value": two_sided(statistic, df),
        "conf_low": estimate - margin,
        "conf_high": estimate + margin,
    } | ({"df": df} if np.ndim(df) else {})
