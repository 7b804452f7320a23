"""Which dummies each term gets, so that the design spans every term and holds nothing twice."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Cells(NamedTuple):
    """Dummies for the combinations of some factors' levels. A reduced factor's base level has none."""

    factors: tuple[str, ...]
    reduced: frozenset[str]


def code_term(factors: Sequence[str], spanned: set[frozenset[str]]) -> list[Cells]:
    """The dummies that a term adds to the terms before it with the same numeric part.

    The cells of some factors span one set of contrasts for each subset of them, the empty subset being
    the constant. `spanned` holds the subsets that the design has so far, and is updated. Those that are
    new are gathered into as few groups as possible: a factor keeps its base level when the contrasts
    without that factor are new too. This is R's rule wherever R's design has full rank and spans its terms.
    """
    groups = []
    for size in range(len(factors) + 1):
        for reduced in map(frozenset, itertools.combinations(factors, size)):
            if reduced in spanned:
                continue
            subsets = [reduced]
            for factor in factors:
                wider = [subset | {factor} for subset in subsets]
                if factor not in reduced and spanned.isdisjoint(wider):
                    subsets += wider
            spanned.update(subsets)
            groups.append(Cells(tuple(factor for factor in factors if factor in subsets[-1]), reduced))
    return sorted(groups, key=lambda cells: len(cells.factors))


def cell_columns(sizes: Sequence[int], shown: Sequence[Sequence[int]]) -> np.ndarray:
    """The column of each combination of levels, or -1 unless all are `shown`. The first factor varies fastest."""
    columns, shape = np.full(sizes[::-1], -1, np.int32), [len(own) for own in shown[::-1]]
    columns[np.ix_(*shown[::-1])] = np.arange(math.prod(shape)).reshape(shape)
    return columns.ravel()


def combine(codes: Sequence[np.ndarray], sizes: Sequence[int]) -> np.ndarray:
    """One code for each combination of levels, in mixed radix, or -1 where any is missing."""
    if len(codes) == 1:
        return codes[0]
    combined = codes[-1].astype(np.int32)
    for digit, size in zip(codes[-2::-1], sizes[-2::-1], strict=True):
        combined *= size
        combined += digit
    for digit in codes:
        if digit.min(initial=0) < 0:
            combined[digit < 0] = -1
    return combined
