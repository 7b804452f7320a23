"""Least-squares fits."""

import numpy as np

from fastreg.inference import goodness
from fastreg.results.fit import Fit


class LinearFit(Fit):
    """A least-squares fit."""

    @property
    def ssr(self) -> float:
        """The weighted residual sum of squares."""
        return goodness.ssr(self.estimate)

    @property
    def ess(self) -> float:
        """The explained sum of squares: about the mean if the columns span a constant, else about zero."""
        return goodness.ess(self.estimate)

    @property
    def scale_ml(self) -> float:
        """The maximum-likelihood estimate of σ², RSS/n."""
        return goodness.scale_ml(self.estimate)

    def scale_conf_int(self, alpha: float = 0.05) -> tuple[float, float]:
        """The interval for σ², from RSS/σ² ~ χ²(n − k)."""
        return goodness.scale_conf_int(self.estimate, alpha)

    @property
    def rsquared(self) -> float:
        """The explained share of the sum of squares."""
        return goodness.rsquared(self.estimate)

    @property
    def rsquared_adj(self) -> float:
        """R² with each sum of squares divided by its degrees of freedom."""
        return goodness.rsquared_adj(self.estimate)

    @property
    def rsquared_within(self) -> float:
        """R² of the variation that the fixed effects leave."""
        if self.absorbed is None:
            raise AttributeError("rsquared_within needs a fit with fixed effects")
        return goodness.rsquared_within(self.estimate)

    @property
    def fvalue(self) -> float:
        """The F statistic for all coefficients but the constant, under the fit's covariance."""
        return goodness.fvalue(self.estimate)

    @property
    def f_pvalue(self) -> float:
        """The p-value of `fvalue`."""
        return goodness.f_pvalue(self.estimate)


class ProbabilityFit(LinearFit):
    """A linear probability model."""

    @property
    def n_outside(self) -> int | None:
        """How many fitted values lie outside [0, 1], by more than rounding."""
        return self.estimate.n_outside

    @property
    def conditional_variance(self) -> np.ndarray:
        """p̂(1 − p̂) for each row. It is negative where p̂ lies outside [0, 1]."""
        return self.fittedvalues * (1 - self.fittedvalues)
