"""A formula together with what it has learned from the data."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from fastreg.formula.arrays import SCALARS, ArraySpec
from fastreg.formula.bases import orthonormal
from fastreg.formula.blocks import Block, Coded, Entry, Product
from fastreg.formula.coding import combine
from fastreg.formula.expressions import STEPS, ZERO, as_factors, bind, compile_row, differentiate, evaluate
from fastreg.formula.layout import Layout, Part, Piece, is_factor, lay_out
from fastreg.formula.parser import Formula, parse, variables_of
from fastreg.formula.spec import Spec, Term, override
from fastreg.formula.syntax import Node, names_in, walk
from fastreg.frames.columns import Column, numeric
from fastreg.frames.factors import Labels, factorize, objects
from fastreg.frames.frame import Frame, as_frame
from fastreg.frames.levels import dump_level, level_name, load_level, recode

Factors = tuple[np.ndarray, ...]


@dataclass(frozen=True, eq=False)
class FormulaSpec:
    """The `Spec` of a formula. Two are equal if they encode every row alike, under the same text."""

    parsed: Formula
    categorical: frozenset[str] = frozenset()  # the bare variables that are factors by their type
    levels: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)  # plain values, the base first
    learned: Mapping[Node, tuple[float, ...]] = field(default_factory=dict)
    keep_base: bool = False
    absorbed: bool = False  # a factor outside the formula stands in for the intercept
    # While a stream is read: the order that its chunks declare for a factor's levels, seen yet or not.
    declared: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)

    @cached_property
    def layout(self) -> Layout:
        names = tuple((label, tuple(map(level_name, levels))) for label, levels in self.levels.items())
        constants = tuple(self.learned.items())
        return lay_out(self.parsed, self.categorical, names, constants, self.keep_base, self.absorbed)

    @property
    def names(self) -> tuple[str, ...]:
        return self.layout.names

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.layout.terms

    @property
    def response(self) -> str:
        return self.parsed.response.label if self.parsed.response else ""

    @property
    def intercept(self) -> bool:
        return self.parsed.intercept and not self.absorbed

    @property
    def formula(self) -> str:
        return self.parsed.text

    @property
    def base_levels(self) -> dict[str, Any]:
        return {label: self.levels[label][0] for label in self.factors if label in self.layout.reduced}

    @cached_property
    def variables(self) -> dict[str, tuple[Any, ...] | None]:
        return {name: self.levels.get(name) for name in variables_of(self.parsed.atoms)}

    @cached_property
    def factors(self) -> dict[str, Node]:
        """The bound expression of each factor."""
        atoms = (atom for atom in self.parsed.atoms if is_factor(atom, self.categorical))
        return {atom.label: bind(atom.node, self.learned) for atom in atoms}

    @cached_property
    def _codes(self) -> dict[str, dict[Any, int]]:
        return {label: {level: i for i, level in enumerate(self.levels[label])} for label in self.factors}

    @cached_property
    def _level_arrays(self) -> dict[str, np.ndarray]:
        return {label: objects(self.levels[label]) for label in self.factors}

    def recode(self, labels: Labels, keep: np.ndarray | None = None) -> Labels:
        """A factor's labels with this spec's codes."""
        return recode(labels, self._codes[labels.name], self._level_arrays[labels.name], keep)

    @cached_property
    def _computed(self) -> frozenset[str]:
        """The variables that are needed as they are, and not just as a factor's codes."""
        coded = {
            atom for atom in self.parsed.atoms if is_factor(atom, self.categorical) and not atom.node.args
        }
        atoms = (atom for atom in self.parsed.all_atoms if atom is self.parsed.response or atom not in coded)
        return frozenset(variables_of(tuple(atoms)))

    @cached_property
    def with_base_columns(self) -> "FormulaSpec":
        """The same formula with a column for every level, so that any choice of bases is a subset by name."""
        return replace(self, keep_base=True)

    def conform(
        self, columns: Mapping[str, Column], found: Mapping[str, Labels], keep: np.ndarray | None
    ) -> dict[str, Column]:
        """Source columns in which a level that only unused rows have is missing.

        `found` holds each factor's labels in these columns.
        """
        conformed = dict(columns)
        for label, node in self.factors.items():
            labels = self.recode(found[label], keep)
            if node.op == "name" and label not in self._computed:
                conformed[node.value] = labels
            elif keep is not None and (gone := (labels.codes < 0) & ~keep).any():
                conformed |= {name: _blank(conformed[name], gone) for name in names_in(node)}
        return conformed

    def read(self, new: Any) -> tuple[dict[str, Column], int]:
        return Frame(as_frame(new)).select(self.variables)

    def encode(self, new: Any) -> tuple[list[Block], int]:
        columns, nrows = self.read(new)
        return self.blocks(columns, nrows), nrows

    def response_values(self, columns: Mapping[str, Column], nrows: int) -> np.ndarray:
        """The left-hand side, or zeros if there is none."""
        return evaluate(self._response, columns, nrows)

    @cached_property
    def _response(self) -> Node:
        return bind(self.parsed.response.node, self.learned) if self.parsed.response else ZERO

    def codes(self, columns: Mapping[str, Column], nrows: int) -> dict[str, np.ndarray]:
        """For each factor, the position of each row's level, or −1."""
        values = _Values(self, columns, nrows)
        return {label: values.cells((label,)) for label in self.factors}

    def blocks(self, columns: Mapping[str, Column], nrows: int) -> list[Block]:
        values = _Values(self, columns, nrows)
        return [
            numeric(columns[name], name) if name else values.block(piece, values.product(piece.parts))
            for piece, name in self._sources
        ]

    @cached_property
    def _sources(self) -> list[tuple[Piece, str | None]]:
        """Each piece, with the variable that it is, if it is one as it stands."""
        names = {start: name for name, start in self.plain.items()}
        return [(piece, None if piece.factors else names.get(piece.start)) for piece in self.layout.pieces]

    @cached_property
    def _pieces_of(self) -> dict[str, list[Piece]]:
        """The pieces that involve each variable."""
        found: dict[str, list[Piece]] = {name: [] for name in self.variables}
        for piece in self.layout.pieces:
            nodes = [*(self.layout.parts[i].node for i in piece.parts), *map(self.factors.get, piece.factors)]
            for name in {name for node in nodes if node for name in names_in(node)}:
                found[name].append(piece)
        return found

    @cached_property
    def plain(self) -> dict[str, int]:
        alone = {name: pieces[0] for name, pieces in self._pieces_of.items() if len(pieces) == 1}
        return {
            name: piece.start
            for name, piece in alone.items()
            if not piece.factors
            and [self.layout.parts[i] for i in piece.parts] == [Part(Node("name", value=name))]
        }

    @cached_property
    def stepped(self) -> frozenset[str]:
        steps = [node for part in self.layout.parts for node in walk(part.node) if node.op in STEPS]
        return frozenset(name for node in (*steps, *self.factors.values()) for name in names_in(node))

    def columns_of(self, variable: str) -> list[int]:
        return [piece.start + j for piece in self._pieces_of[variable] for j in range(piece.width)]

    def derivative(self, columns: Mapping[str, Column], nrows: int, variable: str) -> list[Entry]:
        values = _Values(self, columns, nrows)
        # The product rule: one entry for each part that involves the variable.
        return [
            values.entry(piece, slope + values.product(tuple(j for j in piece.parts if j != i)))
            for piece in self._pieces_of[variable]
            for i in piece.parts
            if (slope := values.slope(self.layout.parts[i], variable)) is not None
        ]

    def scenarios(
        self, columns: Mapping[str, Column], nrows: int, variable: str, values: Sequence[Any]
    ) -> list[Entry]:
        actual, entries = _Values(self, columns, nrows), []
        imagined: list[_Values] = []
        for piece in self._pieces_of[variable]:
            moving = tuple(i for i in piece.parts if variable in names_in(self.layout.parts[i].node))
            fixed = actual.product(tuple(i for i in piece.parts if i not in moving))
            recoded = [label for label in piece.factors if variable in names_in(self.factors[label])]
            if recoded == [variable] and not moving:
                # Only the dummy moves, so one entry serves any number of levels.
                others = tuple(label for label in piece.factors if label != variable)
                cells = _positions(piece).reshape([len(self.levels[f]) for f in piece.factors[::-1]])
                cells = np.moveaxis(cells, piece.factors[::-1].index(variable), 0)
                table = cells[[self._codes[variable][value] for value in values]].reshape(len(values), -1)
                entries.append(Entry(fixed, actual.cells(others) if others else None, table))
                continue
            imagined = imagined or [
                _Values(self, override(columns, nrows, {variable: value}), nrows) for value in values
            ]
            for s, held in enumerate(imagined):
                entries.append((held if recoded else actual).entry(piece, fixed + held.product(moving), s))
        return entries

    @cached_property
    def _row_plan(self) -> tuple[list[Any], list[Any], list[Any]]:
        parts = [_compile_part(part) for part in self.layout.parts]
        factors = [
            (label, None if node.op == "name" else compile_row(node), self._codes[label])
            for label, node in self.factors.items()
        ]
        pieces = [
            (start, own, labels[::-1], None if columns is None else columns.tolist())
            for start, _, own, labels, columns in self.layout.pieces
        ]
        return parts, factors, pieces

    def encode_row(self, row: Mapping[str, Any]) -> list[float] | None:
        for name in self.variables:
            value = row.get(name)
            if type(value) is not str and (type(value) not in SCALARS or value != value):
                return None
        parts, factors, pieces = self._row_plan
        try:
            numbers = [part(row) for part in parts]
            codes = {label: known[row[label] if f is None else f(row)] for label, f, known in factors}
        except (ArithmeticError, KeyError, TypeError, ValueError):
            return None
        values = [0.0] * len(self.layout.names)
        if self.intercept:
            values[0] = 1.0
        for position, own, labels, columns in pieces:
            if labels:
                cell = 0
                for label in labels:
                    cell = cell * len(self.levels[label]) + codes[label]
                if columns[cell] < 0:
                    continue
                position += columns[cell]
            product = 1.0
            for i in own:
                product *= numbers[i]
            values[position] = product
        return values if math.isfinite(sum(numbers)) else None

    def to_dict(self) -> dict[str, Any]:
        return {
            "kind": "formula",
            "formula": self.parsed.text,
            "dot": list(self.parsed.dot),
            "categorical": sorted(self.categorical),
            "levels": _convert(self.levels, dump_level),
            "declared": _convert(self.declared, dump_level),
            "learned": [list(self.learned[node]) for node in self.parsed.learners],
            "absorbed": self.absorbed,
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "FormulaSpec":
        """The inverse of `to_dict`."""
        parsed = parse(saved["formula"], tuple(saved["dot"]))
        levels, declared = (_convert(saved[key], load_level) for key in ("levels", "declared"))
        constants = (tuple(map(float, values)) for values in saved["learned"])
        learned = dict(zip(parsed.learners, constants, strict=True))
        return cls(
            parsed, frozenset(saved["categorical"]), levels, learned, False, saved["absorbed"], declared
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return spec_from_dict, (self.to_dict(),)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FormulaSpec) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash(self.formula)

    def __repr__(self) -> str:
        return f"FormulaSpec({self.formula!r})"


def _convert(levels: Mapping[str, Any], convert: Callable[[Any], Any]) -> dict[str, tuple[Any, ...]]:
    return {label: tuple(map(convert, own)) for label, own in levels.items()}


def spec_from_dict(saved: Mapping[str, Any]) -> Spec:
    """Restore either kind of spec from its `to_dict()`."""
    return FormulaSpec.from_dict(saved) if saved["kind"] == "formula" else ArraySpec.from_dict(saved)


def factor_labels(label: str, node: Node, columns: Mapping[str, Column], nrows: int) -> Labels:
    """The labels of a factor, from its bound expression."""
    column = columns[node.value] if node.op == "name" else evaluate(node, columns, nrows)
    return factorize(column, label)._replace(name=label)


def _positions(piece: Piece) -> np.ndarray:
    """The position in the names of each cell of a piece, or -1."""
    own = np.zeros(1, np.int32) if piece.columns is None else piece.columns
    return np.where(own < 0, -1, own + piece.start)


def _blank(column: Column, rows: np.ndarray) -> Column:
    if isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
        return np.where(rows, np.nan, column)
    labels = factorize(column, "")
    return labels._replace(codes=np.where(rows, -1, labels.codes))


def _compile_part(part: Part) -> Callable[[Mapping[str, Any]], Any]:
    inner = compile_row(part.node)
    basis = part.basis[: 2 * part.degree + 2]
    return (lambda row: orthonormal(inner(row), basis)[-1]) if basis else inner


class _Values:
    """A spec's parts and factors on some rows, each computed once and only if needed."""

    def __init__(self, spec: FormulaSpec, columns: Mapping[str, Column], nrows: int) -> None:
        self.spec, self.columns, self.nrows = spec, columns, nrows
        self.parts: dict[int, Factors] = {}
        self.bases: dict[tuple[Any, ...], list[np.ndarray]] = {}
        self.codes: dict[tuple[str, ...], np.ndarray] = {}

    def product(self, parts: tuple[int, ...]) -> Factors:
        factors: Factors = ()
        for i in parts:
            if i not in self.parts:
                part = self.spec.layout.parts[i]
                self.parts[i] = (
                    (self._polynomial(part),)
                    if part.basis
                    else as_factors(part.node, self.columns, self.nrows)
                )
            factors += self.parts[i]
        return factors

    def slope(self, part: Part, variable: str) -> Factors | None:
        inner = differentiate(part.node, variable)
        if inner == ZERO:
            return None
        outer = (self._polynomial(part, slopes=True),) if part.basis else ()
        return outer + as_factors(inner, self.columns, self.nrows)

    def block(self, piece: Piece, factors: Factors) -> Block:
        if piece.columns is not None:
            return Coded(factors, self.cells(piece.factors), piece.columns, piece.width)
        return factors[0] if len(factors) == 1 else Product(factors)

    def entry(self, piece: Piece, factors: Factors, scenario: int = 0) -> Entry:
        codes = self.cells(piece.factors) if piece.factors else None
        return Entry(factors, codes, _positions(piece)[None], scenario)

    def _polynomial(self, part: Part, slopes: bool = False) -> np.ndarray:
        key = (part.node, part.basis, slopes)
        if key not in self.bases:
            x = evaluate(part.node, self.columns, self.nrows)
            x = (x[:1] if x.strides == (0,) else x).astype(np.float64, copy=False)
            with np.errstate(all="ignore"):
                self.bases[key] = orthonormal(x, part.basis, slopes)
        return np.broadcast_to(self.bases[key][part.degree - 1], self.nrows)

    def cells(self, factors: tuple[str, ...]) -> np.ndarray:
        if factors not in self.codes:
            if len(factors) == 1:
                (label,) = factors
                labels = factor_labels(label, self.spec.factors[label], self.columns, self.nrows)
                self.codes[factors] = self.spec.recode(labels).codes
            else:
                codes = [self.cells((label,)) for label in factors]
                self.codes[factors] = combine(codes, [len(self.spec.levels[label]) for label in factors])
        return self.codes[factors]
