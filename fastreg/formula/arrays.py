"""Designs that are given as a matrix, or as a frame of numeric columns."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastreg.core.errors import DataError
from fastreg.core.limits import MAX_COLUMNS
from fastreg.formula.blocks import Block, Entry, Sparse
from fastreg.formula.sparse import SparseColumns, sparse_blocks
from fastreg.formula.spec import INTERCEPT, Instrumented, Term, check_distinct, check_width
from fastreg.frames.columns import Column, as_array, library, numeric, read_numeric
from fastreg.frames.factors import Labels
from fastreg.frames.frame import Frame, as_frame, is_frame
from fastreg.frames.levels import dump_level, load_level

SWAPPED = "; are the rows and columns of X swapped? If not, fit a lasso or a ridge"
SCALARS = frozenset({float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_})


@dataclass(frozen=True)
class ArraySpec:
    """A `Spec` in which every input is one column and one term."""

    names: tuple[str, ...]
    intercept: bool
    response: str = "y"
    named: bool = False  # the names are the user's, so new frames must have them
    outcomes: tuple[Any, ...] = ()
    instrumented: Instrumented = Instrumented()  # noqa: RUF009

    def __reduce__(self) -> Any:
        # The cached properties stay behind, and so does a default whose class would cost an import.
        fields = self.names, self.intercept, self.response, self.named, self.outcomes
        return ArraySpec, (*fields, self.instrumented) if any(self.instrumented) else fields

    @property
    def structural(self) -> "ArraySpec":
        excluded, endogenous = self.instrumented
        if not excluded:
            return self
        end = len(self.names) - endogenous
        names = self.names[: end - excluded] + self.names[end:]
        return replace(self, names=names, instrumented=Instrumented(0, endogenous))

    @property
    def formula(self) -> None:
        return None

    @property
    def base_levels(self) -> dict[str, Any]:
        return {}

    @functools.cached_property
    def variables(self) -> dict[str, None]:
        return dict.fromkeys(self.names[self.intercept :])

    @functools.cached_property
    def plain(self) -> dict[str, int]:
        return {name: j for j, name in enumerate(self.variables, self.intercept)}

    @functools.cached_property
    def terms(self) -> tuple[Term, ...]:
        return tuple(Term(name, (j,), frozenset([name])) for name, j in self.plain.items())

    def split(self, blocks: list[Any]) -> Mapping[str, Column]:
        """The source columns of this spec's blocks, as views."""
        if any(isinstance(block, Sparse) for block in blocks):
            return SparseColumns(self.names[self.intercept :], blocks)
        views = (column for block in blocks for column in (block.T if block.ndim == 2 else [block]))
        return dict(zip(self.variables, views, strict=True))

    @property
    def stepped(self) -> frozenset[str]:
        return frozenset()

    def columns_of(self, variable: str) -> list[int]:
        return [self.plain[variable]]

    def read(self, new: Any) -> tuple[dict[str, Column], int]:
        blocks, nrows = self.encode(new)
        return dict(self.split(blocks)), nrows

    def blocks(self, columns: Mapping[str, Column], nrows: int) -> list[Block]:
        if isinstance(columns, SparseColumns):
            return columns.blocks
        return [numeric(columns[name], name) for name in self.variables]

    def derivative(self, columns: Mapping[str, Column], nrows: int, variable: str) -> list[Entry]:
        return [Entry((), None, np.array([[self.plain[variable]]]))]

    def scenarios(
        self, columns: Mapping[str, Column], nrows: int, variable: str, values: Sequence[Any]
    ) -> list[Entry]:
        position = np.array([[self.plain[variable]]])
        return [
            Entry(() if value == 1 else (np.broadcast_to(value, nrows),), None, position, s)
            for s, value in enumerate(values)
            if value
        ]

    def encode(self, new: Any) -> tuple[list[Block], int]:
        width = len(self.names) - self.intercept
        if type(new) is np.ndarray and new.shape[1:] == (width,) and width and new.dtype.kind in "biuf":
            return [new], len(new)
        if self.named and width > 1 and library(new) != "scipy":
            new = as_frame(new)
        if is_frame(new):
            frame = Frame(new)
            by_name = self.named or not frame.keys.keys().isdisjoint(self.variables)
            columns, nrows = frame.select(self.variables if by_name else frame.keys)
            blocks: list[Block] = [numeric(column, name) for name, column in columns.items()]
            found = len(blocks)
        else:
            matrix = _as_matrix(new)
            if matrix.ndim < 2:
                matrix = matrix.reshape((-1, 1) if width == 1 else (1, -1))
            blocks, nrows, found = read_matrix(matrix, penalized=True)
        if found != width:
            hint = "; leave out the intercept" if self.intercept and found == width + 1 else ""
            raise DataError(f"the new data has {found} columns, but the model was fitted on {width}{hint}")
        return blocks, nrows

    def encode_row(self, row: Mapping[str, Any]) -> list[float] | None:
        values = [1.0] if self.intercept else []
        for name in self.variables:
            value: Any = row.get(name)
            if type(value) not in SCALARS:
                return None
            values.append(float(value))
        return values

    def to_dict(self) -> dict[str, Any]:
        return {"kind": "arrays", "names": list(self.names), "intercept": self.intercept,
                "response": self.response, "named": self.named, "instrumented": list(self.instrumented),
                "outcomes": list(map(dump_level, self.outcomes))}  # fmt: skip

    @classmethod
    def from_dict(cls, saved: Mapping[str, Any]) -> "ArraySpec":
        """The inverse of `to_dict`."""
        outcomes = tuple(map(load_level, saved.get("outcomes", ())))
        spec = cls(tuple(saved["names"]), saved["intercept"], saved["response"], saved["named"], outcomes)
        return replace(spec, instrumented=Instrumented(*map(int, saved.get("instrumented", ()))))


@functools.lru_cache(maxsize=256)
def named_spec(names: tuple[str, ...], intercept: bool, response: str, named: bool = True) -> ArraySpec:
    """The spec of columns with these names."""
    names = (INTERCEPT,) * intercept + names
    if not names:
        raise DataError("X has no columns and intercept=False, so there is nothing to fit")
    if intercept and INTERCEPT in names[1:]:
        raise DataError("X has a column named 'Intercept', and one is added; drop it or pass intercept=False")
    check_distinct(names)
    return ArraySpec(names, bool(intercept), response, named)


@functools.lru_cache(maxsize=256)
def array_spec(width: int, intercept: bool, response: str = "y") -> ArraySpec:
    """The spec of a matrix, whose columns are called x1, x2 and so on."""
    check_width(width + intercept, SWAPPED)
    return named_spec(_numbered(width), intercept, response, named=False)


def _numbered(width: int) -> tuple[str, ...]:
    return tuple(f"x{j}" for j in range(1, width + 1))


def _as_matrix(X: Any) -> Any:
    return X if library(X) == "scipy" else as_array(X, "X")


def read_matrix(matrix: Any, penalized: bool) -> tuple[list[Block], int, int]:
    """The blocks of a dense or sparse matrix, and its shape."""
    if matrix.ndim != 2:
        hint = "; fastreg.batch fits a stack of designs" if matrix.ndim == 3 else ""
        raise DataError(f"X must have one or two dimensions, but its shape is {matrix.shape}{hint}")
    nrows, width = matrix.shape
    check_width(width, SWAPPED, penalized)
    if library(matrix) == "scipy":
        return sparse_blocks(matrix), nrows, width
    if matrix.dtype.kind in "biuf":
        return [matrix] if width else [], nrows, width
    return [read_numeric(matrix[:, j], f"x{j + 1}") for j in range(width)], nrows, width


def read_design(
    X: Any, intercept: bool, response: str, rows: Frame, penalized: bool = False
) -> tuple[ArraySpec, list[Block]]:
    """The spec and the blocks of X, whose length and index are entered in `rows`."""
    if is_frame(X):
        frame = Frame(X)
        check_width(len(frame.keys) + intercept, penalized=penalized)
        columns = {name: frame.column(name) for name in frame.keys}
        rows.nrows, rows.index = frame.nrows, frame.index
    elif library(X) in ("pandas", "polars") and isinstance(getattr(X, "name", None), str) and X.name:
        columns = {X.name: rows.adopt(X, X.name)}
    elif library(X) in ("pandas", "polars", "pyarrow"):
        return array_spec(1, intercept, response), [numeric(rows.adopt(X, "x1"), "x1")]
    else:
        matrix = _as_matrix(X)
        blocks, rows.nrows, width = read_matrix(
            matrix.reshape((-1, 1)) if matrix.ndim == 1 else matrix, penalized
        )
        if penalized and width >= MAX_COLUMNS:  # too many names to keep in a cache
            return ArraySpec((INTERCEPT,) * intercept + _numbered(width), intercept, response), blocks
        return array_spec(width, intercept, response), blocks
    for name, column in columns.items():
        if isinstance(column, Labels) and column.levels.dtype.kind in "iuf":
            raise DataError(f"column {name!r} is categorical; use a formula, or convert it to numbers")
    spec = named_spec(tuple(columns), intercept, response)
    return spec, spec.blocks(columns, 0)
