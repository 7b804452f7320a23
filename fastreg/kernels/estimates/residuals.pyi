import numpy as np

from fastreg.kernels.data.designs import Design
from fastreg.kernels.estimates.solution import Solution

def rowwise(
    design: Design, solution: Solution, what: str | None, check: bool = False, threads: int | None = None
) -> tuple[np.ndarray, float]: ...
