from numpy.typing import ArrayLike

from fastreg.kernels.drivers.results import Results
from fastreg.kernels.drivers.subset_fits import Settings

def fit(
    settings: Settings, offsets: ArrayLike, threads: int | None = None, begun: Results | None = None
) -> Results: ...
