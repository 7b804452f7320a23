from collections.abc import Callable

import numpy as np

from fastreg.kernels.data.designs import Design
from fastreg.kernels.estimates.solution import Solution
from fastreg.kernels.families.arrays import Likelihood

def fit(
    design: Design,
    family: Likelihood,
    expected: bool,
    firth: bool,
    threads: int | None = None,
    trimmed: bool = False,
) -> Solution: ...
def fit_passes(
    one_pass: Callable[[Solution, int], np.ndarray],
    linear: Solution,
    family: Likelihood,
    expected: bool,
    firth: bool,
    has_offset: bool = False,
) -> Solution: ...
