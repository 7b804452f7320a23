import numpy as np
from numpy.typing import ArrayLike

from fastreg.kernels.results import Results
from fastreg.kernels.tiles import Design

def fit(
    design: Design,
    offsets: ArrayLike,
    window: int,
    min_rows: int,
    heaviest: float,
    threads: int | None = None,
    skip: np.ndarray | None = None,
) -> Results: ...
