import numpy as np

from fastreg.kernels.solvers.optimality import Penalty

class Quadratic:
    def __init__(self, hessian: np.ndarray, penalty: Penalty, tightening: float) -> None: ...
    def follow(
        self, start: np.ndarray, gradient: np.ndarray, penalties: np.ndarray
    ) -> tuple[np.ndarray, int]: ...
