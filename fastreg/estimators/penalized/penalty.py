"""The penalty on standardised coefficients, its tolerances and its default grid."""

from typing import NamedTuple

import numpy as np

from fastreg.estimators.penalized.scaling import Scaling
from fastreg.kernels.solvers.optimality import Penalty

# The manual promises 1e-7 of the largest penalty. The rest is a margin for whoever checks it.
TOLERANCE = 5e-8
# Gradients are not resolved below this share of the size of their terms.
ROUNDING = 1e-12
TINY = 1e-290  # the tolerance of a response that does not vary
GRID_SIZE = 100
# The default grid ends at this share of its start: with more rows than columns, and without. As in glmnet.
TALL_DEPTH, WIDE_DEPTH = 1e-4, 1e-2
# Ridge sets no slope to zero, so it takes the grid of this l1_ratio.
RIDGE_GRID_RATIO = 1e-3
# On standardised columns, a Gaussian ridge of this size takes away about 90% of a slope.
STRONG_RIDGE = 10


class Recipe(NamedTuple):
    """The penalty as the user chose it."""

    l1_ratio: float
    standardize: bool
    free: np.ndarray  # a mask of the coefficients without a penalty, the intercept first

    def units(self, scaling: Scaling) -> np.ndarray:
        """What one unit of each standardised coefficient counts for in the penalty."""
        return (
            np.ones(len(self.free)) if self.standardize else np.where(scaling.factor > 0, scaling.factor, 1)
        )


def no_penalty(size: int, tolerance: float | np.ndarray) -> Penalty:
    return Penalty(np.zeros(size), np.zeros(size), np.full(size, np.maximum(tolerance, TINY)))


class Start(NamedTuple):
    """The fit of the free coefficients alone, from which every path sets out."""

    coef: np.ndarray
    gradient: np.ndarray
    rounding: float  # of a gradient

    def entry(self, recipe: Recipe, scaling: Scaling) -> float:
        """λ·l1_ratio at which the first penalised coefficient leaves zero, or 0 if none ever does."""
        pulled = ~recipe.free & (np.abs(self.gradient) > self.rounding)
        return float((np.abs(self.gradient) / recipe.units(scaling))[pulled].max(initial=0))

    def grid(self, recipe: Recipe, scaling: Scaling, nobs: float, least_squares: bool) -> np.ndarray:
        """The default penalties."""
        ratio = recipe.l1_ratio or RIDGE_GRID_RATIO
        largest = self.entry(recipe, scaling) / ratio or 1.0
        depth = TALL_DEPTH if nobs >= len(self.coef) - 1 else WIDE_DEPTH
        if least_squares and recipe.standardize and recipe.l1_ratio < 1:
            # These ends move with the response's units, but what a ridge does to a slope does not.
            weak = depth * min(STRONG_RIDGE / ratio, 1 / RIDGE_GRID_RATIO) / (1 - recipe.l1_ratio)
            smallest = min(largest * depth, weak)
            largest = largest if recipe.l1_ratio else max(largest, STRONG_RIDGE)
            depth = smallest / largest
        return largest * depth ** np.linspace(0, 1, GRID_SIZE)

    def penalty(self, recipe: Recipe, scaling: Scaling, penalties: np.ndarray, tolerance: float) -> Penalty:
        """The tolerances hold on the standardised scale and on the user's, and tighten for a longer grid."""
        units = recipe.units(scaling)
        largest = min(penalties[0], penalties[-1] / TALL_DEPTH)
        allowed = tolerance * np.minimum(largest * units, np.abs(self.gradient).max())
        # A column that is not centred takes up the intercept's breach, in proportion to its mean.
        distance = np.abs((scaling.shift + scaling.centre) * scaling.factor).max()
        allowed[0] = allowed.min() / max(1, 2 * distance)
        units[recipe.free] = 0
        floor = np.maximum(self.rounding * scaling.coarseness, TINY)
        return Penalty(recipe.l1_ratio * units, (1 - recipe.l1_ratio) * units**2, np.maximum(allowed, floor))
