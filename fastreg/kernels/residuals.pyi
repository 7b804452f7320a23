import numpy as np

from fastreg.kernels.solution import Solution
from fastreg.kernels.tiles import Design

def rowwise(
    design: Design, solution: Solution, what: str | None, check: bool = False, threads: int | None = None
) -> tuple[np.ndarray, float]: ...
def finite_rows(design: Design, threads: int | None = None) -> np.ndarray: ...
