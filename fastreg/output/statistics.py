"""The whole-model statistics that summaries and comparisons show, keyed by the fit's attribute."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

from fastreg.estimators.estimate import Estimate
from fastreg.inference import goodness
from fastreg.inference.instruments import weakest_first_stage
from fastreg.tables.cells import Number, count, number, p_value

LABELS = {
    "nobs": "Observations",
    "ndropped": "Rows dropped",
    "df_model": "Model df",
    "df_resid": "Residual df",
    "rsquared": "R-squared",
    "rsquared_adj": "Adj. R-squared",
    "rsquared_within": "Within R-squared",
    "prsquared": "Pseudo R-squared",
    "sigma": "Residual std. error",
    "ssr": "Residual sum of squares",
    "fvalue": "F statistic",
    "f_pvalue": "F p-value",
    "first_stage_f": "First-stage F",
    "llf": "Log-likelihood",
    "llnull": "Null log-likelihood",
    "llr": "LR statistic",
    "llr_pvalue": "LR p-value",
    "wald": "Wald statistic",
    "wald_pvalue": "Wald p-value",
    "deviance": "Deviance",
    "null_deviance": "Null deviance",
    "pearson_chi2": "Pearson chi-squared",
    "scale": "Dispersion",
    "theta": "Theta",
    "theta_se": "Theta std. error",
    "aic": "AIC",
    "bic": "BIC",
    "n_iter": "Iterations",
    "covariance": "Standard errors",
}

_COUNTS = {"nobs", "ndropped", "df_model", "df_resid", "n_iter"}
# These are compared by their differences, so their decimals matter however large they are.
_LIKELIHOODS = {"llf", "llnull", "aic", "bic", "deviance", "null_deviance", "pearson_chi2"}


Statistics = dict[str, Callable[[Estimate], Any]]

_EVERY_MODEL: Statistics = {
    **{key: attrgetter(key) for key in ("nobs", "df_model", "df_resid")},
    "ndropped": lambda estimate: sum(estimate.provenance.dropped.values()),
    "llf": goodness.llf,
    "aic": goodness.aic,
    "bic": goodness.bic,
    "covariance": attrgetter("covariance.description"),
}
_LEAST_SQUARES: Statistics = _EVERY_MODEL | {
    "rsquared": goodness.rsquared,
    "rsquared_adj": goodness.rsquared_adj,
    "rsquared_within": lambda estimate: estimate.absorbed and goodness.rsquared_within(estimate),
    "sigma": lambda estimate: estimate.scale**0.5,
    "ssr": goodness.ssr,
    "fvalue": goodness.fvalue,
    "f_pvalue": goodness.f_pvalue,
}
_AVERAGED = {"nobs", "ndropped", "df_model", "rsquared", "fvalue", "f_pvalue", "covariance"}
_TWO_STAGES: Statistics = {key: value for key, value in _LEAST_SQUARES.items() if key not in _LIKELIHOODS}
_TWO_STAGES["first_stage_f"] = weakest_first_stage
_MAXIMUM_LIKELIHOOD: Statistics = _EVERY_MODEL | {
    "prsquared": goodness.prsquared,
    "llnull": goodness.llnull,
    "llr": lambda estimate: None if goodness.prefers_wald(estimate) else goodness.llr(estimate),
    "llr_pvalue": lambda estimate: None if goodness.prefers_wald(estimate) else goodness.llr_pvalue(estimate),
    "wald": lambda estimate: goodness.wald(estimate) if goodness.prefers_wald(estimate) else None,
    "wald_pvalue": lambda estimate: (
        goodness.wald_pvalue(estimate) if goodness.prefers_wald(estimate) else None
    ),
    "n_iter": goodness.n_iter,
    "deviance": lambda estimate: estimate.stats["deviance"],
    "null_deviance": lambda estimate: estimate.stats["null_deviance"],
    "pearson_chi2": lambda estimate: estimate.stats["pearson"],
    "scale": lambda estimate: estimate.scale if estimate.model.family.has_dispersion else None,
    "theta": lambda estimate: estimate.solution.family.parameter if estimate.model.has_theta else None,
    "theta_se": lambda estimate: error if (error := estimate.stats["theta_se"]) > 0 else None,
}


def statistic(estimate: Estimate, key: str) -> Any:
    """The value of one of `LABELS`, or None where this kind of model has none."""
    if estimate.model.averaged and key not in _AVERAGED:
        return None
    if estimate.instruments is not None:
        return _TWO_STAGES[key](estimate) if key in _TWO_STAGES else None
    compute = (_LEAST_SQUARES if estimate.model.least_squares else _MAXIMUM_LIKELIHOOD).get(key)
    return compute and compute(estimate)


def statistic_cell(estimate: Estimate, key: str, digits: int) -> str:
    value = statistic(estimate, key)
    if value is None or isinstance(value, str):
        return value or ""
    if key in _COUNTS:
        return count(value)
    if key.endswith("_pvalue"):
        return p_value(value, digits)
    if key in _LIKELIHOODS and 1 <= abs(value) < 1e12:
        return Number(f"{value:.{max(digits - 2, 1)}f}")
    return number(value, digits)
