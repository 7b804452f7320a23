"""The whole-model statistics that summaries and comparisons show, keyed by the fit's attribute."""

from typing import Any

from fastreg.tables.cells import Number, count, number, p_value

MODEL_NAMES = {"ols": "Least squares", "lpm": "Linear probability", "logit": "Logit", "probit": "Probit"}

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
    "llf": "Log-likelihood",
    "llnull": "Null log-likelihood",
    "llr": "LR statistic",
    "llr_pvalue": "LR p-value",
    "aic": "AIC",
    "bic": "BIC",
    "n_iter": "Iterations",
    "covariance": "Standard errors",
}

_COUNTS = {"nobs", "ndropped", "df_model", "df_resid", "n_iter"}
# These are compared by their differences, so their decimals matter however large they are.
_LIKELIHOODS = {"llf", "llnull", "aic", "bic"}


def is_binary(fit: Any) -> bool:
    return fit.model in ("logit", "probit")


def statistic(fit: Any, key: str) -> Any:
    """The value of one of `LABELS`, or None where this kind of fit has none."""
    if key == "covariance":
        return fit.covariance.description
    if key == "sigma":
        return None if is_binary(fit) else fit.scale**0.5
    if key == "rsquared_within" and fit.absorbed is None:
        return None
    return getattr(fit, key, None)


def statistic_cell(fit: Any, key: str, digits: int) -> str:
    value = statistic(fit, key)
    if value is None or isinstance(value, str):
        return value or ""
    if key in _COUNTS:
        return count(value)
    if key.endswith("_pvalue"):
        return p_value(value, digits)
    if key in _LIKELIHOODS and 1 <= abs(value) < 1e12:
        return Number(f"{value:.{max(digits - 2, 1)}f}")
    return number(value, digits)
