import numpy as np
from numpy.typing import ArrayLike

from fastreg.kernels.data.designs import Design
from fastreg.kernels.drivers.results import Results

def fit(
    design: Design,
    offsets: ArrayLike,
    window: int,
    min_rows: int,
    heaviest: float,
    threads: int | None = None,
    skip: np.ndarray | None = None,
) -> Results: ...
