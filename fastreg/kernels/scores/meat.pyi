import numpy as np

from fastreg.kernels.data.designs import Design
from fastreg.kernels.estimates.solution import Solution

def squares(
    design: Design,
    solution: Solution,
    expected: bool,
    power: int,
    absorbed: np.ndarray | None = None,
    threads: int | None = None,
) -> np.ndarray: ...
def scores(
    design: Design,
    solution: Solution,
    codes: np.ndarray | None = None,
    ncodes: int = 0,
    threads: int | None = None,
) -> np.ndarray: ...
def whitened(products: np.ndarray, solution: Solution) -> np.ndarray: ...
def moving_sums(series: np.ndarray, window: int) -> np.ndarray: ...
def leverage_power(errors: int) -> int: ...
def small_sample_factor(errors: int, nobs: float, df_resid: float) -> float: ...
