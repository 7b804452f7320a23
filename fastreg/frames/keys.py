"""The keys of groups: one column of labels or several, and the rows that each key has."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastreg.frames.factors import Labels, cross, objects
from fastreg.frames.levels import plain
from fastreg.kernels.data import grouping


class Groups(NamedTuple):
    """Group g has the input rows `rows[offsets[g]:offsets[g + 1]]`, or that range if `rows` is None."""

    columns: dict[str, np.ndarray]  # each key column's value for each group
    rows: np.ndarray | None
    offsets: np.ndarray

    def rows_of(self, group: int) -> np.ndarray:
        start, stop = self.offsets[group : group + 2]
        return np.arange(start, stop) if self.rows is None else self.rows[start:stop]

    def owners(self, nrows: int) -> np.ndarray:
        """The group of each input row, or −1 for one that is in none."""
        owners, sizes = np.full(nrows, -1), np.diff(self.offsets)
        owners[slice(None) if self.rows is None else self.rows] = np.repeat(np.arange(len(sizes)), sizes)
        return owners


def keys_of(columns: dict[str, np.ndarray]) -> np.ndarray:
    """One value for each group, or a tuple if there are several key columns."""
    values = list(columns.values())
    return (
        values[0] if len(values) == 1 else objects(list(zip(*(map(plain, v) for v in values), strict=True)))
    )


def joint_codes(ways: Sequence[Labels]) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """One code for each combination of labels that occurs, and each key column's value for each code."""
    joint, columns = ways[0], {ways[0].name: ways[0].levels}
    for way in ways[1:]:
        joint = cross(joint, way)
        earlier, own = np.divmod(joint.levels, len(way.levels))
        columns = {name: values[earlier] for name, values in columns.items()}
        columns[f"{way.name}{len(columns) + 1}" if way.name in columns else way.name] = way.levels[own]
    return joint.codes, columns


def group_rows(codes: np.ndarray, columns: dict[str, np.ndarray], used: np.ndarray | None) -> Groups:
    """Sort the input rows `used` (None for all) into the groups of `joint_codes`."""
    count = len(next(iter(columns.values())))
    order, offsets = grouping.order(codes if used is None else codes[used], count)
    return Groups(columns, order if used is None else used if order is None else used[order], offsets)
