"""The one table type that every tabular result comes in."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastreg.core.errors import DataError
from fastreg.tables.page import Page, column_grid, elision_notes
from fastreg.tables.printable import Printable


class Table(Printable, dict[str, Any]):
    """Named columns of equal length, which print as text, HTML, Markdown and LaTeX.

    It is a dict of arrays, so ``pandas.DataFrame(table)`` works. Its length is its number of rows.

    Parameters
    ----------
    columns : dict of array-like
        One-dimensional columns. Arrays are held, not copied.
    title : str, optional
        Printed above the table.
    notes : sequence of str
        Printed below the table.

    Examples
    --------
    >>> table = Table({"term": ["educ", "exper"], "estimate": [0.092, 0.0041]})
    >>> table["estimate"]
    array([0.092 , 0.0041])
    >>> table
    term   estimate
    ---------------
    educ   0.092000
    exper  0.004100
    """

    def __init__(
        self, columns: Mapping[str, ArrayLike], title: str | None = None, notes: Iterable[str] = ()
    ) -> None:
        self.title = title
        self.notes = (notes,) if isinstance(notes, str) else tuple(notes)
        super().__init__({name: _as_column(name, values) for name, values in columns.items()})
        if len(set(map(len, self.values()))) > 1:
            for name, column in self.items():
                self._check_length(name, column)

    # Two tables are compared as objects, since arrays have no single truth value.
    __eq__, __ne__, __hash__ = object.__eq__, object.__ne__, object.__hash__  # type: ignore[assignment]

    def __setitem__(self, name: str, values: Any) -> None:
        self._check_length(name, column := _as_column(name, values))
        super().__setitem__(name, column)

    def _check_length(self, name: str, column: NDArray[Any]) -> None:
        if self.keys() and len(column) != len(self):
            raise DataError(
                f"column {name!r} has {len(column)} rows but {self.columns[0]!r} has {len(self)}; "
                "give every column the same length"
            )

    def __reduce__(self) -> Any:
        return Table, (dict(self.items()), self.title, self.notes)

    @property
    def columns(self) -> list[str]:
        """The names of the columns, in order."""
        return list(self.keys())

    def __len__(self) -> int:
        return len(next(iter(self.values()), ()))

    @overload
    def __getitem__(self, key: str) -> NDArray[Any]: ...
    @overload
    def __getitem__(self, key: slice | NDArray[Any] | list[Any]) -> Table: ...
    def __getitem__(self, key: Any) -> NDArray[Any] | Table:
        """A column by name; or a table of some columns (a list of names) or rows (slice, mask, positions)."""
        if isinstance(key, str):
            if key not in self:
                raise KeyError(f"no column {key!r}; the table has {', '.join(map(repr, self))}")
            return super().__getitem__(key)
        if isinstance(key, list) and key and all(isinstance(name, str) for name in key):
            return Table({name: self[name] for name in key}, self.title, self.notes)
        if not isinstance(key, slice) and np.ndim(key) != 1:
            raise TypeError(f"index a table by column name, or by a slice or array of rows, not by {key!r}")
        return self._rows(key)

    def _rows(self, rows: Any) -> Table:
        return Table({name: column[rows] for name, column in self.items()}, self.title, self.notes)

    def to_pandas(self) -> Any:
        """The table as a pandas DataFrame."""
        import pandas as pd

        return pd.DataFrame(self)

    def to_polars(self) -> Any:
        """The table as a polars DataFrame."""
        import polars as pl

        # polars keeps an object array opaque, but infers the type of a list.
        plain = {name: c.tolist() if c.dtype == object else c for name, c in self.items()}
        return pl.DataFrame(plain, strict=False)

    def _page(self, digits: int, elide: bool) -> Page:

        notes = [*elision_notes(len(self), elide), *self.notes]
        return Page([column_grid(dict(self), digits, elide)], self.title, notes)


def _as_column(name: str, values: Any) -> NDArray[Any]:
    column = np.asarray(values)
    if column.dtype.kind == "U" and not isinstance(values, np.ndarray):
        # NumPy would turn the numbers of a mixed list into strings.
        column = np.array(values, dtype=object)
    if column.ndim != 1:
        raise DataError(f"column {name!r} has shape {column.shape}; a table's columns are one-dimensional")
    return column
