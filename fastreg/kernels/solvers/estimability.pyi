import numpy as np

from fastreg.kernels.data.designs import Design
from fastreg.kernels.data.moments import Moments
from fastreg.kernels.estimates.solution import Solution

def null_space_of_rows(design: Design, threads: int | None = None) -> np.ndarray: ...
def null_space_of_moments(moments: Moments, solution: Solution) -> np.ndarray: ...
def blank_undetermined(
    design: Design, directions: np.ndarray, slack: np.ndarray, values: np.ndarray, threads: int | None = None
) -> None: ...
