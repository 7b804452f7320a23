"""Fitted models as users see them: thin fronts over an estimate."""

from typing import Any

from fastreg.estimators.estimate import Estimate
from fastreg.results.binary import LogitFit, ProbitFit
from fastreg.results.fit import Fit
from fastreg.results.linear import LinearFit, ProbabilityFit

FITS: dict[str, type[Fit]] = {"ols": LinearFit, "lpm": ProbabilityFit, "logit": LogitFit, "probit": ProbitFit}


def fit_of(estimate: Estimate) -> Any:
    """The fit of the class that belongs to an estimate's model."""
    return FITS[estimate.method.model.name](estimate)
