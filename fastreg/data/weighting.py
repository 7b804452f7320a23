"""What a sample's weights, counts and shares say about its observations."""

from typing import NamedTuple

import numpy as np

from fastreg.data.sample import Sample

# Shares that were rounded to float32, or printed with six digits, still make whole successes.
SHARE_ROUNDING = 1e-6
# With many trials that would let any share pass, so the successes must also be this near a whole number.
NEARLY_WHOLE = 0.01


class Weighting(NamedTuple):
    """It holds no data, so that streams can merge it and saved fits can keep it."""

    weights: bool = False
    counts: bool = False
    shares: bool = False  # a binary response has values strictly between 0 and 1
    like_counts: bool = False  # the weights are whole, and so are their products with the response

    @property
    def fractional(self) -> bool:
        """Whether the shares are observations in themselves, and not successes out of a count."""
        return self.shares and not self.counts

    @property
    def counted_shares(self) -> bool:
        """Whether some row stands for both successes and failures."""
        return self.shares and self.counts

    def merged(self, other: "Weighting") -> "Weighting":
        """That of both samples' rows."""
        return Weighting(
            self.weights or other.weights,
            self.counts or other.counts,
            self.shares or other.shares,
            self.like_counts and other.like_counts,
        )


UNWEIGHTED = Weighting()
WEIGHTED = Weighting(weights=True)


def weighting_of(sample: Sample, binary: bool, chunk: bool = False) -> Weighting:
    """`binary` says that the response may hold shares, and `chunk` that other rows may too."""
    weights, counts = sample.weights is not None, sample.counts is not None
    if not binary:
        return Weighting(weights, counts) if weights or counts else UNWEIGHTED
    shares = _has_shares(sample)
    like_counts = (shares or chunk) and weights and not counts and _whole_successes(sample)
    return Weighting(weights, counts, shares, like_counts)


def _has_shares(sample: Sample) -> bool:
    y = sample.response
    if y.dtype.kind != "f":
        return False
    inside = y > 0
    inside &= y < 1
    if not np.count_nonzero(inside):
        return False
    if (weights := sample.total_weights) is not None:
        inside &= weights > 0
    return bool((inside if sample.rows is None else inside[sample.rows]).any())


def _whole_successes(sample: Sample) -> bool:
    assert sample.weights is not None
    used = slice(None) if sample.rows is None else sample.rows
    trials = sample.weights[used].astype(np.float64)
    successes = trials * sample.response[used]
    near = np.abs(successes - np.round(successes)) <= np.minimum(SHARE_ROUNDING * trials, NEARLY_WHOLE)
    return bool((trials == np.round(trials)).all() and near.all())
