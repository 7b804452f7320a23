import numpy as np

from fastreg.kernels.data.candidates import Candidates
from fastreg.kernels.data.designs import Design
from fastreg.kernels.drivers.scan_steps import NullFit
from fastreg.kernels.families.arrays import Likelihood

def fit(
    covariates: Design,
    candidates: Candidates,
    chosen: np.ndarray,
    null: NullFit | None,
    family: Likelihood | None,
    expected: bool,
    errors: int,
    threads: int | None = None,
) -> tuple[np.ndarray, np.ndarray]: ...
