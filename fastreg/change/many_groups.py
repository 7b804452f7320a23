"""The p-value of a robust Chow test of many small groups.

A small group's robust variance is noisy, so its term in Wald's statistic is too large on average. Over many groups
that excess outgrows the statistic's spread. The score test here inverts no variance. With e the residuals under the
null and P the projection on the tested interactions, it compares eᵀPe with the part in which each row, or cluster,
meets itself. The rest has mean zero whatever the variances, and gives Satterthwaite's degrees of freedom.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastreg.change.split import FEW_GROUPS, Split
from fastreg.data.sample import CLUSTER_KEYS
from fastreg.data.training import Training
from fastreg.data.weighting import weighting_of
from fastreg.estimators.estimate import Estimate
from fastreg.estimators.model import Method
from fastreg.fitting import fit_sample
from fastreg.inference.absorption import shared_variances
from fastreg.inference.distributions import chi2_tail
from fastreg.inference.hypotheses import TestResult
from fastreg.inference.steady import pinned
from fastreg.kernels.data import grouping
from fastreg.kernels.scores.corrections import usual_lags

# Excesses of Wald's statistic, in its standard deviations, that make a size of 5% about 7% and 10%.
NOTICEABLE, MISLEADING = 0.1, 0.3
# A few groups keep the familiar test up to this excess, at which its size is about 15%.
GROSS = 0.5
# Columns of norm 1 are dependent if some combination of them is shorter than this.
DEPENDENT = 1e-10
# Each step multiplies the bias of the variances by about the leverage.
UNMIXING_STEPS = 3


class Group(NamedTuple):
    """A group's observations, times the roots of their weights and net of all that is not tested."""

    columns: np.ndarray
    basis: np.ndarray  # of the columns, orthonormal
    untested: np.ndarray  # likewise, of the others
    response: np.ndarray
    kept: np.ndarray  # the share of each error's variance that is left
    clusters: np.ndarray | None  # numbered within the group


def with_honest_pvalue(
    test: TestResult, split: Split, tested: list[int], method: Method
) -> tuple[TestResult, str]:
    """The robust Wald test, with another p-value if its own cannot be trusted; and a note that says so."""
    if len(split.solutions) == 2 or math.isnan(test.statistic):
        return test, ""
    count = int(np.ravel(test.df)[0])
    excess = _excess(split, len(tested), count, method)
    if excess < (NOTICEABLE if len(split.solutions) > FEW_GROUPS else GROSS):
        return test, ""
    reason = "Wald's test rejects too often with groups of this number and size"
    if _has_score_test(split, tested, method):
        with pinned():
            pvalue = _score_pvalue(_groups(split, tested, method), count)
        if not math.isnan(pvalue):
            return replace(test, pvalue=pvalue), f"{reason}, so the p-value is from a score test."
    if excess < MISLEADING:
        return test, ""
    return replace(
        test, pvalue=math.nan
    ), f"{reason}, so it has no p-value; merge groups, or test fewer terms."


def _excess(split: Split, width: int, count: int, method: Method) -> float:
    """With q tested columns, a group of m independent pieces adds about 2q(q + 1)/m to the statistic's mean."""
    sample, observed = split.sample, Training(split.sample, 1).observed
    pieces = np.array([own.stats["nobs"] for own in split.solutions.values()])
    roles = ["time"] if method.vcov == "DK" else [key for key in CLUSTER_KEYS if key in sample.labels]
    for way in (sample.labels[role] for role in roles):
        cells = np.unique(split.codes[observed].astype(np.int64) * len(way.levels) + way.codes[observed])
        own = np.bincount(cells // len(way.levels))[list(split.solutions)]
        # Clusters that span the groups are shared out among them.
        pieces = np.minimum(pieces, own * min(2 * len(way.levels) / len(cells), 1))
    if method.vcov in ("HAC", "DK"):
        pieces = pieces / (1 + (usual_lags(int(pieces.mean())) if method.lags is None else method.lags))
    return float(np.sum(2 * width * (width + 1) / pieces)) / math.sqrt(2 * count)


def _has_score_test(split: Split, tested: list[int], method: Method) -> bool:
    sample, model = split.sample, method.model
    if model.instrumented or method.vcov in ("HAC", "DK") or CLUSTER_KEYS[1] in sample.labels:
        return False
    if not model.least_squares and (sample.effects or len(tested) < len(sample.spec.names)):
        return False  # The pooled fit is then not that of the null hypothesis.
    if weighting_of(sample, model.binomial or model.probability).counted_shares:
        return False  # Such a row stands for unlike observations.
    if (way := sample.labels.get("cluster")) is None:
        return True
    observed = Training(sample, 1).observed
    return grouping.nested(way.codes[observed], len(way.levels), split.codes[observed].astype(np.int64))


def _groups(split: Split, tested: list[int], method: Method) -> list[Group]:
    if split.sample.effects:
        fits = (split.complete(code, split.method).estimate for code in split.solutions)
        return [_group(*_linearised(fit), tested) for fit in fits]
    pooled = fit_sample(split.method, split.sample, warn=False).estimate
    series, kept, clusters = _linearised(pooled)
    codes = split.codes[pooled.training.repeated().rows]
    order = np.argsort(codes, kind="stable")
    return [
        _group(series[own], kept[own], None if clusters is None else clusters[own], tested)
        for own in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)
    ]


def _linearised(fit: Estimate) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Each observation's weighted columns and working response, what the effects leave of it, and its cluster."""
    rows, each = fit.training, fit.training.repeated()
    columns = each.design.dense()
    weights = np.ones(len(columns)) if each.weights_each is None else each.weights_each
    kept, residuals = np.ones(len(columns)), rows.aligned(fit.rowwise("residual"))[each.rows]
    if not fit.model.least_squares:
        linear = rows.aligned(fit.rowwise("linear"))[each.rows]
        response = each.used(each.sample.response).astype(np.float64)
        score, curvature = fit.solution.family.derivatives(linear, response, None, True)[:2]
        weights, residuals = weights * curvature, score / np.where(curvature > 0, curvature, np.inf)
    way = each.sample.labels.get("cluster")
    clusters = None if way is None else way.codes[each.rows]
    if fit.absorbed is not None:
        residuals = residuals + columns @ np.nan_to_num(fit.params)
        kept -= weights * rows.aligned(shared_variances(fit))[each.rows]
        factors = (
            np.unique(own.codes[each.rows], return_inverse=True)[1] for own in each.sample.effect_labels
        )
        finest = max(factors, key=np.max)
        # Absorbing mixes the variances of a level's rows. Small levels are taken whole, and large ones as columns.
        if clusters is None and (finest.max() + 1) ** 2 > len(finest):
            clusters = finest
        elif clusters is None:
            columns = np.hstack([columns, np.eye(finest.max() + 1)[finest]])
            kept += weights / np.bincount(finest, weights)[finest]
    return np.column_stack([columns, residuals]) * np.sqrt(weights)[:, None], kept, clusters


def _basis(columns: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Orthonormal columns with the same span, leaving out what is only rounding beside these sizes."""
    left, lengths, _ = np.linalg.svd(columns / np.where(sizes > 0, sizes, 1), full_matrices=False)
    return left[:, lengths > DEPENDENT]


def _group(series: np.ndarray, kept: np.ndarray, clusters: np.ndarray | None, tested: list[int]) -> Group:
    sizes, free = np.linalg.norm(series, axis=0), [j for j in range(series.shape[1] - 1) if j not in tested]
    untested = _basis(series[:, free], sizes[free])
    series = series - untested @ (untested.T @ series)
    if clusters is None:
        kept = kept - (untested**2).sum(axis=1)
    else:  # Each untested column takes up to one cluster's worth of the variance, and the effects about one.
        levels, clusters = np.unique(clusters, return_inverse=True)
        kept = np.full(len(kept), 1 - (untested.shape[1] + (kept < 1).any()) / len(levels))
    columns = series[:, tested]
    return Group(columns, _basis(columns, sizes[tested]), untested, series[:, -1], kept, clusters)


def _sums(scores: np.ndarray, clusters: np.ndarray | None) -> np.ndarray:
    if clusters is None:
        return scores
    sums = np.zeros((clusters.max() + 1, scores.shape[1]))
    np.add.at(sums, clusters, scores)
    return sums


def _unmixed(squares: np.ndarray, untested: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """Each row's own variance. Its scaled square holds some of the others', through the untested columns."""
    variances, leverages = squares, (untested**2).sum(axis=1)
    for _ in range(UNMIXING_STEPS if untested.size else 0):
        borrowed = ((untested @ (untested.T * variances @ untested)) * untested).sum(axis=1)
        variances = squares + (leverages * variances - borrowed) / kept
    return variances


def _score_pvalue(groups: list[Group], count: int) -> float:
    """For `count` restrictions. NaN if what is not tested leaves some group no variance."""
    columns, response = np.vstack([g.columns for g in groups]), np.concatenate([g.response for g in groups])
    common = _basis(columns, np.linalg.norm(columns, axis=0))
    residuals = response - common @ (common.T @ response)
    edges = np.cumsum([len(g.response) for g in groups])[:-1]
    explained = expected = variance = 0.0
    for group, shared, own in zip(groups, np.split(common, edges), np.split(residuals, edges), strict=True):
        if group.clusters is not None and group.kept[0] <= 0:
            return math.nan
        explained += np.sum((own @ group.basis) ** 2)
        kept = np.maximum(group.kept - (shared**2).sum(axis=1), DEPENDENT)
        errors = own / np.sqrt(kept)
        scores, pooled = (_sums(basis * errors[:, None], group.clusters) for basis in (group.basis, shared))
        squares = (scores**2).sum(axis=1)
        if group.clusters is None:
            leverages = (group.basis**2).sum(axis=1) - (shared**2).sum(axis=1)
            expected += leverages @ _unmixed(errors**2, group.untested, kept)
        else:
            expected += squares.sum() - np.sum(pooled**2)
        variance += 2 * (np.sum((scores.T @ scores) ** 2) - np.sum(squares**2))
    variance *= count / (count + common.shape[1])
    if not (expected > 0 and variance > 0):
        return math.nan
    df = 2 * expected**2 / variance
    return float(chi2_tail(df * explained / expected, df))
