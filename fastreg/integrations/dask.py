"""Dask arrays and frames. Each partition is reduced where it lies, and the results merge in a fixed tree."""

import copy
import functools
from collections.abc import Callable, Mapping
from typing import Any

import dask
import numpy as np

from fastreg.design.columns import library
from fastreg.design.parser import has_dot, parse
from fastreg.errors import DataError
from fastreg.method import AnyFit, Method
from fastreg.stream.passes import Chunk, fit_chunks
from fastreg.training import T

FAN_IN = 8


def fit(
    method: Method[AnyFit],
    X: Any,
    y: Any,
    data: Any,
    intercept: bool,
    columns: Mapping[str, Any],
    missing: str | None,
) -> AnyFit:
    """Fit ``(X, y)`` or ``(formula, data)``. `columns` holds the keywords that take one."""
    if "absorb" in columns or method.choice.kind == "HAC":
        what = "absorb=" if "absorb" in columns else 'vcov="HAC"'
        raise DataError(f"{what} is not available on Dask; compute() the data, or fit it in memory")
    formula = X if isinstance(X, str) else None
    if (formula is None and (y is None or data is not None)) or (formula and (y is None) == (data is None)):
        raise TypeError("with Dask, pass (X, y) or (formula, data)")
    inputs = {"y": data if y is None else y} if formula else {"X": X, "y": y}
    inputs |= {key: value for key, value in columns.items() if not isinstance(value, str | None)}
    names = {key: value for key, value in columns.items() if isinstance(value, str)}
    # The partitions are already spread over the cores.
    method.threads = 1 if method.threads is None else method.threads
    if formula and hasattr(inputs["y"], "columns") and not has_dot(formula):
        # Parquet then reads these columns alone. A name that is not there is left for `prepare` to explain.
        wanted, frame = {*parse(formula, ()).mentioned, *names.values()}, inputs["y"]
        if wanted <= set(map(str, frame.columns)):
            inputs["y"] = frame[[column for column in frame.columns if str(column) in wanted]]
    frames = all(library(value) == "dask" and not hasattr(value, "chunks") for value in inputs.values())
    parts = _joined(inputs) if frames else _aligned(inputs)
    return fit_chunks(method, _Partitions(parts, names), formula, intercept, missing)


def _joined(inputs: dict[str, Any]) -> list[Any]:
    """For frames and series. Optimised one by one, their partitions could be fused differently."""
    (lead, frame), *others = inputs.items()
    frame = frame.to_frame() if frame.ndim == 1 else frame
    columns, extra = list(frame.columns), {}
    for key, value in others:
        if value.ndim == 2 and len(value.columns) != 1:
            raise DataError(f"{key!r} must be one column, but there are {len(value.columns)} of them")
        value = value if value.ndim == 1 else value[value.columns[0]]
        frame, extra[key] = frame.assign(**{f"fastreg {key}": value}), value.name
    split = dask.delayed(functools.partial(_split, lead, columns, extra))
    return [split(part) for part in frame.to_delayed()]


def _split(lead: str, columns: list[Any], extra: dict[str, Any], frame: Any) -> dict[str, Any]:
    return {lead: frame[columns]} | {key: frame[f"fastreg {key}"].rename(name) for key, name in extra.items()}


def _aligned(inputs: dict[str, Any]) -> list[dict[str, Any]]:
    """For each partition, the delayed part of each input."""
    leader = next(value for value in inputs.values() if library(value) == "dask")
    parts = {}
    for name, value in inputs.items():
        if hasattr(value, "chunks") or isinstance(value, np.ndarray):
            value = _rechunked(name, value, leader)
        if library(value) != "dask":
            raise DataError(f"{name} must be a Dask collection too, with the same partitions as the others")
        parts[name] = list(
            np.ravel(value.to_delayed()) if hasattr(value, "chunks") else value.to_delayed(False)
        )
    counts = {name: len(own) for name, own in parts.items()}
    if len(set(counts.values())) > 1:
        raise DataError(f"the inputs must have the same partitions, but their numbers are {counts}")
    return [dict(zip(parts, own, strict=True)) for own in zip(*parts.values(), strict=True)]


def _rechunked(name: str, array: Any, leader: Any) -> Any:
    """Whole rows, cut as the leader's are where their sizes are known."""
    import dask.array as da

    known = hasattr(leader, "chunks") and not np.isnan(leader.shape[0] + array.shape[0])
    if not known:
        return array.rechunk({1: -1}) if library(array) == "dask" and array.ndim == 2 else array
    if len(array) != len(leader):
        raise DataError(f"{name} has {len(array)} rows, but the other inputs have {len(leader)}")
    chunks = (leader.chunks[0], *[-1] * (array.ndim - 1))
    return array.rechunk(chunks) if library(array) == "dask" else da.from_array(array, chunks)


class _Partitions:
    def __init__(self, parts: list[Any], names: dict[str, str]) -> None:
        self.parts, self.names = parts, names

    def reduce(self, function: Callable[[Chunk], T], combine: Callable[[T, T], T]) -> T | None:
        read = dask.delayed(functools.partial(_read, function, self.names))
        merge = dask.delayed(functools.partial(_merge, combine))
        level = [read(number, part) for number, part in enumerate(self.parts)]
        while len(level) > 1:
            level = [merge(*level[i : i + FAN_IN]) for i in range(0, len(level), FAN_IN)]
        return level[0].compute()


def _read(function: Callable[[Chunk], T], names: dict[str, str], number: int, part: dict[str, Any]) -> T:
    part = dict(part)
    return function(Chunk(number, part.pop("X", None), part.pop("y"), names | part))


def _merge(combine: Callable[[T, T], T], first: T, *rest: T) -> T:
    # A task may be run again after a failure, and `combine` may write to its left side.
    return functools.reduce(combine, rest, copy.deepcopy(first))
