import numpy as np

from fastreg.kernels.results import Results
from fastreg.kernels.tiles import Design

def fit(
    design: Design,
    offsets: np.ndarray,
    link: int,
    expected: bool,
    firth: bool,
    errors: int,
    threads: int | None = None,
) -> Results: ...
