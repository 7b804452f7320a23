"""The numeric parts and the factors' codes of a formula, on some rows."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from fastreg.formula.blocks import Block, Coded, Entry, Product
from fastreg.formula.coding import combine
from fastreg.formula.expressions import ZERO, as_factors, differentiate, evaluate
from fastreg.formula.layout import Layout, Part, Piece
from fastreg.formula.syntax import Node, names_in, walk
from fastreg.frames.columns import Column
from fastreg.frames.factors import Labels, factorize

Factors = tuple[np.ndarray, ...]

# Through these operations, a dependence among rounded inputs is still one among the columns.
ARITHMETIC = frozenset({"name", "number", "+", "-", "*", "/", "neg"})


class Encoding(Protocol):
    """What is read here of a `FormulaSpec`."""

    @property
    def layout(self) -> Layout: ...

    @property
    def levels(self) -> Mapping[str, tuple[Any, ...]]: ...

    @property
    def factors(self) -> Mapping[str, Node]: ...

    @property
    def format_1(self) -> bool: ...

    def recode(self, labels: Labels) -> Labels: ...


def factor_labels(label: str, node: Node, columns: Mapping[str, Column], nrows: int) -> Labels:
    """The labels of a factor, from its bound expression."""
    column = columns[node.value] if node.op == "name" else evaluate(node, columns, nrows)
    return factorize(column, label)._replace(name=label)


def positions(piece: Piece) -> np.ndarray:
    """The position in the names of each cell of a piece, or -1."""
    own = np.zeros(1, np.int32) if piece.columns is None else piece.columns
    return np.where(own < 0, -1, own + piece.start)


def _is_float32(column: Any) -> bool:
    return isinstance(column, np.ndarray) and column.dtype == np.float32


def widened(column: Any) -> Any:
    """A float32 array as float64, and anything else as it is."""
    return column.astype(np.float64) if _is_float32(column) else column


class Values:
    """A spec's parts and factors on some rows, each computed once and only if needed."""

    def __init__(self, spec: Encoding, columns: Mapping[str, Column], nrows: int) -> None:
        self.spec, self.given, self.nrows = spec, columns, nrows
        self.columns = {name: widened(own) for name, own in columns.items()} if spec.format_1 else columns
        self.parts: dict[int, Factors] = {}
        self.bases: dict[tuple[Any, ...], list[np.ndarray]] = {}
        self.codes: dict[tuple[str, ...], np.ndarray] = {}

    def product(self, parts: tuple[int, ...]) -> Factors:
        factors: Factors = ()
        for i in parts:
            if i not in self.parts:
                self.parts[i] = self._part(self.spec.layout.parts[i])
            factors += self.parts[i]
        return factors

    def _part(self, part: Part) -> Factors:
        if part.contrast is not None:
            codes = self.cells((part.contrast,))
            table = np.zeros(len(self.spec.levels[part.contrast]), np.int8)
            table[[part.position, -1]] = 1, -1
            # A missing level has the code −1, and needs a type that has a NaN.
            return (
                (table if codes.min(initial=0) >= 0 else np.append(table, np.float32(np.nan))).take(codes),
            )
        if part.basis:
            return (self._basis(part),)
        factors = as_factors(part.node, self.columns, self.nrows)
        if self._is_rounded(part.node) and not any(map(_is_float32, factors)):
            # The kernels take a product to be as coarse as its coarsest factor.
            return (*factors, np.broadcast_to(np.float32(1), self.nrows))
        return factors

    def _is_rounded(self, node: Node) -> bool:
        """Whether an expression, such as that of scale(x), is arithmetic on some float32 column."""
        return (
            bool(node.args)
            and any(_is_float32(self.columns.get(name)) for name in names_in(node))
            and all(step.op in ARITHMETIC for step in walk(node))
        )

    def slope(self, part: Part, variable: str) -> Factors | None:
        inner = differentiate(part.node, variable)
        if inner == ZERO or part.contrast is not None:
            return None
        outer = (self._basis(part, slopes=True),) if part.basis else ()
        return outer + as_factors(inner, self.columns, self.nrows)

    def block(self, piece: Piece, factors: Factors) -> Block:
        if piece.columns is not None:
            return Coded(factors, self.cells(piece.factors), piece.columns, piece.width)
        return factors[0] if len(factors) == 1 else Product(factors)

    def entry(self, piece: Piece, factors: Factors, scenario: int = 0) -> Entry:
        codes = self.cells(piece.factors) if piece.factors else None
        return Entry(factors, codes, positions(piece)[None], scenario)

    def _basis(self, part: Part, slopes: bool = False) -> np.ndarray:
        assert part.basis is not None
        key = (part.node, part.basis, slopes)
        if key not in self.bases:
            x = evaluate(part.node, self.columns, self.nrows)
            x = (x[:1] if x.strides == (0,) else x).astype(np.float64, copy=False)
            with np.errstate(all="ignore"):
                self.bases[key] = part.basis.columns(x, slopes)
        return np.broadcast_to(self.bases[key][part.position], self.nrows)

    def cells(self, factors: tuple[str, ...]) -> np.ndarray:
        if factors not in self.codes:
            if len(factors) == 1:
                (label,) = factors
                node = self.spec.factors[label]
                labels = factor_labels(label, node, self.columns if node.args else self.given, self.nrows)
                self.codes[factors] = self.spec.recode(labels).codes
            else:
                codes = [self.cells((label,)) for label in factors]
                self.codes[factors] = combine(codes, [len(self.spec.levels[label]) for label in factors])
        return self.codes[factors]
