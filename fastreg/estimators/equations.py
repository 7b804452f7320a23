"""How the coefficients of a multinomial or an ordered model act on the design's columns.

Both have K − 1 indices that are linear in a row z of the working columns. A multinomial model's are the log odds
of each class against the first. An ordered model's are cⱼ − zᵀβ, one for each cut point.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fastreg.estimators.null_space import NullSpace
from fastreg.kernels.data.designs import Design
from fastreg.kernels.estimates.classes import ChoiceSolution
from fastreg.kernels.estimates.solution import Solution

# The most values in one array for a chunk of rows, which then stays in the cache.
CHUNK_VALUES = 1 << 17


@dataclass(frozen=True)
class Equations:
    """Vectors of coefficients here are the solution's, whose first entry is not fitted."""

    solution: ChoiceSolution

    @classmethod
    def of(cls, solution: Solution) -> "Equations":
        assert isinstance(solution, ChoiceSolution)
        return cls(solution)

    @property
    def count(self) -> int:
        """How many indices there are."""
        return len(self.solution.values) - 1

    @property
    def width(self) -> int:
        """How many working columns there are, with the constant."""
        return len(self.solution.column_shift)

    @property
    def _first(self) -> int:
        """A multinomial model's first column that has coefficients."""
        return self.width - len(self.solution.params) // self.count

    def matrix(self, coef: np.ndarray) -> np.ndarray:
        """The (K − 1, width) matrix that takes z to the indices."""
        matrix = np.zeros((self.count, self.width))
        if self.solution.ordered:
            matrix[:, 0], matrix[:, 1:] = coef[self.width :], -coef[1 : self.width]
        else:
            matrix[:, self._first :] = coef[1:].reshape(self.count, -1)
        return matrix

    def gradients(self, on_matrix: np.ndarray) -> np.ndarray:
        """From n gradients on that matrix to n gradients on the coefficients."""
        unused = np.zeros((len(on_matrix), 1))
        if self.solution.ordered:
            return np.hstack([unused, -on_matrix[:, :, 1:].sum(axis=1), on_matrix[:, :, 0]])
        own = on_matrix[:, :, self._first :]
        return np.hstack([unused, own.reshape(len(own), len(self.solution.params))])

    def directions(self, combinations: np.ndarray) -> np.ndarray:
        """The changes of the coefficients that add each of these combinations of the columns to an equation."""
        unused = np.zeros((len(combinations), 1))
        if self.solution.ordered:
            return np.hstack([unused, combinations[:, 1:], -combinations[:, :1].repeat(self.count, axis=1)])
        each = np.kron(np.eye(self.count), combinations[:, self._first :])
        return np.hstack([unused.repeat(self.count, axis=0), each])

    def combinations(self, directions: np.ndarray) -> np.ndarray:
        """The inverse of `directions`."""
        if self.solution.ordered:
            return np.hstack([-directions[:, self.width, None], directions[:, 1 : self.width]])
        own = directions[: len(directions) // self.count, 1 : 1 + self.width - self._first]
        return np.pad(own, [(0, 0), (self._first, 0)])

    def null_space(self, of_columns: NullSpace) -> NullSpace:
        """That of the coefficients."""
        return NullSpace(self.directions(of_columns.directions), np.abs(self.directions(of_columns.slack)))

    def column_null_space(self, of_coefficients: NullSpace) -> NullSpace:
        """The inverse of `null_space`."""
        directions, slack = map(self.combinations, of_coefficients[:2])
        return NullSpace(directions, np.abs(slack))

    @property
    def kept(self) -> np.ndarray:
        """Which working columns were fitted. The cut points stand for the constant."""
        return self.combinations((np.diag(self.solution.root) != 0)[None].repeat(self.count, 0) * 1.0)[0] != 0

    @property
    def constants(self) -> np.ndarray:
        """The K − 1 changes of the coefficients that move one index alike in all rows; none if there are none."""
        effects = self.solution.effects
        if self.solution.ordered:
            return np.eye(len(effects))[self.width :]
        return self.directions(self.matrix(effects)[: int(effects.any())])

    @property
    def root(self) -> np.ndarray:
        """The whitened gradient of each coefficient on the user's columns, which have no shift."""
        root, shift, width = self.solution.root[:, 1:].copy(), self.solution.column_shift, self.width
        if self.solution.ordered:
            root[:, width - 1 :] += (root[:, : width - 1] * shift[1:]).sum(axis=1, keepdims=True)
        elif not self._first:
            root[:, ::width] -= (root.reshape(len(root), -1, width) * shift).sum(axis=2)
        return root

    def chunks(self, nrows: int, width: int = 0) -> Iterator[tuple[int, int]]:
        """The start and the count of each run of rows to hold at once, with `width` values for each or more."""
        step = max(CHUNK_VALUES // max(width, self.width, self.count * (self.count + 1)), 16)
        return ((start, min(step, nrows - start)) for start in range(0, nrows, step))

    def working(self, design: Design) -> np.ndarray:
        """The working columns, one in each row. The design must have an intercept."""
        return np.subtract(design.dense().T, self.solution.column_shift[:, None], order="C")
