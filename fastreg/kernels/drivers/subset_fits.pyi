from collections.abc import Sequence

import numpy as np

from fastreg.kernels.data.designs import Design
from fastreg.kernels.families.arrays import Likelihood

class Settings:
    def __init__(
        self,
        design: Design,
        family: Likelihood,
        expected: bool,
        firth: bool,
        errors: int,
        clusters: Sequence[np.ndarray] = (),
        lags: int | None = None,
        absorbed: np.ndarray | None = None,
        keeps_singletons: bool = False,
    ) -> None: ...
