import numpy as np

from fastreg.kernels.drivers.results import Results
from fastreg.kernels.drivers.subset_fits import Settings

def fit(
    settings: Settings, responses: np.ndarray, skips_gaps: bool, threads: int | None = None
) -> Results: ...
