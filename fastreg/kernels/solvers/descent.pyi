import numpy as np

class Quadratic:
    def __init__(
        self, hessian: np.ndarray, lasso: np.ndarray, ridge: np.ndarray, tolerance: np.ndarray
    ) -> None: ...
    def follow(
        self, start: np.ndarray, gradient: np.ndarray, penalties: np.ndarray
    ) -> tuple[np.ndarray, int]: ...
