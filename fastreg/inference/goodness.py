"""Statistics of the model as a whole."""

import math

import numpy as np
from scipy import linalg

from fastreg.estimators.equations import Equations
from fastreg.estimators.estimate import Estimate
from fastreg.estimators.maximum import with_series_likelihood
from fastreg.inference.distributions import check_alpha, chi2_tail, f_tail, ratio
from fastreg.inference.freedom import f_reference
from fastreg.inference.hypotheses import whitened_wald
from fastreg.inference.steady import steady
from fastreg.kernels.estimates.solution import Solution


def likelihoods(estimate: Estimate) -> Solution:
    """The solution, with Tweedie's likelihoods if they are not yet known and the rows are at hand."""
    if estimate.model.slow_likelihood and estimate.has_rows and math.isnan(estimate.stats["llf"]):
        return with_series_likelihood(estimate.solution, estimate.checked_training(), estimate.scale)
    return estimate.solution


def llf(estimate: Estimate) -> float:
    """The maximised log-likelihood; for least squares the normal one, at σ² = RSS/n."""
    estimate.refuse_instruments("a likelihood, with its AIC and BIC,")
    stats = estimate.stats
    if not estimate.model.least_squares:
        return likelihoods(estimate).stats["llf"]
    if not stats["ssr"]:
        return math.inf
    return (stats["log_weights"] - estimate.nobs * (math.log(2 * math.pi * scale_ml(estimate)) + 1)) / 2


def _parameters(estimate: Estimate) -> int:
    """A dispersion counts, as in R, and so does a θ that was estimated."""
    family = estimate.model.family
    return estimate.rank + (family.has_dispersion or math.isnan(family.parameter))


def aic(estimate: Estimate) -> float:
    return 2 * _parameters(estimate) - 2 * llf(estimate)


def bic(estimate: Estimate) -> float:
    return math.log(estimate.nobs) * _parameters(estimate) - 2 * llf(estimate)


# Least squares


def ssr(estimate: Estimate) -> float:
    return estimate.stats["ssr"]


def ess(estimate: Estimate) -> float:
    return estimate.stats["ess"] + (estimate.absorbed.between if estimate.absorbed else 0)


def scale_ml(estimate: Estimate) -> float:
    return ssr(estimate) / estimate.nobs


def scale_conf_int(estimate: Estimate, alpha: float) -> tuple[float, float]:
    """From RSS/σ² ~ χ²(n − k)."""
    from scipy import special

    check_alpha(alpha)
    estimate.refuse_instruments("the interval for σ²")
    half = estimate.df_resid / 2
    high, low = 2 * special.gammainccinv(half, alpha / 2), 2 * special.gammaincinv(half, alpha / 2)
    return float(ratio(ssr(estimate), high)), float(ratio(ssr(estimate), low))


def rsquared(estimate: Estimate) -> float:
    return float(ratio(ess(estimate), ess(estimate) + ssr(estimate)))


def rsquared_adj(estimate: Estimate) -> float:
    centred = estimate.absorbed is not None or estimate.stats["centred"]
    return float(1 - ratio(estimate.scale * (estimate.nobs - centred), ess(estimate) + ssr(estimate)))


def rsquared_within(estimate: Estimate) -> float:
    stats = estimate.stats
    return float(ratio(stats["ess"], stats["ess"] + stats["ssr"]))


def _model_axes(estimate: Estimate) -> np.ndarray:
    """An orthonormal basis of all the whitened coefficients but the constant."""
    solution = estimate.solution
    basis = np.eye(len(solution.root))[:, np.diag(solution.root) != 0]
    if estimate.spec.intercept:
        basis = basis[:, 1:]
    elif estimate.model.classes and estimate.stats["centred"]:
        constants = Equations.of(solution).constants @ basis
        axes = linalg.solve_triangular(basis.T @ solution.root @ basis, constants.T, trans="T", lower=True)
        basis = basis @ linalg.null_space((axes / np.linalg.norm(axes, axis=0)).T)
    elif estimate.stats["centred"]:
        basis = basis @ linalg.null_space([solution.root @ solution.means[:-1] @ basis])
    return basis


def _model_wald(estimate: Estimate, whitened: np.ndarray) -> float:
    """The Wald statistic for all coefficients but the constant, given the whitened coefficients."""
    basis = _model_axes(estimate)
    return whitened_wald(estimate, basis, whitened @ basis)


def _model_reference(estimate: Estimate) -> tuple[float, float]:
    if estimate.covariance.loadings is None:  # The axes of a wide fit are not worth making.
        return 1.0, estimate.df_inference
    return f_reference(estimate, _model_axes(estimate))


@steady
def fvalue(estimate: Estimate) -> float:
    """The F statistic for all coefficients but the constant, under the estimate's covariance."""
    count = estimate.df_model
    if not count:
        return math.nan
    if estimate.covariance.meat is None and estimate.instruments is None:
        return float(ratio(estimate.stats["ess"], count * estimate.scale))
    return _model_reference(estimate)[0] * _model_wald(estimate, estimate.solution.effects) / count


def f_pvalue(estimate: Estimate) -> float:
    return float(f_tail(fvalue(estimate), estimate.df_model, _model_reference(estimate)[1]))


# Maximum likelihood


def llnull(estimate: Estimate) -> float:
    return likelihoods(estimate).stats["llnull"]


@steady
def wald(estimate: Estimate) -> float:
    """The Wald statistic against the null model."""
    if not estimate.df_model:
        return 0.0
    root, coef = estimate.solution.root, estimate.solution.coef
    kept, whitened = np.diag(root) != 0, np.zeros(len(root))
    whitened[kept] = linalg.solve_triangular(root[np.ix_(kept, kept)], coef[kept], trans="T", lower=True)
    return _model_wald(estimate, whitened)


def llr(estimate: Estimate) -> float:
    """The test against the null model: the likelihood ratio, or Wald's where that would be no test."""
    if estimate.quasi:
        return wald(estimate)
    if not estimate.scale > 0:  # An exact fit has an infinite likelihood, whatever the truth.
        return math.nan
    return max(2 * (llf(estimate) - llnull(estimate)), 0.0)


def llr_pvalue(estimate: Estimate) -> float:
    """The null model has no fixed effects either. Wald's test keeps them."""
    tests_effects = estimate.absorbed is not None and not estimate.quasi
    return float(chi2_tail(llr(estimate), estimate.rank - 1 if tests_effects else estimate.df_model))


def prefers_wald(estimate: Estimate) -> bool:
    """Whether a summary shows that test. Only a 0/1 response cannot be more dispersed than its family says."""
    model = estimate.model
    if estimate.absorbed is not None or model.family.has_dispersion:
        return True
    return estimate.quasi or (estimate.method.robust and not model.binomial)


def wald_pvalue(estimate: Estimate) -> float:
    count = estimate.df_model
    if math.isinf(estimate.df_inference):
        return float(chi2_tail(wald(estimate), count))
    return float(f_tail(ratio(wald(estimate), count), count, estimate.df_inference))


def prsquared(estimate: Estimate) -> float:
    """McFadden's. A density changes with the response's units, so then it is the share of deviance explained."""
    if estimate.model.family.has_dispersion:
        return float(1 - ratio(estimate.stats["deviance"], estimate.stats["null_deviance"]))
    return float(1 - ratio(llf(estimate), llnull(estimate)))


def n_iter(estimate: Estimate) -> int:
    return int(estimate.stats["iterations"])
