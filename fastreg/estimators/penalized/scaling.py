"""The solvers always work on standardised columns. Whether the user standardises changes only the penalty.

Every vector here has the intercept first, even in a model that has none.
"""

from typing import NamedTuple

import numpy as np

# A variance below this share of the mean square is the rounding of a constant column.
CONSTANT = 1e-13
# The allowance for the rounding of gradients covers a column whose values are up to this many times its spread.
COVERED_SIZE = 100


class Scaling(NamedTuple):
    """Column j is standardised as (xⱼ − shiftⱼ − centreⱼ)·factorⱼ. The kernels subtract the shift."""

    shift: np.ndarray
    centre: np.ndarray
    factor: np.ndarray  # 0 for a column that takes no part: a constant, or an intercept that is not there
    response_shift: float

    @classmethod
    def of(
        cls, shift: np.ndarray, means: np.ndarray, squares: np.ndarray, intercept: bool, response_shift: float
    ) -> "Scaling":
        """From the weighted means and mean squares of the shifted columns."""
        variances = squares - means**2
        constant = variances <= CONSTANT * squares
        # Without an intercept, a constant column does that job, at its own size.
        variances[constant] = 0 if intercept else (shift + means)[constant] ** 2
        factor = np.divide(1, np.sqrt(variances), out=np.zeros(len(shift)), where=variances > 0)
        centre = means.copy() if intercept else -shift
        centre[0], factor[0] = 0, intercept
        return cls(shift, centre, factor, response_shift)

    @property
    def coarseness(self) -> np.ndarray:
        """How much more rounding each gradient has because, with no intercept, its column is not centred."""
        return np.maximum(1, np.abs(self.shift) * self.factor * (not self.factor[0]) / COVERED_SIZE)

    def select(self, columns: np.ndarray) -> "Scaling":
        return Scaling(self.shift[columns], self.centre[columns], self.factor[columns], self.response_shift)

    def on_shifted(self, coef: np.ndarray) -> np.ndarray:
        """Standardised coefficients, along the last axis, as those of the shifted columns."""
        raw = coef * self.factor
        raw[..., 0] -= (raw * self.centre).sum(axis=-1)
        return raw

    def in_data_units(self, coef: np.ndarray) -> np.ndarray:
        """The same as those of the user's columns."""
        raw = coef * self.factor
        raw[..., 0] += self.response_shift - (raw * (self.shift + self.centre)).sum(axis=-1)
        return raw

    def products(self, sums: np.ndarray) -> np.ndarray:
        """Products with the shifted columns, along the last axis, as products with the standardised ones."""
        result = np.multiply(sums[..., :1], -self.centre, order="C")
        result += sums
        result *= self.factor
        return result

    def square(self, products: np.ndarray) -> np.ndarray:
        """The same on both axes of a symmetric matrix, in place."""
        half = products[0] - 0.5 * products[0, 0] * self.centre
        for row, centre, own, factor in zip(
            _bands(products), *map(_bands, (self.centre, half, self.factor)), strict=True
        ):
            row -= centre[:, None] * half + own[:, None] * self.centre
            row *= factor[:, None] * self.factor
        return products


def _bands(values: np.ndarray) -> list[np.ndarray]:
    """A few rows at a time, so that no temporary is as large as a matrix."""
    return [values[start : start + 32] for start in range(0, len(values), 32)]
