"""How much each row moves the fit. Only diagonals are computed, never an n × n matrix."""

import numpy as np

from fastreg.estimators.estimate import Estimate
from fastreg.inference import residuals
from fastreg.inference.absorption import FITTED_EXACTLY, effect_variances
from fastreg.inference.distributions import ratio
from fastreg.kernels.estimates.leverage import forms, rounding
from fastreg.tables.table import Table


def _variances(estimate: Estimate) -> np.ndarray:
    """xᵀ(XᵀWX)⁻¹x for each row, with the absorbed dummies among the columns."""
    estimate.refuse_classes("a leverage")
    rows = estimate.checked_training()
    values = forms(rows.design, estimate.solution, None, rows.threads)
    if estimate.absorbed is not None:
        values += effect_variances(estimate, residuals.information_weights(estimate))
    return values


def leverages(estimate: Estimate, variances: np.ndarray | None = None) -> np.ndarray:
    """The diagonal of the hat matrix."""
    weights = residuals.information_weights(estimate, each=True)
    leverage = (_variances(estimate) if variances is None else variances) * (
        1 if weights is None else weights
    )
    error = rounding(estimate.training.design, estimate.solution)
    leverage[leverage > 1 - (error if estimate.absorbed is None else max(error, FITTED_EXACTLY))] = 1
    return leverage


@np.errstate(invalid="ignore")  # An exact fit has 0/0 throughout.
def influence(estimate: Estimate) -> Table:
    """See `Fit.influence`. The variances are the classical ones, and the definitions R's."""
    estimate.refuse_instruments("influence, as least squares measures it,")
    variances, weights = _variances(estimate), residuals.observation_weights(estimate)
    leverage = leverages(estimate, variances)
    rest = 1 - leverage
    inverse_rest = ratio(1, np.where(rest > 0, rest, np.nan))
    if not estimate.model.least_squares:
        eta, family = estimate.rowwise("linear"), estimate.solution.family
        fitted_se = np.abs(family.means(eta)[2]) * np.sqrt(estimate.scale * variances)
        noise = estimate.scale * family.variances(eta)
        squares, deviance = (
            residuals.pearson(estimate, eta) ** 2 * inverse_rest,
            residuals.deviance(estimate, eta),
        )
        student = np.copysign(np.sqrt(deviance**2 + leverage * squares), deviance)
        if family.has_dispersion:  # As in R, the dispersion without the row comes from the deviance.
            others = np.maximum(estimate.stats["deviance"] - deviance**2 * inverse_rest, 0)
            student = ratio(student, np.sqrt(ratio(others, max(estimate.df_resid - 1, 0))))
            squares = ratio(squares, estimate.scale)
    else:
        fitted_se, noise = np.sqrt(estimate.scale * variances), estimate.scale
        resid = estimate.rowwise("residual")
        squares = resid**2 * inverse_rest * ratio(1 if weights is None else weights, estimate.scale)
        # Leaving the row out takes its share from the RSS, and a degree of freedom.
        others = np.maximum(estimate.df_resid - squares, 0) * (
            1 / (estimate.df_resid - 1) if estimate.df_resid > 1 else np.nan
        )
        student = np.copysign(np.sqrt(ratio(squares, others)), resid)
    return Table(
        {
            "leverage": leverage,
            "fitted_se": fitted_se,
            "resid_se": np.sqrt(noise * rest if weights is None else ratio(noise * rest, weights)),
            "student_resid": student,
            "cooks_distance": squares * leverage * inverse_rest / max(estimate.rank, 1),
        }
    )
