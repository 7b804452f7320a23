"""What a fit remembers of its design: names, terms, and how to encode new data."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from fastreg.core.errors import DataError, suggest
from fastreg.core.limits import MAX_COLUMNS, MAX_PENALIZED_COLUMNS
from fastreg.formula.blocks import Block, Entry
from fastreg.formula.sparse import SparseColumns
from fastreg.frames.columns import Column
from fastreg.frames.frame import constant

INTERCEPT = "Intercept"


class Term(NamedTuple):
    """Columns that are tested together. A term contains another if its atoms include the other's."""

    name: str
    columns: tuple[int, ...]  # positions in the spec's names
    atoms: frozenset[str]


class Instrumented(NamedTuple):
    """How many of a design's last columns are excluded instruments, and then endogenous regressors."""

    excluded: int = 0
    endogenous: int = 0


class Spec(Protocol):
    """An immutable recipe for the design. It holds no rows, and its blocks never include the intercept."""

    @property
    def names(self) -> tuple[str, ...]:
        """The design's columns, the intercept first if there is one."""

    @property
    def response(self) -> str:
        """The name of the response."""

    @property
    def outcomes(self) -> tuple[Any, ...]:
        """The labels of a response that count as 0, as 1 and so on, or none if it held numbers."""

    @property
    def intercept(self) -> bool:
        """Whether the first column is the intercept."""

    @property
    def formula(self) -> str | None:
        """The text of the formula, or None for arrays."""

    @property
    def terms(self) -> tuple[Term, ...]:
        """The terms in column order, without the intercept."""

    @property
    def base_levels(self) -> Mapping[str, Any]:
        """The level that has no column, for each factor in reference coding."""

    @property
    def variables(self) -> Mapping[str, tuple[Any, ...] | None]:
        """Each input of the right-hand side, with its levels (base first), or None if it is numeric."""

    @property
    def plain(self) -> Mapping[str, int]:
        """The variables that are one column as they stand and enter no other, with their positions."""

    @property
    def stepped(self) -> frozenset[str]:
        """The variables that enter through a comparison or another step."""

    @property
    def instrumented(self) -> Instrumented:
        """The columns of a model with instruments that are not exogenous regressors."""

    @property
    def structural(self) -> "Spec":
        """The same design without the excluded instruments."""

    def columns_of(self, variable: str) -> list[int]:
        """The positions of the columns that involve a variable."""

    def read(self, new: Any) -> tuple[dict[str, Column], int]:
        """The source columns of new data, and their length."""

    def blocks(self, columns: Mapping[str, Column], nrows: int) -> list[Block]:
        """The design for these source columns. A missing input gives NaN, or the code -1."""

    def derivative(self, columns: Mapping[str, Column], nrows: int, variable: str) -> list[Entry]:
        """The exact derivative of the design with respect to a numeric variable."""

    def scenarios(
        self, columns: Mapping[str, Column], nrows: int, variable: str, values: Sequence[Any]
    ) -> list[Entry]:
        """The columns that involve a variable, when every row has each of these values in turn."""

    def encode(self, new: Any) -> tuple[list[Block], int]:
        """The design for new data, and its length."""

    def encode_row(self, row: Mapping[str, Any]) -> list[float] | None:
        """One value for each name, the intercept's too, or None if `encode` must deal with this input."""

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON data, from which `spec_from_dict` restores the spec exactly."""


def override(columns: Mapping[str, Column], nrows: int, values: Mapping[str, Any]) -> Mapping[str, Column]:
    """Source columns in which some variables are held at a number or a level, with no copy."""
    for name in values:
        if name not in columns:
            raise DataError(f"the model has no variable {name!r}; {suggest(str(name), columns)}")
    held = {name: constant(value, nrows, name) for name, value in values.items()}
    return columns.holding(held) if isinstance(columns, SparseColumns) else {**columns, **held}


def name_parts(name: str) -> list[str]:
    """The sides of an interaction's name. A colon inside brackets, as in a time, divides nothing."""
    parts, depth = [""], 0
    for piece in re.split("(:)", name):
        if piece == ":" and depth <= 0:
            parts.append("")
        else:
            parts[-1] += piece
            depth += sum(map(piece.count, "[(")) - sum(map(piece.count, "])"))
    return parts


def common_names(specs: Iterable[Spec]) -> list[list[str]]:
    """The names of each spec, in which z:x is spelt x:z if an earlier spec has that."""
    first: dict[tuple[str, ...], str] = {}
    found = []
    for spec in specs:
        names = list(spec.names)
        for j in (j for term in spec.terms if len(term.atoms) > 1 for j in term.columns):
            names[j] = first.setdefault(tuple(sorted(name_parts(names[j]))), names[j])
        found.append(names)
    return found


def column_limit(penalized: bool) -> int:
    return MAX_PENALIZED_COLUMNS if penalized else MAX_COLUMNS


def check_width(width: int, advice: str = "", penalized: bool = False) -> None:
    """Refuse a design that is too wide, before anything is allocated for it."""
    if width > (limit := column_limit(penalized)):
        raise DataError(f"the design would have {width:,} columns, and the limit is {limit:,}{advice}")


def check_distinct(names: Sequence[str]) -> None:
    """Refuse columns that could not be told apart by name."""
    seen = set()
    for name in names:
        if name in seen:
            raise DataError(f"two columns of the design would be named {name!r}; rename one of them")
        seen.add(name)
