"""Robust covariances. Each is V = rootᵀ·meat·root, and they differ in which scores the meat multiplies."""

import operator
from functools import partial

import numpy as np

from fastreg.core.errors import DataError
from fastreg.data.training import Source, Training
from fastreg.inference.clusters import clustered
from fastreg.inference.covariance import Choice, Covariance
from fastreg.inference.influence import leverages
from fastreg.inference.serial import newey_west
from fastreg.kernels.estimates.solution import Solution
from fastreg.kernels.scores import meat as kernel
from fastreg.results.binary import BinaryFit
from fastreg.results.fit import Fit


def estimate(fit: Fit, choice: Choice, source: Source) -> Covariance:
    """The covariance of a fit to the rows of `source`."""
    if isinstance(fit, BinaryFit) and fit.weighted and fit.df_resid <= 0:
        raise DataError(
            f"the weights of a {fit.model} model are counts, and these add up to only {fit.nobs:g} observations; "
            "for sampling weights, scale them to add up to the number of rows"
        )
    if choice.kind == "cluster":
        covariance = clustered(fit, source)
    elif choice.kind == "HAC":
        covariance = newey_west(fit, source, choice.lags)
    else:
        covariance = _heteroskedastic(fit, choice.kind, source)
    assert covariance.meat is not None
    if fit.df_resid <= 0:  # The residuals are zero by construction, and say nothing.
        covariance.meat[:] = np.nan
    return covariance


def _heteroskedastic(fit: Fit, kind: str, source: Source) -> Covariance:
    power = {"HC2": 1, "HC3": 2}.get(kind, 0)
    level_weights = fit.absorbed.weights if fit.absorbed else None
    squares = partial(_squares, fit.solution, fit.information == "expected", power, level_weights)
    meat = source.reduce(squares, operator.add)
    if power and np.isnan(meat).any():
        where = f"row {fit.rows[_fullest(fit)]}" if fit.has_rows else "a row"
        raise DataError(
            f"{where} has leverage 1: it alone determines a coefficient, so {kind} divides 0 by 0; "
            'use vcov="HC1", or drop that row and its dummy'
        )
    if kind == "HC1" and fit.df_resid > 0:
        meat *= fit.nobs / fit.df_resid
    return Covariance(kind, kind, meat)


def _fullest(fit: Fit) -> int:
    """The row with the most leverage on the slopes."""
    leverage = leverages(fit)
    if fit.absorbed is not None:
        codes = fit.training.used(fit.training.levels)
        leverage[np.bincount(codes)[codes] == 1] = 0
    return int(leverage.argmax())


def _squares(
    solution: Solution, expected: bool, power: int, level_weights: np.ndarray | None, rows: Training
) -> np.ndarray:
    return kernel.squares(rows.design, solution, expected, power, level_weights, rows.threads)
