"""Fixed effects: each row has its level's means subtracted as the kernels load it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from fastreg.core.errors import DataError
from fastreg.core.status import Status
from fastreg.data.sample import Sample
from fastreg.data.training import Training
from fastreg.frames.factors import factorize
from fastreg.frames.frame import Frame, as_frame, column_beside, is_frame
from fastreg.frames.levels import plain, recode
from fastreg.kernels.data import grouping
from fastreg.kernels.data.moments import Moments
from fastreg.kernels.estimates.solution import Solution
from fastreg.kernels.solvers import ols


@dataclass(frozen=True, eq=False)
class Absorbed:
    """An absorbed factor. A loaded fit has no `weights` and `means`, which can reveal single rows."""

    name: str
    levels: np.ndarray
    effects: np.ndarray
    between: float  # the response's sum of squares between the levels
    weights: np.ndarray = field(default_factory=lambda: np.empty(0))
    means: np.ndarray = field(default_factory=lambda: np.empty(0))  # of the regressors, then the response

    @property
    def nlevels(self) -> int:
        return len(self.levels)

    @cached_property
    def _codes(self) -> dict[Any, int]:
        return {plain(level): code for code, level in enumerate(self.levels)}

    def response_means(self, rows: Training) -> np.ndarray:
        """For each row in use, the mean response of its level."""
        return self.means[rows.used(rows.levels), -1]

    def codes_of(self, new: Any, given: Any, nrows: int, tolerant: bool) -> np.ndarray:
        """The code of each new row's level, from the `given` labels or else from the data.

        A level that the fit never saw is an error, or −1 if `tolerant`.
        """
        if given is None and not (is_frame(new := as_frame(new)) and self.name in Frame(new).keys):
            raise DataError(
                f"the new rows need their level of {self.name!r}: add that column, or pass absorb="
            )
        column = column_beside(new, nrows, self.name if given is None else given, self.name)
        labels = factorize(column, self.name)._replace(name=self.name)
        return recode(labels, self._codes, self.levels, np.zeros(nrows, bool) if tolerant else None).codes


def absorb(sample: Sample, threads: int | None) -> tuple[Training, Solution, Absorbed]:
    """Least squares within the levels of the sample's "absorb" label."""
    if not sample.spec.names:
        raise DataError("absorb= takes the place of the intercept, so the model needs a regressor")
    training = Training(sample, threads)
    while not np.isfinite(sums := _level_sums(training)).all() or _any_negative(training.weights):
        training = training.cleaned()
    sample, weights = training.sample, sums[:, 0].copy()
    means = sums[:, 1:] / sums[:, :1]
    sizes = np.sqrt(np.einsum("g,gj,gj->j", weights / weights.sum(), means, means))
    training = Training(sample, threads, (means, sizes))
    solution = ols.fit(training.design, threads)
    if solution.status >= Status.NONFINITE:
        training.cleaned()
    if _near_rounding(solution, sizes):
        means = means + _level_sums(training)[:, 1:] / weights[:, None]
        spread = np.sqrt(np.diag(Moments.of(training.design, False, threads).hi)[1:] / weights.sum())
        # A level's sum is rounded once for each of its rows.
        longest = np.bincount(training.used(training.levels)).max()
        training = Training(sample, threads, (means, 2 * sizes + np.sqrt(longest) * spread))
        solution = ols.fit(training.design, threads)
    y = means[:, -1]
    between = float(np.sum(weights * (y - np.average(y, weights=weights)) ** 2))
    effects = y - np.einsum("gj,j->g", means[:, :-1], solution.coef[1:])
    labels = sample.labels["absorb"]
    return training, solution, Absorbed(labels.name, labels.levels, effects, between, weights, means)


def _any_negative(weights: np.ndarray | None) -> bool:
    return weights is not None and weights.min() < 0


def _level_sums(training: Training) -> np.ndarray:
    count = len(training.sample.labels["absorb"].levels)
    return grouping.sums(training.design, training.levels, count, training.threads)


def _near_rounding(solution: Solution, sizes: np.ndarray) -> bool:
    """Whether so little is left of some column that the rounding of its means could matter."""
    if solution.status != Status.OK:
        return solution.status == Status.COLLINEAR
    total = solution.stats["weight_sum"]
    precision = (solution.root[:, 1:] ** 2).sum(axis=0)
    slack = max((precision * sizes[:-1] ** 2).max() * total, solution.stats["inflation"])
    return bool(slack > 1e10 or sizes[-1] ** 2 * total > 1e10 * solution.stats["ssr"])
