"""The negative binomial's θ, by Newton's method on the likelihood that the coefficients and the effects leave."""

import math

from fastreg.data.training import Training
from fastreg.estimators.joint.newton import GOAL, Climber, NoMaximumError
from fastreg.estimators.joint.surface import Point, Quadratic
from fastreg.kernels.families.arrays import Likelihood

MAX_ROUNDS = 100
# Steps in log θ: the longest; one after which the others must be exact; and one that ends the search, as does a
# step of that many standard errors.
LONGEST_STEP, FINE_STEP, LAST_STEP = 2.0, 1e-4, 1e-9
# The decrement that is enough while θ is still far off.
ROUGH = 0.03
# Past this many times the mean response, rounding hides the difference from Poisson's likelihood.
LARGEST_THETA = 1e7


def with_theta(point: Point, theta: float) -> Point:
    return point._replace(family=Likelihood(point.family.distribution, point.family.link, theta))


def climb_with_theta(climber: Climber, start: Point, rows: Training, mean_weight: float) -> Quadratic:
    """The start has θ = ∞, which stays if the counts are not overdispersed."""
    largest = LARGEST_THETA * max(float(rows.response.mean()), 1)
    found = _search(climber, start, largest, mean_weight)
    count = len(climber.surface.eta) if rows.counts is None else rows.counts.sum()
    if found.point.family.parameter < math.inf or found.sums.pearson / mean_weight <= count + math.sqrt(
        2 * count
    ):
        return found
    # The slope at Poisson's limit is ruled by the largest counts. If the others are overdispersed, the likelihood
    # has a second summit, which may be the higher.
    try:
        other = _search(climber, with_theta(found.top, 1.0), largest, mean_weight)
    except NoMaximumError:
        other = found
    best = max(found, other, key=lambda near: _loglik(near, rows))
    return climber.climb(best.top, GOAL, True)


def _loglik(near: Quadratic, rows: Training) -> float:
    return near.point.family.saturated(rows.response, rows.weights, 1.0) - near.sums.deviance / 2


def _search(climber: Climber, point: Point, largest: float, mean_weight: float) -> Quadratic:
    goal, step, longest, at_limit = ROUGH, 0.0, LONGEST_STEP, False
    for _ in range(MAX_ROUNDS):
        near = climber.climb(point, goal, True)
        point, theta, (slope, curvature) = near.top, near.point.family.parameter, near.profile
        if theta == math.inf and (slope <= 0 or at_limit):
            if goal == GOAL:
                return near
            goal = GOAL
            continue
        if theta == math.inf:
            theta = curvature / slope if curvature > 0 else 1.0  # the moment estimate
        else:
            if slope * step < 0 and abs(step) == longest:
                longest /= 2
            step = slope / curvature if abs(slope) < longest * curvature else math.copysign(longest, slope)
            if goal == GOAL and abs(step) * min(math.sqrt(abs(curvature) / mean_weight), 1) < LAST_STEP:
                return near
            assert near.response is not None
            point, theta = point.plus(near.response, -step), theta * math.exp(step)
            goal = (
                GOAL if abs(step) < FINE_STEP or goal == GOAL else min(max(abs(step) / 10, 2 * GOAL), ROUGH)
            )
        at_limit = theta > largest
        point = with_theta(point, math.inf if at_limit else theta)
    raise NoMaximumError
