"""Which covariance a fit has."""

import operator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastreg.design.frames import Frame, is_frame, is_scalar

KINDS = ("classical", "HC0", "HC1", "HC2", "HC3", "HAC")
CLUSTER_KEYS = ("cluster", "cluster2")
_SPELLINGS = {kind.lower(): kind for kind in KINDS}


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
    labels: dict[str, Any]  # for `prepare`, under CLUSTER_KEYS


def choose(vcov: Any, cluster: Any, lags: Any, default: str = "classical") -> Choice:
    """Check `vcov`, `cluster` and `lags`."""
    kind = _SPELLINGS.get(str(default if vcov is None else vcov).lower())
    if kind is None:
        hint = "; for clustered errors pass cluster= alone" if "clu" in str(vcov).lower() else ""
        raise ValueError(f"vcov must be one of {', '.join(map(repr, KINDS))}, not {vcov!r}{hint}")
    if lags is not None and kind != "HAC":
        raise ValueError('lags goes with vcov="HAC"')
    if lags is not None and (not hasattr(lags, "__index__") or isinstance(lags, bool) or lags < 0):
        raise ValueError(f"lags must be a whole number, 0 or more, not {lags!r}")
    if cluster is None:
        return Choice(kind, None if lags is None else operator.index(lags), {})
    if vcov is not None and kind not in ("classical", "HC1"):
        raise ValueError(f"cluster= is a covariance of its own, so it cannot go with vcov={vcov!r}")
    return Choice("cluster", None, cluster_labels(cluster))


def cluster_labels(cluster: Any) -> dict[str, Any]:
    """One column of labels, or two. A list is the labels themselves unless it lists columns or names."""
    ways = [cluster]
    if is_frame(cluster):
        frame = Frame(cluster)
        ways = [frame.data[key] for key in frame.originals]
    elif isinstance(cluster, np.ndarray) and cluster.ndim == 2:
        ways = list(cluster.T)
    elif isinstance(cluster, list | tuple) and cluster:
        columns = all(not is_scalar(way) and not isinstance(way, tuple) for way in cluster[:3])
        if columns or (len(cluster) <= 3 and any(isinstance(way, str) for way in cluster)):
            ways = list(cluster)
    if len(ways) not in (1, 2):
        raise ValueError(f"cluster takes one column or two, not {len(ways)}")
    return dict(zip(CLUSTER_KEYS, ways, strict=False))
