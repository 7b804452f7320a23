"""A fit that reads its chunks as often as it needs. Streams and Dask differ only in how they reduce."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastreg.design.arrays import ArraySpec
from fastreg.design.formula import FormulaSpec
from fastreg.design.sample import Sample, prepare
from fastreg.design.screening import NoRowsError
from fastreg.design.spec import Spec
from fastreg.errors import DataError
from fastreg.kernels import irls, likelihood
from fastreg.kernels.solution import LINKS, Solution
from fastreg.method import UNSETTLED, AnyFit, Method
from fastreg.stream.state import State
from fastreg.training import T, Training, check_binary


class Chunk(NamedTuple):
    """Some rows as the user holds them."""

    number: int
    X: Any  # None with a formula
    y: Any  # with a formula, the frame
    columns: Mapping[str, Any]  # "weights" and the cluster labels, as names or as values


class Chunks(Protocol):
    def reduce(self, function: Callable[[Chunk], T], combine: Callable[[T, T], T]) -> T | None:
        """As `Source.reduce`. None if there is no chunk."""


class Tallied(NamedTuple):
    """A result, and enough about its rows to notice a pass that reads other ones."""

    value: Any  # None if no row was usable
    nrows: int = 0
    total: float = 0.0  # of |y|
    skipped: int = 0


def _combine(combine: Callable[[Any, Any], Any], left: Tallied, right: Tallied) -> Tallied:
    values = [part.value for part in (left, right) if part.nrows]
    value = combine(*values) if len(values) == 2 else next(iter(values), None)
    return Tallied(value, left.nrows + right.nrows, left.total + right.total, left.skipped + right.skipped)


@dataclass(frozen=True)
class Reader:
    """How a chunk becomes a sample. With Dask it travels to the workers."""

    formula: str | None
    intercept: bool
    missing: str | None
    binary: bool
    threads: int | None
    repeats: bool  # whether there will be another pass to check against the first
    spec: Spec | None = None  # known after the first pass
    gaps: bool = False

    def apply(self, function: Callable[[Training], Any], chunk: Chunk) -> Tallied:
        try:
            rows = Training(self._sample(chunk), self.threads)
            value = function(rows)
        except NoRowsError as error:
            return Tallied(None, skipped=error.ndropped)
        except DataError as error:
            raise DataError(f"in chunk {chunk.number}, {error}") from None
        y = rows.sample.response
        total = float(np.abs(y, dtype=np.float64).sum()) if self.repeats else 0.0
        total = total if math.isfinite(total) else float(np.abs(y[np.isfinite(y)], dtype=np.float64).sum())
        return Tallied(value, rows.sample.nrows, total)

    def _sample(self, chunk: Chunk) -> Sample:
        labels = dict(chunk.columns)
        first = (
            chunk.X
            if self.formula is None
            else self.spec
            if isinstance(self.spec, FormulaSpec)
            else self.formula
        )
        sample = prepare(
            first,
            chunk.y,
            intercept=self.intercept,
            missing=self.missing,
            weights=labels.pop("weights", None),
            labels=labels,
            binary=self.binary,
            mode="stream" if self.spec is None else "single",
        )
        if isinstance(self.spec, ArraySpec) and sample.spec.names != self.spec.names:
            sample = replace(sample, spec=self.spec, blocks=self.spec.encode(chunk.X)[0])
        return (self.gaps and sample.without_nonfinite()) or sample


@dataclass(frozen=True)
class Passes:
    """The chunks as a `Source`."""

    chunks: Chunks
    reader: Reader
    first: Tallied

    def reduce(self, function: Callable[[Training], T], combine: Callable[[T, T], T]) -> T:
        result = self.chunks.reduce(partial(self.reader.apply, function), partial(_combine, combine))
        if result is None or not result.nrows:
            raise DataError(
                "the chunks were empty when they were read again; pass a list, or a function that returns "
                "a new iterator each time"
            )
        if not math.isclose(result.total, self.first.total, rel_tol=1e-11) or (
            result.nrows != self.first.nrows and not self.reader.gaps
        ):
            raise DataError("the chunks changed between passes; each pass must give the same rows")
        return result.value


def needs_passes(method: Method[Any]) -> bool:
    """Whether the chunks are read more than once."""
    return method.kind.model != "ols" or method.choice.kind != "classical"


def fit_chunks(
    method: Method[AnyFit], chunks: Chunks, formula: str | None, intercept: bool, missing: str | None
) -> AnyFit:
    """One pass for least squares and the levels, one for each Newton step, one for a robust covariance."""
    reader = Reader(formula, intercept, missing, method.binary, method.threads, needs_passes(method))
    first = chunks.reduce(
        partial(reader.apply, partial(_state, method.binary)), partial(_combine, State.__add__)
    )
    if first is None or first.value is None:
        raise NoRowsError("the chunks hold no usable rows")
    state: State = first.value
    spec, linear = state.solve()
    ndropped = state.ndropped + first.skipped
    source, solution = Passes(chunks, replace(reader, spec=spec, gaps=ndropped > 0), first), linear
    if method.binary:

        def one_pass(trial: Solution, wanted: int) -> np.ndarray:
            return source.reduce(partial(_sums, trial, wanted), likelihood.add_sums)

        link, expected = LINKS[method.kind.model], method.information == "expected"
        solution = irls.fit_passes(one_pass, linear, link, expected, method.firth).with_stats(digest=np.nan)
        if solution.status in UNSETTLED:
            from fastreg.separation import explain

            raise explain(spec, source, linear, solution)
    fit = method.result(spec, solution, None)
    fit.ndropped, fit.weighted = ndropped, state.weighted
    return method.complete(fit, source)


def _state(binary: bool, rows: Training) -> State:
    state = State.of(rows.sample, rows.threads, binary)
    if binary:
        check_binary((state.ndropped and rows.sample.without_nonfinite()) or rows.sample)
    return state


def _sums(trial: Solution, wanted: int, rows: Training) -> np.ndarray:
    return likelihood.sums(rows.design, trial, wanted, rows.threads)
