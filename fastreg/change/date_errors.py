"""How far an estimated break date may be from the true one, by the limit law of Bai (1997).

The estimate behaves like the peak of a two-sided random walk, which falls away on each side by the squared change
in the fitted values, with steps as noisy as that side's errors.
"""

import math
from typing import NamedTuple

import numpy as np

from fastreg.estimators.estimate import Estimate
from fastreg.inference.steady import pinned
from fastreg.kernels.estimates.residuals import rowwise

# The law's terms cancel if one side's errors are noisier than the other's by more than this. It has a limit there.
LARGEST_RATIO = 1e6


class Side(NamedTuple):
    """One of the two regimes at a break."""

    signal: float  # the mean square of what the other regime's coefficients change in its fitted values
    noise: float  # its errors' variance, along that change


def side_of(own: Estimate, other: Estimate) -> Side:
    """Both are NaN if the other regime does not determine some of this one's fitted values."""
    rows, solution = own.training, own.solution
    theirs = rowwise(rows.design, other.solution, "linear", False, rows.threads)[0]
    if other.null_space is not None:
        other.null_space.blank_undetermined(rows.design, theirs, rows.threads)
    change = theirs - own.rowwise("linear")
    weighted = change if rows.weights is None else change * rows.weights
    signal, meat = float((weighted * change).mean()), own.covariance.meat
    if meat is None or not signal > 0:
        return Side(signal, own.stats["ssr"] / own.nobs)
    first = int(not solution.intercept)
    with pinned():
        direction = solution.root[:, first:] @ (weighted @ (rows.design.dense() - solution.shift[first:-1]))
        return Side(signal, float(direction @ meat @ direction / (direction @ direction)))


def reach(own: Side, other: Side, probability: float) -> float:
    """The number of rows by which the estimate strays further into a regime only with this probability."""
    from scipy import optimize

    if not (own.signal > 0 and own.noise >= 0 and other.noise >= 0):
        return math.inf if own.signal == 0 else math.nan
    ratio = (
        min(max(own.noise / other.noise, 1 / LARGEST_RATIO), LARGEST_RATIO) if other.noise else LARGEST_RATIO
    )
    if tail(0, ratio) <= probability:
        return 0.0
    farthest = 8 * (5 - math.log(probability))  # The tail is below exp(−x/8).
    return optimize.brentq(lambda x: tail(x, ratio) - probability, 0, farthest) * own.noise / own.signal


def tail(x: float, ratio: float) -> float:
    """P(the peak lies over x·noise/signal rows into a regime), whose noise is `ratio` times the other's."""
    from scipy import special

    root, share = math.sqrt(x), (1 + 2 * ratio) / (ratio * (1 + ratio))
    # Each term is exp(−x/8) times this, with the normal tails written by the scaled error function.
    near, far = special.erfcx(np.array([0.5, 0.5 + ratio]) * root / math.sqrt(2)) / 2
    terms = (share * (1 + 2 * ratio) - 2 + x / 2) * near - share * far - root / math.sqrt(2 * math.pi)
    return float(math.exp(-x / 8) * terms)
