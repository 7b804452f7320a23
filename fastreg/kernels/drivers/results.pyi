import numpy as np

class Results:
    params: np.ndarray
    bse: np.ndarray
    status: np.ndarray
    nobs: np.ndarray
    df: np.ndarray
    loss: np.ndarray
    rsquared: np.ndarray
    doubtful: np.ndarray | None
    clusters: np.ndarray | None
    deviance: np.ndarray | None
    parameter: np.ndarray | None
    def __init__(self, count: int, k: int, intercept: bool) -> None: ...
    def terms(self) -> tuple[np.ndarray, ...] | None: ...
