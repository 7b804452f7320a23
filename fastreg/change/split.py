"""The rows of a sample in groups, and each group's solution."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fastreg.core.errors import DataError
from fastreg.core.status import Status
from fastreg.data.effects import effect_key
from fastreg.data.sample import Sample
from fastreg.data.training import Training, agree, check_binary, sample_design
from fastreg.estimators.absorbed import screen
from fastreg.estimators.estimate import Estimate
from fastreg.estimators.model import Method
from fastreg.estimators.null_space import NullSpace
from fastreg.fitting import fit_sample
from fastreg.frames.factors import Labels, cross
from fastreg.frames.keys import Groups, group_rows
from fastreg.frames.levels import plain
from fastreg.frames.screening import NoRowsError
from fastreg.kernels.data import grouping
from fastreg.kernels.data.moments import Moments
from fastreg.kernels.estimates.solution import Solution
from fastreg.kernels.solvers import ols
from fastreg.results import fit_of

MAX_GROUPS = 10_000
# Up to this many groups are told apart tile by tile, which is quicker than sorting the rows.
FEW_GROUPS = 8


class Split:
    """`solutions` holds the groups that have observations, by code. Least squares keeps `moments` too."""

    def __init__(self, sample: Sample, codes: np.ndarray, keys: np.ndarray, method: Method) -> None:
        if len(keys) > MAX_GROUPS:
            raise DataError(f"by= makes {len(keys):,} groups, and the limit is {MAX_GROUPS:,}")
        self.keys = [key if isinstance(key, tuple) else plain(key) for key in keys]
        self.sample, self.codes = sample, codes
        self.method = method.classical
        if sample.effects:
            self.sample = screen(sample, method.threads, False).rows.sample
        while (found := self._solve()) is None:
            self.sample = Training(self.sample, method.threads).cleaned(method.model.family).sample
            vars(self).pop("groups", None)
        self.solutions, self.moments = found
        if method.model.probability:
            check_binary(self.sample)

    @cached_property
    def groups(self) -> Groups:
        return group_rows(self.codes, {"code": np.arange(len(self.keys))}, self.sample.rows)

    def _rows(self, code: int) -> Training:
        return Training(replace(self.sample, rows=self.groups.rows_of(code), ndropped=0), self.method.threads)

    def _solve(self) -> tuple[dict[int, Solution], list[Moments]] | None:
        """None if some row cannot be used."""
        if self.sample.effects:
            return self._solve_with_effects(), []
        solutions, states, count, intercept = {}, [], len(self.keys), self.sample.spec.intercept
        rough = []
        if count <= FEW_GROUPS and self.method.model.least_squares:
            design = sample_design(self.sample, self.sample.rows)
            rough = grouping.moments(design, self.codes, count, self.method.threads)
        for code in range(count):
            if not self.method.model.least_squares:
                solution = self.method.model.solve(self._rows(code).design, self.method, self.method.threads)
            else:
                enough = rough and rough[code].status == Status.OK and ols.suffice(rough[code], intercept)
                state = (
                    rough[code] if enough else ols.chunk_moments(self._rows(code).design, self.method.threads)
                )
                if state.status != Status.OK:
                    return None
                solution = ols.solve(state, intercept)
                states.append(state)
            if solution.status >= Status.NONFINITE:
                return None
            if solution.status <= Status.COLLINEAR:
                solutions[code] = solution
            elif solution.stats["nobs"] or solution.status != Status.TOO_FEW_ROWS:
                # This drops separated rows, or else says why there is no estimate.
                solutions[code] = self.complete(code, self.method).estimate.solution
        return solutions, states

    def _solve_with_effects(self) -> dict[int, Solution]:
        solutions = {}
        for code in np.flatnonzero(np.diff(self.groups.offsets)).tolist():
            with suppress(NoRowsError):  # A group of singletons says nothing of the slopes.
                solutions[code] = self.complete(code, self.method).estimate.solution
        return solutions

    def check_unchanged(self) -> None:
        """Refuse to go on from data that is no longer what was tested."""
        again = self._solve()
        if again is None or not all(agree(again[0].get(c, s), s.params) for c, s in self.solutions.items()):
            raise DataError("the data has changed since the test; test it again, or test a copy")

    def fit(self, code: int, method: Method) -> Any:
        """A group's full fit. With fewer rows than coefficients, the later ones are collinear."""
        fit = self._own_fit(code, method)
        hidden = np.isnan(self.params(code)) & ~np.isnan(fit.params)
        if not hidden.any():
            return fit
        return fit_of(fit.estimate._replace(solution=fit.estimate.solution.with_blanks(hidden)))

    def params(self, code: int) -> np.ndarray:
        """A group's coefficients, with NaN for those that would mean something else than in the other groups.

        They are the partners of a column that is collinear in this group, but not in the whole data.
        """
        solution, first = self.solutions[code], int(not self.sample.spec.intercept)
        if solution.status == Status.OK:
            return solution.params
        involved = NullSpace.of_rows(self._rows(code)).directions[:, first:] != 0
        own = ~(involved & self._redundant).any(axis=1)
        return np.where(involved[own].any(axis=0), np.nan, solution.params)

    @cached_property
    def _redundant(self) -> np.ndarray:
        return np.isnan(ols.fit(sample_design(self.sample, self.sample.rows), self.method.threads).params)

    def _own_fit(self, code: int, method: Method) -> Any:
        solution = self.solutions[code]
        if solution.stats["nobs"] < len(self.sample.spec.names):
            null_space = NullSpace.of_moments(self.moments[code], solution) if self.moments else None
            return fit_of(Estimate(method.classical, self.sample.spec, solution, null_space=null_space))
        return self.complete(code, method)

    def complete(self, code: int, method: Method) -> Any:
        """A group's fit, as if it were all the data."""
        try:
            return fit_sample(method, self.sample.copy_of(self.groups.rows_of(code)), warn=False)
        except ValueError as error:
            raise type(error)(f"in the group {self.keys[code]!r}, {error}") from None


def with_own_effects(sample: Sample, codes: np.ndarray, count: int) -> Sample:
    """The sample with each set of fixed effects crossed with the groups."""
    if not sample.effects:
        return sample
    groups = Labels(codes, np.arange(count), "group")
    crossed = {effect_key(j): cross(factor, groups) for j, factor in enumerate(sample.effect_labels)}
    return replace(sample, labels={**sample.labels, **crossed})
