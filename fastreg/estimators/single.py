"""From rows in memory to an estimate with classical errors."""

import operator
from functools import partial

import numpy as np

from fastreg.core.status import Status
from fastreg.data.sample import Sample
from fastreg.data.training import Source, Training, check_binary, check_solution
from fastreg.data.weighting import UNWEIGHTED, weighting_of
from fastreg.estimators.absorbed import fit_screened, screen
from fastreg.estimators.choices import estimate_choices
from fastreg.estimators.collinearity import warn_of_omissions
from fastreg.estimators.covariance import CLASSICAL
from fastreg.estimators.estimate import WHOLE, Estimate, Provenance
from fastreg.estimators.fixed_effects import Absorbed
from fastreg.estimators.instrumented import fit_joint, stages_of
from fastreg.estimators.joint.estimator import maximise_jointly, warn_of_bias
from fastreg.estimators.maximum import classical_covariance, maximise_rows
from fastreg.estimators.model import Method
from fastreg.estimators.null_space import NullSpace
from fastreg.estimators.separation import UNSETTLED
from fastreg.estimators.two_stage import two_stage
from fastreg.kernels.data.gaps import leave_out, seek_gaps
from fastreg.kernels.data.moments import Moments
from fastreg.kernels.estimates.residuals import rowwise
from fastreg.kernels.estimates.solution import Solution

# A fitted value this close to 0 or 1 differs from it only by rounding.
ON_BOUNDARY = 1e-12


def estimate_sample(method: Method, sample: Sample, warn: bool = True) -> Estimate:
    """`warn` is for collinear columns."""
    model, absorbed = method.model, None
    if model.classes:
        return estimate_choices(method, sample, warn)
    if sample.effects and not model.least_squares:
        return _estimate_jointly(method, sample, warn)
    moments = Moments(len(sample.spec.names) - sample.spec.intercept) if model.instrumented else None
    if sample.effects:
        screened = screen(sample, method.threads, method.singletons == "drop")
        sample = screened.rows.sample  # which frees the positions and codes from before rows were dropped
        rows, solution, absorbed = fit_screened(screened, moments)
        del screened  # and its sums
    elif moments is not None:
        rows, solution = fit_joint(sample, method.threads, moments)
    else:
        rows, solution = _solved(method, Training(sample, method.threads))
    if solution.status in UNSETTLED:
        rows, solution = maximise_rows(method, rows, solution)
    elif solution.status:
        check_solution(solution, sample.spec)
    estimate = _assembled(method, rows, solution, absorbed)
    if moments is not None:
        return two_stage(estimate, stages_of(rows, moments), rows, warn)
    if solution.status == Status.COLLINEAR:
        estimate = estimate._replace(null_space=NullSpace.of_rows(rows))
    if warn and (solution.status or rows.sample.removed):
        warn_of_omissions(estimate)
    return count_outside(estimate, rows) if model.probability else estimate


def _solved(method: Method, rows: Training) -> tuple[Training, Solution]:
    """The rows less the missing ones, which the solver's first pass finds, and their solution."""
    model = method.model
    if rows.sample.may_hide_gaps:
        bits = seek_gaps(design := rows.design)
        solution = model.solve(design, method, rows.threads)
        leave_out(design, None)
        if solution.status < Status.NONFINITE and (complete := rows.without_found(bits)):
            return complete, solution
    while (solution := model.solve(rows.summed, method, rows.threads)).status >= Status.NONFINITE:
        rows = rows.with_fewer_faults(model.family)
    return rows, solution


def _estimate_jointly(method: Method, sample: Sample, warn: bool) -> Estimate:
    rows, solution, absorbed, null_space, lost_columns = maximise_jointly(method, sample)
    estimate = _assembled(method, rows, solution, absorbed)._replace(null_space=null_space)
    if warn:
        warn_of_omissions(estimate, lost_columns)
        warn_of_bias(method, estimate.nobs, absorbed)
    return estimate


def _assembled(method: Method, rows: Training, solution: Solution, absorbed: Absorbed | None) -> Estimate:
    sample, model = rows.sample, method.model
    weighting, provenance = weighting_of(sample, solution.shares or model.probability), WHOLE
    if sample.ndropped or sample.removed or weighting is not UNWEIGHTED:
        provenance = Provenance(
            {**Provenance.of(sample.ndropped, weighting).dropped, **sample.removed}, weighting
        )
        method = method.suited_to(weighting)
    covariance = classical_covariance(solution) if model.has_theta else CLASSICAL
    return Estimate(method, sample.spec, solution, rows, provenance, covariance, absorbed)


def count_outside(estimate: Estimate, source: Source) -> Estimate:
    """A linear probability model, with the count of its fitted values that are no probabilities.

    Where a row holds the successes and failures of a count, their spread about its share joins the RSS.
    """
    count, within = source.reduce(partial(_outside, estimate.solution), operator.add).tolist()
    if within:
        estimate = estimate._replace(solution=estimate.solution.with_ssr(estimate.stats["ssr"] + within))
    return estimate._replace(n_outside=int(count))


def _outside(solution: Solution, rows: Training) -> np.ndarray:
    check_binary(rows.sample)
    fitted = rowwise(rows.design, solution, "mean", False, rows.threads)[0]
    if rows.centres is not None:
        fitted += rows.absorbed_response
    outside = (fitted < -ON_BOUNDARY) | (fitted > 1 + ON_BOUNDARY)
    weights, counts = rows.weights, rows.counts
    if weights is not None:
        outside &= weights > 0
    if weights is None or counts is None:
        return np.array([np.count_nonzero(outside), 0])
    y = rows.response
    return np.array([counts[outside].sum(), (weights * y * (1 - y)).sum()])
