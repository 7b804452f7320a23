"""A path from the rows themselves, for any family and any number of columns.

Most coefficients of a lasso are zero, so it solves on a working set of columns, and then reads the others once to
check eight penalties.
"""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastreg.core.errors import DataError, SeparationError
from fastreg.estimators.penalized.loss import Columns, Loss, Point, Strips
from fastreg.estimators.penalized.penalty import ROUNDING, TOLERANCE, Recipe, Start, no_penalty
from fastreg.estimators.penalized.scaling import Scaling
from fastreg.estimators.penalized.small import first_minima, is_small
from fastreg.estimators.penalized.window import Window
from fastreg.kernels.solvers.optimality import Penalty
from fastreg.kernels.solvers.points import POINTS

# Up to this many columns, all are in the working set.
NARROW = 256
# A working set takes this many candidates, and this share of the non-zero coefficients more.
CANDIDATES, CANDIDATE_SHARE = 200, 0.5
# With up to this many values a pass costs next to nothing, so the fit goes on to three more digits.
FEW_VALUES = 1e6
# Constant columns are set aside if fewer than this share of all vary.
LIVE_SHARE = 0.75
# The sums of squares that can be worked with, as for least squares.
SQUARES = 1e-260, 1e280


class Path(NamedTuple):
    """Standardised coefficients at each penalty, on the columns that ever leave zero and the intercept."""

    columns: np.ndarray
    coef: np.ndarray
    deviance: np.ndarray  # per unit of weight


class RowProblem:
    """The penalised model of some rows."""

    def __init__(self, loss: Loss, recipe: Recipe) -> None:
        self.loss, self.recipe, self.scaling = loss, recipe, loss.scaling
        self.start, self._start_loss = _fit_free(loss, recipe)

    def solve(self, penalties: np.ndarray) -> Path:
        columns = self.loss.columns
        tolerance = TOLERANCE / (1000 if columns.nrows * self.loss.size <= FEW_VALUES else 1)
        penalty = self.start.penalty(self.recipe, self.scaling, penalties, tolerance)
        # Hashed features leave most columns empty, and each would cost eight values in every gradient.
        live = np.flatnonzero(np.append(True, self.scaling.factor[1:] > 0))
        live = live if len(live) < LIVE_SHARE * self.loss.size else np.arange(self.loss.size)
        loss, window = self.loss.select(live), Window(self.start.rounding)
        start = Point(self.start.coef[live], self.start.gradient[live], self._start_loss)
        found, losses = [], []
        for positions, point in _screened(loss, penalty.select(live), start, penalties, window):
            found.append((live[positions[point.coef != 0]], point.coef[point.coef != 0]))
            losses.append(point.loss)
        used = np.unique(np.concatenate([[0], *(positions for positions, _ in found)]))
        path = np.zeros((len(penalties), len(used)))
        for row, (positions, values) in zip(path, found, strict=True):
            row[np.searchsorted(used, positions)] = values
        return Path(used, path, 2 * np.array(losses))

    def deviances(self, path: Path, rows: np.ndarray | None) -> np.ndarray:
        """The total deviance of other rows along a path."""
        part = self.loss.select(path.columns)
        return Loss(replace(part.columns, rows=rows), part.scaling, 1.0).deviances(path.coef)


def measure(columns: Columns) -> Loss | int:
    """The loss of the standardised columns; or the position of one that is not finite, or too large to square."""
    intercept = columns.sample.spec.intercept
    shift, response_shift = columns.shifts()
    sums, squares = Strips(columns, shift, 0.0).project(None, 2)[:, :, 0]
    usable = np.where(squares == 0, sums == 0, (squares > SQUARES[0]) & (squares < SQUARES[1]))
    if not usable.all():
        return int(usable.argmin())
    response_shift *= columns.likelihood.is_least_squares and intercept
    return Loss(
        columns, Scaling.of(shift, sums / sums[0], squares / sums[0], intercept, response_shift), sums[0]
    )


def _start_of_intercept(loss: Loss) -> float:
    """The link of the mean response, less the mean offset."""
    columns, sample = loss.columns, loss.columns.sample
    offset = np.broadcast_to(0.0, sample.nrows) if sample.offset is None else sample.offset
    shift = np.array([0, loss.scaling.response_shift, 0])
    sums = Strips(replace(columns, blocks=[sample.response, offset]), shift, 0.0).project(None, 1)[0, :, 0]
    start = columns.likelihood.start(sums[1] / sums[0])
    if not np.isfinite(start):
        raise SeparationError(
            f"the response {sample.spec.response!r} is {sums[1] / sums[0]:g} in every row that is fitted, "
            "so the intercept has no finite estimate"
        )
    return float(start - sums[2] / sums[0])


def _fit_free(loss: Loss, recipe: Recipe) -> tuple[Start, float]:
    """The start of the path, and the loss there."""
    positions = np.flatnonzero(recipe.free)
    part, coef = loss.select(positions), np.zeros(len(positions))
    if loss.scaling.factor[0]:
        coef[0] = _start_of_intercept(loss)
    (point,) = part.at(coef[None])
    if not np.isfinite(point.loss):
        raise DataError("the deviance overflows float64; look for a huge response or offset")
    constant = Loss(
        replace(part.columns, blocks=[]), Scaling(np.zeros(1), np.zeros(1), np.ones(1), 0), loss.total_weight
    )
    curvature = constant.diagonal(coef[:1])[0]
    # The scores' own size, and what the rounding of η adds to them.
    rounding = ROUNDING * (np.sqrt(2 * curvature * abs(point.loss)) + curvature * abs(coef[0]))
    none = no_penalty(len(coef), part.scaling.coarseness * rounding / 2)
    (point,) = Window(rounding).follow(part, none, point, np.zeros(1))
    whole = np.zeros(loss.size)
    whole[positions] = point.coef
    return Start(whole, loss.gradients(part, positions, point.coef[None])[0], rounding), point.loss


def _screened(
    loss: Loss, penalty: Penalty, point: Point, penalties: np.ndarray, window: Window
) -> Iterator[tuple[np.ndarray, Point]]:
    """For each penalty, the positions of a working set and the minimum on it."""
    if is_small(loss) and (quick := list(first_minima(loss, penalty, point, penalties))):
        yield from zip(itertools.repeat(np.arange(loss.size)), quick)
        penalties, (point,) = penalties[len(quick) :], loss.at(quick[-1].coef[None])
    kept, pull = np.zeros(loss.size, bool), np.abs(point.gradient)
    while len(penalties):
        positions = _working_set(penalty, kept | (point.coef != 0), pull)
        part, own = loss.select(positions), penalty.select(positions)
        start = Point(point.coef[positions], point.gradient[positions], point.loss)
        if part is loss:
            yield from ((positions, found) for found in window.follow(loss, penalty, start, penalties))
            return
        strengths = penalties[:POINTS]
        points = list(window.follow(part, own, start, strengths))
        gradients = loss.gradients(part, positions, np.array([found.coef for found in points]))
        pulls = np.abs(gradients)
        breaches = pulls - strengths[:, None] * penalty.lasso > penalty.tolerance
        breaches[:, positions] = False
        passed = int(np.append(breaches.any(axis=1), True).argmax())
        yield from ((positions, found) for found in points[:passed])
        penalties, latest = penalties[passed:], min(passed, len(points) - 1)
        point = Point(np.zeros(loss.size), gradients[latest], points[latest].loss)
        point.coef[positions] = points[latest].coef
        # The last point knows most about those to come. A set that gave nothing must not lose a column.
        kept[:], pull = False, pulls[-1]
        kept[positions] = (points[-1].coef != 0) | (passed == 0)
        kept[_strongest(np.where(breaches[latest], pulls[latest], 0), CANDIDATES)] = True


def _working_set(penalty: Penalty, kept: np.ndarray, pull: np.ndarray) -> np.ndarray:
    """The columns that are `kept`, those with no threshold, and those that their gradient pulls on hardest."""
    chosen = kept | (penalty.lasso == 0)
    count = int(CANDIDATES + CANDIDATE_SHARE * chosen.sum())
    chosen[_strongest(np.divide(pull, penalty.lasso, out=np.zeros(len(pull)), where=~chosen), count)] = True
    everything = len(chosen) <= NARROW or 2 * chosen.sum() > len(chosen)
    return np.arange(len(chosen)) if everything else np.flatnonzero(chosen)


def _strongest(scores: np.ndarray, count: int) -> np.ndarray:
    """The positions of at most `count` positive scores, the largest."""
    positions = np.flatnonzero(scores > 0)
    return (
        positions
        if len(positions) <= count
        else positions[np.argpartition(scores[positions], -count)[-count:]]
    )
