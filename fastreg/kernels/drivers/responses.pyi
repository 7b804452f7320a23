import numpy as np

from fastreg.kernels.data.designs import Design
from fastreg.kernels.drivers.results import Results

def fit(
    design: Design,
    responses: np.ndarray,
    link: int,
    expected: bool,
    firth: bool,
    errors: int,
    threads: int | None = None,
) -> Results: ...
