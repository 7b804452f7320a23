"""What a change in one variable does to the mean, and the gradient of that on the working columns."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastreg.estimators.estimate import Estimate
from fastreg.formula.blocks import Block, Coded, Entry, Product
from fastreg.kernels.data.designs import Design
from fastreg.kernels.scores.effects import average_effects, column_means


class Population(NamedTuple):
    """The rows to average over."""

    blocks: list[Block]
    nrows: int
    weights: np.ndarray | None
    rows: np.ndarray | None
    threads: int | None
    offset: np.ndarray | None = None

    def design(self) -> Design:
        return Design(self.blocks, self.nrows, None, self.weights, True, self.rows, None, self.offset)


class Change(NamedTuple):
    """A derivative (one scenario), or the steps from a first scenario to each of the others."""

    entries: list[Entry]
    scenarios: int
    plain: int | None = None  # the variable's one column, if its derivative is just that coefficient
    replaced: Sequence[int] = ()  # the columns that the scenarios' entries stand in for

    @property
    def discrete(self) -> bool:
        return len(self.replaced) > 0

    @property
    def neffects(self) -> int:
        """How many effects it has."""
        return self.scenarios - self.discrete


def _imagined(entries: list[Entry], population: Population) -> Design:
    """Each entry as a block, with a column for each of its codes."""
    blocks: list[Block] = []
    for factors, codes, columns, _ in entries:
        width = columns.shape[1]
        own = np.arange(width, dtype=np.int32)
        blocks.append(Product(factors) if codes is None else Coded(factors, codes, own, width))
    return population._replace(blocks=blocks).design()


def _spread(estimate: Estimate, change: Change, sums: list[np.ndarray]) -> np.ndarray:
    """From sums for each entry, scenario and code, to sums for each scenario and working column."""
    spread = np.zeros((change.scenarios, len(estimate.solution.coef)))
    for entry, values in zip(change.entries, sums, strict=True):
        scenario, code = np.nonzero(entry.columns >= 0)
        columns = entry.columns[scenario, code] + (not estimate.spec.intercept)
        np.add.at(spread, (scenario + entry.first, columns), values[scenario, code])
    return spread


def mean_offset(population: Population) -> float:
    """The weighted mean of the offset, or 0."""
    if population.offset is None:
        return 0.0
    return float(
        column_means(population._replace(blocks=[population.offset]).design(), None, population.threads)[1]
    )


def at_centre(
    estimate: Estimate, population: Population, changes: list[Change]
) -> tuple[np.ndarray, np.ndarray]:
    """The effects at the mean row of the design. For least squares that is also their mean over the rows."""
    solution, first = estimate.solution, int(not estimate.spec.intercept)
    coef, shift, linear = solution.coef, solution.shift, solution.family.link == "identity"
    entries = [entry for change in changes for entry in change.entries]
    means: Any = column_means(_imagined(entries, population), None, population.threads)[1:] if entries else []
    parts = iter(np.split(means, np.cumsum([entry.columns.shape[1] for entry in entries])))
    if not linear:
        centre = column_means(population.design(), shift, population.threads)
        offset = mean_offset(population)
        _, _, slope, curvature = solution.family.means([centre @ coef + offset])[:, 0]
    estimates, gradients = [np.empty(0)], [np.empty((0, len(coef)))]
    for change in changes:
        rows = _spread(
            estimate, change, [np.broadcast_to(next(parts), e.columns.shape) for e in change.entries]
        )
        if change.plain is not None:
            rows[0, change.plain + first] = 1
        if linear:
            gradient = rows[1:] - rows[0] if change.discrete else rows
            effect = gradient @ coef
        elif change.discrete:
            replaced = np.add(change.replaced, first)
            rest = centre.copy()
            rest[replaced] = -shift[replaced]
            rows += rest
            mean, complement, slopes, _ = solution.family.means(rows @ coef + offset)
            rows *= slopes[:, None]
            # The smaller pair keeps the digits of a small difference.
            effect = complement[0] - complement[1:] if complement[0] < mean[0] else mean[1:] - mean[0]
            gradient = rows[1:] - rows[0]
        else:
            effect, gradient = slope * (rows @ coef), slope * rows + curvature * (rows[0] @ coef) * centre
        estimates.append(effect)
        gradients.append(gradient)
    return np.concatenate(estimates), np.vstack(gradients)


def averaged(
    estimate: Estimate, population: Population, changes: list[Change]
) -> tuple[np.ndarray, np.ndarray]:
    """The mean over the rows of each effect on the mean, from one pass."""
    solution, first = estimate.solution, int(not estimate.spec.intercept)
    coef, shift = solution.coef, solution.shift
    # The kernel takes the derivatives first.
    order = sorted(
        (i for i, c in enumerate(changes) if c.plain is None and c.neffects),
        key=lambda i: changes[i].discrete,
    )
    entries = [entry for i in order for entry in changes[i].entries]
    stops = np.cumsum([0, *(len(changes[i].entries) for i in order)])
    offsets = np.cumsum([0, *(entry.columns.size for entry in entries)])
    own_coef = np.append(coef[first:], 0)  # where the position −1 finds a zero
    coefs = np.tile(coef, (1 + len(order), 1))
    for rest, i in zip(coefs[1:], order, strict=True):
        replaced = np.add(changes[i].replaced, first, dtype=np.intp, casting="unsafe")
        rest[0] -= shift[replaced] @ coef[replaced]
        rest[replaced] = 0
    sums, totals = average_effects(
        population.design(),
        solution,
        coefs,
        np.column_stack([stops[:-1], stops[1:], [changes[i].scenarios for i in order]]).astype(np.intp),
        _imagined(entries, population),
        np.array(
            [(e.first, len(e.columns), at) for e, at in zip(entries, offsets, strict=False)], np.intp
        ).reshape(-1, 3),
        np.concatenate([[], *(own_coef[entry.columns].ravel() for entry in entries)]),
        population.threads,
    )
    parts, blocks = (
        iter(np.split(sums, offsets[1:])),
        np.split(totals[1:], np.cumsum([changes[i].neffects for i in order])),
    )
    found = dict(zip(order, blocks, strict=False))
    for i in order:
        change, table = changes[i], found[i]
        rows = _spread(
            estimate, change, [next(parts).reshape(entry.columns.shape) for entry in change.entries]
        )
        if change.discrete:
            replaced = np.add(change.replaced, first)
            table[:, 1 + replaced] = -shift[replaced] * table[:, 1:2]
        table[:, 1:] += rows[1:] - rows[0] if change.discrete else rows
    for i, change in enumerate(changes):
        if change.plain is not None:  # β·mean F′
            found[i] = totals[:1] * coef[change.plain + first]
            found[i][0, 1 + change.plain + first] += totals[0, 0]
    table = np.vstack([totals[:0], *(found[i] for i in sorted(found))])
    return table[:, 0], table[:, 1:]
