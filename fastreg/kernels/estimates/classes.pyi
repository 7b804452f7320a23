import numpy as np
from numpy.typing import ArrayLike

from fastreg.kernels.data.designs import Design
from fastreg.kernels.estimates.solution import Solution
from fastreg.kernels.families.arrays import Likelihood

MAX_CLASSES: int

class ChoiceSolution(Solution):
    values: np.ndarray
    ordered: bool
    column_shift: np.ndarray
    @staticmethod
    def of(
        ncols: int,
        intercept: bool,
        family: Likelihood,
        ordered: bool,
        values: ArrayLike,
        buffer: ArrayLike | None = None,
        status: int = 0,
    ) -> ChoiceSolution: ...

def find_classes(design: Design) -> np.ndarray | None: ...
def rowwise(
    design: Design,
    solution: ChoiceSolution,
    what: str | None,
    check: bool = False,
    threads: int | None = None,
) -> tuple[np.ndarray, float]: ...
