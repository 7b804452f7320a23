"""Wald tests, and the result that every test has."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import linalg

from fastreg.core.errors import DataError
from fastreg.estimators.estimate import Estimate
from fastreg.formula.spec import Spec
from fastreg.inference.coefficients import std_errors
from fastreg.inference.distributions import chi2_tail, critical, f_tail, ratio, two_sided
from fastreg.inference.freedom import f_reference, t_df
from fastreg.inference.restrictions import parse_restrictions
from fastreg.inference.steady import steady
from fastreg.inference.variances import wald_form
from fastreg.tables import cells
from fastreg.tables.cells import number, p_value
from fastreg.tables.page import Grid, Page
from fastreg.tables.printable import Printable


@dataclass(frozen=True, repr=False, eq=False)
class TestResult(Printable):
    """A test's `statistic`, `pvalue` and `df`, which is a pair for F."""

    name: str
    statistic: float
    pvalue: float
    df: Any
    distribution: str
    null: str = ""

    __test__ = False  # for pytest
    _width = 80

    def _page(self, digits: int, elide: bool) -> Page:

        return hypothesis_page(self, digits)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Contrast(TestResult):
    """A t test, with the `estimate` of Rβ − q and its `std_error`."""

    estimate: float
    std_error: float

    def conf_int(self, alpha: float = 0.05) -> tuple[float, float]:
        """The interval for Rβ − q."""
        margin = float(critical(alpha, self.df)) * self.std_error
        return self.estimate - margin, self.estimate + margin

    def _page(self, digits: int, elide: bool) -> Page:

        estimate, error = number(self.estimate, digits), number(self.std_error, digits)
        return hypothesis_page(self, digits, notes=[f"Left minus right: {estimate} (std. error {error})"])


def hypothesis_page(
    result: TestResult, digits: int, grids: Sequence[Grid] = (), notes: Sequence[str] = ()
) -> Page:
    """The printout of a test result. A test with more to show adds its own `grids` and `notes`."""
    df = () if result.df is None else np.atleast_1d(result.df)
    degrees = ", ".join(degrees_cell(value) for value in df if math.isfinite(value))
    label = f"{result.distribution}({degrees})" if degrees else result.distribution
    rows = [(label, number(result.statistic, digits + 1)), ("p-value", p_value(result.pvalue, digits))]
    null = [f"Null hypothesis: {result.null}"] if result.null else []
    return Page([Grid("lr", [], [rows]), *grids], result.name, [*null, *notes])


def degrees_cell(df: float) -> str:
    """Degrees of freedom as text. Satterthwaite's are not whole."""
    return cells.count(df) if float(df).is_integer() else f"{df:,.2f}" if math.isfinite(df) else "NaN"


def f_result(name: str, wald: float, count: int, df: float, null: str = "") -> TestResult:
    """The F form of a Wald statistic for `count` restrictions."""
    statistic = float(ratio(wald, count))
    return TestResult(name, statistic, float(f_tail(statistic, count, df)), (count, df), "F", null)


def chi2_result(name: str, statistic: float, df: int, null: str = "") -> TestResult:
    """A χ² test."""
    return TestResult(name, float(statistic), float(chi2_tail(statistic, df)), df, "chi2", null)


def read_restrictions(hypothesis: Any, q: Any, spec: Spec) -> tuple[np.ndarray, np.ndarray, str]:
    """R, q and the null in words, from text or from a matrix."""
    first = (
        hypothesis[0] if isinstance(hypothesis, list | tuple | np.ndarray) and len(hypothesis) else hypothesis
    )
    if isinstance(first, str):
        if q is not None:
            raise TypeError("q goes with a matrix R; in text, write the value after '='")
        R, q, labels = parse_restrictions(hypothesis, spec)
        return R, q, ", ".join(labels[:10]) + ", …" * (len(labels) > 10)
    try:
        R, q = (
            np.atleast_2d(np.asarray(hypothesis, np.float64)),
            np.ravel(0 if q is None else q).astype(np.float64),
        )
    except (TypeError, ValueError):
        raise DataError(
            'a hypothesis is text such as "a = 0", or a matrix R and a vector q of numbers'
        ) from None
    if R.ndim != 2 or R.shape[1] != len(spec.names) or not len(R):
        raise DataError(
            f"R has shape {R.shape}, but needs a column for each of {len(spec.names)} coefficients"
        )
    if len(q) not in (1, len(R)):
        raise DataError(f"q has {len(q)} values, but R has {len(R)} rows")
    if not (np.isfinite(R).all() and np.isfinite(q).all()):
        raise DataError("R and q must be finite")
    return R, np.broadcast_to(q, len(R)), "Rβ = q"


def _testable(estimate: Estimate, R: np.ndarray, q: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Independent restrictions on the estimated coefficients. One on absent columns alone says nothing."""
    absent = np.isnan(estimate.params)
    if (touched := R[:, absent].any(axis=1)).any():
        if touched.all() or R[touched][:, ~absent].any() or q[touched].any():
            name = estimate.names[np.flatnonzero(absent & R.any(axis=0))[0]]
            raise DataError(f"{name!r} is collinear, so it has no coefficient to test")
        R, q = R[~touched], q[~touched]
    if not R.any():
        raise DataError("the hypothesis involves no coefficient")
    if len(R) == 1 or ((R != 0).sum(axis=0).max() == 1 and R.any(axis=1).all()):
        return R, q
    # Neither the units of the columns nor the scale of a row may decide the rank.
    scaled = np.nan_to_num(ratio(R, np.abs(R).max(axis=0)))
    sizes = np.abs(scaled).max(axis=1) + ~R.any(axis=1)
    triangle, order = linalg.qr(scaled.T / sizes, mode="r", pivoting=True)
    rank = int((np.abs(np.diag(triangle)) > 1e-12).sum())
    implied = linalg.solve_triangular(triangle[:rank, :rank], triangle[:rank, rank:]).T
    values = (q / sizes)[order]
    if (np.abs(implied @ values[:rank] - values[rank:]) > 1e-9 * np.abs(values).max()).any():
        raise DataError("the restrictions contradict each other")
    return R[order[:rank]], q[order[:rank]]


def whitened_wald(estimate: Estimate, basis: np.ndarray, values: np.ndarray) -> float:
    """uᵀ·V[u]⁻¹·u, for estimates u along an orthonormal `basis` of the whitened space.

    NaN if a robust covariance has too low a rank, or the response is constant.
    """
    if estimate.degenerate:
        return math.nan
    if estimate.covariance.meat is None:
        return float(ratio(values @ values, estimate.scale))
    return wald_form(estimate, basis, values)


@steady
def wald(estimate: Estimate, R: np.ndarray, q: np.ndarray) -> tuple[float, int]:
    """The Wald statistic of Rβ = q under the fit's covariance, and its number of restrictions."""
    R, q = _testable(estimate, R, q)
    basis, triangle = np.linalg.qr(estimate.root @ R.T)
    gap = R @ np.nan_to_num(estimate.params) - q
    return whitened_wald(estimate, basis, linalg.solve_triangular(triangle, gap, trans="T")), len(R)


def f_of_wald(name: str, estimate: Estimate, statistic: float, R: np.ndarray, null: str) -> TestResult:
    """The F test for the Wald statistic of independent restrictions, with their own degrees of freedom."""
    scale, df = f_reference(estimate, estimate.root @ R.T)
    return f_result(name, scale * statistic, len(R), df, null)


def joint_test(estimate: Estimate, hypothesis: Any, q: Any, as_f: bool) -> TestResult:
    """A Wald test, as F or as χ²."""
    R, q, null = read_restrictions(hypothesis, q, estimate.spec)
    statistic, count = wald(estimate, R, q)
    if math.isnan(statistic) and estimate.covariance.meat is not None and not estimate.degenerate:
        raise DataError(
            f"the covariance ({estimate.covariance.description}) has too low a rank to test these {count} "
            "restrictions together, or one cluster or row determines some; test fewer, or use more clusters"
        )
    if as_f:
        return f_of_wald("F test", estimate, statistic, _testable(estimate, R, q)[0], null)
    return chi2_result("Wald test", statistic, count, null)


@steady
def t_test(estimate: Estimate, hypothesis: Any, q: Any) -> Contrast:
    """The test of one restriction."""
    R, q, null = read_restrictions(hypothesis, q, estimate.spec)
    if len(R) != 1:
        raise DataError(f"t_test takes one restriction, and this is {len(R)}; use f_test")
    R, q = _testable(estimate, R, q)
    gap = float(R[0] @ np.nan_to_num(estimate.params) - q[0])
    whitened = estimate.root @ R.T
    error, df = float(std_errors(estimate, whitened)[0]), np.asarray(t_df(estimate, whitened)).item()
    statistic = math.nan if estimate.degenerate else float(ratio(gap, error))
    letter, pvalue = "z" if math.isinf(df) else "t", float(two_sided(statistic, df))
    return Contrast(f"{letter} test", statistic, pvalue, df, letter, null, estimate=gap, std_error=error)
