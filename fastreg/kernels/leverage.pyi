import numpy as np

from fastreg.kernels.designs import Design
from fastreg.kernels.solution import Solution

def forms(
    design: Design, solution: Solution, meat: np.ndarray | None = None, threads: int | None = None
) -> np.ndarray: ...
