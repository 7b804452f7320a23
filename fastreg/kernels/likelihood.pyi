import numpy as np

from fastreg.kernels.solution import Solution
from fastreg.kernels.tiles import Design

def sums(design: Design, solution: Solution, wanted: int, threads: int | None = None) -> np.ndarray: ...
def add_sums(first: np.ndarray, second: np.ndarray) -> np.ndarray: ...
