"""The C API for Numba. Each function works in ``@njit(nogil=True, cache=True)`` code, and in Python.

A failed fit is a status in the result, not an exception. Arrays that do not match raise `ValueError`.
"""

import ctypes
from typing import Any, NamedTuple

import numpy as np
from llvmlite import binding
from numba import config, njit, types

from fastreg.kernels.capi import addresses

__all__ = [
    "CLASSICAL",
    "HC0",
    "HC1",
    "HC2",
    "HC3",
    "GLMResult",
    "Result",
    "accumulator",
    "glm",
    "logit",
    "merge",
    "ols",
    "probit",
    "solve",
    "update",
]

CLASSICAL, HC0, HC1, HC2, HC3 = range(5)


class Result(NamedTuple):
    """One fit, with the intercept first. `status` is a value of `fastreg.Status`; see `fastreg_result`."""

    status: int
    params: np.ndarray
    bse: np.ndarray
    cov: np.ndarray
    nobs: float
    rank: float
    rsquared: float
    ssr: float
    llf: float


class GLMResult(NamedTuple):
    """The fields of `Result`, and those of `fastreg_glm_result`."""

    status: int
    params: np.ndarray
    bse: np.ndarray
    cov: np.ndarray
    nobs: float
    rank: float
    rsquared: float
    ssr: float
    llf: float
    deviance: float
    null_deviance: float
    pearson_chi2: float
    scale: float
    theta: float
    theta_se: float


# The doubles in a `fastreg_glm_result`, which begins with a `fastreg_result`.
_RESULT = 14
# The fields of a `fastreg_model`.
_MODEL = 9


def _bind(name: str, returns: Any, *arguments: Any) -> Any:
    if vars(config)["DISABLE_JIT"]:  # the callers are then plain Python
        kinds = (
            ctypes.c_void_p if t is types.voidptr else np.ctypeslib.as_ctypes_type(t.name)
            for t in (returns, *arguments)
        )
        return ctypes.CFUNCTYPE(*kinds)(addresses[name])
    # An address would keep Numba from caching the caller. A name is looked up again when the cache is loaded.
    binding.add_symbol(f"fastreg_{name}", addresses[name])
    return types.ExternalFunction(f"fastreg_{name}", returns(*arguments))


_POINTER, _WORK = types.voidptr, (types.voidptr, types.uintp)
_workspace_size = _bind("workspace_size", types.uintp, types.intp)
_glm = _bind("glm", types.intc, _POINTER, _POINTER, _POINTER, _POINTER, *_WORK)
_size = _bind("accumulator_size", types.uintp, types.intp)
_init = _bind("accumulator_init", types.intc, _POINTER, types.intp, types.intc)
_update = _bind("accumulator_update", types.intc, _POINTER, _POINTER, *_WORK)
_merge = _bind("accumulator_merge", types.intc, _POINTER, _POINTER, *_WORK)
_solve = _bind("accumulator_solve", types.intc, _POINTER, _POINTER, *_WORK)

_compiled = njit(nogil=True)


@_compiled
def _floats(values: np.ndarray) -> np.ndarray:
    """Float64, with strides in whole elements."""
    converted = np.asarray(values, np.float64)
    for stride in converted.strides:
        if stride % 8:
            raise ValueError("the strides of an array must be multiples of 8 bytes; pass a copy")
    return converted


@_compiled
def _describe(X: np.ndarray, y: np.ndarray, weights: np.ndarray | None) -> Any:
    """A `fastreg_data`, and the arrays that must outlive its use."""
    x, response = _floats(X), _floats(y)
    nrows, ncols = x.shape
    if response.shape != (nrows,):
        raise ValueError("y must have one value for each row of X")
    data = np.zeros(9, np.intp)
    data[0], data[1], data[2], data[3], data[4] = (
        nrows,
        ncols,
        x.ctypes.data,
        x.strides[0] // 8,
        x.strides[1] // 8,
    )
    data[5], data[6] = response.ctypes.data, response.strides[0] // 8
    counts = response if weights is None else _floats(weights)
    if counts.shape != (nrows,):
        raise ValueError("weights must have one value for each row of X")
    if weights is not None:
        data[7], data[8] = counts.ctypes.data, counts.strides[0] // 8
    return data, (x, response, counts)


@_compiled
def _workspace(ncols: int) -> np.ndarray:
    size = _workspace_size(ncols)
    if not size:
        raise ValueError("X has more columns than fastreg's limit")
    return np.empty(size, np.uint8)


@_compiled
def _open_result(k: int) -> np.ndarray:
    """A `fastreg_glm_result`, followed by the arrays that it points to."""
    result = np.full(_RESULT + k * (k + 2), np.nan)
    pointers = result[:3].view(np.intp)
    for i in range(3):
        pointers[i] = result.ctypes.data + 8 * (_RESULT + i * k)
    return result


@_compiled
def _read_result(status: int, result: np.ndarray, k: int, alive: Any) -> Result:
    """Numba frees an array after its last use, so `alive` carries those that C has read by address."""
    arrays = result[_RESULT:]
    params, bse, cov = arrays[:k], arrays[k : 2 * k], arrays[2 * k :].reshape(k, k)
    return Result(status, params, bse, cov, result[3], result[4], result[5], result[6], result[7])


@_compiled
def _write_name(model: np.ndarray, field: int, start: int, name: str) -> None:
    """Write a C string from that byte on, and point a field at it. A character that no name has matches nothing."""
    letters = model.view(np.uint8)
    for i, letter in enumerate(name):
        letters[start + i] = ord(letter) if 0 < ord(letter) < 128 else ord("?")
    model[field] = np.intp(model.ctypes.data) + start


@_compiled
def _model(X: Any, family: str, link: str) -> np.ndarray:
    """A `fastreg_model`, followed by the names that it points to. An empty name is a NULL pointer."""
    model = np.zeros(_MODEL + (len(family) + len(link)) // 8 + 2, np.intp)
    if len(family):
        _write_name(model, 0, 8 * _MODEL, family)
    if len(link):
        _write_name(model, 1, 8 * _MODEL + len(family) + 1, link)
    model[7] = X.dtype.kind == "f" and X.itemsize == 4
    return model


@_compiled
def _fit(
    link: str, X: Any, y: Any, weights: Any, intercept: bool, vcov: int, expected: bool, firth: bool
) -> Result:
    data, alive = _describe(X, y, weights)
    k, work = data[1] + intercept, _workspace(data[1])
    model = _model(X, "binomial" if len(link) else "", link)
    options = np.array((0 if intercept else 1, vcov + 0, expected + 0, firth + 0), np.intp)
    result = _open_result(k)
    status = _glm(data.ctypes, model.ctypes, options.ctypes, result.ctypes, work.ctypes, work.size)
    return _read_result(status, result, k, (alive, model))


@_compiled
def ols(X: Any, y: Any, weights: Any = None, intercept: bool = True, vcov: int = CLASSICAL) -> Result:
    """Least squares of `y` on the 2-D array `X`. `vcov` is `CLASSICAL`, or `HC0` to `HC3`."""
    return _fit("", X, y, weights, intercept, vcov, False, False)


@_compiled
def logit(
    X: Any, y: Any, weights: Any = None, intercept: bool = True, vcov: int = CLASSICAL, firth: bool = False
) -> Result:
    """A logit fit. For sampling weights or a fractional response, ask for a robust `vcov`."""
    return _fit("logit", X, y, weights, intercept, vcov, False, firth)


@_compiled
def probit(
    X: Any,
    y: Any,
    weights: Any = None,
    intercept: bool = True,
    vcov: int = CLASSICAL,
    firth: bool = False,
    expected: bool = False,
) -> Result:
    """A probit fit, with errors from the observed information unless `expected`."""
    return _fit("probit", X, y, weights, intercept, vcov, expected, firth)


@_compiled
def _place(struct: np.ndarray, at: int, values: Any, nrows: int) -> np.ndarray:
    """Write a column's address and stride, and return the array that must outlive their use."""
    if values is None:
        return np.empty(0)
    column = _floats(values)
    if column.shape != (nrows,):
        raise ValueError("offset and counts must have one value for each row of X")
    struct[at], struct[at + 1] = column.ctypes.data, column.strides[0] // 8
    return column


@_compiled
def glm(
    X: Any,
    y: Any,
    family: str,
    link: str = "",
    offset: Any = None,
    weights: Any = None,
    counts: Any = None,
    parameter: float = 0.0,
    intercept: bool = True,
    vcov: int = CLASSICAL,
    firth: bool = False,
    expected: bool = False,
    sum_series: bool = False,
) -> GLMResult:
    """A fit of any family, named as in `fastreg.glm`. `parameter` is Tweedie's power, or a θ to hold fixed.

    Tweedie's `llf` takes longer than the fit, and is NaN without `sum_series`.
    """
    data, alive = _describe(X, y, weights)
    k, work = data[1] + intercept, _workspace(data[1])
    model = _model(X, family if len(family) else "?", link)
    model.view(np.float64)[2], model[8] = parameter, sum_series
    columns = _place(model, 3, offset, data[0]), _place(model, 5, counts, data[0])
    options = np.array((0 if intercept else 1, vcov + 0, expected + 0, firth + 0), np.intp)
    result = _open_result(k)
    status = _glm(data.ctypes, model.ctypes, options.ctypes, result.ctypes, work.ctypes, work.size)
    more = result[8], result[9], result[10], result[11], result[12], result[13]
    return GLMResult(*(_read_result(status, result, k, (alive, model, columns))[:] + more))


@_compiled
def accumulator(ncols: int, intercept: bool = True) -> np.ndarray:
    """The state of least squares on no rows yet, as a plain array."""
    state = np.empty(_size(ncols))
    if not state.size or _init(state.ctypes, ncols, 0 if intercept else 1):
        raise ValueError("an accumulator cannot have that many columns")
    return state


@_compiled
def _columns(state: np.ndarray) -> int:
    whole = state.size >= 3 and state.strides == (8,) and 0 <= state[1] < state.size
    if not (whole and state.size == _size(int(state[1]))):
        raise ValueError("this array is not an accumulator")
    return int(state[1])


@_compiled
def update(state: np.ndarray, X: Any, y: Any, weights: Any = None) -> int:
    """Add rows to an accumulator, and return the status. Unless that is OK, the state is unchanged."""
    data, alive = _describe(X, y, weights)
    work = _workspace(_columns(state))
    state[0] += 0  # A read-only array is refused here.
    return _read_status(_update(state.ctypes, data.ctypes, work.ctypes, work.size), alive)


@_compiled
def _read_status(status: int, alive: Any) -> int:
    return status


@_compiled
def merge(state: np.ndarray, other: np.ndarray) -> int:
    """Add the rows of another accumulator, and return the status."""
    work = _workspace(max(_columns(state), _columns(other)))
    state[0] += 0
    return _merge(state.ctypes, other.ctypes, work.ctypes, work.size)


@_compiled
def solve(state: np.ndarray) -> Result:
    """The fit to an accumulator's rows."""
    ncols = _columns(state)
    k, work = ncols + int(state[2] != 0), _workspace(ncols)
    result = _open_result(k)
    return _read_result(_solve(state.ctypes, result.ctypes, work.ctypes, work.size), result, k, None)
