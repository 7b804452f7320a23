"""SciPy's sparse matrices as blocks."""

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from fastreg.core.errors import DataError
from fastreg.formula.blocks import Block, Sparse, width_of

# Sparse columns are not centred. One whose usual value is this many times its spread would lose digits for it,
# so it becomes a dense column, which is the smaller form of a column with few zeros anyway.
FAR_FROM_ZERO = 100
# Such a column is looked for in so many rows, and must have an entry in so many of them.
SAMPLED_ROWS, FEWEST_ENTRIES = 64, 8


def sparse_blocks(given: Any) -> list[Block]:
    """The columns of a two-dimensional sparse matrix or array, in any format."""
    if given.dtype.kind not in "biuf":
        raise DataError(f"X must hold real numbers, but this sparse matrix holds {given.dtype}")
    matrix = given.tocsr()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return _around(matrix, {j: matrix[:, [j]].toarray().ravel() for j in _far_columns(matrix)})


def _around(matrix: Any, dense: Mapping[int, np.ndarray]) -> list[Block]:
    """A sparse matrix in which the columns at some rising positions give way to vectors."""
    blocks: list[Block] = []
    for before, column in itertools.pairwise([-1, *dense, matrix.shape[1]]):
        if column > before + 1:
            blocks.append(as_block(matrix[:, before + 1 : column] if dense else matrix))
        if column in dense:
            blocks.append(dense[column])
    return blocks


def _far_columns(matrix: Any) -> list[int]:
    """Judged by the usual entry, as odd ones may be in rows that are dropped, weightless or held out."""
    nrows = matrix.shape[0]
    # Steps of the golden ratio cover the rows evenly, and in step with no period.
    spread = (np.arange(SAMPLED_ROWS) * (np.sqrt(5) - 1) / 2 % 1 * nrows).astype(np.intp)
    sampled = matrix[np.unique(spread) if nrows > SAMPLED_ROWS else np.arange(nrows)]
    columns, counts = np.unique(sampled.indices, return_counts=True)
    if not len(columns := columns[counts >= min(FEWEST_ENTRIES, nrows)]):
        return []
    values = sampled[:, columns].toarray().astype(float)
    stored = np.isfinite(values) & (values != 0)
    values[~stored] = np.nan
    median = np.sort(values, axis=0)[stored.sum(axis=0) // 2, np.arange(len(columns))]
    with np.errstate(over="ignore"):
        gaps = np.abs(values - median)
    near = gaps < np.abs(median) / FAR_FROM_ZERO
    # A dummy's entries are all alike, and lose nothing.
    is_dummy = ~(near & (gaps > 0)).any(axis=0) & ~near.all(axis=0)
    return columns[(2 * near.sum(axis=0) > stored.sum(axis=0)) & ~is_dummy].tolist()


def as_block(matrix: Any) -> Sparse:
    """A matrix with no entry twice. The kernels trust the positions, so those are copies that nobody can change."""
    matrix = matrix.tocsr()
    values = matrix.data[: matrix.indptr[-1]]
    values = values if values.dtype == np.float32 else values.astype(np.float64, copy=False)
    positions = matrix.indptr.astype(np.int64), matrix.indices[: len(values)].astype(np.int32)
    return Sparse(*positions, values, matrix.shape[1])


def as_matrix(block: Sparse) -> Any:
    """The block as a CSR array, which shares its memory."""
    from scipy.sparse import csr_array

    starts = block.starts.astype(np.int32) if len(block.values) < 2**31 else block.starts
    return csr_array((block.values, block.indices, starts), (len(starts) - 1, block.width))


def take_rows(block: Sparse, rows: np.ndarray) -> Sparse:
    return as_block(as_matrix(block)[rows])


def by_group(block: Sparse, columns: Sequence[int], groups: np.ndarray, count: int) -> Sparse:
    """Some columns times the dummies of `count` groups, group after group. A negative group has none."""
    chosen = as_block(as_matrix(block)[:, sorted(columns)])
    own = np.repeat(groups, np.diff(chosen.starts)).astype(np.int32)
    indices = chosen.indices + np.maximum(own, 0) * np.int32(len(columns))
    return Sparse(chosen.starts, indices, chosen.values * (own >= 0), count * len(columns))


class SparseColumns(Mapping[str, np.ndarray]):
    """The columns of sparse blocks and vectors, by name. One is written out only when it is asked for."""

    def __init__(self, names: Sequence[str], blocks: list[Any]) -> None:
        self.names, self.blocks = names, blocks
        self._starts = np.cumsum([0, *map(width_of, blocks)])

    def __len__(self) -> int:
        return len(self.names)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __contains__(self, name: object) -> bool:
        return name in self._positions

    @functools.cached_property
    def _positions(self) -> dict[str, int]:
        return {name: j for j, name in enumerate(self.names)}

    @functools.cached_property
    def _by_column(self) -> list[Any]:
        return [as_matrix(block).tocsc() if isinstance(block, Sparse) else block for block in self.blocks]

    def __getitem__(self, name: str) -> np.ndarray:
        position = self._positions[name]
        number = int(np.searchsorted(self._starts, position, "right")) - 1
        block = self._by_column[number]
        return block if block.ndim == 1 else block[:, [position - self._starts[number]]].toarray().ravel()

    def suspects(self) -> Iterator[tuple[str, np.ndarray]]:
        """The columns that may hold a NaN or an infinity."""
        for start, block in zip(self._starts, self.blocks, strict=False):
            own = np.unique(block.indices[~np.isfinite(block.values)]) if isinstance(block, Sparse) else [0]
            yield from ((self.names[start + j], self[self.names[start + j]]) for j in own)

    def holding(self, held: Mapping[str, Any]) -> "SparseColumns":
        """The same columns, but for some that are replaced."""
        blocks: list[Block] = []
        for start, end, block in zip(self._starts, self._starts[1:], self._by_column, strict=False):
            own = {j: held[name] for j, name in enumerate(self.names[start:end]) if name in held}
            blocks += [own.get(0, block)] if block.ndim == 1 else _around(block, own)
        return SparseColumns(self.names, blocks)
