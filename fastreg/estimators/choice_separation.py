"""Separation in multinomial and ordered models, by the linear programme of `separation`.

A direction separates if it lowers no row's margins, and raises some. A multinomial row's margins are the log odds
of its own class against each other. An ordered row's are its distances from the cut points on either side.
"""

from collections.abc import Iterator

import numpy as np

from fastreg.core.errors import ConvergenceError, SeparationError, abridged
from fastreg.data.training import Training
from fastreg.estimators.equations import Equations
from fastreg.estimators.separation import MAX_NAMED, Programme, batch_size
from fastreg.formula.choices import ChoiceSpec
from fastreg.kernels.data.designs import Design
from fastreg.kernels.estimates.classes import ChoiceSolution
from fastreg.kernels.estimates.solution import Solution
from fastreg.kernels.solvers import ols

# A margin counts as unchanged below this share of its terms, as in the kernels.
CANCELLED = 1e-11


def refuse_separation(spec: ChoiceSpec, rows: Training, failed: ChoiceSolution) -> None:
    """Raise the error that names a separating direction, if there is one."""
    found = _ChoiceProgramme(rows, failed).shortest([])
    if found is None:
        return
    slopes = [j - 1 for j in found if spec.columns[j - 1] or not spec.design.intercept]
    names = [repr(spec.names[j]) for j in slopes]
    listed = abridged(names, MAX_NAMED)
    raise SeparationError(
        f"some classes of {spec.response!r} are told apart perfectly, in all rows or in some, by {listed} "
        "(separation), so the maximum-likelihood estimate does not exist; merge rare classes or levels, "
        "or drop those columns or rows"
    )


def no_maximum() -> ConvergenceError:
    return ConvergenceError(
        "the likelihood is too flat for its maximum to be found, as it is when some columns almost separate "
        "the classes; look for rare classes, rare dummies and extreme outliers"
    )


class _ChoiceProgramme(Programme):
    """Each margin is one index less another, where index 0 is always zero."""

    def __init__(self, rows: Training, failed: ChoiceSolution) -> None:
        self.training, self.linear, self.equations = rows, failed, Equations(failed)
        equations, kept = self.equations, np.diag(ols.fit(rows.design, rows.threads).root) != 0
        squares, sums, count = np.zeros(equations.width), np.zeros((equations.count + 1, equations.width)), 0
        for working, raised, lowered in self._margins():
            squares, count = squares + (working**2).sum(axis=1), count + working.shape[1]
            for plus, minus in zip(raised, lowered, strict=True):
                np.add.at(sums, plus, working.T)
                np.subtract.at(sums, minus, working.T)
        sizes = np.abs(equations.directions(np.sqrt(squares / count * kept)[None])).sum(axis=0)
        self.usable, self.scale = sizes > 0, np.where(sizes > 0, sizes, 1)
        self.constant = equations.directions(np.eye(1, equations.width)).any(axis=0)
        self.aim = equations.gradients(sums[None, 1:])[0] / self.scale
        self.rows = np.empty((0, len(sizes)))

    def _margins(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each chunk: its working columns, and the two indices of each margin (in rows) of each observation."""
        sample, observed, last = self.training.sample, self.training.observed, self.equations.count
        for start, count in self.equations.chunks(len(observed)):
            rows = observed[start : start + count]
            working = self.equations.working(Design(sample.blocks, sample.nrows, rows=rows))
            own = np.searchsorted(self.equations.solution.values, sample.response[rows])
            if self.equations.solution.ordered:
                yield working, np.array([(own + 1) * (own < last), 0 * own]), np.array([0 * own, own])
            else:
                raised, lowered = np.broadcast_arrays(own, np.arange(last + 1)[:, None])
                yield working, raised, lowered

    def violated(self, trial: Solution) -> np.ndarray:
        matrix = np.pad(self.equations.matrix(trial.coef), [(1, 0), (0, 0)])
        worst, shares = np.empty((0, len(trial.coef))), np.empty(0)
        for working, raised, lowered in self._margins():
            indices, terms, at = (
                matrix @ working,
                np.abs(matrix) @ np.abs(working),
                np.arange(working.shape[1]),
            )
            margins, sizes = (
                indices[raised, at] - indices[lowered, at],
                terms[raised, at] + terms[lowered, at],
            )
            which, row = np.nonzero(margins < -CANCELLED * sizes)
            share = margins[which, row] / sizes[which, row]
            chosen = np.argsort(share, kind="stable")[: batch_size(trial)]
            which, row, axes = which[chosen], row[chosen], np.eye(len(matrix))[:, 1:]
            signs = axes[raised[which, row]] - axes[lowered[which, row]]
            worst = np.vstack([worst, self.equations.gradients(signs[:, :, None] * working.T[row, None])])
            shares = np.append(shares, share[chosen])
            chosen = np.argsort(shares, kind="stable")[: batch_size(trial)]
            worst, shares = worst[chosen], shares[chosen]
        return worst
