"""A Gaussian path and its folds from one pass over chunks."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np

from fastreg.core.errors import DataError
from fastreg.core.threads import serial_blas
from fastreg.data.chunks import Chunks, Series
from fastreg.data.training import Training
from fastreg.estimators.options import Options
from fastreg.estimators.passes import Reader
from fastreg.estimators.penalized import folds
from fastreg.estimators.penalized.estimate import Rows, estimate_path, offset_names
from fastreg.estimators.penalized.loss import shiftable_design
from fastreg.estimators.penalized.memory import Fitted, refuse_undetermined, without_offset
from fastreg.estimators.penalized.moments import MomentProblem, moment_folds
from fastreg.estimators.penalized.settings import Settings
from fastreg.estimators.state import State, with_every_level
from fastreg.formula.encoding import FormulaSpec
from fastreg.formula.learning import completed
from fastreg.frames.levels import plain
from fastreg.frames.screening import NoRowsError
from fastreg.kernels.data.moments import Moments
from fastreg.kernels.solvers import ols

# Partitions do not know how many rows come before them, so each numbers its own from a multiple of this.
PARTITION_ROWS = 2**40


class _Folded(NamedTuple):
    """The state of each fold, by its label."""

    states: dict[Any, State]
    ndropped: int

    def merged(self, other: "_Folded") -> "_Folded":
        both = {key: self.states[key] + state for key, state in other.states.items() if key in self.states}
        return _Folded(self.states | other.states | both, self.ndropped + other.ndropped)


@dataclass
class _Dealer:
    """Cuts each chunk into folds."""

    settings: Settings
    in_order: bool  # one thread reads the chunks, one after another
    dealt: int = 0

    def __call__(self, number: int, training: Training) -> _Folded:
        sample = training.sample.without_nonfinite() or training.sample
        training = Training(without_offset(sample), training.threads)
        rows = training.observed
        codes, name = self._folds(number, training, rows)
        code_of = np.zeros(sample.nrows, codes.dtype)
        code_of[rows] = codes
        measure = None if sample.spec.intercept else _shifted_moments
        states = {
            name(code_of[own[0]]): State.of(training.restricted(own), measure=measure)
            for own in folds.split(rows, codes)
        }
        return _Folded(states, sample.ndropped)

    def _folds(
        self, number: int, training: Training, rows: np.ndarray
    ) -> tuple[np.ndarray, Callable[[Any], Any]]:
        """The code of each row's fold, and what turns a code into a key that all chunks share."""
        labels, count, seed = training.sample.labels, self.settings.folds, self.settings.seed
        if "cv" in labels:
            return labels["cv"].codes[rows], lambda code: plain(labels["cv"].levels[code])
        if count is None:
            return np.zeros(len(rows), np.int32), int
        if "cluster" in labels:
            return folds.hashed(labels["cluster"], count, seed)[labels["cluster"].codes[rows]], int
        if not self.in_order:
            return folds.deal(number * PARTITION_ROWS, len(rows), count, seed), int
        self.dealt += len(rows)
        return folds.deal(self.dealt - len(rows), len(rows), count, seed), int


def _shifted_moments(rows: Training) -> Moments:
    sample = with_every_level(rows.sample)
    return Moments.of(shiftable_design(sample, sample.blocks, sample.rows), True, rows.threads)


def fit_chunks(
    chunks: Chunks, formula: str | None, options: Options, settings: Settings, roles: Mapping[str, Any]
) -> Fitted:
    """`roles` are those that the chunks were set up with."""
    given_folds = "cv" in roles
    if not options.model.least_squares:
        raise DataError(
            "only the gaussian family is fitted in one pass; bring the rows into memory for the others"
        )
    if given_folds and options.cluster is not None:
        raise DataError(
            "chunks cannot be checked for clusters that span folds; pass cluster= or a column as cv="
        )
    reader = Reader(formula, options.intercept, options.missing, False, options.threads, offsets=True)
    result = reader.reduce_numbered(chunks, _Dealer(settings, isinstance(chunks, Series)), _Folded.merged)
    if not result.values:
        raise NoRowsError("the chunks hold no usable rows")
    folded: _Folded = result.values[0]
    total = reduce(add, folded.states.values())
    spec, nobs = total.spec, total.moments.census["positive"]
    if isinstance(spec, FormulaSpec):
        spec = completed(replace(spec, unpenalized=settings.free_names), nobs)
    names, recipe = spec.names[spec.intercept :], settings.recipe(spec)
    moments = total.aligned(names)
    if len(free := settings.free_columns(recipe)):
        own = moments.select(free)
        params = ols.solve(own if spec.intercept else own.shifted(0 * own.shift), spec.intercept).params
        refuse_undetermined((*spec.names[: spec.intercept], *(names[j] for j in free)), params)
    held_out = None
    if given_folds or settings.folds:
        folds.check_enough(len(folded.states), 2, "fold with rows")
        held_out = moment_folds(
            [state.aligned(names) for state in folded.states.values()], recipe, spec.intercept
        )
    problem = MomentProblem(moments, recipe, spec.intercept)
    rows = Rows(spec, nobs, folded.ndropped + result.skipped, offset_names(roles))
    with serial_blas.held():
        return Fitted(estimate_path(options.model, settings, rows, problem, held_out), problem)
