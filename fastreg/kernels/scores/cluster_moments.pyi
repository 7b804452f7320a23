import numpy as np

from fastreg.kernels.data.designs import Design
from fastreg.kernels.estimates.solution import Solution

def together(design: Design, solution: Solution, power: int, threads: int | None = None) -> np.ndarray: ...
def by_cluster(
    design: Design, solution: Solution, power: int, codes: np.ndarray, ncodes: int, threads: int | None = None
) -> np.ndarray: ...
