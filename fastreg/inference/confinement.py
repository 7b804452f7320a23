"""Combinations of the columns that are zero outside one cluster, or outside one row.

The fit makes the scores sum to zero along every column. Along one that is confined to a cluster, that cluster's
score is therefore zero whatever its errors are, and a robust covariance leaves their variance out.
"""

import operator
import zlib
from functools import partial

import numpy as np
from scipy import linalg

from fastreg.core.status import Status
from fastreg.data.sample import CLUSTER_KEYS
from fastreg.data.training import Source, Training
from fastreg.estimators.covariance import CLUSTERED
from fastreg.estimators.equations import Equations
from fastreg.estimators.estimate import Estimate
from fastreg.frames.factors import Labels
from fastreg.frames.levels import plain
from fastreg.inference.hidden_confinement import hidden_combinations
from fastreg.inference.steady import steady
from fastreg.inference.variances import has_singular_meat
from fastreg.kernels.data.designs import Design
from fastreg.kernels.data.moments import Moments
from fastreg.kernels.estimates.leverage import forms
from fastreg.kernels.estimates.solution import Solution
from fastreg.kernels.solvers import ols

# A share of a sum of squares that is below this is rounding.
NEGLIGIBLE = 1e-10
# The rows of a trial sample, for each column. The second try serves dummies that are seldom 1.
TRIAL_ROWS = 16, 128

Roles = tuple[str, ...]  # of the labels that group the rows
# Unit vectors that differ by less than this are one direction, found twice.
SAME_DIRECTION = 1e-6
# The relative error of float64 moments, with a margin.
MOMENT_ROUNDING = 1e-14


def confined_directions(estimate: Estimate, source: Source) -> np.ndarray | None:
    """An orthonormal basis of the confined combinations in the whitened space, or None if there is none."""
    # Driscoll and Kraay's covariance sums the scores within periods, as if they were clusters.
    kind = estimate.covariance.kind
    roles = CLUSTER_KEYS if kind in CLUSTERED else ("time",) if kind == "DK" else ()
    if _shows_in_meat(estimate, source, roles):
        return _search(estimate, source, roles, True) if has_singular_meat(estimate) else None
    if estimate.covariance.regular_ways and estimate.absorbed is None and not estimate.method.firth:
        return None  # It would have shown in the meat of its own way.
    spread = isinstance(source, Training) and _has_full_rank_twice(source, roles)
    return None if spread and estimate.absorbed is None else _search(estimate, source, roles, not spread)


@steady
def _search(estimate: Estimate, source: Source, roles: Roles, among_columns: bool) -> np.ndarray | None:
    found = _among_columns(estimate, source, roles) if among_columns else None
    if estimate.absorbed is not None and isinstance(source, Training):
        for way in _ways(source, roles):
            for coefficients in hidden_combinations(estimate, source, way.codes, found):
                found = _whitened_basis(estimate, coefficients, found)
    return found


def _among_columns(estimate: Estimate, source: Source, roles: Roles) -> np.ndarray | None:
    """Those that the columns make with a constant."""
    kept, shift = np.diag(estimate.solution.root) != 0, estimate.solution.shift
    fitted, constant = kept, estimate.spec.intercept or estimate.absorbed is not None
    if equations := Equations.of(estimate.solution) if estimate.model.classes else None:
        fitted, shift = equations.kept, np.append(equations.solution.column_shift, 0)
        constant = estimate.choices.design.intercept
    # Being confined does not depend on weights, so every model is judged on its plain columns.
    moments = source.reduce(_moments, operator.add)
    moments = moments.shifted(shift) if estimate.absorbed is None else moments
    columns = ols.solve(moments.select(np.where(fitted[1:], np.arange(len(fitted) - 1), -1)), constant)
    if roles:
        coefficients = _within_one_cluster(columns, source, roles)
    else:
        coefficients = source.reduce(partial(_within_one_row, columns), _side_by_side)
    if not coefficients.size:
        return None
    if equations:
        coefficients = equations.directions(coefficients.T).T
    return _whitened_basis(estimate, coefficients, None)


def _whitened_basis(
    estimate: Estimate, coefficients: np.ndarray, known: np.ndarray | None
) -> np.ndarray | None:
    """For the span of these combinations and of a `known` basis."""
    if not coefficients.size:
        return known
    kept, whitened = np.diag(estimate.solution.root) != 0, np.zeros(coefficients.shape)
    root = estimate.solution.root[np.ix_(kept, kept)]
    whitened[kept] = linalg.solve_triangular(root, coefficients[kept], trans="T", lower=True)
    whitened = whitened if known is None else _side_by_side(known, whitened)
    lengths = np.linalg.norm(whitened, axis=0)
    return (
        linalg.orth(whitened[:, lengths > 0] / lengths[lengths > 0], SAME_DIRECTION)
        if lengths.any()
        else None
    )


def _shows_in_meat(estimate: Estimate, source: Source, roles: Roles) -> bool:
    """Whether a confined combination would make the meat singular.

    It would not if a penalty moved the scores, if other ways added theirs, or if absorbing spread the column to
    other clusters, as all effects may but the clusters' own.
    """
    if estimate.method.firth or estimate.covariance.ways > 1:
        return False
    if estimate.absorbed is None or not isinstance(source, Training):
        return estimate.absorbed is None
    ways, sample = _ways(source, roles), source.sample
    return len(ways) == len(sample.effects) == 1 and ways[0].codes is sample.effect_labels[0].codes


def _has_full_rank_twice(rows: Training, roles: Roles) -> bool:
    """A confined combination vanishes on any sample that lacks its cluster, so on one of two that share none."""
    sample, nrows, ways = rows.sample, rows.design.nrows, _ways(rows, roles)
    observed = None if sample.weights is None else sample.weights != 0

    def has_full_rank(some: np.ndarray) -> bool:
        design = Design(sample.blocks, sample.nrows, None, observed, True, some, sample.counts)
        return len(some) > 0 and ols.fit(design, 1).status == Status.OK

    for each in TRIAL_ROWS:
        count = min(each * (len(sample.spec.names) + 4), nrows)
        trial = np.arange(count) if count == nrows else np.arange(0, count * nrows, nrows) // count
        trial = trial if sample.rows is None else sample.rows[trial]
        sides = [way.codes[trial] for way in ways] or [np.arange(count)]
        odd = ((side & 1).astype(bool) for side in sides)
        if all(has_full_rank(trial[mask]) and has_full_rank(trial[~mask]) for mask in odd):
            return True
    return False


def _ways(rows: Training, roles: Roles) -> list[Labels]:
    return [rows.sample.labels[key] for key in roles if key in rows.sample.labels]


def _plain_design(rows: Training, marks: np.ndarray | None) -> Design:
    """The columns with a constant, on the observations, weighted by `marks`."""
    sample = rows.sample
    if sample.weights is not None:
        marks = sample.weights != 0 if marks is None else marks * (sample.weights != 0)
    return Design(
        sample.blocks, sample.nrows, None, marks, True, sample.rows, getattr(sample, "counts", None)
    )


def _moments(rows: Training) -> Moments:
    return Moments.of(_plain_design(rows, None), False, rows.threads)


def _within_one_cluster(columns: Solution, source: Source, roles: Roles) -> np.ndarray:
    """The coefficients of the confined combinations, in columns.

    Give each cluster an arbitrary mark a. A combination u of norm 1 spreads its squares over the clusters, and
    is confined if a has no variance under that distribution. It is then an eigenvector of QᵀaQ.
    """
    root = columns.root[np.diag(columns.root) != 0]
    found = np.empty((len(columns.coef), 0))
    for first, second in source.reduce(
        partial(_marked_products, columns, roles, isinstance(source, Training)), operator.add
    ):
        means, axes = np.linalg.eigh(root @ first @ root.T)
        coefficients = root.T @ axes
        variances = (coefficients * (second @ coefficients)).sum(axis=0) - means**2
        found = _side_by_side(found, coefficients[:, variances < _rounding(columns)])
    return found


def _marked_products(columns: Solution, roles: Roles, whole: bool, rows: Training) -> np.ndarray:
    """For each way of clustering, ZᵀaZ and Zᵀa²Z."""
    products = []
    for way in _ways(rows, roles):
        # Chunks code their labels differently, so there the mark must come from the label itself.
        marks = np.random.default_rng(0).random(len(way.levels)) if whole else _hashed(way.levels)
        designs = (_plain_design(rows, (marks**power)[way.codes]) for power in (1, 2))
        moments = (Moments.of(design, False, rows.threads).shifted(columns.shift) for design in designs)
        products.append([own.hi[:-1, :-1] for own in moments])
    return np.array(products)


def _hashed(levels: np.ndarray) -> np.ndarray:
    return np.array([zlib.crc32(repr(plain(level)).encode()) for level in levels]) / 2**32


def _within_one_row(columns: Solution, rows: Training) -> np.ndarray:
    """A row of leverage 1 is itself the combination (ZᵀZ)⁻¹z of the columns."""
    sample = rows.sample
    leverage = forms(_plain_design(rows, None), columns, None, rows.threads)
    full = np.intersect1d(rows.rows[leverage > 1 - _rounding(columns)], rows.observed)
    working = Design(sample.blocks, sample.nrows, rows=full).dense() - columns.shift[:-1]
    return columns.root.T @ (columns.root @ working.T)


def _rounding(columns: Solution) -> float:
    """Float64 moments lose digits in proportion to the variance inflation."""
    return max(NEGLIGIBLE, MOMENT_ROUNDING * columns.stats["inflation"])


def _side_by_side(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.hstack([left, right])
