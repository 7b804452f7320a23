import numpy as np

from fastreg.kernels.data.designs import Design
from fastreg.kernels.estimates.solution import Solution

def average_effects(
    design: Design,
    solution: Solution,
    coef: np.ndarray,
    changes: np.ndarray,
    imagined: Design,
    entries: np.ndarray,
    entry_coef: np.ndarray,
    threads: int | None = None,
) -> tuple[np.ndarray, np.ndarray]: ...
def column_means(
    design: Design, shift: np.ndarray | None = None, threads: int | None = None
) -> np.ndarray: ...
def indicators(design: Design, threads: int | None = None) -> list[int]: ...
