from collections.abc import Callable

import numpy as np

from fastreg.kernels.data.designs import Design
from fastreg.kernels.estimates.solution import Solution

def fit(design: Design, link: int, expected: bool, firth: bool, threads: int | None = None) -> Solution: ...
def fit_passes(
    one_pass: Callable[[Solution, int], np.ndarray], linear: Solution, link: int, expected: bool, firth: bool
) -> Solution: ...
