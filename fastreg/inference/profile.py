"""Tests and intervals from the profile of Firth's penalised likelihood (Heinze and Schemper, 2002).

Where Firth's penalty is needed, the likelihood is far from quadratic and Wald's test misleads. The profile holds
one coefficient at a value and maximises over the others, under the penalty of the whole model.
"""

import math
from functools import cached_property

import numpy as np
from scipy import linalg

from fastreg.core.errors import DataError
from fastreg.core.named import frozen
from fastreg.estimators.estimate import Estimate
from fastreg.inference.distributions import chi2_tail, critical
from fastreg.inference.steady import steady
from fastreg.kernels.solvers.profile import Surface

SAVED_ALPHA = 0.05
MAX_STEPS = 300
# Newton's step to a limit is the last if it is this short, in standard errors. It leaves an error of its square.
LAST_STEP = 1e-5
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
        profiler, drops = _Profiler(estimate), np.full(len(estimate.names), np.nan)
        for j in np.flatnonzero(~np.isnan(estimate.params)).tolist():
            drops[j] = profiler.drop_at_zero(j)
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
        profiler, limits = _Profiler(estimate), np.full((len(estimate.names), 2), np.nan)
        for j in np.flatnonzero(~np.isnan(estimate.params)).tolist():
            limits[j] = profiler.limit(j, -1, z), profiler.limit(j, 1, z)
        profile.intervals[alpha] = frozen(limits)
    return profile.intervals[alpha].copy()


@steady
def profile_of(estimate: Estimate, j: int) -> tuple[float, float, float]:
    """For one coefficient, the signed root of the penalised likelihood ratio against 0, and the 95% limits."""
    profiler, z = _Profiler(estimate), float(critical(SAVED_ALPHA, math.inf))
    root = math.copysign(np.sqrt(2 * np.maximum(profiler.drop_at_zero(j), 0)), estimate.params[j])
    return root, profiler.limit(j, -1, z), profiler.limit(j, 1, z)


class _Profiler:
    """Follows one coefficient at a time over the penalised likelihood, in whitened coordinates."""

    def __init__(self, estimate: Estimate) -> None:
        rows, self.solution, self.params = estimate.checked_training(), estimate.solution, estimate.params
        self.surface = Surface(rows.design, self.solution, rows.threads)
        self.axes, self.errors = estimate.root.T, np.linalg.norm(estimate.root, axis=0)

    @cached_property
    def origin(self) -> np.ndarray:
        """Where every coefficient is 0, so that no row's information vanishes."""
        root = self.solution.root
        return linalg.solve_triangular(root.T + np.diag(np.diag(root) == 0), -self.solution.coef)

    def drop_at_zero(self, j: int) -> float:
        """How much lower the profile is at βⱼ = 0 than at the estimate."""
        surface, direction, t = self.surface, self.axes[j] / self.errors[j], self.params[j] / self.errors[j]
        start = -t * direction
        if not surface.summit - surface.height(start) < t**2:  # The quadratic is no guide this far out.
            start = max(start, self.origin, key=surface.height)
        top = surface.climb(start, direction)
        return math.nan if top is None else top[0]

    def limit(self, j: int, side: int, z: float) -> float:
        """The βⱼ on one side at which √(2·drop) = z, by Newton's method within a bracket."""
        error = self.errors[j]
        direction = side / error * self.axes[j]
        inside, outside, distance, course = 0.0, math.inf, z, direction
        for _ in range(MAX_STEPS):
            top, step = self.surface.climb(distance * course, direction), math.nan
            if top is None:  # That does not say on which side of the limit this is.
                distance = (inside + distance) / 2
                continue
            reached = math.sqrt(2 * max(top[0], 0))
            if reached > 0 and (slope := -top[2] / reached) > 0:
                step, course = (z - reached) / slope, top[1] / distance
            if abs(step) < LAST_STEP:
                return self.params[j] + side * (distance + step) * error
            inside, outside = (distance, outside) if reached < z else (inside, distance)
            if outside - inside < NARROWEST:  # The profile jumps here, from one summit to another.
                return self.params[j] + side * distance * error
            distance += step
            if not inside < distance < min(outside, 4 * max(inside, z)):
                distance = min((inside + outside) / 2, 2 * max(inside, z))
        return math.nan
