"""Some of a design's columns, as blocks over the same arrays."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fastreg.formula.blocks import Block, Coded, Sparse, width_of
from fastreg.formula.sparse import as_block, as_matrix


def select_columns(blocks: Sequence[Block], columns: np.ndarray) -> list[Block]:
    """The columns at these rising positions. No dense value is copied."""
    starts = np.cumsum([0, *map(width_of, blocks)])
    cuts = np.searchsorted(columns, starts)
    chosen: list[Block] = []
    for b in np.flatnonzero(np.diff(cuts)).tolist():
        own = columns[cuts[b] : cuts[b + 1]] - starts[b]
        chosen += [blocks[b]] if len(own) == starts[b + 1] - starts[b] else _part_of(blocks[b], own)
    return chosen


def _part_of(block: Any, columns: np.ndarray) -> list[Block]:
    if isinstance(block, Sparse):
        return [as_block(as_matrix(block)[:, columns])]
    if isinstance(block, Coded):
        place = np.full(block.width + 1, -1, np.int32)  # The last entry is for the levels with no column.
        place[columns] = np.arange(len(columns))
        return [block._replace(columns=place[block.columns], width=len(columns))]
    gaps = np.diff(columns) > 1
    firsts, lasts = columns[np.append(True, gaps)].tolist(), columns[np.append(gaps, True)].tolist()
    return [block[:, first : last + 1] for first, last in zip(firsts, lasts, strict=True)]


def dense_width(block: Block) -> int:
    """How many of a block's columns have a value in every row."""
    return 1 if isinstance(block, Coded | Sparse) else width_of(block)


def in_strips(blocks: Sequence[Block], width: int) -> Iterator[list[Block]]:
    """The same columns in order, as runs of at most `width` dense ones. There is at least one run."""
    strip: list[Block] = []
    filled = 0
    for block in itertools.chain.from_iterable(_cut(block, width) for block in blocks):
        filled += (own := dense_width(block))
        if filled > width:
            yield strip
            strip, filled = [], own
        strip.append(block)
    yield strip


def _cut(block: Any, width: int) -> list[Block]:
    if dense_width(block) <= width:
        return [block]
    return [block[:, start : start + width] for start in range(0, block.shape[1], width)]
