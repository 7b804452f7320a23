"""The minima at falling penalties. A window of eight moves down the grid, and a pass gives each a step."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fastreg.core.errors import ConvergenceError
from fastreg.estimators.penalized.loss import Loss, Point
from fastreg.estimators.penalized.steps import Newton, Secant
from fastreg.kernels.solvers.optimality import Penalty
from fastreg.kernels.solvers.points import POINTS
from fastreg.kernels.solvers.proximal import LOSS_ROUNDING, SLOW

# Passes for one penalty, with each model.
MOST_NEWTON_STEPS, MOST_SECANT_STEPS = 300, 20_000
# The widest Hessian. It and its factor then take 140 MB.
HESSIAN_LIMIT = 3000
# Sparse columns make passes cheap beside a Hessian of more columns than this, until the steps prove to be many.
SPARSE_HESSIAN_LIMIT, MANY_STEPS = 300, 150
# So does a ridge, which needs a new factor at each penalty, once there are this many pairs of columns for each row.
RIDGE_PAIRS = 200
# A search that has taken this many steps gets a model from its own point.
OWN_MODEL_STEPS = 5
# A diagonal is renewed after this many passes.
DIAGONAL_LIFE = 10
# Armijo's rule: the share of the first-order fall in the objective that a step must achieve.
SUFFICIENT = 1e-4


def not_converged(strength: float) -> ConvergenceError:
    return ConvergenceError(
        f"the fit did not converge at the penalty {strength:.6g}; end the path at a larger penalty, "
        "add some ridge with a smaller l1_ratio, or fit an intercept if the columns are far from zero"
    )


@dataclass(slots=True, eq=False)
class _Search:
    """The way to the minimum at one penalty."""

    strength: float
    point: Point
    model: Newton | Secant
    excess: float  # the breach of optimality, in tolerances
    target: np.ndarray | None = None
    length: float = 1.0
    steps: int = 0
    slow: bool = False


class Window:
    """Follows paths. It remembers when the secant model has proved too slow for this data."""

    def __init__(self, rounding: float) -> None:
        self.rounding = rounding  # of a gradient
        self.ill_conditioned = False

    def follow(self, loss: Loss, penalty: Penalty, start: Point, strengths: np.ndarray) -> Iterator[Point]:
        """The minimum at each penalty in turn."""
        waiting = iter(strengths.tolist())
        searches: list[_Search] = []
        point, model = start, self._model(loss, penalty, start.coef)
        for passes in itertools.count(1):
            self._admit(searches, waiting, penalty, point, model)
            if not searches:
                return
            if moving := [search for search in searches if search.excess > 1]:
                for search, trial in zip(moving, loss.at(_trials(moving)), strict=True):
                    self._judge(search, trial, penalty)
                self._renew(searches, loss, penalty, passes)
            point, model = searches[-1].point, searches[-1].model
            while searches and searches[0].excess <= 1:
                yield searches.pop(0).point

    def _admit(
        self,
        searches: list[_Search],
        waiting: Iterator[float],
        penalty: Penalty,
        point: Point,
        model: Newton | Secant,
    ) -> None:
        room = POINTS - sum(search.excess > 1 for search in searches)
        for strength in itertools.islice(waiting, room):
            excess = penalty.excess(point.coef, point.gradient, strength)
            searches.append(_Search(strength, point, model, excess))

    def _model(self, loss: Loss, penalty: Penalty, coef: np.ndarray) -> Newton | Secant:
        wide_ridge = loss.size**2 > RIDGE_PAIRS * loss.columns.nrows and penalty.ridge.any()
        limit = (
            SPARSE_HESSIAN_LIMIT
            if (loss.is_sparse or wide_ridge) and not self.ill_conditioned
            else HESSIAN_LIMIT
        )
        return Newton(loss, penalty, coef) if loss.size <= limit else Secant.at(loss, penalty, coef)

    def _judge(self, search: _Search, trial: Point, penalty: Penalty) -> None:
        """Take the step if the objective falls enough; else shorten it."""
        old, search.steps = search.point, search.steps + 1
        if self._falls(old, trial, penalty, search.strength):
            excess = penalty.excess(trial.coef, trial.gradient, search.strength)
            search.slow = excess > max(1, SLOW * search.excess) and (search.steps > 1 or search.length < 1)
            search.point, search.model, search.excess = trial, search.model.after(old, trial), excess
            search.target, search.length = None, 1.0
        else:
            search.length /= 4
        most = MOST_NEWTON_STEPS if isinstance(search.model, Newton) else MOST_SECANT_STEPS
        if search.steps > most and search.excess > 1:
            raise not_converged(search.strength)

    def _falls(self, old: Point, new: Point, penalty: Penalty, strength: float) -> bool:
        change, slope, last_slope = penalty.along_step(old.coef, new.coef, old.gradient, new.gradient)
        in_loss, in_penalty = new.loss - old.loss, strength * change
        if not math.isfinite(in_loss + last_slope):
            return False
        if abs(in_loss) <= LOSS_ROUNDING * abs(old.loss) + self.rounding:
            in_loss = (slope + last_slope) / 2  # The gradients still measure it.
        return in_loss + in_penalty <= SUFFICIENT * min(slope + in_penalty, 0)

    def _renew(self, searches: list[_Search], loss: Loss, penalty: Penalty, passes: int) -> None:
        """Measure the curvature again where the model has gone stale, for that search and those after it."""
        if isinstance(searches[-1].model, Newton):
            stale = list(itertools.dropwhile(lambda search: not search.slow, searches))
        else:
            stale = searches if passes % DIAGONAL_LIFE == 0 else []
            self.ill_conditioned |= searches[0].steps > MANY_STEPS
        if not stale:
            return
        # The window moves towards the last search, so a model from there lasts longest.
        site = stale[-1] if stale[0].steps < OWN_MODEL_STEPS else stale[0]
        model = self._model(loss, penalty, site.point.coef)
        for search in stale:
            if isinstance(model, Secant) and isinstance(search.model, Secant):
                search.model = search.model._replace(diagonal=model.diagonal)
                continue
            if isinstance(search.model, Secant):
                search.steps = 0
            search.model, search.target, search.length, search.slow = model, None, 1.0, False


def _trials(searches: list[_Search]) -> np.ndarray:
    """The next point of each search. Those that need a target, and set out from one point, share the work."""
    aimless = (search for search in searches if search.target is None)
    for _, group in itertools.groupby(aimless, lambda search: (id(search.point), id(search.model))):
        together = list(group)
        strengths = np.array([search.strength for search in together])
        targets = together[0].model.targets(together[0].point, strengths)
        for search, target in zip(together, targets, strict=True):
            search.target = target
    return np.array(
        [s.model.along(s.point.coef, s.target, s.length) for s in searches if s.target is not None]
    )
