"""Multinomial and ordered models: from rows in memory to an estimate with classical errors."""

from typing import NoReturn

import numpy as np

from fastreg.core.errors import DataError, FormulaError, SeparationError
from fastreg.core.limits import MAX_COLUMNS
from fastreg.core.status import Status
from fastreg.data.sample import Sample
from fastreg.data.training import Training, check_solution
from fastreg.data.weighting import weighting_of
from fastreg.estimators.choice_separation import no_maximum, refuse_separation
from fastreg.estimators.collinearity import warn_of_omissions
from fastreg.estimators.equations import Equations
from fastreg.estimators.estimate import Estimate, Provenance
from fastreg.estimators.model import LOGIT, PROBIT, Method, Model
from fastreg.estimators.null_space import NullSpace
from fastreg.estimators.separation import UNSETTLED
from fastreg.formula.choices import ChoiceSpec
from fastreg.formula.spec import check_distinct
from fastreg.frames.levels import plain
from fastreg.frames.screening import NoRowsError
from fastreg.kernels.data.designs import Design
from fastreg.kernels.estimates.classes import MAX_CLASSES, ChoiceSolution, find_classes
from fastreg.kernels.estimates.solution import Solution
from fastreg.kernels.solvers import choices, ols

# From here on, float64 merges neighbouring integers.
LARGEST_INTEGER = 2**53


def _count(model: Model, classes: int, columns: int) -> int:
    """The coefficients, given the columns with the intercept."""
    return columns + classes - 2 if model.classes == "ordered" else columns * (classes - 1)


def _solve(design: Design, method: Method, threads: int | None, overlapping: bool = False) -> Solution:
    """The result is no `ChoiceSolution` if the rows or their classes do not allow a climb."""
    model, classes = method.model, find_classes(design)
    if classes is None:
        return Solution(0, None, True, None, Status.NONFINITE)
    count = _count(model, classes.shape[1], design.ncols + design.intercept)
    if not 2 <= classes.shape[1] <= MAX_CLASSES or count > MAX_COLUMNS:
        return Solution(0, None, True)
    ordered = model.classes == "ordered"
    if design.intercept and design.nrows >= count:  # Most designs are far from collinear, as the climb shows.
        solution = choices.fit(design, model.family, ordered, classes, None, overlapping, threads)
        if solution.status not in (Status.COLLINEAR, Status.NOT_CONVERGED):
            return solution
    linear = ols.fit(design, threads)
    stats = linear.stats
    if linear.status > Status.COLLINEAR or stats["nobs"] < _count(
        model, classes.shape[1], int(stats["rank"])
    ):
        return linear
    return choices.fit(design, model.family, ordered, classes, linear, overlapping, threads)


MLOGIT = Model("mlogit", "Multinomial logit", LOGIT.family, _solve, classes="nominal")
OLOGIT = Model("ologit", "Ordered logit", LOGIT.family, _solve, classes="ordered")
OPROBIT = Model("oprobit", "Ordered probit", PROBIT.family, _solve, classes="ordered")

CHOICE_MODELS = {model.name: model for model in (MLOGIT, OLOGIT, OPROBIT)}


def estimate_choices(method: Method, sample: Sample, warn: bool) -> Estimate:
    """`warn` is for collinear columns."""
    if method.model.classes == "ordered" and not sample.spec.intercept:
        raise FormulaError(
            "an ordered model has cut points in place of an intercept; leave out the '- 1' or '0 +'"
        )
    rows = Training(sample, method.threads)
    while (solution := _solve(rows.design, method, rows.threads)).status >= Status.NONFINITE:
        rows = rows.cleaned()
    if not isinstance(solution, ChoiceSolution):
        _refuse_classes(method.model, rows, solution)
    spec = ChoiceSpec(rows.sample.spec, _labels(rows.sample, solution.values), solution.ordered)
    if spec.design.outcomes:
        check_distinct(spec.names)
    if solution.status in UNSETTLED:
        refuse_separation(spec, rows, solution)
        solution = _solve(rows.design, method, rows.threads, True)
        if solution.status > Status.COLLINEAR:
            raise no_maximum()
    provenance = Provenance.of(rows.sample.ndropped, weighting_of(rows.sample, False))
    estimate = Estimate(method, spec, solution, rows, provenance)
    if solution.status == Status.COLLINEAR:
        estimate = estimate._replace(null_space=Equations.of(solution).null_space(NullSpace.of_rows(rows)))
        if warn:
            warn_of_omissions(estimate)
    return estimate


def _labels(sample: Sample, values: np.ndarray) -> tuple[object, ...]:
    """The classes as the user wrote them."""
    if outcomes := sample.spec.outcomes:
        return tuple(outcomes[int(value)] for value in values)
    dtype = sample.response.dtype
    if dtype.kind in "iu" and max(-values[0], values[-1]) >= LARGEST_INTEGER:
        raise DataError(
            f"the response {sample.spec.response!r} has classes beyond 2⁵³; make it a categorical"
        )
    return tuple(map(plain, values.astype(dtype)))


def _refuse_classes(model: Model, rows: Training, linear: Solution) -> NoReturn:
    classes, spec = find_classes(rows.design), rows.sample.spec
    assert classes is not None
    found = classes.shape[1]
    advice = "a response that is a measurement wants fastreg.ols or fastreg.glm"
    if not found:
        raise NoRowsError("no rows are left: all the weights are zero, or all the counts")
    if found == 1:
        raise SeparationError(
            f"the response {spec.response!r} is the same in every row, so there is no estimate"
        )
    if found > MAX_CLASSES:
        raise DataError(f"the response {spec.response!r} has more than {MAX_CLASSES} classes; {advice}")
    check_solution(linear, spec)
    count = _count(model, found, len(spec.names))
    limit = f"the limit is {MAX_COLUMNS:,}" if count > MAX_COLUMNS else f"only {linear.stats['nobs']:g} rows"
    raise DataError(
        f"with the {found} classes of {spec.response!r} the model has {count:,} coefficients, but {limit}; "
        f"merge classes or drop columns, and note that {advice}"
    )
