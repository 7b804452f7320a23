"""Standard errors, tests and intervals of the coefficients, under the estimate's covariance."""

import numpy as np

from fastreg.core.named import frozen
from fastreg.estimators.covariance import VANISHED
from fastreg.estimators.estimate import Estimate
from fastreg.inference.derived import Derived, Origin
from fastreg.inference.distributions import critical, estimate_columns, ratio, two_sided
from fastreg.inference.freedom import coefficient_df
from fastreg.inference.profile import firth_notes, profile_intervals, profile_pvalues, uses_profile
from fastreg.inference.steady import steady
from fastreg.inference.variances import robust_variances
from fastreg.kernels.scores.meat import standard_errors
from fastreg.tables.table import Table

# Up to this width the kernel gives robust errors sooner than NumPy can start on them.
NARROW = 40


@steady
def std_errors(estimate: Estimate, whitened: np.ndarray) -> np.ndarray:
    """The standard error for each column of whitened gradients."""
    if estimate.covariance.meat is None:
        return np.sqrt(estimate.scale * (whitened**2).sum(axis=0))
    return np.sqrt(robust_variances(estimate, whitened))


def bse(estimate: Estimate) -> np.ndarray:
    """The standard error of each coefficient."""
    covariance, meat = estimate.covariance, estimate.covariance.meat
    if meat is None and estimate.absorbed is None:
        return estimate.solution.bse
    plain = not estimate.solution.status and covariance.confined is covariance.unclipped is None
    narrow = meat is not None and len(meat) <= NARROW and not estimate.model.classes
    if meat is not None and narrow and plain:
        return frozen(
            standard_errors(estimate.solution, np.ascontiguousarray(meat), VANISHED * estimate.meat_scale)
        )
    return frozen(np.where(np.isnan(estimate.params), np.nan, std_errors(estimate, estimate.root)))


def tvalues(estimate: Estimate, errors: np.ndarray) -> np.ndarray:
    """Each coefficient over its standard error."""
    return ratio(estimate.params, errors * (np.nan if estimate.degenerate else 1))


def pvalues(estimate: Estimate, errors: np.ndarray) -> np.ndarray:
    """Two-sided."""
    if uses_profile(estimate):
        return profile_pvalues(estimate)
    return two_sided(tvalues(estimate, errors), coefficient_df(estimate))


def conf_int(estimate: Estimate, errors: np.ndarray, alpha: float) -> np.ndarray:
    """The (k, 2) intervals of level 1 − `alpha`."""
    if uses_profile(estimate):
        return profile_intervals(estimate, alpha)
    margin = critical(alpha, coefficient_df(estimate)) * errors
    return np.column_stack([estimate.params - margin, estimate.params + margin])


@steady
def cov_params(estimate: Estimate) -> np.ndarray:
    """The (k, k) covariance of the coefficients."""
    root, meat, absent = estimate.root, estimate.covariance.meat, np.isnan(bse(estimate))
    matrix = root.T @ (estimate.scale * root if meat is None else meat @ root)
    return np.where(absent | absent[:, None], np.nan, (matrix + matrix.T) / 2)


def tidy(estimate: Estimate, alpha: float = 0.05) -> Table:
    """Each coefficient with its test and its interval."""
    errors = bse(estimate)
    columns = estimate_columns(estimate.params, errors, coefficient_df(estimate), alpha)
    if estimate.degenerate:
        columns |= {"statistic": tvalues(estimate, errors), "p_value": pvalues(estimate, errors)}
    if uses_profile(estimate):
        low, high = profile_intervals(estimate, alpha).T
        columns |= {"p_value": profile_pvalues(estimate), "conf_low": low, "conf_high": high}
    return Table({"term": np.array(estimate.names, object), **columns}, notes=firth_notes(estimate))


def ratios(estimate: Estimate, alpha: float, title: str) -> Table:
    """exp(β), with the interval of β and its p-value."""
    table = tidy(estimate, alpha)
    with np.errstate(over="ignore"):
        columns = {name: np.exp(table[name]) for name in ("estimate", "conf_low", "conf_high")}
    columns = {"term": table["term"], **columns, "p_value": table["p_value"]}
    return Derived(columns, title, table.notes, Origin(estimate, alpha, table["term"]))
