"""From rows in memory to an estimate with classical errors."""

from functools import partial

import numpy as np

from fastreg.core.status import Status
from fastreg.data.sample import Sample
from fastreg.data.training import Source, Training, check_binary, check_solution
from fastreg.estimators.absorbed import absorb
from fastreg.estimators.estimate import Estimate, Provenance
from fastreg.estimators.model import Method
from fastreg.estimators.separation import UNSETTLED, explain
from fastreg.kernels.estimates.residuals import rowwise
from fastreg.kernels.solvers import ols


def estimate_sample(method: Method, sample: Sample, warn: bool = True) -> Estimate:
    """`warn` is for collinear columns."""
    model, absorbed = method.model, None
    if "absorb" in sample.labels:
        rows, solution, absorbed = absorb(sample, method.threads)
    else:
        rows = Training(sample, method.threads)
        while (solution := model.solve(rows.design, method, rows.threads)).status >= Status.NONFINITE:
            rows = rows.cleaned(model.binomial)
    if solution.status in UNSETTLED:
        raise explain(sample.spec, rows, ols.fit(rows.design, rows.threads), solution, method.firth)
    if solution.status:
        check_solution(solution, sample.spec, warn)
    provenance = Provenance.of(rows.sample.ndropped, sample.weights is not None)
    estimate = Estimate(method, sample.spec, solution, rows, provenance, absorbed=absorbed)
    return count_outside(estimate, rows) if model.probability else estimate


def count_outside(estimate: Estimate, source: Source) -> Estimate:
    """A linear probability model, with the count of its fitted values that are no probabilities."""
    count = source.reduce(partial(_outside, estimate._replace(rows=None)), int.__add__)
    return estimate._replace(n_outside=count)


def _outside(estimate: Estimate, rows: Training) -> int:
    check_binary(rows.sample)
    fitted = rowwise(rows.design, estimate.solution, "mean", False, rows.threads)[0]
    if estimate.absorbed is not None:
        fitted += estimate.absorbed.response_means(rows)
    outside = (fitted < -1e-12) | (fitted > 1 + 1e-12)
    return int(np.count_nonzero(outside if rows.weights is None else outside & (rows.weights > 0)))
