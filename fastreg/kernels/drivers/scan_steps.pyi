import numpy as np

from fastreg.kernels.estimates.solution import Solution

class NullFit:
    def __init__(
        self,
        solution: Solution,
        y: np.ndarray,
        weight: np.ndarray,
        leverage: np.ndarray,
        basis: np.ndarray | None,
        errors: int | None,
    ) -> None: ...
