"""The predicted probabilities of classes, and their intervals."""

from typing import Any

import numpy as np

from fastreg.estimators.equations import Equations
from fastreg.estimators.estimate import Estimate
from fastreg.formula.unseen import tolerates_unseen, without_unseen
from fastreg.inference.coefficients import std_errors
from fastreg.inference.distributions import critical, ratio
from fastreg.inference.probabilities import Probabilities
from fastreg.inference.steady import steady
from fastreg.kernels.data.designs import Design
from fastreg.kernels.estimates.classes import rowwise
from fastreg.tables.table import Table


def predict_classes(
    estimate: Estimate,
    new: Any,
    interval: str | None,
    alpha: float,
    linear: bool,
    unseen: str,
    threads: int | None,
) -> Any:
    """See `ChoiceFit.predict`."""
    tolerant, equations = tolerates_unseen(unseen), Equations.of(estimate.solution)
    if interval not in (None, "confidence"):
        raise ValueError(f'a class is no number, so interval must be "confidence" or None, not {interval!r}')
    if interval and linear:
        raise ValueError("intervals are for the probabilities, so they cannot go with linear=True")
    if new is None:
        sample = estimate.checked_training().sample
        design = Design(sample.blocks, sample.nrows, rows=sample.rows)
    else:
        spec = estimate.choices.design
        design = Design(*spec.encode(without_unseen(spec, new, tolerant)))
    predicted = rowwise(design, equations.solution, "linear" if linear else "mean", False, threads)[0]
    if linear and equations.solution.ordered:
        predicted += np.einsum(
            "j,j", equations.solution.column_shift, estimate.solution.coef[: equations.width]
        )
    if estimate.null_space is not None:
        blanks = np.zeros(len(predicted))
        equations.column_null_space(estimate.null_space).blank_undetermined(design, blanks, threads)
        predicted += blanks[:, None]
    if interval:
        return _intervals(estimate, predicted, _errors(estimate, equations, design), alpha)
    return predicted[:, 0] if linear and equations.solution.ordered else predicted


@np.errstate(invalid="ignore")  # A row with an infinite input is NaN.
@steady
def _errors(estimate: Estimate, equations: Equations, design: Design) -> np.ndarray:
    """Of each row's probabilities, by the delta method."""
    solution, classes = equations.solution, equations.count + 1
    errors = np.empty((design.nrows, classes))
    for start, count in equations.chunks(design.nrows, classes * equations.count * equations.width):
        working = equations.working(design.part(start, count))
        jacobian = Probabilities.at(solution, equations.matrix(solution.coef) @ working).jacobian
        on_matrix = np.einsum("cki,ai->icka", jacobian, working).reshape(-1, equations.count, equations.width)
        whitened = solution.root @ equations.gradients(on_matrix).T
        errors[start : start + count] = std_errors(estimate, whitened).reshape(count, classes)
    return errors


def _intervals(estimate: Estimate, predicted: np.ndarray, errors: np.ndarray, alpha: float) -> Table:
    """They are made for the log odds, so they stay inside [0, 1]."""
    nrows, classes = predicted.shape
    others = np.einsum("ik,kc->ic", predicted, 1 - np.eye(classes)).ravel()  # 1 − p, with all its digits
    p = predicted.ravel()
    errors = np.where(np.isnan(p), np.nan, errors.ravel())
    margin = critical(alpha, estimate.df_inference) * np.where(errors == 0, 0, ratio(errors, p * others))
    with np.errstate(over="ignore", invalid="ignore"):
        low, high = (p / (p + others * np.exp(sign * margin)) for sign in (1, -1))
    columns = {"row": np.arange(nrows).repeat(classes), "class": np.tile(estimate.choices.labels, nrows)}
    return Table(columns | {"estimate": p, "std_error": errors, "conf_low": low, "conf_high": high})
