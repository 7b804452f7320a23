import numpy as np

from fastreg.kernels.data.designs import Design
from fastreg.kernels.drivers.results import Results
from fastreg.kernels.families.arrays import Likelihood

def fit(
    design: Design,
    offsets: np.ndarray,
    family: Likelihood | None,
    expected: bool,
    firth: bool,
    errors: int,
    threads: int | None = None,
) -> Results: ...
