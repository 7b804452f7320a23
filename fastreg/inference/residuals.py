"""Fitted values, residuals and weights: one value for each row in use."""

import numpy as np

from fastreg.core.named import frozen
from fastreg.estimators.estimate import Estimate
from fastreg.inference.distributions import ratio
from fastreg.kernels.families import links


def fitted_values(estimate: Estimate) -> np.ndarray:
    """The fitted means."""
    fitted = estimate.rowwise("mean")
    if estimate.absorbed is None:
        return fitted
    return frozen(fitted + estimate.absorbed.response_means(estimate.training))


def pearson(estimate: Estimate, eta: np.ndarray) -> np.ndarray:
    """(y − p)·√(count/(p·(1 − p))), given the linear predictor."""
    y, (log_p, log_q) = estimate.training.response, _log_means(estimate, eta)
    with np.errstate(over="ignore", invalid="ignore"):
        odds = np.exp((log_p - log_q) / 2)
        values = np.where(y > 0, ratio(y, odds), 0) - np.where(y < 1, (1 - y) * odds, 0)
    return frozen(values * _root_weights(estimate))


def deviance(estimate: Estimate, eta: np.ndarray) -> np.ndarray:
    """The signed root of twice the log-likelihood that each row lacks of a perfect fit."""
    from scipy.special import xlogy

    y, (log_p, log_q) = estimate.training.response, _log_means(estimate, eta)
    lack = (xlogy(y, y) - y * log_p) + (xlogy(1 - y, 1 - y) - (1 - y) * log_q)
    signed = np.copysign(np.sqrt(2 * np.maximum(lack, 0)), estimate.rowwise("residual"))
    return frozen(signed * _root_weights(estimate))


def _root_weights(estimate: Estimate) -> np.ndarray | float:
    weights = estimate.training.weights
    return 1.0 if weights is None else np.sqrt(weights)


def _log_means(estimate: Estimate, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    from scipy import special

    log_mean = special.log_expit if estimate.model.name == "logit" else special.log_ndtr
    return log_mean(eta), log_mean(-eta)


def information_weights(estimate: Estimate) -> np.ndarray | None:
    """Each row's weight in the information matrix, XᵀWX; None stands for ones."""
    rows = estimate.training
    if estimate.model.least_squares:
        return rows.weights
    eta, link, y = estimate.rowwise("linear"), estimate.solution.link, rows.response
    (success, success_curvature), (failure, failure_curvature) = (
        links.slopes(link, eta),
        links.slopes(link, -eta),
    )
    expected = estimate.method.information == "expected"
    each = success * failure if expected else y * success_curvature + (1 - y) * failure_curvature
    return each if rows.weights is None else each * rows.weights
