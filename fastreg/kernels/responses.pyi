import numpy as np

from fastreg.kernels.designs import Design
from fastreg.kernels.results import Results

def fit(
    design: Design,
    responses: np.ndarray,
    link: int,
    expected: bool,
    firth: bool,
    errors: int,
    threads: int | None = None,
) -> Results: ...
