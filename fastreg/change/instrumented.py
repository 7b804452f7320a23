"""The Chow test with instruments. Each group has its own first stage, and the test is Wald's."""

from dataclasses import replace
from itertools import accumulate

import numpy as np

from fastreg.change.interacted import interactions
from fastreg.change.split import Split
from fastreg.data.sample import Sample
from fastreg.estimators.model import Method
from fastreg.fitting import fit_sample
from fastreg.formula.arrays import ArraySpec
from fastreg.formula.blocks import Block, width_of
from fastreg.formula.spec import Instrumented, check_width
from fastreg.inference.hypotheses import TestResult, chi2_result, joint_test
from fastreg.kernels.data.moments import Moments
from fastreg.kernels.estimates.solution import Solution


class InstrumentedSplit(Split):
    """Each group's solution is that of two stages."""

    def _solve(self) -> tuple[dict[int, Solution], list[Moments]] | None:
        if (joint := super()._solve()) is None:
            return None
        return {code: self.complete(code, self.method).estimate.solution for code in joint[0]}, []


def instrumented_test(
    sample: Sample, codes: np.ndarray, count: int, tested: list[int], method: Method
) -> TestResult:
    """Interact every column, the instruments too. `tested` holds positions among the coefficients."""
    spec, (excluded, endogenous) = sample.spec, sample.spec.instrumented
    check_width(len(spec.names) * count, "; use fewer groups")
    exogenous = len(spec.names) - excluded - endogenous
    chosen = {j + excluded * (j >= exogenous) for j in tested}
    starts = list(accumulate(map(width_of, sample.blocks), initial=int(spec.intercept)))[:-1]
    blocks: list[Block] = []
    names: list[str] = []
    tested_names: list[str] = []
    for part in np.split(np.arange(len(spec.names)), [exogenous, exogenous + excluded]):
        blocks += [block for block, start in zip(sample.blocks, starts, strict=True) if start in part]
        names += [spec.names[j] for j in part]
        for is_tested in False, True:
            columns = [j for j in part.tolist() if (j in chosen) == is_tested]
            added = [f"interaction {len(names) + i}" for i in range(len(columns) * (count - 1))]
            blocks += interactions(sample, codes, count, columns)
            names += added
            tested_names += added * is_tested
    joint = ArraySpec(
        tuple(names), spec.intercept, instrumented=Instrumented(excluded * count, endogenous * count)
    )
    full = fit_sample(method, replace(sample, spec=joint, blocks=blocks, sources=None), warn=False)
    rows = np.eye(len(full.names))[np.isin(full.names, tested_names) & ~np.isnan(full.params)]
    if not len(rows):
        return chi2_result("", np.nan, 0)
    test = joint_test(full.estimate, rows, None, as_f=True)
    return replace(test, name="two stages" + f", {full.covariance.description}" * method.robust)
