"""Algebra on a wide fit, with the same bits whatever BLAS's thread count."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

from fastreg.core.limits import MAX_COLUMNS
from fastreg.kernels.runtime.work import Job

_Function = TypeVar("_Function", bound=Callable[..., Any])


def steady(function: _Function) -> _Function:
    """Hold BLAS as the kernels do. Otherwise a fit in another thread would change its thread count."""

    @wraps(function)
    def held(estimate: Any, *arguments: Any, **keywords: Any) -> Any:
        with Job(None, 0, len(estimate.spec.names) + 2):
            return function(estimate, *arguments, **keywords)

    return cast(_Function, held)


def pinned() -> Job:
    """A context that holds BLAS likewise, for algebra that is large however narrow the fit is."""
    return Job(None, 0, MAX_COLUMNS)
