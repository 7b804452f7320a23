"""Which covariance a fit has."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastreg.core.errors import is_whole
from fastreg.frames.frame import listed_columns

VCOVS = ("classical", "HC0", "HC1", "HC2", "HC3", "HAC")
CLUSTER_KEYS = ("cluster", "cluster2")
# A robust variance this far below the classical one is rounding: the scores cancel by construction.
VANISHED = 1e-20
_SPELLINGS = {kind.lower(): kind for kind in VCOVS}


@dataclass(frozen=True, eq=False)
class Covariance:
    """V = rootᵀ·meat·root on the working columns, with the solution's root."""

    kind: str  # one of VCOVS, or "cluster"
    description: str
    meat: np.ndarray | None = None  # m × m, small-sample factor included; None stands for scale·I
    df: float | None = None  # of t and F for least squares, where it is not the residual df
    lags: int | None = None

    def noise(self, scale: float) -> float:
        """The robust variance, along a whitened axis, that rounding alone can give."""
        assert self.meat is not None
        return max(VANISHED * scale, 1e-15 * np.trace(self.meat))


CLASSICAL = Covariance("classical", "classical")


class Choice(NamedTuple):
    """The user's covariance keywords, checked."""

    kind: str
    lags: int | None
    labels: Mapping[str, Any]  # for `prepare`, under CLUSTER_KEYS


PLAIN = Choice("classical", None, {})


def choose(vcov: Any, cluster: Any, lags: Any, default: str = "classical") -> Choice:
    """Check `vcov`, `cluster` and `lags`."""
    if vcov is cluster is lags is None and default == "classical":
        return PLAIN
    kind = _SPELLINGS.get(str(default if vcov is None else vcov).lower())
    if kind is None:
        hint = "; for clustered errors pass cluster= alone" if "clu" in str(vcov).lower() else ""
        raise ValueError(f"vcov must be one of {', '.join(map(repr, VCOVS))}, not {vcov!r}{hint}")
    if lags is not None and kind != "HAC":
        raise ValueError('lags goes with vcov="HAC"')
    if lags is not None and (not is_whole(lags) or lags < 0):
        raise ValueError(f"lags must be a whole number, 0 or more, not {lags!r}")
    if cluster is None:
        return Choice(kind, None if lags is None else operator.index(lags), {})
    if vcov is not None and kind not in ("classical", "HC1"):
        raise ValueError(f"cluster= is a covariance of its own, so it cannot go with vcov={vcov!r}")
    ways = listed_columns(cluster)
    if len(ways) not in (1, 2):
        raise ValueError(f"cluster takes one column or two, not {len(ways)}")
    return Choice("cluster", None, dict(zip(CLUSTER_KEYS, ways, strict=False)))
