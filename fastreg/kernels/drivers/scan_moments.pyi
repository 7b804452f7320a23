import numpy as np

from fastreg.kernels.data.candidates import Candidates

class Basis:
    def __init__(self, values: np.ndarray, k: int, scale: np.ndarray, centred: bool) -> None: ...
    def scan(self, candidates: Candidates, threads: int | None = None) -> tuple[np.ndarray, np.ndarray]: ...
