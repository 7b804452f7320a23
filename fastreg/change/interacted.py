"""The Chow test as a test of interactions, which serves subsets and robust covariances."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fastreg.data.sample import Sample
from fastreg.estimators.model import Method
from fastreg.fitting import fit_sample
from fastreg.formula.arrays import ArraySpec
from fastreg.formula.blocks import Block, Coded, Product, Sparse, width_of
from fastreg.formula.coding import combine
from fastreg.formula.sparse import by_group
from fastreg.formula.spec import check_width
from fastreg.inference.hypotheses import TestResult, chi2_result, joint_test
from fastreg.results.fit import Fit


def interacted_test(
    sample: Sample, codes: np.ndarray, count: int, tested: list[int], method: Method
) -> TestResult:
    """Fit every column with its interactions, the tested ones last, and test those that can be estimated."""
    names, robust = sample.spec.names, method.robust
    check_width(len(names) * count, "; use fewer groups, or test all terms with classical errors")
    free = [j for j in range(len(names)) if j not in tested]
    first, last = (list(interactions(sample, codes, count, columns)) for columns in (free, tested))

    def fitted(extra: list[Block], width: int, method: Method) -> Fit:
        spec = ArraySpec((*names, *(f"interaction {j}" for j in range(width))), sample.spec.intercept)
        return fit_sample(
            method, replace(sample, spec=spec, blocks=sample.blocks + extra, sources=None), warn=False
        )

    full = fitted(first + last, len(names) * (count - 1), method)
    start = len(names) + len(free) * (count - 1)
    rows = np.eye(len(full.names))[start:][~np.isnan(full.params[start:])]
    if not len(rows):
        return chi2_result("", np.nan, 0)
    dispersed = method.model.family.has_dispersion
    if not dispersed and not robust and not full.estimate.quasi:
        small = fitted(first, start - len(names), method.classical)
        return chi2_result("", max(2 * (full.llf - small.llf), 0), len(rows))
    test = joint_test(full.estimate, rows, None, as_f=dispersed)
    return replace(test, name=full.covariance.description if robust or full.estimate.quasi else "")


def interactions(sample: Sample, codes: np.ndarray, count: int, wanted: list[int]) -> Iterator[Block]:
    """Each wanted column times the dummies of every group but the first."""
    dummies = np.arange(-1, count - 1, dtype=np.int32)
    position = 0
    for block in [Product(())] * sample.spec.intercept + sample.blocks:
        own = [j - position for j in wanted if 0 <= j - position < width_of(block)]
        if isinstance(block, Sparse):
            yield by_group(block, own, codes - 1, count - 1)
            position += block.width
            continue
        if isinstance(block, Coded):
            place = np.full(block.width + 1, -1)
            place[own] = np.arange(len(own))
            place = place[block.columns]
            columns = np.where((place < 0) | (dummies[:, None] < 0), -1, dummies[:, None] * len(own) + place)
            cells = combine([block.codes, codes], [len(place), count])
            if own:
                yield Coded(block.factors, cells, columns.ravel().astype(np.int32), len(own) * (count - 1))
            position += block.width
            continue
        matrix = not isinstance(block, Product) and block.ndim == 2
        for part in block.T if matrix else [block]:  # type: ignore[union-attr]
            if position in wanted:
                yield Coded(part.factors if isinstance(part, Product) else (part,), codes, dummies, count - 1)
            position += 1
