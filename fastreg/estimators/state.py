"""What least squares keeps of the chunks so far. It is immutable, so a refused chunk changes nothing."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fastreg.core.errors import DataError
from fastreg.core.status import Status
from fastreg.data.sample import Sample
from fastreg.data.training import Training, check_binary, check_solution, sample_design
from fastreg.data.weighting import Weighting, weighting_of
from fastreg.formula.encoding import FormulaSpec
from fastreg.formula.learning import check_same_outcomes, completed, merge_specs
from fastreg.formula.spec import Spec
from fastreg.frames.levels import listing
from fastreg.kernels.data.moments import Moments
from fastreg.kernels.estimates.solution import Solution
from fastreg.kernels.solvers import ols


@dataclass(frozen=True, eq=False)
class State:
    """The moments have a column for every level of a factor, because a later chunk may bring the base."""

    spec: Spec
    moments: Moments
    ndropped: int
    weighting: Weighting
    dummies: tuple[Hashable, ...] = ()  # the names of further columns after the spec's own

    @classmethod
    def of(
        cls, rows: Training, binary: bool = False, measure: Callable[[Training], Moments] | None = None
    ) -> "State":
        """The state of one chunk. By default its moments are those that least squares needs."""
        while (moments := (measure or _measure)(rows)).status != Status.OK:
            rows = rows.cleaned()
        sample = rows.sample
        if binary:
            check_binary(sample)
        return cls(sample.spec, moments, sample.ndropped, weighting_of(sample, binary, chunk=True))

    def __add__(self, other: "State") -> "State":
        spec = self.spec
        check_same_outcomes(spec, other.spec)
        if isinstance(spec, FormulaSpec) and isinstance(other.spec, FormulaSpec):
            spec = spec if spec is other.spec else merge_specs(spec, other.spec)
        elif type(spec) is not type(other.spec) or sorted(spec.names) != sorted(other.spec.names):
            raise DataError(
                f"these rows have the {len(other.spec.names)} columns {listing(other.spec.names)}, but the "
                f"earlier ones have the {len(spec.names)} columns {listing(spec.names)}"
            )
        dummies = tuple(dict.fromkeys(self.dummies + other.dummies))
        names = columns_of(spec) + dummies
        moments = self.aligned(names) + other.aligned(names)
        return State(
            spec, moments, self.ndropped + other.ndropped, self.weighting.merged(other.weighting), dummies
        )

    @property
    def columns(self) -> tuple[Hashable, ...]:
        """The names of the regressors in the moments."""
        return columns_of(self.spec) + self.dummies

    def aligned(self, names: Sequence[Hashable]) -> Moments:
        """The moments of the regressors with these names. One that these rows lack is zero."""
        own = self.columns
        if own == names:
            return self.moments
        place = {name: j for j, name in enumerate(own)}
        return self.moments.select([place.get(name, -1) for name in names])

    @property
    def final_spec(self) -> Spec:
        """The spec if no more levels come."""
        nobs = self.moments.census["positive"]
        return completed(self.spec, nobs) if isinstance(self.spec, FormulaSpec) else self.spec

    def solve(self) -> tuple[Spec, Moments, Solution]:
        """The final spec, its moments and their solution. The rows are gone, so that has no digest."""
        nobs = self.moments.census["positive"]
        spec = self.final_spec
        moments = self.aligned(spec.names[spec.intercept :])
        solution = ols.solve(moments, spec.intercept)
        if solution.stats["rank"] == nobs < len(spec.names):
            empty = Solution(len(solution.coef) - 1, None, spec.intercept, None, Status.TOO_FEW_ROWS)
            check_solution(empty.with_stats(nobs=nobs), spec)
        return spec, moments, solution.with_stats(digest=np.nan)


def columns_of(spec: Spec) -> tuple[str, ...]:
    """The names of the regressors in a state's moments."""
    return _with_bases(spec).names[spec.intercept :]


def _with_bases(spec: Spec) -> Spec:
    return spec.with_base_columns if isinstance(spec, FormulaSpec) and spec.factors else spec


def with_every_level(sample: Sample) -> Sample:
    """The sample with the columns of a state."""
    full = _with_bases(sample.spec)
    return (
        sample
        if full is sample.spec
        else replace(sample, blocks=full.blocks(sample.sources or {}, sample.nrows))
    )


def _measure(rows: Training) -> Moments:
    sample = with_every_level(rows.sample)
    if sample is not rows.sample or sample.spec.instrumented.endogenous:
        # Which columns will matter, or how weak the instruments are, is not yet known. So neither is the
        # precision that they need.
        return Moments.of(sample_design(sample, sample.rows), True, rows.threads)
    return ols.chunk_moments(rows.design, rows.threads)
