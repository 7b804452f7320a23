"""Rows that are alone in a level of some factor. Its effect fits them, so they say nothing of the slopes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastreg.data.centres import Layer
from fastreg.estimators.projection import Projection
from fastreg.kernels.data import grouping
from fastreg.kernels.solvers import connections

NONE_LEFT = (
    "no rows are left: each is alone in a level of the fixed effects, or is once others are dropped, "
    "so the effects fit them all exactly; absorb coarser factors"
)


class Singletons(NamedTuple):
    rows: np.ndarray  # input positions, in the order of their removal
    owners: np.ndarray  # the effect that each had to itself, as a row of the projection's tables

    def recover(self, layers: Sequence[Layer], table: np.ndarray, targets: np.ndarray) -> None:
        """Set the owners in a table, so that D·table equals `targets` in these rows."""
        own = [layer.on(self.rows) for layer in layers]
        firsts = _firsts(own)
        places = np.array([layer.codes + first for layer, first in zip(own, firsts, strict=True)], np.int64)
        values = np.array(
            [np.ones(len(self.rows)) if layer.values is None else layer.values for layer in own]
        )
        connections.substitute(table, places, values, self.owners, targets)


def find_singletons(projection: Projection, counts: np.ndarray | None = None) -> Singletons | None:
    """Removing one can leave another alone, so this goes on until none is left.

    `counts` says how many observations each input row is. A row with no weight is none.
    """
    dummies = [layer for layer in projection.layers if layer.values is None]
    if counts is None:
        sizes = [projection.sizes(j) for j, layer in enumerate(projection.layers) if layer.values is None]
    else:
        sizes = [_observations(layer, projection.observed, counts) for layer in dummies]
    if not any(np.count_nonzero(size == 1) for size in sizes):
        return None
    firsts = _firsts(dummies)
    rows, levels = connections.singletons([layer.codes for layer in dummies], projection.observed, sizes)
    # In the tables, each factor's slopes lie between its dummies and the next factor's.
    places = _firsts(projection.layers)[[layer.values is None for layer in projection.layers]]
    return Singletons(rows, levels + (places - firsts)[np.searchsorted(firsts, levels, "right") - 1])


def _observations(layer: Layer, rows: np.ndarray | None, counts: np.ndarray) -> np.ndarray:
    """In each level. It is enough to know of a row that it stands for more than one."""
    codes, repeated = layer.on(rows).codes, (counts > 1) if rows is None else (counts > 1)[rows]
    return grouping.tally(codes, layer.nlevels) + grouping.tally(codes[repeated], layer.nlevels)


def _firsts(layers: Sequence[Layer]) -> np.ndarray:
    return np.cumsum([0, *(layer.nlevels for layer in layers[:-1])])
