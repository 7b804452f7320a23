"""The maximum of a likelihood, on rows in memory or on chunks, without the rows that are separated."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from fastreg.core.errors import DataError, SeparationError
from fastreg.core.status import Status
from fastreg.data.training import Source, T, Training, check_response
from fastreg.estimators.covariance import CLASSICAL, Covariance
from fastreg.estimators.model import Method
from fastreg.estimators.separation import (
    UNSETTLED,
    count_separated,
    drops_separated,
    explain,
    separated_rows,
    separating_direction,
)
from fastreg.formula.spec import Spec
from fastreg.frames.screening import NoRowsError
from fastreg.kernels.data.moments import Moments
from fastreg.kernels.estimates.solution import Solution
from fastreg.kernels.solvers import irls, likelihood, ols


def maximise_rows(method: Method, rows: Training, failed: Solution) -> tuple[Training, Solution]:
    """After a climb that `failed` on rows in memory: the rows that are not separated, and their solution."""
    family, solution = method.model.family, failed
    while solution.status in UNSETTLED:
        direction = _direction(method, rows.sample.spec, rows, ols.fit(rows.design, rows.threads), solution)
        rows = _without_separated(direction, rows)
        solution = irls.fit(rows.design, family, method.information == "expected", False, rows.threads, True)
    return rows, solution


def _direction(method: Method, spec: Spec, source: Source, linear: Solution, failed: Solution) -> Solution:
    """One that separates rows which can be dropped; or else the error that says why there is no estimate."""
    if not drops_separated(failed.family):
        raise explain(spec, source, linear, failed, method.firth)
    if not source.reduce(_any_positive, operator.or_):
        raise SeparationError(
            f"the response {spec.response!r} is 0 in every row, so it has no finite estimates"
        )
    direction = separating_direction(source, linear, failed)
    if direction is None:
        raise explain(spec, source, linear, failed, method.firth)
    return direction


def _any_positive(rows: Training) -> bool:
    return bool(rows.sample.response[rows.observed].any())


def _without_separated(direction: Solution, rows: Training) -> Training:
    return Training(rows.sample.without(separated_rows(direction, rows), "separated"), rows.threads)


@dataclass(frozen=True)
class Unseparated:
    """Chunks without the rows that a direction separates."""

    source: Source
    direction: Solution

    def reduce(self, function: Callable[[Training], T], combine: Callable[[T, T], T]) -> T:
        (total,) = self.source.reduce(
            partial(_on_the_rest, self.direction, function), partial(_merge, combine)
        )
        return total


def _on_the_rest(direction: Solution, function: Callable[[Training], T], rows: Training) -> tuple[T, ...]:
    try:
        rest = _without_separated(direction, rows)
    except NoRowsError:
        return ()
    return (function(rest),) if rest.design.nrows else ()


def _merge(combine: Callable[[T, T], T], left: tuple[T, ...], right: tuple[T, ...]) -> tuple[T, ...]:
    return (combine(left[0], right[0]),) if left and right else left + right


@dataclass(frozen=True)
class Maximum:
    """The solution on chunks, and the rows that it is for."""

    solution: Solution
    source: Source
    moments: Moments
    linear: Solution  # least squares on those moments
    separated: int  # how many rows were left out


def maximise_chunks(
    method: Method, spec: Spec, source: Source, moments: Moments, linear: Solution
) -> Maximum:
    """`moments` and `linear` are those of least squares on the chunks."""
    separated = 0
    while (solution := _climb(method, spec, source, linear)).status in UNSETTLED:
        direction = _direction(method, spec, source, linear, solution)
        separated += source.reduce(partial(count_separated, direction), operator.add)
        source = Unseparated(source, direction)
        moments = source.reduce(_moments, operator.add)
        linear = ols.solve(moments, spec.intercept)
    if solution.status >= Status.NONFINITE:
        source.reduce(partial(_refuse, method), max)
        raise DataError("the likelihood overflows float64; look for a row with a huge outlier")
    solution = with_series_likelihood(solution, source, solution.dispersion)
    return Maximum(solution.with_stats(digest=np.nan), source, moments, linear, separated)


def _climb(method: Method, spec: Spec, source: Source, linear: Solution) -> Solution:
    def one_pass(trial: Solution, wanted: int) -> np.ndarray:
        return source.reduce(partial(_sums, trial, wanted), likelihood.add_sums)

    expected, has_offset = method.information == "expected", bool(method.offset_of(spec))
    return irls.fit_passes(one_pass, linear, method.model.family, expected, method.firth, has_offset)


def _sums(trial: Solution, wanted: int, rows: Training) -> np.ndarray:
    return likelihood.sums(rows.design, trial, wanted, rows.threads)


def _moments(rows: Training) -> Moments:
    return Moments.of(rows.design, True, rows.threads)


def _refuse(method: Method, rows: Training) -> int:
    check_response(rows.sample, method.model.family)
    return 0


def with_series_likelihood(solution: Solution, source: Source, dispersion: float) -> Solution:
    """Tweedie's likelihoods, at Pearson's dispersion. Their series is too slow for the kernel to sum unasked."""
    stats = solution.stats
    if solution.family.distribution != "tweedie" or not math.isnan(stats["llf"]) or not dispersion > 0:
        return solution
    saturated = source.reduce(partial(_saturated, solution, dispersion), operator.add)
    llf, llnull = (saturated - stats[key] / (2 * dispersion) for key in ("deviance", "null_deviance"))
    return solution.with_stats(llf=llf, llnull=llnull)


def _saturated(solution: Solution, dispersion: float, rows: Training) -> float:
    return solution.family.saturated(rows.response, rows.weights, dispersion)


def classical_covariance(solution: Solution) -> Covariance:
    """Under the observed information, an estimated θ adds to the variances."""
    if solution.family.distribution != "negbin" or not solution.effects.any():
        return CLASSICAL
    effects = solution.effects
    return Covariance("classical", "classical", np.eye(len(effects)) + np.outer(effects, effects))
