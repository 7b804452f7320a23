"""Logit and probit fits."""

from functools import cached_property

import numpy as np

from fastreg.inference import coefficients, goodness, residuals
from fastreg.results.fit import Fit
from fastreg.tables.table import Table


class BinaryFit(Fit):
    """A model of a 0/1 response, fitted by maximum likelihood.

    With counts, `llf` is that of the expanded 0/1 rows. With ``firth=True`` it leaves out the penalty.
    """

    @property
    def firth(self) -> bool:
        """Whether the likelihood had Firth's penalty."""
        return self.estimate.method.firth

    @property
    def llnull(self) -> float:
        """The log-likelihood of a constant alone; or of p = ½, if the columns span no constant."""
        return goodness.llnull(self.estimate)

    @property
    def llr(self) -> float:
        """The likelihood-ratio statistic against the null model; with weights or a fractional response, Wald's."""
        return goodness.llr(self.estimate)

    @property
    def llr_pvalue(self) -> float:
        """The p-value of `llr`, from χ² with `df_model` degrees of freedom."""
        return goodness.llr_pvalue(self.estimate)

    @property
    def prsquared(self) -> float:
        """McFadden's R², 1 − llf/llnull."""
        return goodness.prsquared(self.estimate)

    @property
    def n_iter(self) -> int:
        """The steps taken on all the rows."""
        return goodness.n_iter(self.estimate)

    @cached_property
    def linear_predictor(self) -> np.ndarray:
        """xᵀβ for each row."""
        return self.estimate.rowwise("linear")

    @cached_property
    def resid_pearson(self) -> np.ndarray:
        """(y − p)·√(weight/(p·(1 − p))). The weight of a share includes its count."""
        return residuals.pearson(self.estimate, self.estimate.rowwise("linear"))

    @cached_property
    def resid_deviance(self) -> np.ndarray:
        """Each row's signed root of twice the log-likelihood that it lacks of a perfect fit."""
        return residuals.deviance(self.estimate, self.estimate.rowwise("linear"))

    def information_weights(self) -> np.ndarray | None:
        """Each row's weight in the information matrix, XᵀWX."""
        return residuals.information_weights(self.estimate)


class LogitFit(BinaryFit):
    """A logit fit."""

    def odds_ratios(self, alpha: float = 0.05) -> Table:
        """exp(β), with the interval of β and its p-value."""
        return coefficients.ratios(self.estimate, alpha, "Odds ratios")


class ProbitFit(BinaryFit):
    """A probit fit."""
