from fastreg.kernels.estimates.solution import Solution
from fastreg.kernels.families.arrays import Likelihood

def fit_plain(
    X: object,
    y: object,
    weights: object,
    intercept: object,
    family: Likelihood,
    firth: bool,
    threads: int | None,
) -> Solution | None: ...
