"""The absorbed effects themselves: which sums of them the data determines, and how they are normalised.

A new row d of the effects' columns D is determined if it is orthogonal to the null space of D. A basis of that can
be as large as the data, but a row that is orthogonal to a few random null vectors is orthogonal to all.
"""

from collections.abc import Sequence

import numpy as np

from fastreg.data.centres import combine
from fastreg.estimators.projection import Factor, Projection
from fastreg.kernels.data.designs import Design
from fastreg.kernels.solvers import connections

PROBES = 2
# The null vectors have entries of about 1. A row that is not determined passes both once in 1e13 times.
UNDETERMINED = 3e-7
SOLVER_ERROR = 1e-10


def null_vectors(projection: Projection) -> list[np.ndarray]:
    """Random null vectors of an unweighted projection's columns, for each factor by layer, level and probe."""
    random = np.random.default_rng(0)
    factors = [tuple(layer.on(projection.rows) for layer in factor) for factor in projection.factors]
    if len(projection.layers) == len(factors) <= 2:
        return _by_groups(factors, random)
    layers = [layer.on(projection.rows) for layer in projection.layers]
    units = np.concatenate([np.full(layer.nlevels, _unit(layer.values)) for layer in layers])[:, None]
    start = random.standard_normal((len(units), PROBES)) * units
    columns = combine(projection.layers, start)

    def design() -> Design:
        return Design([columns[:, :-1]], len(columns), columns[:, -1], None, False, projection.rows)

    null = start - projection.refined(projection.centres(design()), design).table
    null[np.abs(null) < SOLVER_ERROR * units] = 0
    return projection.split(null)


def _unit(values: np.ndarray | None) -> float:
    """The size of a coefficient that gives these values a size of about 1."""
    return 1.0 if values is None else 1 / (float(np.abs(values).mean()) or 1)


def _by_groups(factors: Sequence[Factor], random: np.random.Generator) -> list[np.ndarray]:
    """With two factors, a constant can move from one to the other in each connected group."""
    first, second = factors[0][0], factors[-1][0]
    if len(factors) == 1:
        empty = np.bincount(first.codes, minlength=first.nlevels) == 0
        return [np.repeat(empty[None, :, None], int(empty.any()), axis=2).astype(np.float64)]
    ours, theirs = connections.groups(first.codes, first.nlevels, second.codes, second.nlevels)
    constants = random.standard_normal((second.nlevels + 1, PROBES))
    return [constants[None, ours], -constants[None, theirs]]


def normalize(projection: Projection, estimates: Sequence[np.ndarray], origins: Sequence[np.ndarray]) -> None:
    """Make the first level of each factor after the first 0, in each group that the two factors connect."""
    first = projection.factors[0][0].on(projection.rows)
    for factor, own, origin in zip(projection.factors[1:], estimates[1:], origins[1:], strict=True):
        other = factor[0].on(projection.rows)
        ours, theirs = connections.groups(first.codes, first.nlevels, other.codes, other.nlevels)
        constants = np.append(intercepts(own, origin), 0)
        estimates[0][0] += constants[ours]
        own[0] -= constants[theirs]


def intercepts(estimates: np.ndarray, origins: np.ndarray) -> np.ndarray:
    """Each level's effect where its slopes' columns are 0, and not at their origins."""
    return estimates[0] - (estimates[1:] * origins).sum(axis=0)
