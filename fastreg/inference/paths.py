"""What follows from a penalised estimate: its predictions, and the fit at another penalty."""

from typing import Any

import numpy as np

from fastreg.core.errors import CHANGED, DataError
from fastreg.core.threads import serial_blas
from fastreg.data.offsets import new_offset
from fastreg.data.sample import Sample
from fastreg.data.training import Training
from fastreg.estimators.penalized.estimate import PenalizedEstimate, solve_in_data_units
from fastreg.estimators.penalized.loss import STRIP_WIDTH
from fastreg.estimators.penalized.memory import Fitted
from fastreg.estimators.penalized.moments import MomentProblem
from fastreg.formula.blocks import Block, width_of
from fastreg.formula.selection import in_strips
from fastreg.formula.unseen import tolerates_unseen, without_unseen
from fastreg.kernels.data.designs import Design
from fastreg.kernels.solvers.points import add_prediction

# A penalty this close to one of the path, relatively, is that one.
SAME_PENALTY = 1e-12
# The rows are those of the fit if they give its deviance to this share of the path's first.
SAME_DEVIANCE = 1e-6
# The relative error of a linear predictor, with a margin.
ETA_ROUNDING = 1e-14


def predict(
    fitted: Fitted,
    position: int,
    new: Any,
    linear: bool,
    offsets: dict[str, Any],
    unseen: str,
    threads: int | None,
) -> np.ndarray:
    """See `PenalizedFit.predict`."""
    estimate, tolerant = fitted.estimate, tolerates_unseen(unseen)
    if new is not None:
        known = without_unseen(estimate.spec, new) if tolerant else new
        blocks, nrows = estimate.spec.encode(known)
        eta = linear_predictors(blocks, nrows, None, estimate.coefficients(position), threads)
        if (offset := new_offset(estimate.spec, estimate.offsets, new, nrows, offsets)) is not None:
            eta += offset
    elif any(values is not None for values in offsets.values()):
        raise TypeError("offset= and exposure= go with new data")
    else:
        eta = _own_predictors(estimate, fitted.held_sample(), position, threads)
    eta[np.isinf(eta)] = np.nan
    return eta if linear or estimate.model.least_squares else estimate.model.family.means(eta)[0].copy()


def linear_predictors(
    blocks: list[Block], nrows: int, rows: np.ndarray | None, coef: np.ndarray, threads: int | None
) -> np.ndarray:
    """Each row's value under coefficients that have the intercept first. It is not finite unless the row is."""
    eta, start = np.full(nrows if rows is None else len(rows), coef[0]), 1
    for strip in in_strips(blocks, STRIP_WIDTH) if len(eta) else ():
        end = start + sum(map(width_of, strip))
        add_prediction(Design(strip, nrows, rows=rows), np.append(0.0, coef[start:end]), eta, threads)
        start = end
    return eta


def _own_predictors(
    estimate: PenalizedEstimate, sample: Sample, position: int, threads: int | None
) -> np.ndarray:
    """The fit refers to the user's arrays, so see that they still give its deviance."""
    rows = Training(sample, threads)
    eta = linear_predictors(
        sample.blocks, sample.nrows, sample.rows, estimate.coefficients(position), threads
    )
    if sample.offset is not None:
        eta += rows.used(sample.offset)
    weights, deviances = rows.weights, estimate.path.deviance
    total = estimate.model.family.derivatives(eta, rows.response, weights)[2]["deviance"]
    deviance = total / (len(eta) if weights is None else weights.sum())
    error = ETA_ROUNDING * np.abs(eta).max()
    rounding = np.sqrt(deviances[0]) * error + error**2
    if not abs(deviance - deviances[position]) <= SAME_DEVIANCE * deviances[0] + rounding:
        raise DataError(CHANGED)
    return eta


def at_penalty(fitted: Fitted, wanted: np.ndarray) -> tuple[Fitted, int]:
    """A path that has this one penalty, and its position there."""
    estimate, problem, sample = fitted
    if (same := np.abs(estimate.penalties - wanted) <= SAME_PENALTY * wanted).any():
        return fitted, int(same.argmax())
    if not wanted[0]:
        raise ValueError("a penalty of 0 is not on this path; fit with penalty=0, or use fastreg.ols or glm")
    if problem is None:
        nearest = estimate.penalties[np.abs(estimate.penalties - wanted).argmin()]
        raise DataError(
            f"the penalty {wanted[0]:g} is not on the path, and this fit no longer holds its rows; "
            f"the nearest is {float(nearest)!r}"
        )
    if sample is not None and not isinstance(problem, MomentProblem):
        _own_predictors(estimate, sample, len(estimate.penalties) - 1, None)
    with serial_blas.held():
        path = solve_in_data_units(problem, wanted)
    return fitted._replace(estimate=estimate._replace(penalties=wanted, path=path, validation=None)), 0
