"""Effects in proportions: of the variable, of the mean, or of both."""

import numpy as np

from fastreg.estimators.estimate import Estimate
from fastreg.formula.expressions import multiply
from fastreg.inference.changes import Change, Population, at_centre, mean_offset
from fastreg.kernels.data.designs import Design
from fastreg.kernels.estimates.residuals import rowwise
from fastreg.kernels.families.arrays import Likelihood
from fastreg.kernels.scores.effects import column_means

# What each kind of slope is called in the table's rows, and in its title.
SLOPES = {
    "dydx": ("dY/dX", "marginal effects"),
    "eyex": ("eY/eX", "elasticities"),
    "eydx": ("eY/dX", "semi-elasticities"),
    "dyex": ("dY/eX", "semi-elasticities"),
}


def times(change: Change, column: np.ndarray) -> Change:
    """A derivative of the design, multiplied in each row."""
    return change._replace(entries=[e._replace(factors=(*e.factors, column)) for e in change.entries])


def of_log_mean(
    estimate: Estimate, population: Population, changes: list[Change], central: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The derivatives of log μ, at the mean row or averaged, and their gradients on the working columns.

    With h = μ′/μ and d the derivative of η, each is h·d, and its gradient is h·∂d/∂β + h′·d·z.
    """
    solution = estimate.solution
    linear = estimate._replace(solution=solution.with_family(Likelihood()))
    if solution.family.link == "log":
        return at_centre(linear, population, changes)
    if central:
        centre = column_means(population.design(), solution.shift, population.threads)
        eta = centre @ solution.coef + solution.shift[-1] + mean_offset(population)
        (rate,), (rate_slope,) = _rates(solution.family, np.array([eta]))
        slopes, gradients = at_centre(linear, population, changes)
        return rate * slopes, rate * gradients + rate_slope * np.outer(slopes, centre)
    rows = np.arange(population.nrows) if population.rows is None else population.rows
    rows = rows if population.weights is None else rows[population.weights[rows] > 0]
    population = population._replace(rows=rows)
    design = Design(population.blocks, population.nrows, intercept=solution.intercept)
    eta = rowwise(design, solution, "linear", False, population.threads)[0][rows]
    rate, rate_slope = np.zeros((2, population.nrows))
    rate[rows], rate_slope[rows] = _rates(
        solution.family, eta if population.offset is None else eta + population.offset[rows]
    )
    effects, gradients = at_centre(linear, population, [times(change, rate) for change in changes])
    for gradient, change in zip(gradients, changes, strict=True):
        gradient += _mean_of_columns(
            estimate, population, rate_slope * _eta_slopes(estimate, change, len(rate))
        )
    return effects, gradients


def _rates(family: Likelihood, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """h and h′. They are NaN unless every mean is positive, since log μ must exist."""
    mean, _, slope, curvature = family.means(eta)
    mean = mean if (mean > 0).all() else mean * np.nan
    return slope / mean, curvature / mean - (slope / mean) ** 2


def _eta_slopes(estimate: Estimate, change: Change, nrows: int) -> np.ndarray:
    """The derivative of η in each input row."""
    params, slopes = np.append(np.nan_to_num(estimate.params), 0), np.zeros(nrows)
    for factors, codes, columns, _ in change.entries:
        own = params[columns[0]]
        slopes += multiply(factors, nrows) * (own[0] if codes is None else own.take(codes, mode="clip"))
    return slopes


def _mean_of_columns(estimate: Estimate, population: Population, values: np.ndarray) -> np.ndarray:
    """The mean of value·z. The kernel takes no negative weights, so each sign has a pass."""
    weights = np.ones(population.nrows) if population.weights is None else population.weights
    total, mean = weights[population.rows].sum(dtype=np.float64), np.zeros(len(estimate.solution.coef))
    if not np.isfinite(values[population.rows]).all():
        return mean * np.nan
    for sign in 1, -1:
        own = np.maximum(sign * values, 0) * weights
        if share := own[population.rows].sum() / total:
            design = population._replace(weights=own).design()
            mean += sign * share * column_means(design, estimate.solution.shift, population.threads)
    return mean
