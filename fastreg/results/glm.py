"""Fits by maximum likelihood, of any family."""

import math
from functools import cached_property

import numpy as np

from fastreg.inference import coefficients, goodness, residuals
from fastreg.results.fit import Fit
from fastreg.tables.table import Table


class LikelihoodFit(Fit):
    """A model that is fitted by maximum likelihood."""

    @property
    def deviance(self) -> float:
        """Twice the log-likelihood that the fit lacks of a perfect one, at a dispersion of 1."""
        return self.estimate.stats["deviance"]

    @property
    def null_deviance(self) -> float:
        """The deviance of a constant and the offset; or of the offset alone, if the columns span no constant."""
        return self.estimate.stats["null_deviance"]

    @property
    def llnull(self) -> float:
        """The log-likelihood of the model of `null_deviance`."""
        return goodness.llnull(self.estimate)

    @property
    def llr(self) -> float:
        """The likelihood-ratio statistic against the null model; with weights or a fractional response, Wald's."""
        return goodness.llr(self.estimate)

    @property
    def llr_pvalue(self) -> float:
        """The p-value of `llr`, from χ² with a degree of freedom for each slope and each fixed effect but one."""
        return goodness.llr_pvalue(self.estimate)

    @property
    def prsquared(self) -> float:
        """McFadden's R², 1 − llf/llnull; or 1 − deviance/null_deviance, if the family has a dispersion."""
        return goodness.prsquared(self.estimate)

    @property
    def n_iter(self) -> int:
        """The steps taken on all the rows."""
        return goodness.n_iter(self.estimate)


class GLMFit(LikelihoodFit):
    """A generalised linear model."""

    @property
    def family(self) -> str:
        """The distribution of the response, such as "poisson"."""
        return self.estimate.model.family.distribution

    @property
    def link(self) -> str:
        """The function of the mean that is linear, such as "log"."""
        return self.estimate.model.family.link

    @property
    def pearson_chi2(self) -> float:
        """Σ weight·(y − μ)²/V(μ)."""
        return self.estimate.stats["pearson"]

    @cached_property
    def linear_predictor(self) -> np.ndarray:
        """xᵀβ for each row, plus its offset."""
        return self.estimate.rowwise("linear")

    @cached_property
    def resid_pearson(self) -> np.ndarray:
        """(y − μ)·√(weight/V(μ)). The weight of a binomial share includes its count."""
        return residuals.pearson(self.estimate, self.estimate.rowwise("linear"))

    @cached_property
    def resid_deviance(self) -> np.ndarray:
        """Each row's signed root of twice the log-likelihood that it lacks of a perfect fit."""
        return residuals.deviance(self.estimate, self.estimate.rowwise("linear"))

    def information_weights(self) -> np.ndarray | None:
        """Each row's weight in the information matrix, XᵀWX."""
        return residuals.information_weights(self.estimate)

    def rate_ratios(self, alpha: float = 0.05) -> Table:
        """exp(β), with the interval of β and its p-value. Under the log link it multiplies the mean, and under
        the cloglog link the hazard."""
        if self.link not in ("log", "cloglog"):
            raise ValueError(f"under the {self.link} link exp(β) is no ratio of rates; see marginal_effects")
        return coefficients.ratios(self.estimate, alpha, "Rate ratios")


class NegativeBinomialFit(GLMFit):
    """A model of counts whose variance is μ + μ²/θ."""

    @property
    def theta(self) -> float:
        """θ, as estimated or as given. It is infinite if the counts are not overdispersed."""
        return self.estimate.solution.family.parameter

    @property
    def theta_se(self) -> float:
        """The classical standard error of θ; NaN if that was given, or is infinite."""
        return self.estimate.stats["theta_se"] or math.nan
