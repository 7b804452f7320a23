"""Column descriptors: what the kernels read in place of a design matrix."""

from typing import NamedTuple, TypeAlias

import numpy as np


class Product(NamedTuple):
    """One column: the elementwise product of 1-D arrays. With no factors it is a column of ones."""

    factors: tuple[np.ndarray, ...]


class Coded(NamedTuple):
    """`width` columns, of which at most one is non-zero in each row.

    Row i holds the product of `factors` (1 if there are none) in column `columns[codes[i]]`, or
    nothing where that is -1, as for a base level. A code outside `columns` is a missing value.
    """

    factors: tuple[np.ndarray, ...]
    codes: np.ndarray  # any integer dtype, or bool
    columns: np.ndarray  # int32, contiguous
    width: int


class Sparse(NamedTuple):
    """`width` columns as compressed rows.

    Row i holds `values[e]` in column `indices[e]`, for e from `starts[i]` up to `starts[i + 1]`.
    Each row's columns rise.
    """

    starts: np.ndarray  # int64
    indices: np.ndarray  # int32
    values: np.ndarray  # float64 or float32
    width: int

    @property
    def factors(self) -> tuple[np.ndarray, ...]:
        return ()


# A bare array is one column if 1-D and several if 2-D. Bool, integer, float32 and float64 arrays
# are read where they lie, with any strides; the kernels convert the other real dtypes.
Block: TypeAlias = np.ndarray | Product | Coded | Sparse


def width_of(block: Block) -> int:
    """How many columns a block has."""
    if isinstance(block, np.ndarray):
        return block.shape[1] if block.ndim == 2 else 1
    return 1 if isinstance(block, Product) else block.width


def arrays_of(block: Block) -> tuple[np.ndarray, ...]:
    """What a block reads for each row."""
    if isinstance(block, np.ndarray):
        return (block,)
    if isinstance(block, Sparse):
        return (block.values,)
    return (*block.factors, block.codes) if isinstance(block, Coded) else block.factors


class Entry(NamedTuple):
    """One value in each row of a design that is imagined: a derivative, or a variable held at some values.

    In scenario `first + s`, row i holds the product of `factors` at the position `columns[s, codes[i]]`
    of the spec's names, or nothing where that is -1. With no codes, `columns` has one column.
    """

    factors: tuple[np.ndarray, ...]
    codes: np.ndarray | None
    columns: np.ndarray
    first: int = 0
