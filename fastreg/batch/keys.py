"""The keys of groups: one column of labels or several, and the rows that each key has."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from fastreg.design.factors import Labels, cross, objects
from fastreg.design.frames import listed_columns
from fastreg.design.sample import Sample
from fastreg.kernels import grouping


class Groups(NamedTuple):
    """Group g has the input rows `rows[offsets[g]:offsets[g + 1]]`, or that range if `rows` is None."""

    columns: dict[str, np.ndarray]  # each key column's value for each group
    rows: np.ndarray | None
    offsets: np.ndarray

    @property
    def keys(self) -> np.ndarray:
        """One value for each group, or a tuple if there are several key columns."""
        values = list(self.columns.values())
        return values[0] if len(values) == 1 else objects(list(zip(*map(list, values), strict=True)))

    def rows_of(self, group: int) -> np.ndarray:
        start, stop = self.offsets[group : group + 2]
        return np.arange(start, stop) if self.rows is None else self.rows[start:stop]


def by_labels(by: Any) -> dict[str, Any]:
    """The `labels` argument of `prepare` for a `by` keyword."""
    return {} if by is None else {f"by{i or ''}": column for i, column in enumerate(listed_columns(by))}


def key_labels(sample: Sample) -> list[Labels]:
    return [labels for keyword, labels in sample.labels.items() if keyword.startswith("by")]


def group_rows(ways: Sequence[Labels], used: np.ndarray | None) -> Groups:
    """Sort the input rows `used` (None for all) into groups."""
    joint, columns = ways[0], {ways[0].name: ways[0].levels}
    for way in ways[1:]:
        joint = cross(joint, way)
        earlier, own = np.divmod(joint.levels, len(way.levels))
        columns = {name: values[earlier] for name, values in columns.items()}
        columns[way.name + "_" * (way.name in columns) * len(columns)] = way.levels[own]
    order, offsets = grouping.order(joint.codes if used is None else joint.codes[used], len(joint.levels))
    return Groups(columns, order if used is None else used if order is None else used[order], offsets)
