"""An estimate from chunks, which are read as often as it needs."""

import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fastreg.core.errors import DataError
from fastreg.data.chunks import Chunk, Chunks
from fastreg.data.reading import prepare
from fastreg.data.sample import Sample
from fastreg.data.training import Source, T, Training, check_solution
from fastreg.estimators.collinearity import warn_of_omissions
from fastreg.estimators.covariance import CLASSICAL
from fastreg.estimators.estimate import Estimate, Provenance
from fastreg.estimators.maximum import classical_covariance, maximise_chunks
from fastreg.estimators.model import Method
from fastreg.estimators.null_space import NullSpace
from fastreg.estimators.options import Options
from fastreg.estimators.single import count_outside
from fastreg.estimators.stages import Stages
from fastreg.estimators.state import State
from fastreg.estimators.two_stage import two_stage
from fastreg.estimators.within import Levels, Within
from fastreg.formula.arrays import ArraySpec
from fastreg.formula.spec import Spec
from fastreg.frames.screening import NoRowsError
from fastreg.kernels.data.moments import Moments

# Two passes over the same rows give moments that agree to this share, in whatever order they are summed.
SAME_MOMENTS = 1e-9


class Partial(NamedTuple):
    """The result for some chunks."""

    values: tuple[Any, ...] = ()  # one, unless no row was usable
    skipped: int = 0  # missing rows in chunks that had no usable one


def _combine(combine: Callable[[Any, Any], Any], left: Partial, right: Partial) -> Partial:
    values = left.values + right.values
    return Partial((combine(*values),) if len(values) == 2 else values, left.skipped + right.skipped)


def _unnumbered(function: Callable[[Training], T], number: int, rows: Training) -> T:
    return function(rows)


@dataclass(frozen=True)
class Reader:
    """How a chunk becomes a sample. With Dask it travels to the workers."""

    formula: str | None
    intercept: bool
    missing: str | None
    binary: bool
    threads: int | None
    spec: Spec | None = None  # known after the first pass
    gaps: bool = False
    offsets: bool = False  # the model takes them
    absorbs: bool = False
    instrumented: bool = False
    levels: Levels | None = None  # of the absorbed factors, after the first pass

    def reduce(
        self, chunks: Chunks, function: Callable[[Training], T], combine: Callable[[T, T], T]
    ) -> Partial:
        return self.reduce_numbered(chunks, partial(_unnumbered, function), combine)

    def reduce_numbered(
        self, chunks: Chunks, function: Callable[[int, Training], T], combine: Callable[[T, T], T]
    ) -> Partial:
        """The function also gets the number of the chunk."""
        return chunks.reduce(partial(self._apply, function), partial(_combine, combine)) or Partial()

    def _apply(self, function: Callable[[int, Training], Any], chunk: Chunk) -> Partial:
        try:
            rows = Training if self.levels is None else self.levels.centred
            return Partial((function(chunk.number, rows(self._sample(chunk), self.threads)),))
        except NoRowsError as error:
            return Partial((), error.ndropped)
        except DataError as error:
            raise DataError(f"in chunk {chunk.number}, {error}") from None

    def _sample(self, chunk: Chunk) -> Sample:
        sample = prepare(
            chunk.X if self.formula is None else self.spec or self.formula,
            chunk.y,
            intercept=self.intercept,
            missing=self.missing,
            roles={"absorb": None, **chunk.roles} if self.absorbs else chunk.roles,
            instrumented=self.instrumented,
            binary=self.binary,
            mode="stream" if self.spec is None else "single",
            offsets=self.offsets,
        )
        if isinstance(self.spec, ArraySpec) and sample.spec.names != self.spec.names:
            sample = replace(sample, spec=self.spec, blocks=self.spec.blocks(sample.columns, sample.nrows))
        # The moments do not read the offset, so they would not notice its gaps.
        gaps = self.gaps or (sample.offset is not None and not np.isfinite(sample.offset).all())
        return (gaps and sample.without_nonfinite()) or sample


@dataclass(frozen=True)
class Passes:
    """The chunks as a `Source`. Each pass must give the first one's moments again."""

    chunks: Chunks
    reader: Reader
    moments: Moments

    def reduce(self, function: Callable[[Training], T], combine: Callable[[T, T], T]) -> T:
        both = partial(_with_moments, function), partial(_add_moments, combine)
        result = self.reader.reduce(self.chunks, *both)
        if not result.values:
            raise DataError(
                "the chunks were empty when they were read again; pass a list, or a function that returns "
                "a new iterator each time"
            )
        ((value, moments),) = result.values
        norms = np.sqrt(np.abs(np.diag(self.moments.hi)))
        gaps = np.abs(moments.shifted(self.moments.shift).hi - self.moments.hi)
        if self.reader.levels is not None:  # A column that the effects explain is all rounding.
            norms += self.moments.rounding / SAME_MOMENTS * norms
        if not (gaps <= SAME_MOMENTS * norms * norms[:, None]).all():
            raise DataError("the chunks changed between passes; each pass must give the same rows")
        return value


def _with_moments(function: Callable[[Training], T], rows: Training) -> tuple[T, Moments]:
    return function(rows), Moments.of(rows.design, False, rows.threads)


def _add_moments(combine: Callable[[T, T], T], left: tuple[T, Any], right: tuple[T, Any]) -> tuple[T, Any]:
    return combine(left[0], right[0]), left[1] + right[1]


def needs_passes(method: Method) -> bool:
    """Whether the chunks are read more than once."""
    return not method.model.least_squares or method.model.probability or method.robust


def estimate_chunks(chunks: Chunks, formula: str | None, options: Options) -> tuple[Estimate, Source]:
    """The estimate with classical errors, and its rows for further passes.

    One pass gives least squares and the levels. A likelihood takes one more for each of Newton's steps.
    """
    method, model = options.method(), options.model
    binary = model.binomial or model.probability
    reader = Reader(
        formula, options.intercept, options.missing, binary, method.threads, offsets=model.generalized
    )
    reader = replace(reader, absorbs=model.least_squares, instrumented=model.instrumented)
    first = reader.reduce(chunks, partial(_first_state, method, binary), operator.add)
    if not first.values:
        raise NoRowsError("the chunks hold no usable rows")
    state, levels = first.values[0], None
    if isinstance(state, Within):
        state, levels = state.finished(method.singletons == "drop")
    method = method.suited_to(state.weighting)
    spec, moments, linear = state.solve()
    ndropped = state.ndropped + first.skipped
    source: Source = Passes(chunks, replace(reader, spec=spec, gaps=ndropped > 0, levels=levels), moments)
    provenance = Provenance.of(ndropped, state.weighting)
    solution, covariance = linear, CLASSICAL
    if not model.least_squares:
        maximum = maximise_chunks(method, spec, source, moments, linear)
        solution, source, moments, linear = maximum.solution, maximum.source, maximum.moments, maximum.linear
        covariance = classical_covariance(solution)
        if maximum.separated:
            provenance = provenance._replace(dropped={**provenance.dropped, "separated": maximum.separated})
    check_solution(solution, spec)
    estimate = Estimate(method, spec, solution, None, provenance, covariance)
    if model.instrumented:
        stages = Stages(spec, moments)
        estimate = _with_effects(estimate, levels, np.zeros(len(solution.coef)))  # for their rank
        estimate = two_stage(estimate, stages, source)
        columns = np.subtract(stages.structural[1:], 1)
        return _with_effects(estimate, levels, stages.residual[0, 0, 1:], columns), source
    estimate = estimate._replace(null_space=NullSpace.of_moments(moments, linear))
    estimate = _with_effects(estimate, levels, np.append(-solution.coef[1:], 1))
    warn_of_omissions(estimate)
    return count_outside(estimate, source) if model.probability else estimate, source


def _first_state(method: Method, binary: bool, rows: Training) -> State | Within:
    if not rows.sample.effects:
        return State.of(rows, binary)
    if not method.model.least_squares:
        raise DataError(
            "only least squares absorbs effects in a stream; fit in memory, or write them as dummies"
        )
    if method.vcov in ("HC2", "HC3"):
        raise DataError(
            f'{method.vcov} with absorbed effects needs the rows in memory; use vcov="HC1" or cluster='
        )
    return Within.of(rows, binary)


def _with_effects(
    estimate: Estimate, levels: Levels | None, residual: np.ndarray, columns: np.ndarray | slice = np.s_[:]
) -> Estimate:
    """`columns` picks the regressors and the response from among the instruments."""
    if levels is None:
        return estimate
    if estimate.null_space is not None:
        null_space = estimate.null_space.with_effects(levels.table[:, columns], levels.sizes[columns])
        estimate = estimate._replace(null_space=null_space)
    dropped = dict(estimate.provenance.dropped)
    if singletons := int(levels.alone.sum()):
        dropped["singleton"] = singletons
    return estimate._replace(
        absorbed=levels.absorbed(residual), provenance=estimate.provenance._replace(dropped=dropped)
    )
