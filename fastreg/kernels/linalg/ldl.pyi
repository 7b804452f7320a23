import numpy as np

class Sparse:
    size: int
    starts: np.ndarray
    diagonal: np.ndarray
    @staticmethod
    def of_diagonal(diagonal: np.ndarray) -> Sparse: ...
    def dense(self) -> np.ndarray: ...

class Factor:
    size: int
    npivots: int
    rank: int
    stiffness: float
    def __init__(
        self, matrix: Sparse, order: np.ndarray, npivots: int, scale: np.ndarray, rounding: float
    ) -> None: ...
    def solve(self, right: np.ndarray) -> np.ndarray: ...
