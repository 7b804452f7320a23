"""Separation by the regressors and the effects jointly. See ../separation.py for open sides and directions.

Rows are dropped only once a direction has been verified: it vanishes, to rounding, on all the other rows. A maximum
is accepted only once no direction can exist. By Stiemke's lemma that is so for all the rows whose scores stand
clear of the solver's error, since scores sum to zero along every direction. The rest are put to a second
likelihood, in which they are no longer far out.
"""

from functools import partial

import numpy as np

from fastreg.data.centres import combine
from fastreg.estimators.joint.newton import Climber, NoMaximumError
from fastreg.estimators.joint.surface import Point, Surface
from fastreg.estimators.model import LOGIT
from fastreg.kernels.data.designs import Design
from fastreg.kernels.estimates.residuals import rowwise
from fastreg.kernels.families.arrays import Likelihood
from fastreg.kernels.solvers import ols

# A step is worth verifying if it moves no row against its open side by more than this share of its longest move.
NEARLY_SEPARATES = 1e-3
# Shares of a direction's largest value: one that is rounding, and one that is certainly not.
ROUNDING, CLEAR = 1e-11, 1e-7
MAX_CORRECTIONS = 6
# Rows this close to the floor of the scores are in doubt too.
MARGIN = 10


class SeparatedError(Exception):
    """A direction with these coefficients separates the surface's rows of this mask."""

    def __init__(self, rows: np.ndarray, coef: np.ndarray) -> None:
        self.rows, self.coef = rows, coef


def open_sides(family: Likelihood, response: np.ndarray) -> np.ndarray:
    """As `Likelihood.open_sides`, in one byte a row."""
    at_zero, at_one = family.open_sides(np.array([0.0, 1.0])).astype(np.int8)
    sides = (response == 0).view(np.int8) * at_zero
    return sides + (response == 1).view(np.int8) * at_one if at_one else sides


def check_step(surface: Surface, earlier: Point, later: Point) -> None:
    """Raise `SeparatedError` if the step between the last two accepted points shows a separating direction."""
    sides, moves = open_sides(later.family, surface.response), surface.accepted_eta - surface.eta
    toward = sides * moves
    against = (np.abs(moves) * (toward <= 0)).max()
    if not against < NEARLY_SEPARATES * toward.max():
        return
    candidates = toward > MARGIN * against + ROUNDING * toward.max()
    for _ in range(MAX_CORRECTIONS):
        direction, fitted = _vanishing(surface, moves, candidates)
        toward = sides * direction / np.abs(moves).max()
        wrong = candidates & (toward < -ROUNDING)
        if not toward.max() > CLEAR / NEARLY_SEPARATES:
            return
        if not wrong.any():
            if np.abs(direction[~candidates]).max(initial=0) <= ROUNDING * np.abs(moves).max():
                raise SeparatedError(toward > CLEAR, later.coef - earlier.coef - fitted)
            return
        candidates &= ~wrong


def _vanishing(surface: Surface, values: np.ndarray, free: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From a vector in the span of all the columns, one that is zero outside the `free` rows.

    It is the residual of least squares on the other rows, whose coefficients are returned too.
    """
    if free.all():
        return values, np.zeros(surface.ncols)
    weights = 1.0 - free
    projection = surface.projection.reweighted(weights)
    design = partial(Design, [surface.columns], len(values), values, weights, False)
    centred = projection.refined(projection.centres(design()), design).subtract_from(design())
    solution = ols.fit(centred, surface.threads)
    return rowwise(centred, solution, "residual", False, surface.threads)[0], solution.coef[1:]


def far_rows(surface: Surface, family: Likelihood) -> np.ndarray | None:
    """The rows that are far along their open side at the last accepted point, or None if there are none."""
    if surface.curvature.min() > MARGIN * surface.floor:
        return None
    toward = open_sides(family, surface.response)
    far = (toward != 0) & ~(surface.curvature > MARGIN * surface.floor)
    return far if far.any() else None


def rule_out(surface: Surface, family: Likelihood, doubtful: np.ndarray | None) -> None:
    """Raise `SeparatedError` if a direction separates some `doubtful` rows and vanishes on all the others."""
    while doubtful is not None and (doubtful := _movable(surface, doubtful)).any():
        # In a logit, a response of one half holds a row's η near zero.
        sides, count = open_sides(family, surface.response) * doubtful, np.count_nonzero(doubtful)
        design = Design([surface.columns], len(sides), (1.0 + sides) / 2, None, False)
        surface, family = Surface(design, surface.projection.reweighted(None)), LOGIT.family
        Climber(surface, when_slow=partial(check_step, surface)).climb(surface.constant(family, 0.0))
        doubtful = far_rows(surface, family)
        if doubtful is not None and np.count_nonzero(doubtful) == count:
            raise NoMaximumError


def _movable(surface: Surface, free: np.ndarray) -> np.ndarray:
    """The free rows that a direction can move without moving the others. A random one moves them all."""
    random = np.random.default_rng(0)
    sizes = np.abs(surface.columns).max(axis=0)
    values = np.einsum(
        "ij,j->i", surface.columns, random.uniform(1, 2, len(sizes)) / np.where(sizes, sizes, 1)
    )
    for layer in surface.layers:
        size = 1 if layer.values is None else np.abs(layer.values).max() or 1
        values += combine([layer], random.standard_normal(layer.nlevels) / size)
    return free & (np.abs(_vanishing(surface, values, free)[0]) > ROUNDING)
