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


@steady
def confined_directions(estimate: Estimate, source: Source) -> np.ndarray | None:
    """An orthonormal basis of the confined combinations in the whitened space, or None if there is none."""
    # Driscoll and Kraay's covariance sums the scores within periods, as if they were clusters.
    kind = estimate.covariance.kind
    roles = CLUSTER_KEYS if kind in CLUSTERED else ("time",) if kind == "DK" else ()
    found = _among_columns(estimate, source, roles) if _may_be_confined(estimate, source, roles) else None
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
    return linalg.orth(whitened[:, lengths > 0] / lengths[lengths > 0], 1e-6) if lengths.any() else None


def _may_be_confined(estimate: Estimate, source: Source, roles: Roles) -> bool:
    """A quick test that rules out nearly every design."""
    if estimate.absorbed is None and not estimate.method.firth and estimate.covariance.ways == 1:
        return has_singular_meat(estimate)
    # The meat hides it if absorbing spreads the column, a penalty moves the scores, or other ways add theirs.
    return not (isinstance(source, Training) and _has_full_rank_twice(source, roles))


def _has_full_rank_twice(rows: Training, roles: Roles) -> bool:
    """A confined combination vanishes on any sample that lacks its cluster, so on one of two that share none."""
    sample, width = rows.sample, len(rows.sample.spec.names)
    for each in TRIAL_ROWS:
        count = min(each * (width + 4), rows.design.nrows)
        trial = np.arange(count) * rows.design.nrows // count
        trial = trial if sample.rows is None else sample.rows[trial]
        sides = [way.codes[trial] for way in _ways(rows, roles)] or [np.arange(count)]
        halves = (trial[side % 2 == half] for side in sides for half in (0, 1))
        if all(len(half) and _has_full_rank(rows.restricted(half)) for half in halves):
            return True
    return False


def _has_full_rank(rows: Training) -> bool:
    return ols.fit(_plain_design(rows, None), 1).status == Status.OK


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
    return max(NEGLIGIBLE, 1e-14 * columns.stats["inflation"])


def _side_by_side(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.hstack([left, right])
