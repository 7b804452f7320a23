"""The wild cluster bootstrap with the null imposed, from each cluster's moments.

A draw multiplies each cluster's restricted residuals by a random weight. Its estimate and its clusters' scores are
linear in the gap between the estimate and the null, so five numbers give its t under every null
(Roodman and others, 2019).
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fastreg.core.errors import DataError, is_whole
from fastreg.estimators.estimate import Estimate
from fastreg.inference.cluster_moments import bands, check_one_way, in_clusters, own_axes
from fastreg.inference.distributions import check_alpha
from fastreg.inference.hypotheses import TestResult, hypothesis_page, read_restrictions, t_test
from fastreg.inference.sandwich import with_covariance
from fastreg.inference.steady import pinned
from fastreg.tables.cells import number
from fastreg.tables.page import Page

WEIGHTS = {
    "rademacher": np.array([-1.0, 1.0]),
    "webb": np.sqrt([1.5, 1.0, 0.5, 0.5, 1.0, 1.5]) * [-1, -1, -1, 1, 1, 1],
}
# Fewer clusters have too few patterns of signs for a fine p-value (Webb, 2023).
FEWEST_FOR_SIGNS = 12
MAX_DRAWS = 10_000_000
# This many weights are drawn at once.
BATCH_VALUES = 1 << 17
# Statistics that agree to this share are equal.
TIE = 1e-11
# The gaps, in standard errors, at which an interval's end is first looked for.
SEARCH = np.concatenate([np.arange(0, 8, 0.25), 8 * 2 ** np.arange(0, 20, 0.5)])
# The bisection for an interval's end stops at this relative width.
LIMIT_TOLERANCE = 1e-12


class Draws(NamedTuple):
    """With the null t standard errors below the estimate, a draw's statistic is (a + b·t)/√(c + 2d·t + e·t²)."""

    terms: np.ndarray  # a to e, in rows
    ties: int  # further draws gave all clusters one weight, and so repeat the sample's statistic

    def pvalue(self, t: float) -> float:
        a, b, c, d, e = self.terms
        larger = np.count_nonzero((a + b * t) ** 2 >= (1 - TIE) * t * t * (c + t * (2 * d + t * e)))
        return float(larger + self.ties) / (len(a) + self.ties)

    def farthest(self, side: int, alpha: float) -> float:
        """The t of this sign beyond which every null is rejected."""
        last = max(i for i, t in enumerate(SEARCH) if not i or self.pvalue(side * t) > alpha)
        if last == len(SEARCH) - 1:
            return side * math.inf
        inside, outside = side * SEARCH[last : last + 2]
        while abs(outside - inside) > LIMIT_TOLERANCE * max(abs(outside), 1):
            middle = (inside + outside) / 2
            inside, outside = (middle, outside) if self.pvalue(middle) > alpha else (inside, middle)
        return float(inside)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class BootstrapResult(TestResult):
    """A wild cluster bootstrap test, with the `estimate` of left minus right and its clustered `std_error`."""

    estimate: float
    std_error: float
    #: How many draws were made. It is 2 to the number of clusters if all the signs were `enumerated`.
    draws: int
    weights: str
    enumerated: bool
    _draws: Draws

    def conf_int(self, alpha: float = 0.05) -> tuple[float, float]:
        """The values of left minus right that the same draws do not reject, from the least to the greatest."""
        check_alpha(alpha)
        if math.isnan(self.pvalue):
            return math.nan, math.nan
        low, high = (self.estimate - self._draws.farthest(side, alpha) * self.std_error for side in (1, -1))
        return low, high

    def _page(self, digits: int, elide: bool) -> Page:
        estimate, low, high = (number(value, digits) for value in (self.estimate, *self.conf_int()))
        notes = [
            f"Left minus right: {estimate} (95% interval {low} to {high})",
            f"{'All ' * self.enumerated}{self.draws:,} draws of {self.weights.title()}'s weights.",
        ]
        return hypothesis_page(self, digits, notes=notes)


def wild_bootstrap(
    estimate: Estimate, hypothesis: Any, draws: int, seed: Any, weights: str | None
) -> BootstrapResult:
    """See `Fit.wild_bootstrap`."""
    if not is_whole(draws) or not 1 <= draws <= MAX_DRAWS:
        raise ValueError(f"draws must be a whole number from 1 to {MAX_DRAWS:,}, not {draws!r}")
    if weights is not None and not (isinstance(weights, str) and weights.lower() in WEIGHTS):
        raise ValueError('weights names the random weights: "rademacher", "webb" or None')
    random, R = np.random.default_rng(seed), read_restrictions(hypothesis, None, estimate.spec).R
    if len(R) != 1:
        raise DataError(f"wild_bootstrap takes one restriction, and this is {len(R)}")
    estimate = _plainly_clustered(estimate)
    test = t_test(estimate, hypothesis, None)
    with pinned():
        scores, pulls, direction = _cluster_terms(estimate, R[0])
        count = len(scores)
        name = weights.lower() if weights else "webb" if count < FEWEST_FOR_SIGNS else "rademacher"
        enumerated = name == "rademacher" and 2**count <= int(draws)
        total = 2**count if enumerated else int(draws)
        batches = _weights(None if enumerated else random, WEIGHTS[name], total, count)
        found = _draw(batches, scores, pulls, direction, estimate.covariance.correction)
    return BootstrapResult(
        "Wild cluster bootstrap",
        test.statistic,
        found.pvalue(test.statistic) if math.isfinite(test.statistic) else math.nan,
        None,
        "t",
        test.null,
        estimate=test.estimate,
        std_error=test.std_error,
        draws=total,
        weights=name,
        enumerated=enumerated,
        _draws=found,
    )


def _plainly_clustered(estimate: Estimate) -> Estimate:
    """The estimate with the usual clustered covariance, by which the sample and every draw are studentised."""
    labels = estimate.training.sample.labels
    check_one_way(estimate, list(labels), "wild_bootstrap")
    if "cluster" not in labels:
        raise DataError(
            "wild_bootstrap needs clusters: pass cluster= to the fit, to with_vcov, or to fastreg.load"
        )
    rows = estimate.checked_training()
    # The labels that were given to a loaded fit need not be those of its covariance.
    return with_covariance(estimate._replace(method=estimate.method._replace(vcov="cluster")), rows)


def _cluster_terms(estimate: Estimate, restriction: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each cluster's ZᵀWe and ZᵀWZ·c, for the restriction's whitened direction c; and c, which has norm 1."""
    clustered = in_clusters(estimate, estimate.training, (1,), "wild_bootstrap")
    direction = own_axes(estimate, len(clustered.solution.root)) @ estimate.root @ restriction
    direction /= np.linalg.norm(direction)
    parts = [(band[:, 0, :, -1].copy(), band[:, 0, :, :-1] @ direction) for band in bands(clustered, (1,))]
    scores, pulls = map(np.concatenate, zip(*parts, strict=True))
    return scores, pulls, direction


def _weights(
    random: np.random.Generator | None, values: np.ndarray, draws: int, count: int
) -> Iterator[np.ndarray]:
    """Batches with a row for each draw. With no generator, they are all the patterns of signs."""
    step = max(BATCH_VALUES // count, 1)
    for start in range(0, draws, step):
        size = min(step, draws - start)
        if random is None:
            yield values[np.arange(start, start + size)[:, None] >> np.arange(count) & 1]
        else:
            yield values.take(random.integers(len(values), size=(size, count), dtype=np.uint8))


def _draw(
    batches: Iterator[np.ndarray],
    scores: np.ndarray,
    pulls: np.ndarray,
    direction: np.ndarray,
    correction: float,
) -> Draws:
    """In units of the standard error, the scores under a null that is t away are `scores` + t·`pulls`."""
    scores = scores / (math.sqrt(correction) * np.linalg.norm(scores @ direction) or 1)
    terms, ties = [], 0
    for weights in batches:
        varied = (weights != weights[:, :1]).any(axis=1)
        weights, ties = weights[varied], ties + int(np.count_nonzero(~varied))
        changes = [weights @ part for part in (scores, pulls)]
        # A cluster's score in the draw is its weighted one, less what the draw's own estimate takes up.
        fixed, moving = (
            weights * (part @ direction) - change @ pulls.T
            for part, change in zip((scores, pulls), changes, strict=True)
        )
        pairs = (fixed, fixed), (fixed, moving), (moving, moving)
        squares = [correction * np.einsum("bg,bg->b", *pair) for pair in pairs]
        terms.append([*(change @ direction for change in changes), *squares])
    return Draws(np.concatenate(terms, axis=1), ties)
