import numpy as np

def running_ssr(series: np.ndarray, ridge: float) -> np.ndarray: ...
def least_ssr(
    series: np.ndarray,
    cuttable: np.ndarray,
    shortest: int,
    levels: int,
    ridge: float,
    threads: int | None = None,
) -> np.ndarray: ...
