"""Two models of the loss's curvature, each of which proposes a step from a point."""

from typing import NamedTuple

import numpy as np

from fastreg.estimators.penalized.loss import Loss, Point
from fastreg.kernels.solvers.descent import Quadratic
from fastreg.kernels.solvers.optimality import Penalty

# A model's own minimum is found this much more closely than the objective's must be.
MODEL_TIGHTENING = 0.05
# How many steps the secant model remembers.
MEMORY = 10
# Added to curvatures, as a share of the largest, so that one which has underflowed gives a finite step.
FLATTEST = 1e-13


class Newton:
    """The Hessian at some point. Its step is the exact minimum of the penalised quadratic."""

    def __init__(self, loss: Loss, penalty: Penalty, coef: np.ndarray) -> None:
        hessian = loss.hessian(coef)
        hessian.flat[:: len(hessian) + 1] += FLATTEST * hessian.diagonal().max() * (loss.scaling.factor > 0)
        self.quadratic = Quadratic(hessian, penalty, MODEL_TIGHTENING)

    def targets(self, point: Point, strengths: np.ndarray) -> list[np.ndarray]:
        """Where to go from one point, for each of some falling penalties."""
        return list(self.quadratic.follow(point.coef, point.gradient, strengths)[0])

    def along(self, coef: np.ndarray, target: np.ndarray, length: float) -> np.ndarray:
        return target if length == 1 else coef + length * (target - coef)

    def after(self, old: Point, new: Point) -> "Newton":
        return self


class Secant(NamedTuple):
    """The Hessian's diagonal and the latest steps: limited-memory BFGS within the orthant of the signs.

    It needs memory for only a few vectors, so it serves any number of columns.
    """

    penalty: Penalty
    diagonal: np.ndarray
    history: tuple[tuple[np.ndarray, np.ndarray], ...] = ()  # each step, and the change in the gradient

    @classmethod
    def at(cls, loss: Loss, penalty: Penalty, coef: np.ndarray) -> "Secant":
        diagonal = loss.diagonal(coef)
        return cls(penalty, np.maximum(diagonal, FLATTEST * diagonal.max() or 1.0))

    def targets(self, point: Point, strengths: np.ndarray) -> list[np.ndarray]:
        return [self._target(point, strength) for strength in strengths]

    def _target(self, point: Point, strength: float) -> np.ndarray:
        steepest = self.penalty.steepest(point.coef, point.gradient, strength)
        ridge = strength * self.penalty.ridge
        moving = (point.coef != 0) | (steepest != 0)
        step = -self._solve(steepest, ridge, moving / (self.diagonal + ridge)) * moving
        # A coefficient leaves zero only downhill.
        step[(point.coef == 0) & (step * steepest > 0) & (self.penalty.lasso > 0)] = 0
        return point.coef + step

    def _solve(self, vector: np.ndarray, ridge: np.ndarray, inverse: np.ndarray) -> np.ndarray:
        """The two-loop recursion, from the inverse of the diagonal."""
        vector, unwound = vector.copy(), []
        for step, change in reversed(self.history):
            change = change + ridge * step if ridge.any() else change
            if (curvature := step @ change) > 0:
                share = (step @ vector) / curvature
                vector -= share * change
                unwound.append((step, change, curvature, share))
        vector *= inverse
        if unwound and (spread := (unwound[0][1] * inverse) @ unwound[0][1]) > 0:
            vector *= unwound[0][2] / spread
        for step, change, curvature, share in reversed(unwound):
            vector += (share - (change @ vector) / curvature) * step
        return vector

    def along(self, coef: np.ndarray, target: np.ndarray, length: float) -> np.ndarray:
        """A coefficient that would change its sign stops at zero."""
        trial = coef + length * (target - coef)
        trial[(trial * coef < 0) & (self.penalty.lasso > 0)] = 0
        return trial

    def after(self, old: Point, new: Point) -> "Secant":
        latest = new.coef - old.coef, new.gradient - old.gradient
        return self._replace(history=(*self.history[1 - MEMORY :], latest))
