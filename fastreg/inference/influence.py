"""How much each row moves the fit. Only diagonals are computed, never an n × n matrix."""

import numpy as np

from fastreg.inference.distributions import ratio
from fastreg.kernels.estimates.leverage import forms
from fastreg.kernels.families import links
from fastreg.results.binary import BinaryFit
from fastreg.results.fit import Fit
from fastreg.tables.table import Table


def _variances(fit: Fit) -> np.ndarray:
    """xᵀ(XᵀWX)⁻¹x for each row, with the absorbed dummies among the columns."""
    rows = fit.checked_training()
    values = forms(rows.design, fit.solution, None, rows.threads)
    if fit.absorbed is not None:
        values += 1 / fit.absorbed.weights[rows.used(rows.levels)]
    return values


def leverages(fit: Fit, variances: np.ndarray | None = None) -> np.ndarray:
    """The diagonal of the hat matrix."""
    weights = fit.information_weights() if isinstance(fit, BinaryFit) else fit.training.weights
    leverage = (_variances(fit) if variances is None else variances) * (1 if weights is None else weights)
    leverage[leverage > 1 - 1e-13] = 1
    return leverage


@np.errstate(invalid="ignore")  # An exact fit has 0/0 throughout.
def influence(fit: Fit) -> Table:
    """See `Fit.influence`. The variances are the classical ones, and the definitions R's."""
    variances, weights = _variances(fit), fit.training.weights
    leverage = leverages(fit, variances)
    rest = 1 - leverage
    inverse_rest = ratio(1, np.where(rest > 0, rest, np.nan))
    if isinstance(fit, BinaryFit):
        eta, link = fit.linear_predictor, fit.solution.link
        (p, density, _), q = links.mean(link, eta), links.mean(link, -eta)[0]
        fitted_se, noise = density * np.sqrt(variances), p * q
        squares, deviance = fit.resid_pearson**2 * inverse_rest, fit.resid_deviance
        student = np.copysign(np.sqrt(deviance**2 + leverage * squares), deviance)
    else:
        fitted_se, noise = np.sqrt(fit.scale * variances), fit.scale
        squares = fit.resid**2 * inverse_rest * ratio(1 if weights is None else weights, fit.scale)
        # Leaving the row out takes its share from the RSS, and a degree of freedom.
        others = np.maximum(fit.df_resid - squares, 0) * (
            1 / (fit.df_resid - 1) if fit.df_resid > 1 else np.nan
        )
        student = np.copysign(np.sqrt(ratio(squares, others)), fit.resid)
    return Table(
        {
            "leverage": leverage,
            "fitted_se": fitted_se,
            "resid_se": np.sqrt(noise * rest if weights is None else ratio(noise * rest, weights)),
            "student_resid": student,
            "cooks_distance": squares * leverage * inverse_rest / max(fit.rank, 1),
        }
    )
