"""The design of an imagined experiment in which every combination of levels is equally frequent."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from fastreg.core.errors import DataError
from fastreg.formula.encoding import FormulaSpec
from fastreg.formula.expressions import multiply
from fastreg.formula.layout import Piece
from fastreg.formula.spec import Spec
from fastreg.formula.syntax import names_in
from fastreg.formula.values import Values, positions
from fastreg.frames.columns import Column
from fastreg.frames.factors import Labels, objects

# The values that each variable, or each computed factor, takes.
Axes = Mapping[str, Sequence[Any]]
# The most combinations of the variables of one term.
MAX_CELLS = 1_000_000


def balanced_rows(spec: Spec, axes: Axes, kept: Sequence[str]) -> np.ndarray:
    """The mean row of the design for each combination of the `kept` axes, of which the last varies fastest.

    A column depends only on the axes of its own term, so the whole grid is never made.
    """
    rows = np.zeros((*(len(axes[name]) for name in kept), len(spec.names)))
    rows[..., : spec.intercept] = 1
    if isinstance(spec, FormulaSpec):
        for piece in spec.layout.pieces:
            rows[..., piece.start : piece.start + piece.width] = _piece_means(spec, piece, axes, kept)
    else:
        for name, j in spec.plain.items():
            shape = [-1 if other == name else 1 for other in kept]
            rows[..., j] = np.reshape(axes[name], shape) if name in kept else np.mean(axes[name])
    return rows.reshape(-1, len(spec.names))


def _factors_of(spec: FormulaSpec, piece: Piece) -> list[str]:
    contrasts = (spec.layout.parts[i].contrast for i in piece.parts)
    return [*piece.factors, *(label for label in contrasts if label is not None)]


def _piece_means(spec: FormulaSpec, piece: Piece, axes: Axes, kept: Sequence[str]) -> np.ndarray:
    """A piece's columns, with an axis for each of `kept`. Those that it does not read have length 1."""
    parts, factors = [spec.layout.parts[i] for i in piece.parts], _factors_of(spec, piece)
    read = [name for part in parts if part.contrast is None for name in names_in(part.node)]
    read += [
        name for label in factors for name in ([label] if label in axes else names_in(spec.factors[label]))
    ]
    names = list(dict.fromkeys([*(name for name in kept if name in read), *read]))
    varied = {name: len(axes[name]) for name in names if len(axes[name]) > 1}
    if (count := math.prod(varied.values())) > MAX_CELLS:
        raise DataError(f"{', '.join(varied)} have {count:,} combinations; the limit is {MAX_CELLS:,}")
    grid = dict(zip(varied, np.indices(list(varied.values())).reshape(len(varied), count), strict=True))
    columns = {name: _column(name, axes[name], grid.get(name, np.zeros(count, np.intp))) for name in names}
    values = Values(spec, columns, count)
    for label in factors:
        if label in axes:
            codes = np.array([spec.levels[label].index(level) for level in axes[label]])
            values.codes[label,] = codes[grid.get(label, np.zeros(count, np.intp))]
    shape = [len(axes[name]) if name in read else 1 for name in kept]
    means, each = np.zeros((math.prod(shape), piece.width + 1)), count // math.prod(shape)
    own = positions(piece)[values.cells(piece.factors) if piece.factors else np.zeros(count, np.intp)]
    at = np.arange(count) // each, np.where(own < 0, piece.width, own - piece.start)
    np.add.at(means, at, multiply(values.product(piece.parts), count))
    return means[:, :-1].reshape(*shape, piece.width) / each


def _column(name: str, values: Sequence[Any], codes: np.ndarray) -> Column:
    if all(isinstance(value, int | float) for value in values):
        return np.array(values, np.float64)[codes]
    return Labels(codes, objects(values), name)


def balanced_hypotheses(spec: Spec) -> list[np.ndarray]:
    """For each term, the matrix L of its type 3 hypothesis Lβ = 0.

    The columns that share their numeric parts give a table of slopes, or of intercepts, with an axis for each
    factor. A term's hypothesis takes contrasts along its own factors and means along the others. It has one such
    block for each set of its factors that no earlier term spans.
    """
    k = len(spec.names)
    if not isinstance(spec, FormulaSpec):
        return [np.eye(1, k, term.columns[0]) for term in spec.terms]
    indexed = {atom.label for atom in spec.parsed.atoms if atom.coding == "i" and atom.option}
    tables: dict[frozenset[Any], list[Piece]] = defaultdict(list)
    for piece in spec.layout.pieces:
        tables[_table_of(spec, piece, indexed)].append(piece)
    for piece in (own for own in spec.layout.pieces if indexed.intersection(own.factors)):
        for table, pieces in tables.items():  # Other terms average over an i() as over any factor.
            if _extends(spec, _table_of(spec, piece, indexed), table):
                pieces.append(piece)
    spanned: dict[frozenset[Any], set[frozenset[str]]] = defaultdict(set)
    if spec.intercept or spec.absorbed:
        spanned[frozenset()].add(frozenset())
    starts, found = {piece.start: piece for piece in spec.layout.pieces}, []
    for term in spec.terms:
        blocks = [np.empty((0, k))]
        for piece in (starts[j] for j in term.columns if j in starts):
            table, factors = _table_of(spec, piece, indexed), set(_factors_of(spec, piece))
            for subset in _subsets(factors - indexed):
                if subset not in spanned[table]:
                    spanned[table].add(subset)
                    blocks.append(_contrasts(spec, tables[table], sorted(subset), sorted(factors & indexed)))
        hypothesis = np.vstack(blocks)
        found.append(hypothesis[hypothesis.any(axis=1)])
    return found


def _table_of(spec: FormulaSpec, piece: Piece, indexed: set[str]) -> frozenset[Any]:
    """The numeric parts. An i() with references counts among them, since it tests only its own columns."""
    numeric = (i for i in piece.parts if spec.layout.parts[i].contrast is None)
    return frozenset([*numeric, *indexed.intersection(piece.factors)])


def _extends(spec: FormulaSpec, wider: frozenset[Any], table: frozenset[Any]) -> bool:
    """Whether a table has the same numeric parts as another, and further i() factors."""
    ours, theirs = ({spec.layout.parts[i] for i in own if isinstance(i, int)} for own in (wider, table))
    return ours == theirs and {i for i in wider if isinstance(i, str)} > {
        i for i in table if isinstance(i, str)
    }


def _subsets(factors: set[str]) -> Iterable[frozenset[str]]:
    sizes = range(len(factors) + 1)
    return (frozenset(own) for size in sizes for own in itertools.combinations(sorted(factors), size))


def _contrasts(spec: FormulaSpec, pieces: list[Piece], factors: list[str], whole: list[str]) -> np.ndarray:
    """Each level less the first along `factors`, each level as it is along `whole`, and means along the rest."""
    count = math.prod(len(spec.levels[label]) - (label in factors) for label in (*factors, *whole))
    block = np.zeros((count, len(spec.names)))
    for piece in pieces:
        if count and set(factors) <= set(_factors_of(spec, piece)):
            coding = piece._replace(parts=tuple(i for i in piece.parts if spec.layout.parts[i].contrast))
            means = _piece_means(spec, coding, spec.levels, [*factors, *whole])
            for axis in range(len(factors)):
                means = np.delete(means, 0, axis) - means.take([0], axis)
            block[:, piece.start : piece.start + piece.width] = means.reshape(count, piece.width)
    return block
