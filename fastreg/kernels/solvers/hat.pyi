import numpy as np

from fastreg.kernels.solvers.panel import Panel

def variances(panel: Panel, inverse: np.ndarray) -> np.ndarray: ...
