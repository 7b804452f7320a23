"""The columns of a formula, once its levels and constants are known."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from fastreg.core.errors import DataError
from fastreg.core.limits import MAX_COLUMNS
from fastreg.formula.coding import Cells, cell_columns, code_term
from fastreg.formula.expressions import bind, number, power
from fastreg.formula.parser import Atom, Formula
from fastreg.formula.spec import INTERCEPT, Term, check_distinct, check_width
from fastreg.formula.syntax import Node


class Part(NamedTuple):
    """One numeric column of an atom: a bound expression, or an orthogonal polynomial of it."""

    node: Node
    basis: tuple[float, ...] = ()
    degree: int = 0


class Piece(NamedTuple):
    """What becomes one block: a product of parts, times the dummies of some factors."""

    start: int
    width: int
    parts: tuple[int, ...]  # positions in the layout's parts
    factors: tuple[str, ...]
    columns: np.ndarray | None  # as in `Coded`


class Layout(NamedTuple):
    names: tuple[str, ...]
    terms: tuple[Term, ...]
    parts: tuple[Part, ...]
    pieces: tuple[Piece, ...]
    reduced: frozenset[str]  # the factors whose base level lacks a column somewhere


def is_factor(atom: Atom, categorical: frozenset[str]) -> bool:
    """Whether an atom is coded as dummies, given the variables whose type makes them factors."""
    return atom.kind == "C" or (atom.kind == "value" and atom.node.op == "name" and atom.label in categorical)


def check_cells(sizes: Mapping[str, int]) -> None:
    """Refuse a factor, or an interaction of factors, with too many levels."""
    cells = math.prod(max(size, 2) for size in sizes.values())
    if cells > MAX_COLUMNS:
        raise DataError(
            f"the factor {':'.join(sizes)!r} has {cells:,} levels, and a design may have {MAX_COLUMNS:,} "
            "columns; leave an identifier out of the formula, or pass it as absorb="
        )


def _parts(atom: Atom, learned: Mapping[Node, tuple[float, ...]]) -> dict[str, Part]:
    node = bind(atom.node, learned)
    if atom.kind == "value":
        return {atom.label: Part(node)}
    basis = learned[Node("poly", (atom.node,), atom.option)] if atom.kind == "poly" else ()
    return {
        f"{atom.label}[{j}]": Part(node, basis, j) if basis else Part(power(node, number(j)))
        for j in range(1, atom.option + 1)
    }


@functools.lru_cache(maxsize=32)
def lay_out(
    formula: Formula,
    categorical: frozenset[str],
    level_names: tuple[tuple[str, tuple[str, ...]], ...],
    constants: tuple[tuple[Node, tuple[float, ...]], ...],
    keep_base: bool,
    absorbed: bool,
) -> Layout:
    """Name and order the columns.

    `keep_base` gives every base level a column too. An `absorbed` factor takes the intercept's place.
    """
    levels, learned = dict(level_names), dict(constants)
    parts: list[Part] = []
    numeric: dict[Atom, dict[str, int]] = {}
    for atom in formula.atoms:
        if not is_factor(atom, categorical):
            own = _parts(atom, learned)
            numeric[atom] = {name: len(parts) + j for j, name in enumerate(own)}
            parts += own.values()
    # A factor goes by its variable's name, unless it is computed or the variable is also a numeric atom.
    taken = {atom.label for atom in formula.atoms if atom in numeric or atom.node.args}
    shown = {label: f"C({label})" if label in taken else label for label in levels}

    names = [INTERCEPT] * (formula.intercept and not absorbed)
    terms, pieces, reduced = [], [], set[str]()
    spanned: defaultdict[frozenset[Atom], set[frozenset[str]]] = defaultdict(set)
    if formula.intercept or absorbed:
        spanned[frozenset()].add(frozenset())
    for term in formula.terms:
        # g and C(g) are one factor.
        members = list(dict.fromkeys(atom if atom in numeric else atom.label for atom in term))
        atoms = [member for member in members if isinstance(member, Atom)]
        factors = [member for member in members if isinstance(member, str)]
        check_cells({factor: len(levels[factor]) for factor in factors})
        start = len(names)
        groups = code_term(factors, spanned[frozenset(atoms)])
        for cells in groups:
            cells = Cells(cells.factors, frozenset()) if keep_base else cells
            reduced |= cells.reduced
            sizes, skips = (
                [len(levels[f]) for f in cells.factors],
                [f in cells.reduced for f in cells.factors],
            )
            width = math.prod(size - skip for size, skip in zip(sizes, skips, strict=True))
            check_width(len(names) + width * math.prod(len(numeric[atom]) for atom in atoms))
            columns = cell_columns(sizes, skips) if sizes else None
            dummies = {
                factor: [f"{shown[factor]}[{level}]" for level in levels[factor][skip:]]
                for factor, skip in zip(cells.factors, skips, strict=True)
            }
            for chosen in _first_fastest([list(numeric[atom]) for atom in atoms]) if width else ():
                pairs = dict(zip(atoms, chosen, strict=True))
                own_parts = tuple(numeric[atom][name] for atom, name in pairs.items())
                pieces.append(Piece(len(names), width, own_parts, cells.factors, columns))
                labels = [[pairs[m]] if isinstance(m, Atom) else dummies.get(m) for m in members]
                names += map(":".join, _first_fastest([label for label in labels if label]))
        if groups:
            own_names = [m.label if isinstance(m, Atom) else shown[m] for m in members]
            terms.append(Term(":".join(own_names), tuple(range(start, len(names))), frozenset(own_names)))
    check_distinct(names)
    return Layout(tuple(names), tuple(terms), tuple(parts), tuple(pieces), frozenset(reduced))


def _first_fastest(choices: list[list[str]]) -> list[tuple[str, ...]]:
    return [combination[::-1] for combination in itertools.product(*choices[::-1])]
