import numpy as np

from fastreg.kernels.data.designs import Design
from fastreg.kernels.estimates.classes import ChoiceSolution
from fastreg.kernels.estimates.solution import Solution
from fastreg.kernels.families.arrays import Likelihood

def fit(
    design: Design,
    family: Likelihood,
    ordered: bool,
    classes: np.ndarray,
    linear: Solution | None = None,
    overlapping: bool = False,
    threads: int | None = None,
) -> ChoiceSolution: ...
