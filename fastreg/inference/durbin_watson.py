"""The distribution of d = eᵀAe/eᵀe under normal errors, where A = DᵀD and D takes first differences."""

import itertools
import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from fastreg.estimators.estimate import Estimate
from fastreg.inference.hypotheses import TestResult

EXACT_BELOW = 100
BLOCK_VALUES = 1 << 17


class DurbinWatson(TestResult):
    """The Durbin–Watson test. Its p-value costs more than its statistic, and is computed on first use."""

    def __init__(
        self, estimate: Estimate, rows: np.ndarray | None, statistic: float, alternative: str
    ) -> None:
        sign = {"greater": "positive ", "less": "negative "}.get(alternative, "")
        shown = {"name": "Durbin-Watson test", "statistic": statistic, "df": None, "distribution": "DW"}
        if estimate.absorbed is not None:
            shown["name"] = "Durbin-Watson statistic (with absorb=, use breusch_godfrey for a p-value)"
        vars(self).update(shown, null=f"no {sign}serial correlation", _state=(estimate, rows, alternative))

    @cached_property
    def pvalue(self) -> float:
        estimate, rows, alternative = vars(self)["_state"]
        if math.isnan(self.statistic) or estimate.df_resid < 2 or estimate.absorbed is not None:
            return math.nan
        law = _exact if estimate.nobs < EXACT_BELOW else _normal
        below, above = law(self.statistic, _bases(estimate, rows), int(estimate.nobs))
        return {"greater": below, "less": above}.get(alternative, min(2 * min(below, above), 1.0))


def _bases(estimate: Estimate, rows: np.ndarray | None) -> Iterator[np.ndarray]:
    """An orthonormal basis Q of the weighted columns, some rows at a time."""
    training, solution = estimate.checked_training(), estimate.solution
    training = training if rows is None else training.restricted(rows)
    root, weights = solution.root[np.diag(solution.root) != 0], training.weights
    first, count = int(not estimate.spec.intercept), training.design.nrows
    step = max(BLOCK_VALUES // len(solution.coef), EXACT_BELOW)
    for start in range(0, count, step):
        working = training.design.part(start, min(step, count - start)).dense() - solution.shift[first:-1]
        basis = working @ root[:, first:].T
        yield basis if weights is None else basis * np.sqrt(weights[start : start + step, None])


def _exact(d: float, bases: Iterator[np.ndarray], n: int) -> tuple[float, float]:
    """Imhof's integral for P(Σ(λ − d)·χ² < 0), over the eigenvalues λ of A on the residual space."""
    basis = next(bases)
    residual_space = np.linalg.qr(basis, mode="complete")[0][:, basis.shape[1] :]
    weights = (
        np.linalg.svd(np.diff(residual_space, axis=0, prepend=residual_space[:1]), compute_uv=False) ** 2 - d
    )
    # In log u the integrand is smooth and falls off exponentially, so the trapezoidal rule converges fast.
    step = 0.02
    products = np.exp(np.arange(-40, 45, step))[:, None] * weights
    terms = np.sin(np.arctan(products).sum(axis=1) / 2) * np.exp(-np.log1p(products**2).sum(axis=1) / 4)
    above = min(max(0.5 + step * float(terms.sum()) / math.pi, 0.0), 1.0)
    return 1 - above, above


def _normal(d: float, bases: Iterator[np.ndarray], n: int) -> tuple[float, float]:
    """The normal distribution with d's mean and variance, which come from tr(MA) and tr((MA)²)."""
    first = next(bases)
    k = first.shape[1]
    inner, outer = np.zeros((k, k)), 0.0  # QᵀAQ and ‖AQ‖²
    last_row, last_step = first[:1], np.zeros((1, k))
    for basis in itertools.chain([first], bases):
        steps = np.diff(basis, axis=0, prepend=last_row)
        inner += steps.T @ steps
        outer += float((np.diff(steps, axis=0, prepend=last_step) ** 2).sum())
        last_row, last_step = basis[-1:], steps[-1:]
    outer += float((last_step**2).sum())
    trace, trace_of_square = 2 * (n - 1) - np.trace(inner), 2 * (3 * n - 4) - 2 * outer + (inner**2).sum()
    mean = trace / (n - k)
    z = (d - mean) / math.sqrt(2 * (trace_of_square - trace * mean) / ((n - k) * (n - k + 2)))
    return math.erfc(-z / math.sqrt(2)) / 2, math.erfc(z / math.sqrt(2)) / 2
