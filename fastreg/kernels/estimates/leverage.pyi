import numpy as np

from fastreg.kernels.data.designs import Design
from fastreg.kernels.estimates.solution import Solution

def rounding(design: Design, solution: Solution) -> float: ...
def forms(
    design: Design, solution: Solution, meat: np.ndarray | None = None, threads: int | None = None
) -> np.ndarray: ...
