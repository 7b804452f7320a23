"""The one way from a call to a fit: options, sample, estimate, covariance, result."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, cast

from fastreg.core.errors import DataError
from fastreg.core.keywords import Function, named_formula
from fastreg.data.chunks import Chunks, series_of
from fastreg.data.sample import Sample
from fastreg.estimators.covariance import CLASSICAL
from fastreg.estimators.estimate import Estimate
from fastreg.estimators.maximum import classical_covariance
from fastreg.estimators.model import Method, Model
from fastreg.estimators.options import Options
from fastreg.estimators.passes import estimate_chunks
from fastreg.estimators.single import estimate_sample
from fastreg.formula.arrays import array_spec
from fastreg.frames.columns import library
from fastreg.frames.lazy import is_lazy
from fastreg.inference.sandwich import plain_hc1, with_covariance
from fastreg.inference.variances import has_singular_meat
from fastreg.kernels.data.designs import Design, plain_width
from fastreg.kernels.estimates.solution import Solution
from fastreg.results import fit_of, kind_of
from fastreg.results.fit import Fit

# Up to this size a fit is so quick that the rare one with something to explain can be made twice.
DIRECT_VALUES = 100_000
_SETTINGS = (str, int, float, type(None))


def fit(X: Any, y: Any, options: Options) -> Any:
    """Fit whatever a fitting function was given."""
    method = options.method()
    if "dask" in (library(X), library(y), library(options.data)):
        from fastreg.data.dask import partitions

        # The partitions are already spread over the cores.
        options = options._replace(threads=1) if options.threads is None else options
        chunks = partitions(X, y, options.data, options.roles(), method.vcov)
        return fit_chunks(chunks, X if isinstance(X, str) else None, options)
    if is_lazy(table := options.data if y is None else y):
        return _fit_lazy(X, table, options)
    return fit_sample(method, options.sample(X, y, absorbs=True))


def _fit_lazy(formula: Any, table: Any, options: Options) -> Any:
    """A polars LazyFrame, a pyarrow Dataset or a DuckDB relation, as a stream."""
    if not isinstance(formula, str) or not (options.data is None or options.data is table):
        raise TypeError(f"a {type(table).__name__} goes with a formula, once: pass (formula, data)")
    return fit_chunks(series_of(table, formula, options.roles(), False), formula, options._replace(data=None))


def fit_sample(method: Method, sample: Sample, warn: bool = True) -> Any:
    """Fit rows in memory. `warn` is for collinear columns."""
    estimate = estimate_sample(method, sample, warn)
    return fit_of(with_covariance(estimate, estimate.training) if estimate.method.robust else estimate)


def fit_chunks(chunks: Chunks, formula: str | None, options: Options) -> Any:
    """Fit rows that can be read again and again."""
    if options.time is not None and options.method().vcov == "HAC":
        raise DataError('a stream cannot sort its rows by time=; leave it out, or use vcov="DK"')
    estimate, source = estimate_chunks(chunks, formula, options)
    return fit_of(with_covariance(estimate, source) if estimate.method.robust else estimate)


class _Route(NamedTuple):
    """What the fast path needs of a model, looked up once."""

    method: Method
    solve: Callable[[Design, Method, int | None], Solution]
    kind: type[Fit] | None  # None if the default covariance may be more than the kernel's own


@functools.lru_cache(maxsize=64, typed=True)
def _route(model: Model | Callable[..., Model], **keywords: Any) -> _Route:
    method = Options(model if isinstance(model, Model) else model(**keywords)).method()
    more = method.robust or method.model.name == "negbin"
    return _Route(method, method.model.solve, None if more else kind_of(method.model))


def _plain_route(model: Callable[..., Model], own: tuple[str, ...], others: dict[str, Any]) -> _Route | None:
    """None unless every keyword but the model's `own` has its default."""
    chosen = {key: others[key] for key in own if key in others}
    if not all(type(value) in _SETTINGS for value in chosen.values()):
        return None
    route = _route(model, **chosen)
    rest = {key: value for key, value in others.items() if key not in chosen}
    return route if not rest or Options(route.method.model, **rest).plain else None


def with_fast_path(model: Any, own: tuple[str, ...] = ()) -> Callable[[Function], Function]:
    """Let a fitting function take small, plain arrays straight to the kernel, unless there is more to do.

    `model` is a `Model`, or a function that makes one of the keywords in `own`.
    """

    def decorate(function: Function) -> Function:
        known, usual = frozenset(function.__kwdefaults__ or ()), _route(model)

        def route_of(others: dict[str, Any]) -> _Route | None:
            if not others.keys() <= known:
                return None
            if own:
                return _plain_route(model, own, others)
            return usual if Options(model, **others).plain else None

        @functools.wraps(function)
        def call(
            X: Any = None, y: Any = None, *, intercept: Any = True, threads: Any = None, **others: Any
        ) -> Any:
            width = plain_width(X, y)
            small = width and X.size <= DIRECT_VALUES and type(intercept) is bool
            if small and (route := route_of(others) if others else usual):
                method, solve, kind = route
                design = Design((X,), len(X), y, None, intercept)
                solution = solve(design, method, threads)
                if not (solution.status or solution.shares):
                    estimate = Estimate(method, array_spec(width, intercept), solution, (X, y, threads))
                    return (
                        kind(estimate)
                        if kind
                        else fit_of(_with_default_covariance(estimate, design, threads))
                    )
            if "formula" in others:
                X = named_formula(X, others)
            return function(X, y, intercept=intercept, threads=threads, **others)

        return cast(Function, call)

    return decorate


def _with_default_covariance(estimate: Estimate, design: Design, threads: int | None) -> Estimate:
    """For a family's plain arrays. It makes them a `Training` only if some error may be in doubt."""
    method, solution = estimate.method, estimate.solution
    if not method.robust:
        covariance = classical_covariance(solution)
        return estimate if covariance is CLASSICAL else estimate._replace(covariance=covariance)
    quick = estimate._replace(covariance=plain_hc1(solution, design, threads))
    if estimate.df_resid > 0 and not has_singular_meat(quick):
        return quick
    return with_covariance(estimate, estimate.training)
