"""Clustered covariances: the scores are summed within each cluster before they are squared."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import partial

import numpy as np

from fastreg.core.errors import DataError
from fastreg.data.sample import CLUSTER_KEYS
from fastreg.data.training import Source, Training
from fastreg.estimators.covariance import VANISHED, Covariance
from fastreg.estimators.estimate import Estimate
from fastreg.frames.factors import Labels, check_spelling, cross
from fastreg.frames.levels import plain
from fastreg.inference.steady import steady
from fastreg.kernels.data import grouping
from fastreg.kernels.data.moments import cross_products
from fastreg.kernels.estimates.solution import Solution
from fastreg.kernels.scores import meat

# The most sums held at once for rows in memory.
BAND_VALUES = 1 << 23


@steady
def clustered(estimate: Estimate, source: Source) -> Covariance:
    """One way, or two: then V = V₁ + V₂ − V₁₂, where the last clusters by both labels together."""
    solution = estimate.solution
    if isinstance(source, Training):
        ways = [(way.name, len(way.levels), _products(solution, source, way)) for way in _ways(source)]
    else:
        totals = source.reduce(partial(_totals, solution), _add_totals)
        for total in totals[:2]:
            check_spelling(total.places, total.name)
        ways = [(t.name, len(t.places), cross_products(t.sums[: len(t.places)])) for t in totals]
    for name, count, _ in ways[:2]:
        if count < 2:
            raise DataError(
                f"the cluster label {name!r} has a single value in the rows used, and the scores of one "
                "cluster sum to zero; clustered errors need at least two clusters, and want dozens"
            )
    fewest = min(count for _, count, _ in ways[:2])
    products = ways[0][2] if len(ways) == 1 else ways[0][2] + ways[1][2] - ways[2][2]
    matrix = meat.whitened(products, solution) * (fewest / (fewest - 1))
    if estimate.model.least_squares and estimate.df_resid > 0:
        matrix *= (estimate.nobs - 1) / (estimate.nobs - _parameters(estimate))
    description = "clustered by " + " and ".join(
        f"{name} ({count:,} clusters)" for name, count, _ in ways[:2]
    )
    unclipped = None
    if len(ways) > 1:
        values, vectors = np.linalg.eigh(matrix)
        if values[0] < -max(1e-10 * values[-1], VANISHED * estimate.scale):
            unclipped, matrix = matrix, (vectors * np.maximum(values, 0)) @ vectors.T
            description += ", with negative eigenvalues set to 0"
    if estimate.df_resid > 0 and unclipped is None and np.trace(matrix) < VANISHED * estimate.scale:
        raise DataError(
            f"each cluster of {ways[0][0]!r} has coefficients of its own, so its scores sum to zero and leave "
            'no variance to estimate; cluster by something else, or use vcov="HC1"'
        )
    return Covariance("cluster", description, matrix, fewest - 1, ways=len(ways[:2]), unclipped=unclipped)


def _ways(rows: Training) -> list[Labels]:
    ways = [rows.sample.labels[key] for key in CLUSTER_KEYS if key in rows.sample.labels]
    return ways if len(ways) == 1 else [*ways, cross(*ways)]


def _parameters(estimate: Estimate) -> int:
    """Absorbed levels that each lie within one cluster count as one parameter."""
    if estimate.absorbed is None:
        return estimate.rank
    rows = estimate.training
    observed = slice(None) if rows.weights is None else rows.weights > 0
    levels = rows.used(rows.levels)[observed]
    for key in set(CLUSTER_KEYS).intersection(rows.sample.labels):
        if grouping.nested(
            levels, estimate.absorbed.nlevels, rows.used(rows.sample.labels[key].codes)[observed]
        ):
            return estimate.rank - estimate.absorbed.nlevels + 1
    return estimate.rank


def _products(solution: Solution, rows: Training, way: Labels) -> np.ndarray:
    count, band = len(way.levels), max(BAND_VALUES // len(solution.coef), 1)
    if count <= band:
        return cross_products(
            meat.scores(rows.design, solution, way.codes, count, rows.threads), rows.threads
        )
    order, offsets = grouping.order(rows.used(way.codes) // np.int64(band), -(-count // band))
    order, codes, total = (
        rows.rows if order is None else rows.rows[order],
        way.codes % np.int64(band),
        np.zeros(solution.root.shape),
    )
    for own in filter(len, np.split(order, offsets[1:-1])):
        sums = meat.scores(rows.restricted(own).design, solution, codes, band, rows.threads)
        total += cross_products(sums, rows.threads)
    return total


@dataclass
class _Totals:
    """Each cluster's sum of scores over some chunks. `sums` may have spare rows."""

    name: str
    places: dict[Hashable, int]
    sums: np.ndarray


def _totals(solution: Solution, rows: Training) -> list[_Totals]:
    ways = _ways(rows)
    keys: list[list[Hashable]] = [list(map(plain, way.levels.tolist())) for way in ways[:2]]
    if len(ways) > 1:
        first, second = keys
        keys.append([(first[pair // len(second)], second[pair % len(second)]) for pair in ways[2].levels])
    return [
        _Totals(
            way.name,
            {key: place for place, key in enumerate(own)},
            meat.scores(rows.design, solution, way.codes, len(own), rows.threads),
        )
        for way, own in zip(ways, keys, strict=True)
    ]


def _add_totals(left: list[_Totals], right: list[_Totals]) -> list[_Totals]:
    for total, part in zip(left, right, strict=True):
        places = [total.places.setdefault(key, len(total.places)) for key in part.places]
        if len(total.places) > len(total.sums):  # Doubling keeps the copying linear.
            total.sums = np.pad(total.sums, [(0, len(total.places)), (0, 0)])
        total.sums[places] += part.sums[: len(places)]
    return left
