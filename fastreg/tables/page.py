"""What is printed, apart from its format: a title, grids of cells, and notes."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastreg.tables.cells import Number, column_cells

Row = Sequence[str]

# On screen, a table longer than MAX_ROWS shows EDGE_ROWS at each end.
MAX_ROWS = 60
EDGE_ROWS = 10

# Control characters, line separators, direction overrides and lone surrogates.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


@dataclass(frozen=True)
class Grid:
    """Rows of cells. `align` has "l", "c" or "r" for each column; a rule separates the `sections`."""

    align: str
    header: Sequence[Row]
    sections: Sequence[Sequence[Row]]

    @property
    def rows(self) -> list[Row]:
        return [*self.header, *(row for section in self.sections for row in section)]

    def map(self, convert: Callable[[str], str]) -> "Grid":
        """The same grid with every cell converted."""
        header, *sections = (
            [[convert(cell) for cell in row] for row in rows] for rows in (self.header, *self.sections)
        )
        return Grid(self.align, header, sections)


@dataclass(frozen=True)
class Page:
    """One printed result."""

    grids: Sequence[Grid]
    title: str | None = None
    notes: Sequence[str] = ()


def visible(text: str) -> str:
    """Spell out the characters that would break a line or move the cursor, as Python does."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def column_grid(
    columns: Mapping[str, NDArray[Any]], digits: int, elide: bool, header: Row | None = None
) -> Grid:
    """Lay out named columns. When they are elided, only the rows shown are formatted."""
    length = len(next(iter(columns.values()), ()))
    elided = elide and length > MAX_ROWS
    shown = np.r_[:EDGE_ROWS, -EDGE_ROWS:0] if elided else slice(None)
    cells = [column_cells(name, column[shown], digits) for name, column in columns.items()]
    align = "".join("r" if any(isinstance(cell, Number) for cell in column) else "l" for column in cells)
    rows: list[Row] = list(zip(*cells, strict=True))
    if elided:
        rows.insert(EDGE_ROWS, ["..."] * len(columns))
    return Grid(align, [header or [str(name) for name in columns]], [rows])


def elision_notes(length: int, elide: bool) -> list[str]:
    """Say how many rows `column_grid` left out."""
    if elide and length > MAX_ROWS:
        return [f"{2 * EDGE_ROWS} of {length} rows are shown; to_text() gives them all."]
    return []
