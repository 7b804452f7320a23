import numpy as np

from fastreg.kernels.linalg.ldl import Factor, Sparse
from fastreg.kernels.solvers.panel import Panel

def solve(
    panel: Panel,
    matrix: Sparse | None,
    factor: Factor,
    right: np.ndarray,
    ridge: np.ndarray,
    unexplained: np.ndarray,
    floor: np.ndarray,
    tolerance: float,
    unseen_stiffness: float,
    limit: int,
) -> tuple[np.ndarray, np.ndarray | None, float]: ...
