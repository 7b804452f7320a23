"""The columns of a formula, once its levels and constants are known."""

import copy
import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from fastreg.core.errors import DataError
from fastreg.formula.atoms import Atom
from fastreg.formula.bases import Basis
from fastreg.formula.coding import Cells, cell_columns, code_term
from fastreg.formula.expressions import bind, number, power
from fastreg.formula.parser import Formula
from fastreg.formula.spec import INTERCEPT, Instrumented, Term, check_distinct, check_width, column_limit
from fastreg.formula.syntax import Node


class Part(NamedTuple):
    """One numeric column: a bound expression, a column of a basis in it, or a sum contrast of its levels."""

    node: Node
    basis: Basis | None = None
    position: int = 0  # in the basis, or among the levels
    contrast: str | None = None  # the factor; the column is 1 at that level and −1 at the last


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
    instrumented: Instrumented


def is_factor(atom: Atom, categorical: frozenset[str]) -> bool:
    """Whether an atom is coded as dummies, given the variables whose type makes them factors."""
    return atom.kind == "C" or (atom.kind == "value" and atom.node.op == "name" and atom.label in categorical)


def check_cells(sizes: Mapping[str, int], penalized: bool = False) -> None:
    """Refuse a factor, or an interaction of factors, with too many levels."""
    cells = math.prod(max(size, 2) for size in sizes.values())
    if cells > (limit := column_limit(penalized)):
        raise DataError(
            f"the factor {':'.join(sizes)!r} has {cells:,} levels, and a design may have {limit:,} "
            "columns; leave an identifier out of the formula, or pass it as absorb="
        )


def _parts(atom: Atom, learned: Mapping[Node, tuple[float, ...]]) -> dict[str, Part]:
    node = bind(atom.node, learned)
    if atom.kind == "value":
        return {atom.label: Part(node)}
    if atom.kind == "raw":
        return {f"{atom.label}[{j}]": Part(power(node, number(j))) for j in range(1, atom.option + 1)}
    basis = Basis(atom.kind, atom.option, atom.fixed_knots or learned[atom.basis])
    return {f"{atom.label}[{j + 1}]": Part(node, basis, j) for j in range(basis.width)}


@functools.lru_cache(maxsize=32)
def lay_out(
    formula: Formula,
    categorical: frozenset[str],
    level_names: tuple[tuple[str, tuple[str, ...]], ...],
    constants: tuple[tuple[Node, tuple[float, ...]], ...],
    indexed: tuple[tuple[Atom, tuple[int, ...]], ...],
    keep_base: bool,
    absorbed: bool,
    unpenalized: tuple[str, ...] | None,
    refs_yield: bool,
) -> Layout:
    """Name and order the columns.

    `indexed` holds the positions of the levels that have a column, for each i() with references.
    `keep_base` gives every base level a column too. An `absorbed` factor takes the intercept's place.
    In a penalised model, only the terms that are `unpenalized` leave out a base, and only one that the
    intercept or another such term stands for.
    If `refs_yield`, a level that ref= names is the one to go should an interaction turn out to be collinear.
    """
    builder = _Builder(formula, categorical, dict(level_names), dict(constants), keep_base, unpenalized)
    builder.absorbed = absorbed
    if refs_yield and unpenalized is None:
        builder.yielding = {atom.label for atom in formula.atoms if atom.kind == "C" and atom.option}
    builder.names += [INTERCEPT] * (formula.intercept and not absorbed)
    if formula.intercept or absorbed:
        builder.spanned[frozenset()].add(frozenset())
        builder.spanned_freely[frozenset()].add(frozenset())
    shown = dict(indexed)
    terms = [builder.add_term(term, shown) for term in formula.exogenous]
    # The instruments and the endogenous terms are each coded as if they alone followed the exogenous ones.
    widths, spanned = [], builder.spanned
    for part in formula.instruments, formula.endogenous:
        start, builder.spanned = len(builder.names), copy.deepcopy(spanned) if part else spanned
        terms += [builder.add_term(term, shown) for term in part]
        widths.append(len(builder.names) - start)
    check_distinct(builder.names)
    return Layout(
        tuple(builder.names),
        tuple(term for term in terms if term),
        tuple(builder.parts),
        tuple(builder.pieces),
        frozenset(builder.reduced),
        Instrumented(*widths),
    )


class _Builder:
    """A layout, term by term. A term's members are its numeric atoms and the labels of its factors."""

    def __init__(
        self,
        formula: Formula,
        categorical: frozenset[str],
        levels: Mapping[str, tuple[str, ...]],
        learned: Mapping[Node, tuple[float, ...]],
        keep_base: bool,
        unpenalized: tuple[str, ...] | None,
    ) -> None:
        self.levels, self.keep_base, self.unpenalized = levels, keep_base, unpenalized
        self.penalized = unpenalized is not None
        self.names: list[str] = []
        self.parts: list[Part] = []
        self.pieces: list[Piece] = []
        self.reduced: set[str] = set()
        self.absorbed = False
        self.yielding: set[str] = set()  # the factors whose base level was named
        self.spanned: defaultdict[frozenset[Atom], set[frozenset[str]]] = defaultdict(set)
        self.spanned_freely = self.spanned.copy()  # by the terms without a penalty
        numeric = [atom for atom in formula.atoms if not is_factor(atom, categorical)]
        # The name and the position in `parts` of each numeric column of a member.
        self.numeric: dict[Atom | str, dict[str, int]] = {a: self._add(_parts(a, learned)) for a in numeric}
        # A factor goes by its variable's name, unless it is computed or the variable is also a numeric atom.
        taken = {a.label for a in formula.atoms if (a in self.numeric or a.node.args) and a.coding != "slope"}
        self.shown = {label: f"C({label})" if label in taken else label for label in levels}
        for label, node in {
            a.label: bind(a.node, learned) for a in formula.atoms if a.coding == "sum"
        }.items():
            names = [f"{self.shown[label]}[S.{level}]" for level in levels[label][:-1]]
            self.numeric[label] = self._add(
                {name: Part(node, None, j, label) for j, name in enumerate(names)}
            )

    def _add(self, parts: Mapping[str, Part]) -> dict[str, int]:
        self.parts += parts.values()
        return {name: j for j, name in enumerate(parts, len(self.parts) - len(parts))}

    def add_term(self, term: tuple[Atom, ...], indexed: Mapping[Atom, tuple[int, ...]]) -> Term | None:
        # g and C(g) are one factor.
        members = list(dict.fromkeys(atom if atom in self.numeric else atom.label for atom in term))
        factors = [member for member in members if isinstance(member, str)]
        check_cells({factor: len(self.levels[factor]) for factor in factors}, self.penalized)
        # What i() leaves out does not depend on the other terms.
        fixed: dict[str, Sequence[int]] = {atom.label: indexed[atom] for atom in term if atom in indexed}
        slopes = frozenset(atom for atom in term if atom in self.numeric or atom in indexed)
        coded = [f for f in factors if f not in fixed]
        start, groups = len(self.names), code_term(coded, self.spanned[slopes])
        own = [member.label if isinstance(member, Atom) else self.shown[member] for member in members]
        if self.unpenalized is not None and (name := ":".join(own)) in self.unpenalized:
            groups, usual = code_term(coded, self.spanned_freely[slopes]), groups
            if len(groups) > 1 and groups != usual:
                raise DataError(
                    f"the term {name!r} has no penalty, but spans terms that have one; add those to unpenalized="
                )
        elif self.penalized:
            fixed = {f: range(len(self.levels[f])) for f in factors if f not in self.numeric} | fixed
            groups = groups and [
                Cells(tuple(factors), frozenset().union(*(cells.reduced for cells in groups)))
            ]
        for cells in groups:
            self._add_cells(members, cells, fixed)
        return Term(":".join(own), tuple(range(start, len(self.names))), frozenset(own)) if groups else None

    def _with_columns(self, factor: str, members: list[Atom | str], cells: Cells) -> Sequence[int]:
        """The levels that have a column, in order.

        In C(t, ref=1):treated every level has one, as the formula does not say that `treated` is constant within
        another factor. If it is, the last column is collinear, so that must be the reference's.
        """
        every = range(len(self.levels[factor]))
        if factor in cells.reduced:
            return every[1:]
        interacts = cells.reduced or any(isinstance(member, Atom) for member in members)
        others = self.absorbed or self.levels.keys() - set(members)
        return [*every[1:], *every[:1]] if factor in self.yielding and interacts and others else every

    def _add_cells(self, members: list[Atom | str], cells: Cells, fixed: Mapping[str, Sequence[int]]) -> None:
        numeric = [m for m in members if isinstance(m, Atom) or (m in cells.reduced and m in self.numeric)]
        factors = [
            m for m in members if isinstance(m, str) and m not in numeric and m in (*cells.factors, *fixed)
        ]
        shown: dict[str, Sequence[int]] = {}
        for factor in factors:
            every = range(len(self.levels[factor]))
            shown[factor] = (
                every if self.keep_base else fixed.get(factor, self._with_columns(factor, members, cells))
            )
            self.reduced.update([factor] * (bool(every) and 0 not in shown[factor]))
        width = math.prod(map(len, shown.values()))
        added = width * math.prod(len(self.numeric[member]) for member in numeric)
        check_width(len(self.names) + added, penalized=self.penalized)
        if not width:
            return
        columns = (
            cell_columns([len(self.levels[f]) for f in factors], list(shown.values())) if factors else None
        )
        labels: dict[Atom | str, list[str]] = {
            factor: [f"{self.shown[factor]}[{self.levels[factor][j]}]" for j in own]
            for factor, own in shown.items()
        }
        for chosen in _first_fastest([list(self.numeric[member]) for member in numeric]):
            pairs = list(zip(numeric, chosen, strict=True))
            parts = tuple(self.numeric[member][name] for member, name in pairs)
            self.pieces.append(Piece(len(self.names), width, parts, tuple(factors), columns))
            labels |= {member: [name] for member, name in pairs}
            self.names += map(":".join, _first_fastest([labels[m] for m in members if m in labels]))


def _first_fastest(choices: list[list[str]]) -> list[tuple[str, ...]]:
    return [combination[::-1] for combination in itertools.product(*choices[::-1])]
