import numpy as np

from fastreg.kernels.solution import Solution
from fastreg.kernels.tiles import Design

def forms(
    design: Design, solution: Solution, meat: np.ndarray | None = None, threads: int | None = None
) -> np.ndarray: ...
