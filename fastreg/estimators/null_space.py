"""What the data leaves open when columns are collinear, and the one test of whether a quantity is determined."""

from typing import NamedTuple

import numpy as np

from fastreg.core.status import Status
from fastreg.data.training import Training
from fastreg.kernels.data.designs import Design
from fastreg.kernels.data.moments import Moments, rounding_of
from fastreg.kernels.estimates.solution import Solution
from fastreg.kernels.solvers import estimability

# New float32 rows obey a dependence to this many roundings.
INPUT_MARGIN = 4
# The error that the solver leaves in absorbed effects, relative to their size, with a margin.
SOLVER_ERROR = 1e-9
# A gradient that was summed over rows is trusted to this share of each entry.
SUM_ROUNDING = 1e-8


class NullSpace(NamedTuple):
    """For each collinear column, a change v of the coefficients that leaves every fitted value as it is.

    A prediction or an effect with gradient g is determined if |v·g| ≤ slack·|g| for every v. The columns are the
    user's own, after a constant that is there whether or not the model has an intercept.
    """

    directions: np.ndarray
    slack: np.ndarray  # what rounding can add to each entry
    # With absorbed effects, X·v is not zero but a sum of effects. That is kept for one random mixture of the
    # directions, since a row that obeys such a mixture obeys them all.
    mixture: np.ndarray | None = None
    effects: np.ndarray | None = None

    @classmethod
    def of_rows(cls, rows: Training) -> "NullSpace":
        directions, slack = estimability.null_space_of_rows(rows.design, rows.threads)
        if rows.centres is None:
            return cls(directions, slack)
        return cls(directions, slack).with_effects(rows.centres.table, rows.centres.sizes)

    def with_effects(self, table: np.ndarray, sizes: np.ndarray) -> "NullSpace":
        """For columns that were measured less their effects, which are given as in `Centres`."""
        sizes = np.einsum("dj,j->d", np.abs(self.directions[:, 1:]), sizes[:-1])
        mixture = _random_weights(len(sizes)) / np.where(sizes > 0, sizes, 1)
        slopes = np.einsum("d,dj->j", mixture, self.directions[:, 1:])
        return self._replace(mixture=mixture, effects=np.einsum("gj,j->g", table[:, :-1], slopes))

    @classmethod
    def of_moments(cls, moments: Moments, solution: Solution) -> "NullSpace | None":
        """`solution` is that of least squares on the moments. None if it has left no column out."""
        if solution.status != Status.COLLINEAR:
            return None
        return cls(*estimability.null_space_of_moments(moments, solution))

    @property
    def involved(self) -> np.ndarray:
        """Which columns take part in some dependence."""
        return np.count_nonzero(self.directions, axis=0) > 0

    def determines_row(self, values: list[float]) -> bool:
        """For the mean of one row of the model's own columns."""
        row = np.array([1.0, *values][-self.slack.shape[1] :])
        return bool((np.abs(self.directions @ row) <= self.slack @ np.abs(row)).all())

    def determines(self, gradients: np.ndarray, shift: np.ndarray) -> np.ndarray:
        """For each row of gradients on the working columns, which are the user's less `shift`."""
        own = gradients + gradients[:, :1] * shift[:-1]
        allowed = np.abs(own) @ self.slack.T + SUM_ROUNDING * np.abs(gradients) @ np.abs(self.directions.T)
        return np.count_nonzero(np.abs(own @ self.directions.T) > allowed, axis=1) == 0

    def blank_undetermined(self, design: Design, values: np.ndarray, threads: int | None) -> None:
        """Set to NaN the value of each of the design's rows whose mean is not determined."""
        directions, slack = self.directions, self.slack
        if (rounding := rounding_of(design)) is not None:
            slack = slack + INPUT_MARGIN * np.array(rounding[: slack.shape[1]]) * np.abs(directions)
        # Columns that no fitted row had can be many. With random weights they cannot cancel, so one test serves.
        empty = np.count_nonzero(directions, axis=1) == 1
        if empty.sum() > 1:
            weights = _random_weights(empty.sum())
            directions = np.vstack([directions[~empty], weights @ directions[empty]])
            slack = np.vstack([slack[~empty], np.zeros(slack.shape[1])])
        estimability.blank_undetermined(design, directions, slack, values, threads)

    def beside_effects(self) -> "NullSpace":
        """For a design whose last column holds each row's sum of `effects`."""
        assert self.mixture is not None
        direction, slack = self.mixture @ self.directions, self.mixture @ self.slack
        slack[0] += SOLVER_ERROR * len(self.mixture)
        slack += SOLVER_ERROR * np.abs(direction)
        return NullSpace(np.append(direction, -1)[None], np.append(slack, SOLVER_ERROR)[None])


def _random_weights(count: int) -> np.ndarray:
    return np.random.default_rng(0).uniform(1, 2, count)
