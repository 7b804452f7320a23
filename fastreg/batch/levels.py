"""Groups that lack some of a factor's levels. Each is coded as its single fit would be."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fastreg.core.status import Status
from fastreg.data.sample import Sample
from fastreg.formula.blocks import Block, Coded
from fastreg.formula.encoding import FormulaSpec
from fastreg.formula.layout import Piece
from fastreg.formula.spec import Spec
from fastreg.frames.keys import Groups

# For each factor, a table of groups by levels. It has one more column, all True, for the missing code −1.
Presence = dict[str, np.ndarray]


def find_levels(sample: Sample, groups: Groups, status: np.ndarray) -> Presence:
    """The levels that each group observes. Empty if every group is sure to have them all."""
    spec = sample.spec
    if not isinstance(spec, FormulaSpec) or not spec.factors or not status.any():
        return {}
    doubtful = np.flatnonzero(status)
    rows, offsets = groups.select(doubtful)
    owners = np.repeat(doubtful, np.diff(offsets))
    if sample.weights is not None:
        observed = sample.weights[rows] != 0
        rows, owners = rows[observed], owners[observed]
    presence = {}
    for label, codes in spec.codes(sample.columns, sample.nrows).items():
        presence[label] = table = np.ones((len(status), len(spec.levels[label]) + 1), bool)
        table[doubtful, :-1] = False
        table[owners, codes[rows]] = True
    return presence


def rebased(sample: Sample, presence: Presence, status: np.ndarray) -> Iterator[tuple[np.ndarray, Sample]]:
    """The groups that lack a base level, with the sample in which their first levels are the bases."""
    spec = sample.spec
    if not isinstance(spec, FormulaSpec) or not (labels := [f for f in presence if f in spec.base_levels]):
        return
    firsts = np.column_stack([presence[label][:, :-1].argmax(axis=1) for label in labels])
    wanting = np.flatnonzero(firsts.any(axis=1) & (status <= Status.TOO_FEW_ROWS))
    wanting = wanting[np.lexsort(firsts[wanting].T)]
    changes = np.flatnonzero(np.diff(firsts[wanting], axis=0).any(axis=1)) + 1
    for alike in filter(len, np.split(wanting, changes)):
        bases = dict(zip(labels, firsts[alike[0]], strict=True))
        pairs = zip(spec.layout.pieces, sample.blocks, strict=True)
        yield alike, replace(sample, blocks=[_without(spec, piece, block, bases) for piece, block in pairs])


def _without(spec: FormulaSpec, piece: Piece, block: Block, bases: dict[str, int]) -> Block:
    """A block that gives the new bases no column, wherever it gives the old ones none."""
    if not isinstance(block, Coded):
        return block
    labels = piece.factors[::-1]
    given = block.columns.reshape([len(spec.levels[label]) for label in labels])
    cells = given.copy()
    for axis, label in enumerate(labels):
        if (given.take(0, axis) < 0).all():
            np.moveaxis(cells, axis, 0)[bases[label]] = -1
    return block._replace(columns=cells.ravel())


def knows(spec: Spec, presence: Presence, fits: np.ndarray, new: object) -> np.ndarray:
    """Whether the fit of each new row has seen all its levels."""
    assert isinstance(spec, FormulaSpec)
    codes = spec.codes(*spec.read(new))
    return np.all([table[fits, codes[label]] for label, table in presence.items()], axis=0)


def with_own_levels(sample: Sample, presence: Presence, group: int) -> Sample:
    """A group's own sample under the levels that it has. A factor that is left with one keeps the rest too."""
    spec = sample.spec
    if not isinstance(spec, FormulaSpec) or all(table[group].all() for table in presence.values()):
        return sample
    levels, keep = dict(spec.levels), np.zeros(sample.nrows, bool)
    keep[slice(None) if sample.rows is None else sample.rows] = True
    for label, codes in spec.codes(sample.columns, sample.nrows).items():
        has = presence[label][group]
        order = np.argsort(~has[:-1], kind="stable")[: count if (count := has[:-1].sum()) > 1 else None]
        levels[label] = tuple(spec.levels[label][code] for code in order)
        keep &= has[codes]  # a row of weight 0 may have another level
    sample = sample.copy_of(np.flatnonzero(keep), sample.ndropped)
    spec = replace(spec, levels=levels)
    return replace(sample, spec=spec, blocks=spec.blocks(sample.columns, sample.nrows))
