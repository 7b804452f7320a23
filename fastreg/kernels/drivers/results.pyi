import numpy as np

class Results:
    params: np.ndarray
    bse: np.ndarray
    status: np.ndarray
    nobs: np.ndarray
    rank: np.ndarray
    loss: np.ndarray
    rsquared: np.ndarray
    def __init__(self, count: int, k: int) -> None: ...
    def put(self, positions: np.ndarray, other: Results) -> None: ...
