import numpy as np

from fastreg.kernels.linalg.ldl import Sparse

def minimum_degree(
    matrix: Sparse, postponed: np.ndarray, max_degree: int, max_fill: int
) -> tuple[np.ndarray, int]: ...
