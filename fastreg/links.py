"""The logit and probit transforms, and their inverses. All keep their relative precision in the tails."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastreg.kernels.families.arrays import Likelihood


def logit(p: ArrayLike) -> Any:
    """The log odds, log(p/(1 − p)).

    Examples
    --------
    >>> float(logit(0.5))
    0.0
    """
    from scipy import special

    return special.logit(np.asarray(p, np.float64))


def probit(p: ArrayLike) -> Any:
    """The standard normal quantile, Φ⁻¹(p)."""
    from scipy import special

    return special.ndtri(np.asarray(p, np.float64))


def inverse_logit(eta: ArrayLike) -> Any:
    """The probability 1/(1 + exp(−η)), as the fits compute it."""
    return _mean("logit", eta)


def inverse_probit(eta: ArrayLike) -> Any:
    """The probability Φ(η), as the fits compute it."""
    return _mean("probit", eta)


def _mean(link: str, eta: ArrayLike) -> Any:
    values = np.asarray(eta, np.float64)
    return Likelihood("binomial", link).means(values.ravel())[0].reshape(values.shape).copy()[()]
