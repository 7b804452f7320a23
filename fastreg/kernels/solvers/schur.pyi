from fastreg.kernels.linalg.ldl import Sparse
from fastreg.kernels.solvers.panel import Panel

def reduced_matrix(panel: Panel, border: int, slots: int) -> Sparse | None: ...
