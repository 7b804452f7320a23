from typing import Any

import numpy as np

from fastreg.kernels.solvers.held import Held
from fastreg.kernels.solvers.optimality import Penalty

SLOW: float
LOSS_ROUNDING: float

def follow(
    held: Held,
    penalty: Penalty,
    start: Any,
    penalties: np.ndarray,
    capacity: int,
    tightening: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]: ...
