"""What a change in one variable does to the probability of each class, as `changes` finds it for a mean."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from fastreg.estimators.equations import Equations
from fastreg.estimators.estimate import Estimate
from fastreg.formula.blocks import Product
from fastreg.inference.changes import Change, Population
from fastreg.inference.probabilities import Probabilities
from fastreg.kernels.data.designs import Design
from fastreg.kernels.scores.effects import column_means


def class_effects(
    estimate: Estimate, population: Population, changes: list[Change], central: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The effects, class within contrast; their gradients on the coefficients; and whether each is determined.

    They are averages over the rows, or if `central`, taken at the mean row of the design.
    """
    equations = Equations.of(estimate.solution)
    first = int(not estimate.choices.design.intercept)
    classes, count = equations.count + 1, sum(change.neffects for change in changes)
    effects, gradients = (
        np.zeros((count, classes)),
        np.zeros((count, classes, equations.count, equations.width)),
    )
    for rows in (
        [_MeanRow(equations, population, first)] if central else _chunks(equations, population, first)
    ):
        for place, (effect, gradient) in enumerate(rows.effects(changes)):
            effects[place] += effect
            gradients[place] += gradient
    on_matrix = gradients.reshape(-1, equations.count, equations.width)
    return effects.ravel(), equations.gradients(on_matrix), _determined(estimate, equations, on_matrix)


def with_classes(estimate: Estimate, table: dict[str, np.ndarray], at: Any) -> dict[str, np.ndarray]:
    """A table of those effects, with their `class` after `term` and `contrast`."""
    renamed = "at_class" if isinstance(at, Mapping) and "class" in at else "by_class"
    columns = [(renamed if name == "class" else name, column) for name, column in table.items()]
    classes = np.resize(estimate.choices.labels, len(table["term"]))
    return dict([*columns[:2], ("class", classes), *columns[2:]])


def _determined(estimate: Estimate, equations: Equations, on_matrix: np.ndarray) -> np.ndarray:
    if estimate.null_space is None:
        return np.ones(len(on_matrix), bool)
    null_space = equations.column_null_space(estimate.null_space)
    each = null_space.determines(
        on_matrix.reshape(-1, equations.width), np.append(equations.solution.column_shift, 0)
    )
    return np.logical_and.reduce(each.reshape(-1, equations.count), axis=1)


class _Rows:
    """Some input rows, each with its share of the whole. Matrices have one column for each row."""

    def __init__(
        self, equations: Equations, population: Population, first: int, rows: np.ndarray, shares: np.ndarray
    ) -> None:
        self.equations, self.population, self.first, self.rows, self.shares = (
            equations,
            population,
            first,
            rows,
            shares,
        )
        self.matrix = equations.matrix(equations.solution.coef)
        self.working = equations.working(Design(population.blocks, population.nrows, rows=rows))

    def entries(self, change: Change, scenario: int) -> np.ndarray:
        """A scenario's own columns, and zeros in the others."""
        columns, every = np.zeros((self.equations.width + 1, len(self.rows))), np.arange(len(self.rows))
        for factors, codes, places, start in change.entries:
            if 0 <= scenario - start < len(places):
                values = Design(
                    [Product(factors)], self.population.nrows, intercept=False, rows=self.rows
                ).dense()
                place = places[scenario - start][0 if codes is None else codes[self.rows].astype(np.intp)]
                columns[np.where(place < 0, -1, place + self.first), every] += values[:, 0]
        return columns[:-1]

    def _at(self, working: np.ndarray) -> Probabilities:
        return Probabilities.at(self.equations.solution, self.matrix @ working)

    def effects(self, changes: list[Change]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """These rows' share of each effect and of its gradient on the matrix of the equations."""
        actual = self._at(self.working)
        for change in changes:
            if change.discrete:
                base = self._scenario(change, 0)
                for values, gradient in (self._scenario(change, s) for s in range(1, change.scenarios)):
                    yield values - base[0], gradient - base[1]
            elif change.neffects:
                yield self._derivative(change, actual)

    def _summed(self, jacobian: np.ndarray, columns: np.ndarray) -> np.ndarray:
        flat = jacobian.reshape(-1, jacobian.shape[2]) @ (columns * self.shares).T
        return flat.reshape(*jacobian.shape[:2], -1)

    def _derivative(self, change: Change, actual: Probabilities) -> tuple[np.ndarray, np.ndarray]:
        if change.plain is None:
            rates = self.entries(change, 0)
            slopes, bends = actual.along(self.matrix @ rates)
            return slopes @ self.shares, self._summed(actual.jacobian, rates) + self._summed(
                bends, self.working
            )
        slopes, bends = actual.along(self.matrix[:, change.plain + self.first, None])
        gradient = self._summed(bends, self.working)
        gradient[:, :, change.plain + self.first] += actual.jacobian @ self.shares
        return slopes @ self.shares, gradient

    def _scenario(self, change: Change, scenario: int) -> tuple[np.ndarray, np.ndarray]:
        replaced, working = np.add(change.replaced, self.first), self.working.copy()
        working[replaced] = -self.equations.solution.column_shift[replaced, None]
        working += self.entries(change, scenario)
        imagined = self._at(working)
        return imagined.values @ self.shares, self._summed(imagined.jacobian, working)


def _chunks(equations: Equations, population: Population, first: int) -> Iterator[_Rows]:
    used, weights = population.rows, population.weights
    nrows = population.nrows if used is None else len(used)
    total = nrows if weights is None else (weights if used is None else weights[used]).sum(dtype=np.float64)
    for start, count in equations.chunks(nrows):
        rows = np.arange(start, start + count) if used is None else used[start : start + count]
        rows = rows if weights is None else rows[weights[rows] > 0]
        if len(rows):
            shares = np.ones(len(rows)) if weights is None else weights[rows].astype(np.float64)
            yield _Rows(equations, population, first, rows, shares / total)


class _MeanRow(_Rows):
    """One row that holds the mean of every column, real or imagined."""

    def __init__(self, equations: Equations, population: Population, first: int) -> None:
        self.equations, self.population, self.first, self.shares = equations, population, first, np.ones(1)
        self.matrix = equations.matrix(equations.solution.coef)
        shift = np.append(equations.solution.column_shift, 0)
        self.working = column_means(population.design(), shift, population.threads)[:, None]

    def entries(self, change: Change, scenario: int) -> np.ndarray:
        chunks = _chunks(self.equations, self.population, self.first)
        return sum(rows.entries(change, scenario) @ rows.shares[:, None] for rows in chunks)  # type: ignore[return-value]
