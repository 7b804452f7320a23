"""Tables that are read on demand: a polars LazyFrame, a pyarrow Dataset or a DuckDB relation."""

import functools
from collections import Counter
from collections.abc import Iterator
from typing import Any

from fastreg.core.errors import DataError, FormulaError, suggest

# A chunk has about this many values: enough to hide the cost of reading one, and only 16 MB.
CHUNK_VALUES = 1 << 21
FEWEST_ROWS = 1024
CLASSES = {("polars", "LazyFrame"), ("pyarrow", "Dataset"), ("duckdb", "DuckDBPyRelation")}


@functools.cache
def _engine(cls: type) -> str:
    bases = {(base.__module__.partition(".")[0].lstrip("_"), base.__name__) for base in cls.__mro__}
    return next((root for root, _ in bases & CLASSES), "")


def is_lazy(value: object) -> bool:
    """Whether a value is such a table, found without importing any library."""
    cls: type = type(value)
    return bool(_engine(cls))


class LazyChunks:
    """The named columns of a lazy table, or all, as frames. Each iteration runs the table's query again."""

    def __init__(self, table: Any, names: set[str] | None) -> None:
        cls: type = type(table)
        self.table, self.engine = table, _engine(cls)
        if self.engine == "polars" and not hasattr(table, "collect_batches"):
            raise DataError(
                "reading a LazyFrame in chunks needs polars 1.34 or later; upgrade, or collect() it"
            )
        known = self._all_columns()
        self.columns = [name for name in known if names is None or name in names]
        for name in sorted(names or ()):
            if name not in known:
                raise FormulaError(f"the data has no column {name!r}; {suggest(name, known)}")
        if repeated := [name for name, count in Counter(self.columns).items() if count > 1]:
            raise DataError(f"the data has several columns named {repeated[0]!r}; rename or drop the others")

    def _all_columns(self) -> list[str]:
        if self.engine == "polars":
            return self.table.collect_schema().names()
        return self.table.schema.names if self.engine == "pyarrow" else self.table.columns

    def __iter__(self) -> Iterator[Any]:
        rows = max(CHUNK_VALUES // max(len(self.columns), 1), FEWEST_ROWS)
        if self.engine == "polars":
            import polars as pl

            # By position, since polars reads "*" and "^a$" as patterns.
            positions = list(map(self._all_columns().index, self.columns))
            return iter(self.table.select(pl.nth(positions)).collect_batches(chunk_size=rows))
        if self.engine == "pyarrow":
            import pyarrow.dataset as ds

            fields = {name: ds.field(name) for name in self.columns}
            return self.table.to_batches(
                columns=fields, batch_size=rows, batch_readahead=2, fragment_readahead=2
            )
        quoted = ", ".join('"' + name.replace('"', '""') + '"' for name in self.columns)
        return iter(self.table.project(quoted).to_arrow_reader(rows))
