"""Robust covariances. Each is V = rootᵀ·meat·root, and they differ in which scores the meat multiplies."""

import operator
from collections.abc import Callable
from functools import partial

import numpy as np

from fastreg.core.errors import DataError
from fastreg.data.training import Source, Training
from fastreg.estimators.covariance import BY_ROW, FEW_CLUSTERS, VCOVS, Covariance
from fastreg.estimators.estimate import Estimate
from fastreg.inference.absorption import shared_variances
from fastreg.inference.auxiliary import (
    COVARIANCES,
    auxiliary,
    instruments_of,
    rows_for,
    scoring_space,
    with_joint_rows,
    with_rotated,
)
from fastreg.inference.clusters import clustered
from fastreg.inference.confinement import confined_directions
from fastreg.inference.few_clusters import few_clusters
from fastreg.inference.influence import leverages
from fastreg.inference.panels import driscoll_kraay, panel_newey_west
from fastreg.inference.serial import newey_west
from fastreg.kernels.estimates.solution import Solution
from fastreg.kernels.scores import meat as kernel


def with_covariance(estimate: Estimate, source: Source) -> Estimate:
    """The estimate with the robust covariance that its method names. `source` has its rows."""
    method = estimate.method
    if estimate.instruments is not None:
        return _with_instruments(estimate, source)
    if method.vcov == "cluster":
        covariance = clustered(estimate, source)
    elif method.vcov in FEW_CLUSTERS:
        covariance = few_clusters(estimate, source)
    elif method.vcov == "HAC":
        covariance = _serial(estimate, source, method.lags)
    elif method.vcov == "DK":
        covariance = driscoll_kraay(estimate, source, method.lags)
    elif method.vcov in BY_ROW:
        covariance = _heteroskedastic(estimate, method.vcov, source)
    else:
        raise NotImplementedError(f"there is no meat for vcov={method.vcov!r}")
    assert covariance.meat is not None
    estimate = estimate._replace(covariance=covariance)
    if estimate.df_resid <= 0:  # The residuals are zero by construction, and say nothing.
        covariance.meat[:] = np.nan
        return estimate
    if (confined := confined_directions(estimate, source)) is None:
        return estimate
    return estimate._replace(covariance=covariance._replace(confined=confined))


def _with_instruments(estimate: Estimate, source: Source) -> Estimate:
    if estimate.method.vcov not in COVARIANCES:
        estimate.refuse_instruments(f"vcov={estimate.method.vcov!r}")
    estimate = with_joint_rows(estimate, source)
    stages, (space, rotation) = instruments_of(estimate).stages, scoring_space(estimate)
    regression = auxiliary(estimate, space, stages.residual, stages.solution)
    covariance = with_covariance(regression, rows_for(estimate, stages.residual)).covariance
    return with_rotated(estimate, covariance, rotation, of_instruments=space is stages.first[0])


def _serial(estimate: Estimate, source: Source, lags: int | None) -> Covariance:
    if isinstance(source, Training) and "time" in source.sample.labels:
        return panel_newey_west(estimate, source, lags)
    if estimate.absorbed is not None:
        raise DataError(
            'vcov="HAC" with absorbed effects needs time=, and unit= in a panel: in the order of the rows, '
            "lags would run from one unit into the next"
        )
    return newey_west(estimate, source, lags)


def _heteroskedastic(estimate: Estimate, kind: str, source: Source) -> Covariance:
    errors = VCOVS.index(kind)
    power = kernel.leverage_power(errors)
    absorbed = shared_variances(estimate) if power and estimate.absorbed else None
    squares = partial(_squares, estimate.solution, estimate.method.information == "expected", power, absorbed)
    if estimate.model.probability and estimate.provenance.weighting.counted_shares:
        squares = partial(_of_outcomes, squares)
    meat = source.reduce(squares, operator.add)
    if power and np.isnan(meat).any():
        where = f"row {estimate.training.rows[_fullest(estimate)]}" if estimate.has_rows else "a row"
        raise DataError(
            f"{where} has leverage 1: it alone determines a coefficient, so {kind} divides 0 by 0; "
            'look for an extreme value in that row or a dummy of its own, or use vcov="HC1"'
        )
    correction = kernel.small_sample_factor(errors, estimate.nobs, estimate.df_resid)
    return Covariance(kind, kind, meat * correction, correction=correction)


def _of_outcomes(squares: Callable[[Training], np.ndarray], rows: Training) -> np.ndarray:
    """A row's successes and failures have different residuals."""
    successes, failures = rows.outcomes()
    return squares(successes) + squares(failures)


def _fullest(estimate: Estimate) -> int:
    """The row with the most leverage on the slopes."""
    leverage = leverages(estimate)
    if estimate.absorbed is not None:
        leverage[shared_variances(estimate) == 0] = 0
    return int(leverage.argmax())


def _squares(
    solution: Solution, expected: bool, power: int, absorbed: np.ndarray | None, rows: Training
) -> np.ndarray:
    return kernel.squares(rows.summed, solution, expected, power, absorbed, rows.threads)
