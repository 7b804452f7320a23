"""The path of a small design, wholly in a kernel for as long as plain Newton steps converge."""

from collections.abc import Iterator

import numpy as np

from fastreg.estimators.penalized.loss import Loss, Point
from fastreg.estimators.penalized.steps import MODEL_TIGHTENING
from fastreg.kernels.solvers import proximal
from fastreg.kernels.solvers.optimality import Penalty

# Up to this much work for each penalty, in processor cycles, the window's calls cost more than its passes save.
SMALL_CYCLES = 2.5e5


def is_small(loss: Loss) -> bool:
    """The cycles are those of a Hessian, of a few gradients and of a factorisation."""
    size = loss.size
    cycles = loss.columns.nrows * (size**2 / 32 + 2 * size + 30) + size**3 / 8
    return cycles <= SMALL_CYCLES and loss.scaling.factor[0] > 0


def first_minima(loss: Loss, penalty: Penalty, start: Point, penalties: np.ndarray) -> Iterator[Point]:
    """The minima at the first penalties, perhaps at all of them. Their gradients are not kept."""
    scaling, total = loss.scaling, loss.total_weight
    # The kernel has the shifted columns and the whole deviance. A constant column's tolerance keeps it at zero.
    varies = scaling.factor > 0
    spread = 1 / np.where(varies, scaling.factor, 1)
    tolerance = np.where(varies, penalty.tolerance * spread * total / 2, np.inf)
    shifted = Penalty(penalty.lasso * spread * total, penalty.ridge * spread**2 * total, tolerance)
    strip = loss.strips.parts[0][0]
    raw, deviances = proximal.follow(
        strip, shifted, scaling.on_shifted(start.coef), penalties, MODEL_TIGHTENING
    )
    coefs = raw * spread
    coefs[:, 0] += (raw * scaling.centre).sum(axis=1)
    for coef, deviance in zip(coefs, deviances.tolist(), strict=True):
        yield Point(coef, np.empty(0), deviance / (2 * total))
