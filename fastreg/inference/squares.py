"""Columns that span a design's regressors, their squares and their products, for White's test.

The dummies of one factor have no products but themselves, so a wide factor stays coded and adds few columns.
"""

import itertools

import numpy as np

from fastreg.data.sample import Sample
from fastreg.formula.blocks import Block, Coded, Product, width_of
from fastreg.formula.spec import check_width
from fastreg.kernels.data.designs import Design
from fastreg.kernels.data.moments import Moments
from fastreg.kernels.estimates.residuals import rowwise
from fastreg.kernels.solvers import ols

# A factor with no more columns than this is treated as so many numbers.
NARROW = 4
ADVICE = "; use breusch_pagan for a model this wide"


def quadratic_blocks(sample: Sample, rows: np.ndarray | None, threads: int | None) -> list[Block]:
    """On these rows alone, and without the constant. Some may repeat others."""
    wide = [block for block in sample.blocks if isinstance(block, Coded) and block.width > NARROW]
    rest = [block for block in sample.blocks if not any(block is other for other in wide)]
    count = sum(map(width_of, rest)) + 1
    check_width(count * (count + 1) // 2 - 1 + count * sum(block.width for block in wide), ADVICE)
    basis = _orthonormal(sample, wide, rest, rows, threads)
    coded = [_on_rows(block, rows) for block in wide]
    coded = [_centred(block, coded) for block in coded]
    blocks: list[Block] = [*basis, *coded]
    blocks += [Product(pair) for pair in itertools.combinations_with_replacement(basis, 2)]
    blocks += [block._replace(factors=(*block.factors, column)) for block in coded for column in basis]
    for left, right in itertools.combinations_with_replacement(coded, 2):
        if (left is not right or left.factors) and (product := _product(left, right)).width:
            blocks.append(product)
            check_width(1 + sum(map(width_of, blocks)), ADVICE)
    return blocks


def _orthonormal(
    sample: Sample, wide: list[Coded], rest: list[Block], rows: np.ndarray | None, threads: int | None
) -> list[np.ndarray]:
    """What the other columns add to the constant and the wide factors.

    Products of nearly collinear columns cannot be told apart, so these are orthogonal, with mean square 1.
    """
    design = Design([*wide, *rest], sample.nrows, rows=rows, counts=sample.counts)
    solution = ols.solve(Moments.of(design, True, threads), True)
    root = solution.root
    own = range(1 + sum(block.width for block in wide), len(root))
    combinations = [solution.with_coef(root[j] / root[0, 0]) for j in own if root[j, j]]
    return [rowwise(design, combination, "linear", False, threads)[0] for combination in combinations]


def _on_rows(block: Coded, rows: np.ndarray | None) -> Coded:
    """The block with one code for each column, after a code 0 for none, and with at most one factor."""
    used = slice(None) if rows is None else rows
    values = [factor[used].astype(np.float64) for factor in block.factors]
    codes = block.columns[block.codes[used].astype(np.intp)] + 1
    columns = np.arange(-1, block.width, dtype=np.int32)
    return Coded((np.prod(values, axis=0),) if values else (), codes, columns, block.width)


def _centred(block: Coded, others: list[Coded]) -> Coded:
    """Slopes for each level, about that level's mean, if the model has the levels' dummies too."""
    if not block.factors:
        return block
    (values,), sizes = block.factors, np.maximum(np.bincount(block.codes, minlength=block.width + 1), 1)
    for dummies in (other for other in others if not other.factors):
        level = np.zeros(dummies.width + 1, block.codes.dtype)
        level[dummies.codes] = block.codes
        if (level[dummies.codes] == block.codes).all():
            values = values - (np.bincount(block.codes, values, len(sizes)) / sizes)[block.codes]
            break
    return block._replace(factors=(values / (np.abs(values[block.codes > 0]).max(initial=0) or 1),))


def _product(left: Coded, right: Coded) -> Coded:
    """A column for each pair of columns that meet in some row."""
    pairs = np.where(
        (left.codes > 0) & (right.codes > 0), left.codes * np.int64(right.width + 1) + right.codes, 0
    )
    cells, codes = np.unique(pairs, return_inverse=True)
    columns = (np.cumsum(cells > 0) - 1).astype(np.int32)
    return Coded(left.factors + right.factors, codes, columns, int(columns[-1]) + 1)
