"""The probabilities of classes as functions of their indices (see `estimators.equations`), with derivatives.

The last axis of every array runs over the rows.
"""

from typing import NamedTuple

import numpy as np

from fastreg.kernels.estimates.classes import ChoiceSolution


class Probabilities(NamedTuple):
    values: np.ndarray  # (K, n)
    jacobian: np.ndarray  # (K, K − 1, n), in the indices
    bends: np.ndarray | None  # of an ordered model: F″ at each index

    @classmethod
    def at(cls, solution: ChoiceSolution, indices: np.ndarray) -> "Probabilities":
        return _ordered(solution, indices) if solution.ordered else _multinomial(indices)

    def along(self, change: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The derivatives of `values` and of `jacobian`, as the indices move at these rates."""
        slopes = (self.jacobian * change).sum(axis=1)
        if self.bends is not None:
            return slopes, _differences(self.bends * change)
        p = self.values
        moved = -(slopes[:, None] * p[1:] + p[:, None] * slopes[1:])
        return slopes, _balanced(moved)


def _balanced(jacobian: np.ndarray) -> np.ndarray:
    """Probabilities sum to 1, so each diagonal entry is minus the others of its column. That cancels no digits."""
    own = np.arange(jacobian.shape[1])
    jacobian[own + 1, own] = 0
    jacobian[own + 1, own] = -jacobian.sum(axis=0)
    return jacobian


def _multinomial(indices: np.ndarray) -> Probabilities:
    odds = np.pad(indices, [(1, 0), (0, 0)])
    odds = np.exp(odds - odds.max(axis=0))
    p = odds / odds.sum(axis=0)
    return Probabilities(p, _balanced(-p[:, None] * p[1:]), None)


def _differences(at_cuts: np.ndarray) -> np.ndarray:
    """The Jacobian of F(upper) − F(lower), if these are the slopes at the cut points."""
    own = np.arange(len(at_cuts))
    jacobian = np.zeros((len(at_cuts) + 1, *at_cuts.shape))
    jacobian[own, own], jacobian[own + 1, own] = at_cuts, -at_cuts
    return jacobian


def _ordered(solution: ChoiceSolution, indices: np.ndarray) -> Probabilities:
    under, over, slopes, bends = solution.family.means(indices.ravel()).reshape(4, *indices.shape)
    under = np.pad(under, [(1, 1), (0, 0)], constant_values=[(0, 1), (0, 0)])
    over = np.pad(over, [(1, 1), (0, 0)], constant_values=[(1, 0), (0, 0)])
    # The smaller pair keeps the digits of a small difference.
    values = np.where(under[:-1] > 0.5, over[:-1] - over[1:], under[1:] - under[:-1])
    return Probabilities(values, _differences(slopes), bends)
