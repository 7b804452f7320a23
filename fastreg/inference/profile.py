"""Tests and intervals from the profile of Firth's penalised likelihood (Heinze and Schemper, 2002).

Where Firth's penalty is needed, the likelihood is far from quadratic and Wald's test misleads. The profile holds
one coefficient at a value and maximises over the others, under the penalty of the whole model.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import linalg

from fastreg.core.errors import DataError
from fastreg.core.named import frozen
from fastreg.estimators.estimate import Estimate
from fastreg.inference.distributions import chi2_tail, critical
from fastreg.inference.steady import steady
from fastreg.kernels.solvers import likelihood

SAVED_ALPHA = 0.05
MAX_STEPS = 300
# A climb ends when its next step promises less log-likelihood than this.
LEAST_GAIN = 1e-13
# Newton's step to a limit is the last if it is this short, in standard errors. It leaves an error of its square.
LAST_STEP = 1e-5
# Added to the information, which may be singular far out on a profile.
RIDGE = 1e-8
# The absolute and the relative error of a penalised likelihood.
HEIGHT_FLOOR, HEIGHT_ROUNDING = 1e-12, 1e-14
# A climb stalls at this squared step, and is at the top if it expected to gain less than this.
STALLED_STEP, STALLED_GAIN = 1e-20, 1e-6
# The narrowest bracket for a limit, in standard errors.
NARROWEST = 1e-9


def uses_profile(estimate: Estimate) -> bool:
    """Whether the coefficients' p-values and intervals are the profile's. It must be a true likelihood."""
    return estimate.profile is not None and not (estimate.method.robust or estimate.quasi)


def firth_notes(estimate: Estimate) -> list[str]:
    """Which kind of p-values a Firth fit has."""
    if not estimate.method.firth:
        return []
    kind = "from the profile penalised likelihood" if uses_profile(estimate) else "Wald's"
    return [f"The p-values and intervals are {kind}."]


@steady
def profile_pvalues(estimate: Estimate) -> np.ndarray:
    """For each coefficient, the p-value of the penalised likelihood ratio against 0."""
    profile = estimate.profile
    assert profile is not None
    if profile.pvalues is None:
        surface, drops = _Surface(estimate), np.full(len(estimate.names), np.nan)
        for j in np.flatnonzero(~np.isnan(estimate.params)).tolist():
            drops[j] = surface.drop_at_zero(j)
        profile.pvalues = frozen(chi2_tail(2 * np.maximum(drops, 0), 1))
    return profile.pvalues.copy()


@steady
def profile_intervals(estimate: Estimate, alpha: float) -> np.ndarray:
    """For each coefficient, the two values at which that test has the p-value `alpha`."""
    profile, z = estimate.profile, float(critical(alpha, math.inf))
    assert profile is not None
    if alpha not in profile.intervals:
        if not estimate.has_rows:
            raise DataError(
                "a saved Firth fit keeps only its 95% profile intervals; for others, give it its rows with "
                "fastreg.load(path, data=...)"
            )
        surface, limits = _Surface(estimate), np.full((len(estimate.names), 2), np.nan)
        for j in np.flatnonzero(~np.isnan(estimate.params)).tolist():
            limits[j] = surface.limit(j, -1, z), surface.limit(j, 1, z)
        profile.intervals[alpha] = frozen(limits)
    return profile.intervals[alpha].copy()


@steady
def profile_of(estimate: Estimate, j: int) -> tuple[float, float, float]:
    """For one coefficient, the signed root of the penalised likelihood ratio against 0, and the 95% limits."""
    surface, z = _Surface(estimate), float(critical(SAVED_ALPHA, math.inf))
    root = math.copysign(np.sqrt(2 * np.maximum(surface.drop_at_zero(j), 0)), estimate.params[j])
    return root, surface.limit(j, -1, z), surface.limit(j, 1, z)


class _Point(NamedTuple):
    position: np.ndarray
    height: float  # the penalised log-likelihood, but for a constant; −∞ if the information is singular
    gradient: np.ndarray
    information: np.ndarray


class _Surface:
    """The penalised likelihood in whitened coordinates: the estimate is at 0, with an information near I."""

    def __init__(self, estimate: Estimate) -> None:
        self.estimate, self.rows = estimate, estimate.checked_training()
        self.live = np.diag(estimate.solution.root) != 0
        self.root, self.axes = estimate.solution.root[self.live], estimate.root[self.live]
        self.summit = self.evaluate(np.zeros(len(self.root)))

    def evaluate(self, position: np.ndarray) -> _Point:
        solution, design, threads = self.estimate.solution, self.rows.design, self.rows.threads
        trial = solution.with_coef(solution.coef + position @ self.root)
        deviance, score, information = likelihood.expansion(design, trial, threads)
        information = self.root @ information @ self.root.T
        factor, failed = linalg.lapack.dpotrf(information, lower=True)
        height = -math.inf if failed else np.log(np.diag(factor)).sum() - deviance / 2
        if not math.isfinite(height):
            return _Point(position, -math.inf, position * np.nan, information)
        root = np.zeros_like(solution.root)
        root[self.live] = linalg.blas.dtrsm(1.0, factor, self.root, lower=True)
        score += likelihood.penalty_score(design, trial, root, threads)
        return _Point(position, height, self.root @ score, information)

    def climb(self, point: _Point, direction: np.ndarray) -> _Point | None:
        """The highest point that is as far along `direction` as this one, or None if there is no convergence.

        The penalty can double the information's curvature, so BFGS corrects that as the steps go.
        """
        if not math.isfinite(point.height):
            return None
        inverse = np.linalg.inv(point.information + RIDGE * np.eye(len(direction)))
        along = inverse @ direction
        inverse -= np.outer(along, along) / (direction @ along)
        rounding = HEIGHT_FLOOR + HEIGHT_ROUNDING * abs(point.height)
        for _ in range(MAX_STEPS):
            step = inverse @ point.gradient
            step -= (direction @ step) * direction
            if (gain := step @ point.gradient) < LEAST_GAIN * max(1, self.summit.height - point.height):
                return point
            while not (after := self.evaluate(point.position + step)).height >= point.height - rounding:
                step /= 2
                if step @ step < STALLED_STEP:  # Rounding in nearly collinear columns hides any further gain.
                    return point if gain < STALLED_GAIN else None
            change = point.gradient - after.gradient
            if (curvature := step @ change) > 0:
                moved = inverse @ change
                inverse += np.outer(step, (1 + change @ moved / curvature) * step - moved) / curvature
                inverse -= np.outer(moved, step) / curvature
            point = after
        return None

    def drop_at_zero(self, j: int) -> float:
        """How much lower the profile is at βⱼ = 0 than at the estimate."""
        error = np.linalg.norm(self.axes[:, j])
        direction, params = self.axes[:, j] / error, np.nan_to_num(self.estimate.params)
        start = self.evaluate(-params[j] / error * direction)
        if not self.summit.height - start.height < (params[j] / error) ** 2:
            # The quadratic is no guide this far out. With every coefficient at 0, no row's information vanishes.
            origin = linalg.solve_triangular(
                self.root[:, self.live].T, -self.estimate.solution.coef[self.live]
            )
            start = max(start, self.evaluate(origin), key=lambda point: point.height)
        top = self.climb(start, direction)
        return math.nan if top is None else self.summit.height - top.height

    def limit(self, j: int, side: int, z: float) -> float:
        """The βⱼ on one side at which √(2·drop) = z, by Newton's method within a bracket."""
        error = np.linalg.norm(self.axes[:, j])
        direction = side * self.axes[:, j] / error
        inside, outside, distance, course = 0.0, math.inf, z, direction
        for _ in range(MAX_STEPS):
            top, step = self.climb(self.evaluate(distance * course), direction), math.nan
            reached = math.inf if top is None else math.sqrt(2 * max(self.summit.height - top.height, 0))
            if top is not None and reached > 0 and (slope := -(top.gradient @ direction) / reached) > 0:
                step, course = (z - reached) / slope, top.position / distance
            if abs(step) < LAST_STEP:
                return self.estimate.params[j] + side * (distance + step) * error
            inside, outside = (distance, outside) if reached < z else (inside, distance)
            if outside - inside < NARROWEST:  # The profile jumps here, from one summit to another.
                return math.nan if top is None else self.estimate.params[j] + side * distance * error
            distance += step
            if not inside < distance < min(outside, 4 * max(inside, z)):
                distance = min((inside + outside) / 2, 2 * max(inside, z))
        return math.nan
