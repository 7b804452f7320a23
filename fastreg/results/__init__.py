"""Fitted models as users see them: thin fronts over an estimate."""

from typing import Any

from fastreg.estimators.estimate import Estimate
from fastreg.results.averaged import FamaMacBethFit
from fastreg.results.binary import BinaryFit, LogitFit, ProbitFit
from fastreg.results.fit import Fit
from fastreg.results.glm import GLMFit, NegativeBinomialFit
from fastreg.results.instrumented import IVFit
from fastreg.results.linear import LinearFit, ProbabilityFit

FITS: dict[str, type[Fit]] = {
    "ols": LinearFit,
    "lpm": ProbabilityFit,
    "iv": IVFit,
    "fama_macbeth": FamaMacBethFit,
    "logit": LogitFit,
    "probit": ProbitFit,
    "negbin": NegativeBinomialFit,
}


def fit_of(estimate: Estimate) -> Any:
    """The fit of the class that belongs to an estimate's model."""
    model = estimate.method.model
    return FITS.get(model.name, BinaryFit if model.binomial else GLMFit)(estimate)
