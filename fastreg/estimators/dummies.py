"""A stream's further factors: dummies within the first one's levels, which are partialled out at the end.

With D for those dummies and X for the other columns, both less their levels' means, Γ = (DᵀWD)⁻DᵀWX. The moments of
X − DΓ are then those that absorbing every factor would leave (Frisch–Waugh–Lovell).
"""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from fastreg.core.errors import DataError
from fastreg.estimators import combinations
from fastreg.estimators.instrumented import UNIT_ROUNDING, allow_for_centres
from fastreg.estimators.null_space import NullSpace
from fastreg.estimators.recovery import PROBES
from fastreg.formula.blocks import Block, Coded
from fastreg.frames.factors import Labels
from fastreg.kernels.data.moments import Moments
from fastreg.kernels.solvers import ols

# Each costs two numbers for every level of the first factor, and the time to solve is cubic in them.
MAX_DUMMIES = 1000


class Dummy(NamedTuple):
    """The name of a dummy among a state's columns."""

    factor: int  # its position among the further factors
    level: Hashable


class Partialled(NamedTuple):
    """What the dummies explain of the other columns, and what they leave."""

    moments: Moments
    coefficients: np.ndarray  # Γ, with a row for each dummy and the response in the last column
    null: np.ndarray  # random null vectors of the dummies, in columns
    rank: int


def check_dummies(count: int, first: str) -> None:
    if count > MAX_DUMMIES:
        raise DataError(
            f"a stream holds the fixed effects after {first!r} as dummies, and they have more than "
            f"{MAX_DUMMIES:,} levels; name the factor with the most levels first, or fit in memory"
        )


def dummy_blocks(factors: Sequence[Labels]) -> list[Block]:
    """A column for every level."""
    return [Coded((), f.codes, np.arange(len(f.levels), dtype=np.int32), len(f.levels)) for f in factors]


def partial_out(moments: Moments, count: int, sizes: np.ndarray) -> Partialled:
    """The dummies are the last `count` regressors. One that depends on earlier ones gets the coefficient 0.

    `sizes` are those of the means that were taken from each column.
    """
    response = moments.ncols + 1
    dummies, others = range(response - count, response), [*range(1, response - count), response]
    residuals = combinations.columns(moments, [0, *others])
    for row, column in enumerate(others, 1):
        regression = _regression(moments, [0, *dummies, column], sizes)
        solution = ols.solve(regression, False)
        residuals[:, row, dummies] = -solution.coef[1:], -solution.coef_lo[1:]
    left = combinations.combined(moments, residuals, [0, *others])
    # Of a column that the dummies explain only rounding is left, and its sum of squares may come out below that.
    floors = left.hi[0, 0] * np.append(0, UNIT_ROUNDING * sizes[np.subtract(others, 1)]) ** 2
    for gone in np.flatnonzero(np.diag(left.hi) < floors):
        left.hi[gone] = left.hi[:, gone] = left.lo[gone] = left.lo[:, gone] = 0
        left.hi[gone, gone] = floors[gone]
    null_space = NullSpace.of_moments(regression, solution)
    directions = np.empty((0, count)) if null_space is None else null_space.directions[:, 1:]
    mixtures = np.random.default_rng(0).standard_normal((len(directions), PROBES))
    null = np.einsum("dg,dp->gp", directions, mixtures)
    return Partialled(left, -residuals[0][1:, dummies].T, null, int(solution.stats["rank"]))


def _regression(moments: Moments, columns: list[int], sizes: np.ndarray) -> Moments:
    """The moments of some working columns, of which the first is the constant and the last a response."""
    own, square = Moments(len(columns) - 2), np.ix_(columns, columns)
    own.hi[:], own.lo[:], own.census = moments.hi[square], moments.lo[square], moments.census
    allow_for_centres(own, sizes[np.subtract(columns[1:], 1)])
    return own
