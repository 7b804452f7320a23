import numpy as np

from fastreg.kernels.data.designs import Design
from fastreg.kernels.estimates.solution import Solution

def by_cluster(
    design: Design,
    solution: Solution,
    all_powers: bool,
    codes: np.ndarray,
    ncodes: int,
    threads: int | None = None,
) -> np.ndarray: ...
