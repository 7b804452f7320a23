"""Which covariance a fit has."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

KINDS = ("classical", "HC0", "HC1", "HC2", "HC3", "HAC")


@dataclass(frozen=True, eq=False)
class Covariance:
    """V = rootᵀ·meat·root on the working columns, with the solution's root."""

    kind: str  # one of KINDS, or "cluster"
    description: str
    meat: np.ndarray | None = None  # m × m, small-sample factor included; None stands for scale·I
    df: float | None = None  # of t and F for least squares, where it is not the residual df


CLASSICAL = Covariance("classical", "classical")


class Choice(NamedTuple):
    """The user's covariance keywords, checked."""

    kind: str
    lags: int | None
    labels: dict[str, Any]  # for `prepare`: "cluster", and "cluster2" for the second way


def choose(vcov: Any, cluster: Any, lags: Any, default: str = "classical") -> Choice:
    """Check `vcov`, `cluster` and `lags`."""
    kind = {kind.lower(): kind for kind in KINDS}.get(str(default if vcov is None else vcov).lower())
    if kind is None:
        raise ValueError(f"vcov must be one of {', '.join(map(repr, KINDS))}, not {vcov!r}")
    return Choice(
        kind if cluster is None else "cluster", lags, {} if cluster is None else {"cluster": cluster}
    )
