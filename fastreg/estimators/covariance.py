"""Which covariance a fit has."""

from typing import Any, NamedTuple

import numpy as np

BY_ROW = ("HC0", "HC1", "HC2", "HC3")
FEW_CLUSTERS = ("CR2", "CR3")
# Up to HC3, the positions are the kernels' numbers for them: see `Errors` in src/scores/meat.pxd.
VCOVS = ("classical", *BY_ROW, "HAC", "DK", *FEW_CLUSTERS)
CLUSTERED = ("cluster", *FEW_CLUSTERS)
# A robust variance this far below the classical one is rounding: the scores cancel by construction.
VANISHED = 1e-20
# Each entry of the meat is rounded by about this share of its trace.
MEAT_ROUNDING = 1e-15


class Covariance(NamedTuple):
    """V = rootᵀ·meat·root on the working columns, with the solution's root."""

    kind: str  # one of VCOVS, or "cluster"
    description: str
    meat: np.ndarray | None = None  # m × m, small-sample factor included; None stands for scale·I
    df: float | None = None  # of t and F for least squares, where it is not the residual df
    lags: int | None = None
    ways: int = 1  # of clustering
    confined: np.ndarray | None = (
        None  # m × r: the whitened directions that lie in one cluster, or in one row
    )
    unclipped: np.ndarray | None = None  # the meat, before its negative eigenvalues were set to zero
    correction: float = 1.0  # the small-sample factor that is in the meat
    # CR2's degrees of freedom come from vectors p_g, one for each cluster. For a whitened gradient c, each of these
    # has a block M_g of columns for each cluster. `expectations` gives p_gᵀp_g = cᵀM_g·c. With u_g = cᵀM_g from
    # `loadings`, p_gᵀp_h = −u_g·u_h; or under weights, with v_g from `partners`, −u_g·v_h − v_g·u_h.
    expectations: np.ndarray | None = None
    loadings: np.ndarray | None = None
    partners: np.ndarray | None = None
    regular_ways: bool = False  # the meat of each of several ways, taken alone, was found not to be singular

    def noise(self, scale: float) -> float:
        """The robust variance, along a whitened axis, that rounding alone can give."""
        assert self.meat is not None
        return max(VANISHED * scale, MEAT_ROUNDING * self.meat.trace())

    def __reduce__(self) -> Any:
        # The shared one is told by its identity, so it pickles as its name.
        return "CLASSICAL" if self is CLASSICAL else (Covariance, tuple(self))


CLASSICAL = Covariance("classical", "classical")
