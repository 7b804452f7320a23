"""A Gaussian path from the moments of its rows, which are read only once for the path and all its folds."""

from collections.abc import Iterator, Sequence
from functools import reduce
from operator import add

import numpy as np

from fastreg.estimators.penalized.estimate import Fold
from fastreg.estimators.penalized.penalty import ROUNDING, TOLERANCE, Recipe, Start, no_penalty
from fastreg.estimators.penalized.rows import Path
from fastreg.estimators.penalized.scaling import Scaling
from fastreg.estimators.penalized.window import not_converged
from fastreg.kernels.data.moments import Moments
from fastreg.kernels.solvers.descent import Quadratic

# With the rows out of the way, more digits cost next to nothing.
TIGHTENING = 1e-3


class MomentProblem:
    """The penalised least-squares model of some moments."""

    def __init__(self, moments: Moments, recipe: Recipe, intercept: bool) -> None:
        products = moments.hi / moments.hi[0, 0]
        shift, response_shift = moments.shift[:-1].copy(), moments.shift[-1]
        self.recipe = recipe
        self.scaling = Scaling.of(
            shift, products[0, :-1], products.diagonal()[:-1], intercept, response_shift
        )
        # The response is one more column, centred like the others but not scaled.
        centre = products[0, -1] if intercept else -response_shift
        self._both = Scaling(
            moments.shift.copy(), np.append(self.scaling.centre, centre), np.append(self.scaling.factor, 1), 0
        )
        self.scaling = self.scaling._replace(response_shift=response_shift + centre)
        size = np.sqrt(products[-1, -1])
        square = self._both.square(products)
        self._square = square
        self.hessian, gradient = np.ascontiguousarray(square[:-1, :-1]), -square[-1, :-1]
        self.start = self._fit_free(gradient, ROUNDING * max(size, np.sqrt(abs(square[-1, -1]))))

    def _fit_free(self, gradient: np.ndarray, rounding: float) -> Start:
        free, coef = np.flatnonzero(self.recipe.free), np.zeros(len(gradient))
        if len(free) > 1:
            none = no_penalty(len(free), rounding)
            quadratic = Quadratic(self.hessian[np.ix_(free, free)], none, 0.01)
            coef[free] = _follow(quadratic, coef[free], gradient[free], np.zeros(1))[0]
        return Start(coef, gradient + coef[free] @ self.hessian[free], rounding)

    def solve(self, penalties: np.ndarray) -> Path:
        penalty = self.start.penalty(self.recipe, self.scaling, penalties, TOLERANCE * TIGHTENING)
        coef = _follow(Quadratic(self.hessian, penalty, 1), self.start.coef, self.start.gradient, penalties)
        return Path(np.arange(coef.shape[1]), coef, _squared_errors(self._square, coef))

    def deviances(self, path: Path, moments: Moments) -> np.ndarray:
        """The sum of squared errors of other rows along a path."""
        return _squared_errors(self._both.square(moments.shifted(self._both.shift).hi), path.coef)


def moment_folds(parts: Sequence[Moments], recipe: Recipe, intercept: bool) -> Iterator[Fold]:
    """Each part held out in turn."""
    for part, others in zip(parts, _all_but_one(parts, []), strict=True):
        yield Fold(MomentProblem(others, recipe, intercept), part, part.hi[0, 0])


def _all_but_one(parts: Sequence[Moments], outside: list[Moments]) -> Iterator[Moments]:
    """By adding halves. Subtracting a part from the total would lose the digits of a column that it dominates."""
    if len(parts) == 1:
        yield outside[0]
        return
    left, right = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    yield from _all_but_one(left, [reduce(add, [*outside, *right])])
    yield from _all_but_one(right, [reduce(add, [*outside, *left])])


def _squared_errors(square: np.ndarray, coef: np.ndarray) -> np.ndarray:
    residual = np.hstack([-coef, np.ones((len(coef), 1))])
    return np.maximum(((residual @ square) * residual).sum(axis=1), 0)


def _follow(
    quadratic: Quadratic, coef: np.ndarray, gradient: np.ndarray, penalties: np.ndarray
) -> np.ndarray:
    path, reached = quadratic.follow(coef, gradient, penalties)
    if reached < len(penalties):
        raise not_converged(penalties[reached])
    return path
