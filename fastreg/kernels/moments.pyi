import numpy as np
from numpy.typing import ArrayLike

from fastreg.kernels.tiles import Design

class Moments:
    buffer: np.ndarray
    ncols: int
    census: dict[str, float]
    status: int
    unusable_column: int
    shift: np.ndarray
    hi: np.ndarray
    lo: np.ndarray
    def __init__(self, ncols: int, buffer: ArrayLike | None = None) -> None: ...
    @staticmethod
    def of(design: Design, precise: bool, threads: int | None = None) -> Moments: ...
    def __add__(self, other: Moments) -> Moments: ...
