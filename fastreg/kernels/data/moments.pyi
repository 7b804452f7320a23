import numpy as np
from numpy.typing import ArrayLike

from fastreg.kernels.data.designs import Design

class Moments:
    rounding: np.ndarray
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
    def shifted(self, shift: np.ndarray) -> Moments: ...
    def select(self, columns: ArrayLike) -> Moments: ...
    def __add__(self, other: Moments) -> Moments: ...

def rounding_of(design: Design) -> list[float] | None: ...
def cross_products(matrix: np.ndarray, threads: int | None = None) -> np.ndarray: ...
