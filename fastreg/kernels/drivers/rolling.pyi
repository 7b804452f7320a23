import numpy as np
from numpy.typing import ArrayLike

from fastreg.kernels.data.designs import Design
from fastreg.kernels.drivers.results import Results

def fit(
    design: Design,
    offsets: ArrayLike,
    length: int,
    min_rows: int,
    heaviest: float,
    threads: int | None = None,
    skip: np.ndarray | None = None,
    *,
    min_length: int = 0,
    first: np.ndarray | None = None,
    skips_gaps: bool = False,
    halflife: float = 0,
    clock: np.ndarray | None = None,
    responses: np.ndarray | None = None,
) -> Results: ...
