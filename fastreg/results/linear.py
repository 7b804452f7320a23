"""Least-squares fits."""

import math
from functools import cached_property

import numpy as np
from scipy import linalg

from fastreg.core.errors import DataError
from fastreg.data.training import Training, check_binary
from fastreg.inference.distributions import check_alpha, f_tail, ratio
from fastreg.inference.hypotheses import whitened_wald
from fastreg.inference.steady import steady
from fastreg.kernels.estimates.residuals import rowwise
from fastreg.results.fit import Fit
from fastreg.tables.table import Table


class LinearFit(Fit):
    """A least-squares fit."""

    model = "ols"

    @property
    def ssr(self) -> float:
        """The weighted residual sum of squares."""
        return self._stats["ssr"]

    @property
    def ess(self) -> float:
        """The explained sum of squares: about the mean if the columns span a constant, else about zero."""
        return self._stats["ess"] + (self.absorbed.between if self.absorbed else 0)

    @property
    def scale(self) -> float:
        """σ̂² = RSS/(n − k)."""
        return self.ssr / self.df_resid if self.df_resid > 0 else math.nan

    @property
    def scale_ml(self) -> float:
        """The maximum-likelihood estimate of σ², RSS/n."""
        return self.ssr / self.nobs

    def scale_conf_int(self, alpha: float = 0.05) -> tuple[float, float]:
        """The interval for σ², from RSS/σ² ~ χ²(n − k)."""
        from scipy import special

        check_alpha(alpha)
        half = self.df_resid / 2
        high, low = 2 * special.gammainccinv(half, alpha / 2), 2 * special.gammaincinv(half, alpha / 2)
        return float(ratio(self.ssr, high)), float(ratio(self.ssr, low))

    @property
    def df_inference(self) -> float:
        return self.df_resid if self.covariance.df is None else self.covariance.df

    @property
    def degenerate(self) -> bool:
        return self.ssr + self._stats["ess"] == 0

    @property
    def rsquared(self) -> float:
        """The explained share of the sum of squares."""
        return float(ratio(self.ess, self.ess + self.ssr))

    @property
    def rsquared_adj(self) -> float:
        """R² with each sum of squares divided by its degrees of freedom."""
        centred = self.absorbed is not None or self._stats["centred"]
        return float(1 - ratio(self.scale * (self.nobs - centred), self.ess + self.ssr))

    @property
    def rsquared_within(self) -> float:
        """R² of the variation within the levels of the absorbed factor."""
        if self.absorbed is None:
            raise AttributeError("rsquared_within needs a fit with absorb=")
        return float(ratio(self._stats["ess"], self._stats["ess"] + self.ssr))

    def fixed_effects(self) -> Table:
        """The intercept of each absorbed level, in a table with `level` and `estimate`."""
        if self.absorbed is None:
            raise DataError("this fit has no fixed effects; pass absorb= to estimate them")
        return Table({"level": self.absorbed.levels, "estimate": self.absorbed.effects}, self.absorbed.name)

    @cached_property
    @steady
    def fvalue(self) -> float:
        """The F statistic for all coefficients but the constant, under the fit's covariance."""
        solution = self.solution
        if not self.df_model:
            return math.nan
        if self.covariance.meat is None:
            return float(ratio(self._stats["ess"], self.df_model * self.scale))
        basis = np.eye(len(solution.root))[:, np.diag(solution.root) != 0]
        if self.spec.intercept:
            basis = basis[:, 1:]
        elif self._stats["centred"]:
            basis = basis @ linalg.null_space([solution.root @ solution.means[:-1] @ basis])
        return whitened_wald(self, basis, solution.effects @ basis) / self.df_model

    @property
    def f_pvalue(self) -> float:
        """The p-value of `fvalue`."""
        return float(f_tail(self.fvalue, self.df_model, self.df_inference))

    @property
    def llf(self) -> float:
        """The normal log-likelihood, at σ² = `scale_ml`."""
        if not self.ssr:
            return math.inf
        return (self._stats["log_weights"] - self.nobs * (math.log(2 * math.pi * self.scale_ml) + 1)) / 2

    @property
    def _nparams(self) -> int:
        return self.rank + 1


class ProbabilityFit(LinearFit):
    """A linear probability model."""

    model = "lpm"
    #: How many fitted values lie outside [0, 1], by more than rounding.
    n_outside: int | None = None

    def count_outside(self, training: Training) -> int:
        """The rows of positive weight whose fitted value is no probability."""
        check_binary(training.sample)
        if self.absorbed is None:
            fitted = rowwise(training.design, self.solution, "mean", False, training.threads)[0]
        else:
            fitted = self.fittedvalues
        outside = (fitted < -1e-12) | (fitted > 1 + 1e-12)
        return int(
            np.count_nonzero(outside if training.weights is None else outside & (training.weights > 0))
        )

    @property
    def conditional_variance(self) -> np.ndarray:
        """p̂(1 − p̂) for each row. It is negative where p̂ lies outside [0, 1]."""
        return self.fittedvalues * (1 - self.fittedvalues)
