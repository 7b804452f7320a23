"""Fits of the binomial family."""

from fastreg.estimators.estimate import Estimate, Profile
from fastreg.inference import coefficients
from fastreg.results.glm import GLMFit
from fastreg.tables.table import Table


class BinaryFit(GLMFit):
    """A model of a 0/1 response, fitted by maximum likelihood.

    With counts, `llf` is that of the expanded 0/1 rows. With ``firth=True`` it leaves out the penalty.
    """

    def __init__(self, estimate: Estimate) -> None:
        if estimate.method.firth and estimate.profile is None and estimate.has_rows:
            # Format 1's fractional counts come back as weights, whose penalised likelihood is another.
            fractional = estimate.provenance.weighting.counts and estimate.training.sample.counts is None
            estimate = estimate._replace(profile=None if fractional else Profile())
        self.estimate = estimate

    @property
    def firth(self) -> bool:
        """Whether the likelihood had Firth's penalty."""
        return self.estimate.method.firth


class LogitFit(BinaryFit):
    """A logit fit."""

    def odds_ratios(self, alpha: float = 0.05) -> Table:
        """exp(β), with the interval of β and its p-value."""
        return coefficients.ratios(self.estimate, alpha, "Odds ratios")


class ProbitFit(BinaryFit):
    """A probit fit."""
