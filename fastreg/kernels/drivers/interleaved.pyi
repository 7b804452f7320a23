import numpy as np

from fastreg.kernels.data.designs import Design
from fastreg.kernels.drivers.results import Results

def fit(design: Design, codes: np.ndarray, ngroups: int, threads: int | None = None) -> Results: ...
