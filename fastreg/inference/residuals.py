"""Fitted values, residuals and weights: one value for each row in use."""

import numpy as np

from fastreg.core.named import frozen
from fastreg.estimators.estimate import Estimate
from fastreg.inference.distributions import ratio


def fitted_values(estimate: Estimate) -> np.ndarray:
    """The fitted means."""
    fitted = estimate.rowwise("mean")
    if estimate.absorbed is None:
        return fitted
    return frozen(fitted + estimate.training.absorbed_response)


def pearson(estimate: Estimate, eta: np.ndarray) -> np.ndarray:
    """(y − μ)·√(weight/V(μ)), given the linear predictor."""
    residual = estimate.rowwise("residual")
    values = np.where(residual == 0, 0, ratio(residual, np.sqrt(estimate.solution.family.variances(eta))))
    return frozen(values * _root_weights(estimate))


def deviance(estimate: Estimate, eta: np.ndarray) -> np.ndarray:
    """The signed root of twice the log-likelihood that each row lacks of a perfect fit."""
    from scipy.special import xlogy

    y = estimate.training.response
    lack = estimate.solution.family.deviances(eta, y)
    if estimate.model.binomial:  # A perfect fit of a share still leaves its outcomes uncertain.
        lack += 2 * (xlogy(y, y) + xlogy(1 - y, 1 - y))
    signed = np.copysign(np.sqrt(np.maximum(lack, 0)), estimate.rowwise("residual"))
    return frozen(signed * _root_weights(estimate))


def observation_weights(estimate: Estimate) -> np.ndarray | None:
    """A row's results are those of one of its repeats. Where the repeats differ, they are the whole row's."""
    rows = estimate.training
    return rows.weights if estimate.provenance.weighting.counted_shares else rows.weights_each


def _root_weights(estimate: Estimate) -> np.ndarray | float:
    weights = observation_weights(estimate)
    return 1.0 if weights is None else np.sqrt(weights)


def information_weights(estimate: Estimate, each: bool = False) -> np.ndarray | None:
    """Each row's weight in the information matrix, XᵀWX, or that of `each` repeat. None stands for ones."""
    rows = estimate.training
    weights = observation_weights(estimate) if each else rows.weights
    if estimate.model.least_squares:
        return weights
    eta, expected = estimate.rowwise("linear"), estimate.method.information == "expected"
    return estimate.solution.family.derivatives(eta, rows.response, weights, expected)[1]
