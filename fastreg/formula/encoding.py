"""A formula together with what it has learned from the data."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from fastreg.formula.arrays import SCALARS, ArraySpec
from fastreg.formula.atoms import Atom
from fastreg.formula.blocks import Block, Entry
from fastreg.formula.expressions import STEPS, ZERO, bind, compile_row, evaluate
from fastreg.formula.layout import Layout, Part, Piece, is_factor, lay_out
from fastreg.formula.parser import Formula, parse, variables_of
from fastreg.formula.shifts import Panel, select_shifted
from fastreg.formula.spec import Instrumented, Spec, Term, override
from fastreg.formula.syntax import Node, names_in, walk
from fastreg.formula.values import Values, positions
from fastreg.frames.columns import Column, numeric
from fastreg.frames.factors import Labels, factorize, objects
from fastreg.frames.frame import Frame, as_frame
from fastreg.frames.levels import dump_level, find_level, level_name, load_level, recode


class Series(NamedTuple):
    """The coefficients of one i() term, level by level, as an event study draws them."""

    term: str
    factor: str
    levels: tuple[Any, ...]  # numbers and times are in order
    columns: tuple[int | None, ...]  # each level's position in the names, or None for a reference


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
    outcomes: tuple[Any, ...] = ()
    panel: Panel | None = None  # if the formula has lags
    unpenalized: tuple[str, ...] | None = None  # in a penalised model, the names that are exempt
    # A fit of format 1 keeps its columns: a named reference comes first, and float32 values are taken as exact.
    format_1: bool = False

    @cached_property
    def layout(self) -> Layout:
        names = tuple((label, tuple(map(level_name, levels))) for label, levels in self.levels.items())
        constants = tuple(self.learned.items())
        indexed = tuple((a, self._shown(a)) for a in self.parsed.atoms if a.coding == "i" and a.option)
        return lay_out(
            self.parsed,
            self.categorical,
            names,
            constants,
            indexed,
            self.keep_base,
            self.absorbed,
            self.unpenalized,
            not self.format_1,
        )

    def _shown(self, atom: Atom) -> tuple[int, ...]:
        """The positions of the levels that have a column in an i() with references."""
        levels = self.levels[atom.label]
        omitted = {find_level(levels, ref) for ref in atom.option}
        return tuple(j for j in _in_sequence(levels) if j not in omitted)

    @cached_property
    def series(self) -> tuple[Series, ...]:
        """The terms that are one call of i()."""
        # Another term may have the same factor, as in i(year, x) + C(year), so compare their other members too.
        indexed = {
            (atom.label, frozenset(other.label for other in term) - {atom.label})
            for term in (*self.parsed.exogenous, *self.parsed.endogenous)
            for atom in term
            if atom.coding == "i"
        }
        terms = {term.columns[0]: term for term in self.terms if term.columns}
        found = []
        for piece in self.layout.pieces:
            term = terms.get(piece.start)
            if not term or len(term.columns) != piece.width or len(piece.factors) != 1:
                continue
            (label,) = piece.factors
            if (label, term.atoms - {label, f"C({label})"}) in indexed:
                order, columns = _in_sequence(self.levels[label]), positions(piece).tolist()
                levels = tuple(self.levels[label][j] for j in order)
                own = tuple(None if columns[j] < 0 else columns[j] for j in order)
                found.append(Series(term.name, label, levels, own))
        return tuple(found)

    @property
    def names(self) -> tuple[str, ...]:
        return self.layout.names

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.layout.terms

    @property
    def instrumented(self) -> Instrumented:
        return self.layout.instrumented

    @cached_property
    def structural(self) -> "FormulaSpec":
        return replace(self, parsed=self.parsed.structural)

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

    def references(self, label: str) -> list[Any]:
        """A factor's base level, and then any others that an i() leaves out."""
        levels = self.levels[label]
        refs = [
            ref for a in self.parsed.atoms if a.coding == "i" and a.label == label for ref in a.option or ()
        ]
        omitted = {find_level(levels, ref) for ref in refs}
        return [level for j, level in enumerate(levels) if j == 0 or j in omitted]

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
        if not self.parsed.offsets:
            return self._select(new, self.variables)
        return self._select(new, dict.fromkeys([*self.variables, *variables_of(self.parsed.offsets)]))

    def _select(self, new: Any, variables: Iterable[str]) -> tuple[dict[str, Column], int]:
        frame = Frame(as_frame(new))
        if self.panel is None:
            return frame.select(variables)
        return select_shifted(self.parsed.shifts, variables, frame, self.panel)

    def encode(self, new: Any) -> tuple[list[Block], int]:
        columns, nrows = self.read(new)
        for name in self.parsed.transformed:  # A function such as 1/x would hide an infinity.
            column = columns.get(name)
            if (
                isinstance(column, np.ndarray)
                and column.dtype.kind == "f"
                and (infinite := np.isinf(column)).any()
            ):
                columns[name] = _blank(column, infinite)
        return self.blocks(columns, nrows), nrows

    def response_values(self, columns: Mapping[str, Column], nrows: int) -> np.ndarray:
        """The left-hand side, or zeros if there is none."""
        return evaluate(self._response, columns, nrows)

    def offsets(self, columns: Mapping[str, Column], nrows: int) -> list[np.ndarray]:
        """The values of each offset() term."""
        return [evaluate(bind(atom.node, self.learned), columns, nrows) for atom in self.parsed.offsets]

    def read_offsets(self, new: Any) -> list[np.ndarray]:
        """Those values for new data."""
        return (
            self.offsets(*self._select(new, variables_of(self.parsed.offsets))) if self.parsed.offsets else []
        )

    @cached_property
    def _response(self) -> Node:
        return bind(self.parsed.response.node, self.learned) if self.parsed.response else ZERO

    def codes(self, columns: Mapping[str, Column], nrows: int) -> dict[str, np.ndarray]:
        """For each factor, the position of each row's level, or −1."""
        values = Values(self, columns, nrows)
        return {label: values.cells((label,)) for label in self.factors}

    def blocks(self, columns: Mapping[str, Column], nrows: int) -> list[Block]:
        values = Values(self, columns, nrows)
        return [
            numeric(values.columns[name], name) if name else values.block(piece, values.product(piece.parts))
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
        values = Values(self, columns, nrows)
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
        actual, entries = Values(self, columns, nrows), []
        imagined: list[Values] = []
        for piece in self._pieces_of[variable]:
            moving = tuple(i for i in piece.parts if variable in names_in(self.layout.parts[i].node))
            fixed = actual.product(tuple(i for i in piece.parts if i not in moving))
            recoded = [label for label in piece.factors if variable in names_in(self.factors[label])]
            if recoded == [variable] and not moving:
                # Only the dummy moves, so one entry serves any number of levels.
                others = tuple(label for label in piece.factors if label != variable)
                cells = positions(piece).reshape([len(self.levels[f]) for f in piece.factors[::-1]])
                cells = np.moveaxis(cells, piece.factors[::-1].index(variable), 0)
                table = cells[[self._codes[variable][value] for value in values]].reshape(len(values), -1)
                entries.append(Entry(fixed, actual.cells(others) if others else None, table))
                continue
            imagined = imagined or [
                Values(self, override(columns, nrows, {variable: value}), nrows) for value in values
            ]
            for s, held in enumerate(imagined):
                entries.append((held if recoded else actual).entry(piece, fixed + held.product(moving), s))
        return entries

    @cached_property
    def _row_plan(self) -> tuple[list[Any], list[Any], list[Any]]:
        parts = [_compile_part(part, self) for part in self.layout.parts]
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
        stepped, isfinite = self.stepped, math.isfinite
        for name in self.variables:
            value: Any = row.get(name)
            if (kind := type(value)) is str:
                continue
            if kind not in SCALARS or not isfinite(value):
                return None
            if stepped and name in stepped and (kind is np.float32 or abs(value) >= 2**53):
                return None  # compared in a precision of its own
        parts, factors, pieces = self._row_plan
        try:
            numbers = [part(row) for part in parts]
            codes = {}
            for label, f, known in factors:
                codes[label] = known[row[label] if f is None else f(row)]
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
            "structural": bool(self.parsed.endogenous and not self.parsed.instruments),
            "categorical": sorted(self.categorical),
            "levels": _convert(self.levels, dump_level),
            "declared": _convert(self.declared, dump_level),
            "learned": [list(self.learned[node]) for node in self.parsed.learners],
            "absorbed": self.absorbed,
            "unpenalized": None if self.unpenalized is None else list(self.unpenalized),
            "outcomes": list(map(dump_level, self.outcomes)),
            "panel": self.panel and self.panel.to_list(),
            "format_1": self.format_1,
        }

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "FormulaSpec":
        """The inverse of `to_dict`."""
        parsed = parse(saved["formula"], tuple(saved["dot"]))
        parsed = parsed.structural if saved.get("structural") else parsed
        levels, declared = (_convert(saved[key], load_level) for key in ("levels", "declared"))
        constants = (tuple(map(float, values)) for values in saved["learned"])
        learned = dict(zip(parsed.learners, constants, strict=True))
        return cls(
            parsed,
            frozenset(saved["categorical"]),
            levels,
            learned,
            absorbed=saved["absorbed"],
            declared=declared,
            unpenalized=None if (free := saved.get("unpenalized")) is None else tuple(free),
            outcomes=tuple(map(load_level, saved.get("outcomes", ()))),
            panel=Panel.from_list(saved["panel"]) if parsed.shifts else None,
            format_1=bool(saved.get("format_1")),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return spec_from_dict, (self.to_dict(),)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FormulaSpec) and self.to_dict() == other.to_dict()

    def __hash__(self) -> int:
        return hash(self.formula)

    def __repr__(self) -> str:
        return f"FormulaSpec({self.formula!r})"


def _in_sequence(levels: tuple[Any, ...]) -> list[int]:
    """The positions of levels with the base back among the others, unless they are texts."""
    order = range(len(levels))
    return list(order) if str in map(type, levels) else sorted(order, key=levels.__getitem__)


def _convert(levels: Mapping[str, Any], convert: Callable[[Any], Any]) -> dict[str, tuple[Any, ...]]:
    return {label: tuple(map(convert, own)) for label, own in levels.items()}


def spec_from_dict(saved: Mapping[str, Any]) -> Spec:
    """Restore either kind of spec from its `to_dict()`."""
    return FormulaSpec.from_dict(saved) if saved["kind"] == "formula" else ArraySpec.from_dict(saved)


def _blank(column: Column, rows: np.ndarray) -> Column:
    if isinstance(column, np.ndarray) and column.dtype.kind in "biuf":
        return np.where(rows, np.nan, column)
    labels = factorize(column, "")
    return labels._replace(codes=np.where(rows, -1, labels.codes))


def _compile_part(part: Part, spec: FormulaSpec) -> Callable[[Mapping[str, Any]], Any]:
    inner, basis = compile_row(part.node), part.basis
    if part.contrast is not None:
        levels = spec.levels[part.contrast]
        contrast = dict.fromkeys(levels, 0.0) | {levels[part.position]: 1.0, levels[-1]: -1.0}
        return lambda row: contrast[row[part.node.value] if part.node.op == "name" else inner(row)]
    return (lambda row: float(basis.columns(inner(row))[part.position])) if basis else inner
