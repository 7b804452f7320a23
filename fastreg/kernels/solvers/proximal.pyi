import numpy as np

from fastreg.kernels.solvers.optimality import Penalty
from fastreg.kernels.solvers.points import Strip

def follow(
    strip: Strip, penalty: Penalty, start: np.ndarray, penalties: np.ndarray, tightening: float
) -> tuple[np.ndarray, np.ndarray]: ...
