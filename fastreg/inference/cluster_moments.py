"""Each cluster's moments, on all the columns through which one cluster's errors reach another's residuals.

Effects that are nested in the clusters stay absorbed. The others become columns, before the regressors. The root is
triangular, so the last whitened columns are then still those of the fit.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from fastreg.core.errors import DataError
from fastreg.core.limits import MAX_COLUMNS
from fastreg.data.centres import Layer
from fastreg.data.effects import effect_key
from fastreg.data.sample import CLUSTER_KEYS, Sample
from fastreg.data.training import Source, Training
from fastreg.estimators.absorbed import absorb
from fastreg.estimators.estimate import Estimate
from fastreg.estimators.projection import Factor
from fastreg.formula.arrays import array_spec
from fastreg.formula.blocks import Block, Coded
from fastreg.inference.absorption import solved_projection
from fastreg.inference.clusters import check_count
from fastreg.inference.totals import group_totals
from fastreg.kernels.data import grouping
from fastreg.kernels.estimates.solution import Solution
from fastreg.kernels.scores import cluster_moments as kernel
from fastreg.kernels.solvers import ols

# The moments of this many values' worth of clusters are held at once.
BAND_VALUES = 1 << 22
# Under weights, CR2 decomposes a matrix of twice this side for each cluster, which takes about a second.
MAX_NESTED_LEVELS = 1000
# A leverage's error is at least the first, and grows as the second times the root of the variance inflation.
LEAST_ROUNDING, WHITENING_ROUNDING = 1e-11, 1e-14


@dataclass(frozen=True)
class Clustered:
    """Rows in clusters, and a least-squares solution whose residuals are the fit's."""

    source: Source
    solution: Solution
    name: str
    count: int
    nested: tuple[Factor, ...] = ()  # the effects that are still absorbed
    streamed: np.ndarray | None = None  # the moments of rows that came in chunks, for each power


def check_one_way(estimate: Estimate, roles: Sequence[str], what: str) -> None:
    """Refuse a fit to which the methods for few clusters do not apply."""
    estimate.refuse_instruments(what)
    if not estimate.model.least_squares:
        raise DataError(f"{what} is for least squares, not for a {estimate.model.name} fit")
    if CLUSTER_KEYS[1] in roles:
        raise DataError(f"{what} takes one cluster column; choose the one with the fewest clusters")


def in_clusters(estimate: Estimate, source: Source, powers: Sequence[int], what: str) -> Clustered:
    """Get ready to sum the moments. `powers` is as for `bands`."""
    if not isinstance(source, Training):
        return _streamed(estimate, source, powers, what)
    check_one_way(estimate, list(source.sample.labels), what)
    way = source.sample.labels["cluster"]
    check_count(way.name, len(way.levels))
    clustered = Clustered(source, estimate.solution, way.name, len(way.levels))
    if estimate.absorbed is None:
        return clustered
    factors, observed = solved_projection(estimate).factors, source.observed
    outer = way.codes[observed]
    nested = [grouping.nested(own[0].codes[observed], own[0].nlevels, outer) for own in factors]
    clustered = replace(
        clustered, nested=tuple(own for own, is_in in zip(factors, nested, strict=True) if is_in)
    )
    if all(nested):
        return clustered
    rows, solution = _with_crossed_effects(estimate, source, factors, nested, what)
    return replace(clustered, source=rows, solution=solution)


def _streamed(estimate: Estimate, source: Source, powers: Sequence[int], what: str) -> Clustered:
    if estimate.absorbed is not None:
        raise DataError(f"{what} with absorbed effects needs the rows in memory; use cluster= alone")
    solution, m = estimate.solution, len(estimate.solution.root)
    totals = group_totals(partial(_flat_moments, solution, powers), source, CLUSTER_KEYS)
    check_one_way(estimate, CLUSTER_KEYS[: len(totals)], what)
    name, count = totals[0].name, len(totals[0].places)
    check_count(name, count)
    return Clustered(source, solution, name, count, (), totals[0].sums.reshape(count, -1, m, m + 1))


def _moments(
    solution: Solution, powers: Sequence[int], rows: Training, codes: np.ndarray, count: int
) -> np.ndarray:
    return kernel.by_cluster(rows.design, solution, len(powers) > 1, codes, count, rows.threads)


def _flat_moments(
    solution: Solution, powers: Sequence[int], rows: Training, codes: np.ndarray, count: int
) -> np.ndarray:
    return _moments(solution, powers, rows, codes, count).reshape(count, -1)


def _dummies(layer: Layer, columns: np.ndarray) -> Coded:
    """A layer's columns, where level l has column `columns[l]`, or none if that is −1."""
    factors = () if layer.values is None else (layer.values,)
    return Coded(factors, layer.codes, columns.astype(np.int32), int(columns.max()) + 1)


def _widened(sample: Sample, first: list[Coded], intercept: bool) -> Sample:
    width = sum(block.width for block in first) + len(sample.spec.names)
    blocks: list[Block] = [*first, *sample.blocks]
    return replace(sample, spec=array_spec(width, intercept), blocks=blocks, sources=None)


def _with_crossed_effects(
    estimate: Estimate, rows: Training, factors: Sequence[Factor], nested: list[bool], what: str
) -> tuple[Training, Solution]:
    sample, observed, blocks = rows.sample, rows.observed, []
    for factor in (own for own, is_in in zip(factors, nested, strict=True) if not is_in):
        present = grouping.tally(factor[0].codes[observed], factor[0].nlevels) > 0
        slopes = np.where(present, present.cumsum() - 1, -1)
        dummies = np.maximum(slopes - 1, -1)  # The first level is the base.
        blocks += [_dummies(layer, dummies if layer.values is None else slopes) for layer in factor]
    if (width := sum(block.width for block in blocks) + len(estimate.names)) > MAX_COLUMNS:
        raise DataError(
            f"{what} treats effects that are not nested in the clusters as columns, which makes {width:,}, and "
            f"the limit is {MAX_COLUMNS:,}; use cluster= alone, or cluster more coarsely"
        )
    kept = np.flatnonzero(nested)
    sample = replace(
        _widened(sample, blocks, not len(kept)),
        effects=tuple(sample.effects[f] for f in kept),
        labels={effect_key(i): sample.effect_labels[f] for i, f in enumerate(kept)}
        | {"cluster": sample.labels["cluster"]},
    )
    if len(kept):
        wide, solution, _ = absorb(sample, rows.threads, False)
    else:
        wide = Training(sample, rows.threads)
        solution = ols.fit(wide.design, rows.threads)
    if (
        np.isnan(solution.params[len(solution.params) - len(estimate.params) :]) != np.isnan(estimate.params)
    ).any():
        raise DataError(f"a column is too nearly collinear with the effects for {what}; drop it")
    return wide, solution


def with_nested_columns(clustered: Clustered) -> tuple[Clustered, int]:
    """The same rows with the nested effects' columns first, neither centred nor whitened, and how many those are.

    The clusters share these columns: the first is the first level of whichever cluster a row is in.
    """
    rows, solution, blocks = clustered.source, clustered.solution, []
    assert isinstance(rows, Training)
    assert rows.centres is not None
    observed = rows.observed
    for factor in clustered.nested:
        home = np.full(factor[0].nlevels, -1)
        home[factor[0].codes[observed]] = rows.sample.labels["cluster"].codes[observed]
        order = np.argsort(home, kind="stable")
        place = np.empty_like(home)
        place[order] = np.arange(len(home)) - np.searchsorted(home[order], home[order])
        blocks += [_dummies(layer, np.where(home < 0, -1, place)) for layer in factor]
    if (width := sum(block.width for block in blocks)) > MAX_NESTED_LEVELS:
        raise DataError(
            f"CR2 with weights takes up to {MAX_NESTED_LEVELS:,} absorbed levels in a cluster, not {width:,}; "
            'use vcov="CR3" or wild_bootstrap'
        )
    centres = rows.centres._replace(
        tables=tuple(np.pad(table, [(0, 0), (width, 0)]) for table in rows.centres.tables),
        sizes=np.pad(rows.centres.sizes, (width, 0)),
    )
    # Without an intercept, the first working column is unused, so it can stay in front.
    vectors = ("params", "bse", "coef", "coef_lo", "origin", "effects", "shift", "means")
    arrays = {name: np.pad(getattr(solution, name), (width, 0)) for name in vectors}
    arrays["root"] = np.pad(solution.root, (width, 0))
    arrays["root"][range(1, width + 1), range(1, width + 1)] = 1
    solution = Solution.assemble(len(arrays["root"]) - 1, None, False, dict(solution.stats), arrays)
    rows = Training(_widened(rows.sample, blocks, False), rows.threads, centres)
    return replace(clustered, source=rows, solution=solution), width


def bands(clustered: Clustered, powers: Sequence[int]) -> Iterator[np.ndarray]:
    """Σ wᵖ·z·[z, e]ᵀ for whitened columns z, indexed by the cluster and by p, for some clusters at a time.

    The `powers` p are (1,) or (0, 1, 2).
    """
    rows, solution, count = clustered.source, clustered.solution, clustered.count
    if clustered.streamed is not None:
        yield clustered.streamed
        return
    assert isinstance(rows, Training)
    m, codes = len(solution.root), rows.sample.labels["cluster"].codes
    step = max(BAND_VALUES // (len(powers) * m) ** 2, 1)
    if count <= step:
        yield _moments(solution, powers, rows, codes, count)
        return
    order, offsets = grouping.order(rows.used(codes), count)
    order, codes = rows.rows if order is None else rows.rows[order], codes % np.int64(step)
    for first in range(0, count, step):
        last = min(first + step, count)
        band = rows.restricted(order[offsets[first] : offsets[last]])
        yield _moments(solution, powers, band, codes, last - first)


def own_axes(estimate: Estimate, width: int) -> np.ndarray:
    """The fit's whitened axes, as columns, in a whitened space of this width that ends with them."""
    kept = np.diag(estimate.solution.root) != 0
    return np.eye(width, len(kept), len(kept) - width) * kept


def rounding(solution: Solution) -> float:
    """A leverage that is this close to 1 is 1. Whitening loses digits as the columns near collinearity."""
    return max(LEAST_ROUNDING, WHITENING_ROUNDING * solution.stats["inflation"] ** 0.5)
