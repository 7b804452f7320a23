"""Wald tests, and the result that every test has."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from fastreg.core.errors import DataError, abridged
from fastreg.estimators.estimate import Estimate
from fastreg.formula.spec import Term
from fastreg.inference.coefficients import std_errors
from fastreg.inference.distributions import chi2_tail, critical, f_tail, ratio, two_sided
from fastreg.inference.freedom import f_reference, t_df
from fastreg.inference.restrictions import Restrictions, Vocabulary, parse_restrictions
from fastreg.inference.steady import steady
from fastreg.inference.variances import wald_form
from fastreg.tables import cells
from fastreg.tables.cells import number, p_value
from fastreg.tables.page import Grid, Page
from fastreg.tables.printable import Printable

# The gradient of a combination of effects is only rounding if it is below this share of theirs.
TIED = 1e-10
# A restriction of size 1 follows from the others if they leave less of it than this.
IMPLIED = 1e-12
# It contradicts them if its value differs from the one that they imply by this share.
CONTRADICTED = 1e-9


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
    """A test of one restriction, with the `estimate` of its left side minus its right, and its `std_error`."""

    estimate: float
    std_error: float

    def conf_int(self, alpha: float = 0.05) -> tuple[float, float]:
        """The interval for left minus right."""
        df = self.df[1] if self.distribution == "F" else math.inf if self.distribution == "chi2" else self.df
        margin = float(critical(alpha, df)) * self.std_error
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


class Quantities(NamedTuple):
    """What a hypothesis is about: the coefficients, or effects and means that are `derived` from them."""

    names: tuple[str, ...]
    terms: tuple[Term, ...]
    values: np.ndarray
    whitened: np.ndarray  # the gradient of each, in columns
    derived: bool = False

    @classmethod
    def of(cls, estimate: Estimate) -> "Quantities":
        return cls(estimate.names, estimate.spec.terms, estimate.params, estimate.root)


def read_restrictions(
    hypothesis: Any, q: Any, spec: Vocabulary, at: np.ndarray | None = None
) -> Restrictions:
    """From text or from a matrix. Only with `at`, the estimates, may the text be nonlinear."""
    first = (
        hypothesis[0] if isinstance(hypothesis, list | tuple | np.ndarray) and len(hypothesis) else hypothesis
    )
    if isinstance(first, str):
        if q is not None:
            raise TypeError("q goes with a matrix R; in text, write the value after '='")
        return parse_restrictions(hypothesis, spec, at)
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
    return Restrictions(R, np.broadcast_to(q, len(R)), ["R·b = q"])


def _testable(among: Quantities, R: np.ndarray, q: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Independent restrictions on the estimated coefficients. One on absent columns alone says nothing."""
    absent = np.isnan(among.values)
    if (touched := R[:, absent].any(axis=1)).any():
        if touched.all() or R[touched][:, ~absent].any() or q[touched].any():
            name = among.names[np.flatnonzero(absent & R.any(axis=0))[0]]
            if among.derived:
                raise DataError(f"{name!r} has no estimate or no standard error, so it cannot be tested")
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
    rank = int((np.abs(np.diag(triangle)) > IMPLIED).sum())
    implied = linalg.solve_triangular(triangle[:rank, :rank], triangle[:rank, rank:]).T
    values = (q / sizes)[order]
    if (np.abs(implied @ values[:rank] - values[rank:]) > CONTRADICTED * np.abs(values).max()).any():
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


def _departures(among: Quantities, R: np.ndarray, q: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rβ − q for independent restrictions, and its whitened gradients."""
    R, q = _testable(among, R, q)
    gap, gradients = R @ np.nan_to_num(among.values) - q, among.whitened
    if not among.derived:
        return gap, gradients @ R.T
    gradients = np.where(R.any(axis=0), gradients, 0)
    whitened, sizes = gradients @ R.T, np.abs(R) @ np.linalg.norm(gradients, axis=0)
    if not sizes.all() or np.linalg.matrix_rank(whitened / sizes, tol=TIED) < len(R):
        raise DataError(
            "the model itself ties these quantities together, so the data cannot test this; "
            "test fewer restrictions, or add the interaction that lets them differ"
        )
    return gap, whitened


def _wald_of(estimate: Estimate, gap: np.ndarray, whitened: np.ndarray) -> float:
    basis, triangle = np.linalg.qr(whitened)
    return whitened_wald(estimate, basis, linalg.solve_triangular(triangle, gap, trans="T"))


@steady
def wald(estimate: Estimate, R: np.ndarray, q: np.ndarray) -> tuple[float, int]:
    """The Wald statistic of Rβ = q under the fit's covariance, and its number of restrictions."""
    gap, whitened = _departures(Quantities.of(estimate), R, q)
    return _wald_of(estimate, gap, whitened), len(gap)


def f_of_wald(name: str, estimate: Estimate, statistic: float, R: np.ndarray, null: str) -> TestResult:
    """The F test for the Wald statistic of independent restrictions, with their own degrees of freedom."""
    scale, df = f_reference(estimate, estimate.root @ R.T)
    return f_result(name, scale * statistic, len(R), df, null)


def _described(name: str, restrictions: Restrictions) -> tuple[str, str]:
    """The name of a test, and its null in words."""
    labels = restrictions.labels
    null = abridged(labels, most=10)
    return name if restrictions.linear else f"{name}, by the delta method", null


@steady
def joint_test(
    estimate: Estimate, hypothesis: Any, q: Any, as_f: bool, among: Quantities | None = None
) -> TestResult:
    """A Wald test, as F or as χ². By default it is about the coefficients."""
    among = among or Quantities.of(estimate)
    restrictions = read_restrictions(hypothesis, q, among, among.values)
    gap, whitened = _departures(among, restrictions.R, restrictions.q)
    statistic, count = _wald_of(estimate, gap, whitened), len(gap)
    if math.isnan(statistic) and estimate.covariance.meat is not None and not estimate.degenerate:
        tested = f"these {count} restrictions together" if count > 1 else "this restriction"
        raise DataError(
            f"the covariance ({estimate.covariance.description}) has too low a rank to test {tested}, or some "
            "combination has a negative variance, or one cluster or row determines it; test fewer, or use more "
            "clusters"
        )
    name, null = _described("F test" if as_f else "Wald test", restrictions)
    if as_f:
        scale, df = f_reference(estimate, whitened)
        result = f_result(name, scale * statistic, count, df, null)
    else:
        result = chi2_result(name, statistic, count, null)
    if len(restrictions.R) > 1:
        return result
    return Contrast(
        **vars(result), estimate=float(gap[0]), std_error=float(std_errors(estimate, whitened)[0])
    )


@steady
def t_test(estimate: Estimate, hypothesis: Any, q: Any, among: Quantities | None = None) -> Contrast:
    """The test of one restriction. By default it is about the coefficients."""
    among = among or Quantities.of(estimate)
    restrictions = read_restrictions(hypothesis, q, among, among.values)
    if len(restrictions.R) != 1:
        raise DataError(f"t_test takes one restriction, and this is {len(restrictions.R)}; use f_test")
    (gap,), whitened = _departures(among, restrictions.R, restrictions.q)
    error, df = float(std_errors(estimate, whitened)[0]), np.asarray(t_df(estimate, whitened)).item()
    statistic = math.nan if estimate.degenerate else float(ratio(gap, error))
    letter, pvalue = "z" if math.isinf(df) else "t", float(two_sided(statistic, df))
    name, null = _described(f"{letter} test", restrictions)
    return Contrast(name, statistic, pvalue, df, letter, null, estimate=float(gap), std_error=error)
