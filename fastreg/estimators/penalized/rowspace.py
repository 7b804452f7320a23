"""A ridge on far more columns than rows, solved among the rows.

Let Z hold the penalised columns, each scaled so that its share of the penalty is 1. The minimum is Zᵀα for some α
with a value for each row, and its predictors are Kα, where K = ZZᵀ. For least squares, α solves one linear system.
For the rest, if K = LLᵀ, the same ridge on the few columns of L has the coefficients Lᵀα.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from fastreg.estimators.penalized.loss import Columns, Loss, Point
from fastreg.estimators.penalized.penalty import Path, Start
from fastreg.estimators.penalized.spectral import FAINT, ridge_solutions
from fastreg.kernels.data.designs import Design
from fastreg.kernels.data.moments import Moments
from fastreg.kernels.solvers.held import Held
from fastreg.kernels.solvers.optimality import Penalty
from fastreg.kernels.solvers.scaling import Scaling

# There must be this many penalised columns for each row, and at least so many.
COLUMNS_PER_ROW, FEWEST_COLUMNS = 1.2, 100
# K costs a pass for every 50 rows or so. One penalty would take 30 passes, and each further one 2 more.
ROWS_FOR_ONE, ROWS_FOR_EACH = 1500, 100
# K and its factors then take about 200 MB.
MOST_ROWS = 2500
# So many values of Z are copied at a time.
COPIED_VALUES = 1 << 21
# From so many penalties on, one eigendecomposition costs less than a factor for each.
SPECTRAL_PENALTIES = 20

Solver = Callable[[Loss, Penalty, Start, np.ndarray], Path]


def suits(loss: Loss, penalty: Penalty, count: int) -> bool:
    """Whether a path of so many penalties is found sooner among the rows."""
    rows = loss.columns.nrows
    if loss.size < FEWEST_COLUMNS or rows > min(ROWS_FOR_ONE + ROWS_FOR_EACH * count, MOST_ROWS):
        return False
    wide = np.count_nonzero(penalty.ridge) >= COLUMNS_PER_ROW * rows
    return bool(wide) and not np.count_nonzero(penalty.lasso) and not loss.is_sparse


class RowSpace:
    """The ridge of one design."""

    def __init__(self, loss: Loss, penalty: Penalty, start: Start) -> None:
        self.loss, self.penalty, self.start = loss, penalty, start
        self.free = (penalty.ridge == 0).nonzero()[0]
        self.weights = np.divide(1, penalty.ridge, out=np.zeros(loss.size), where=penalty.ridge > 0)
        self.step = max(COPIED_VALUES // loss.columns.nrows, loss.columns.nrows)
        self.first = self._held(0)

    def _held(self, start: int) -> Held:
        if start == 0 and self.loss.size <= self.step:
            return self.loss.held()
        positions = np.arange(max(start, 1), min(start + self.step, self.loss.size))
        return self.loss.select(np.append(0, positions)).held()

    def _chunks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """The standardised columns, as rows, some at a time."""
        for start in range(0, self.loss.size, self.step):
            columns = self._held(start).columns[1:] if start else self.first.columns
            yield slice(start, start + self.step), columns

    def minima(self, penalties: np.ndarray, solve: Solver) -> tuple[np.ndarray, Iterator[Point]]:
        """The coefficients at each penalty, and the same as points of the loss on the columns themselves."""
        products = self._row_products()
        if self.loss.columns.likelihood.is_least_squares and len(self.free) == 1:
            free, duals = self.start.coef[:1], self._least_squares(products, penalties)
        else:
            free, duals = self._reduced(products, penalties, solve)
        coefs, gradients = (
            np.empty((len(penalties), self.loss.size)),
            np.empty((len(penalties), self.loss.size)),
        )
        etas = np.zeros_like(duals)
        for own, columns in self._chunks():
            np.matmul(duals, columns.T, out=coefs[:, own])
            coefs[:, own] *= self.weights[own]
            coefs[:, self.free] = free
            etas += coefs[:, own] @ columns
        losses = self.first.to_scores(etas)
        for own, columns in self._chunks():
            np.matmul(-etas, columns.T, out=gradients[:, own])
        return coefs, map(Point, coefs, gradients, losses.tolist())

    def _row_products(self) -> np.ndarray:
        """K is the Gram matrix of a design whose rows are the columns."""
        total = np.zeros((self.first.nrows, self.first.nrows))
        for own, columns in self._chunks():
            turned = Design([columns], len(columns), None, self.weights[own], False)
            total += Moments.of(turned, False, self.loss.columns.threads).hi[1:-1, 1:-1]
        return total

    def _least_squares(self, products: np.ndarray, penalties: np.ndarray) -> np.ndarray:
        """α = S(SKS + λI)⁻¹Sr at each penalty, where S² holds the rows' weights and r the start's residuals."""
        from scipy.linalg.lapack import dposv

        response, weights, offset = self.first.roles
        roots = np.sqrt(weights)
        residuals = roots * (response - offset - self.start.coef[0])
        products *= np.multiply.outer(roots, roots)
        if len(penalties) < SPECTRAL_PENALTIES and penalties[-1] > FAINT * products.trace() / len(roots):
            identity = np.eye(len(roots))
            solved = [dposv((products + own * identity).T, residuals, overwrite_a=True) for own in penalties]
            return np.array([roots * solution for _, solution, _ in solved])
        return roots * ridge_solutions(products, residuals, penalties)

    def _reduced(
        self, products: np.ndarray, penalties: np.ndarray, solve: Solver
    ) -> tuple[np.ndarray, np.ndarray]:
        """The free coefficients and α, from the ridge on the free columns and those of L."""
        from scipy.linalg.lapack import dpstrf, dtrtrs

        factor, pivots, rank, _ = dpstrf(products.T, lower=True, overwrite_a=True)
        factor, free = np.tril(factor[:, :rank]), len(self.free)
        matrix = np.empty((len(factor), free - 1 + rank))
        matrix[pivots - 1, free - 1 :] = factor
        if free > 1:
            matrix[:, : free - 1] = self.loss.select(self.free).held().columns[1:].T
        # The columns are centred already, and L's are scaled to a mean square of 1.
        scales = np.append(np.ones(free), np.sqrt(len(factor) / np.einsum("ij,ij->j", factor, factor)))
        path = solve(*self._problem(matrix, scales), penalties)
        coefs, duals = np.zeros((len(penalties), len(scales))), np.zeros((len(penalties), len(factor)))
        coefs[:, path.columns] = path.coef * scales[path.columns]
        duals[:, pivots[:rank] - 1] = dtrtrs(factor[:rank].T, coefs[:, free:].T)[0].T
        return coefs[:, :free], duals

    def _problem(self, matrix: np.ndarray, scales: np.ndarray) -> tuple[Loss, Penalty, Start]:
        whole, free, zeros = self.loss, len(self.free), np.zeros(len(scales))
        scaling = Scaling(
            zeros, zeros, np.append(whole.scaling.factor[0], scales[1:]), whole.scaling.response_shift
        )
        loss = Loss(_in_place_of(whole.columns, matrix), scaling, whole.total_weight)
        # A breach here is spread over all of Z's columns. Half is left for the rounding of the way back.
        allowed = (self.penalty.tolerance * np.sqrt(self.weights))[self.weights > 0].min() * scales
        allowed[:free] = self.penalty.tolerance[self.free]
        ridge = np.append(zeros[:free], scales[free:] ** 2)
        penalty = Penalty(zeros, ridge, np.maximum(allowed, self.start.rounding) / 2)
        coef = np.append(self.start.coef[self.free], zeros[free:])
        return loss, penalty, Start(coef, loss.at(coef[None])[0].gradient, self.start.rounding)


def _in_place_of(columns: Columns, matrix: np.ndarray) -> Columns:
    """Other regressors, which are given for the rows in use only."""
    sample, rows = columns.sample, columns.rows
    if rows is not None:
        roles = {name: getattr(sample, name) for name in ("response", "weights", "counts", "offset")}
        used = {name: values[rows] for name, values in roles.items() if values is not None}
        sample = replace(sample, nrows=len(rows), rows=None, **used)
    return replace(columns, sample=sample, blocks=[matrix], rows=None)
