"""Dask arrays and frames. Each partition is reduced where it lies, and the results merge in a fixed tree."""

import copy
import functools
from collections.abc import Callable, Mapping
from typing import Any

import dask
import numpy as np
from dask.utils import key_split

from fastreg.core.errors import DataError
from fastreg.data.chunks import Chunk, Chunks, columns_used
from fastreg.data.effects import effect_key
from fastreg.data.training import T
from fastreg.frames.columns import library
from fastreg.frames.frame import listed_columns

FAN_IN = 8
# The tasks that send rows to other partitions, where they arrive in an order that differs from run to run.
SHUFFLES = ("shuffle-partition", "shuffle-transfer", "hash-join-transfer")
# The kinds of Dask expression that keep the rows and the index of their operands.
ROW_BY_ROW = {
    "Projection",
    "Assign",
    "Drop",
    "Binop",
    "UFuncElemwise",
    "AsType",
    "Fillna",
    "ToFrame",
    "RenameSeries",
}
ONE_FRAME = "put the columns in one Dask frame, and pass it with a formula and column names"

# Each partition's delayed values, and what makes the inputs by name from them once they are computed.
# They are kept out of containers, because Dask optimises the whole graph again for each container it meets.
Parts = tuple[list[tuple[Any, ...]], Callable[..., dict[str, Any]]]


def partitions(X: Any, y: Any, data: Any, columns: Mapping[str, Any], vcov: str) -> Chunks:
    """The chunks of ``(X, y)`` or ``(formula, data)``. `columns` holds the roles."""
    if vcov == "HAC":
        raise DataError('vcov="HAC" is not available on Dask; compute() the data, or use vcov="DK"')
    formula = X if isinstance(X, str) else None
    if (formula is None and (y is None or data is not None)) or (formula and (y is None) == (data is None)):
        raise TypeError("with Dask, pass (X, y) or (formula, data)")
    inputs = {"y": data if y is None else y} if formula else {"X": X, "y": y}
    if columns.get("absorb") is not None:
        effects = enumerate(listed_columns(columns["absorb"]))
        columns = {**columns, **{effect_key(position): effect for position, effect in effects}}
    inputs |= {key: value for key, value in columns.items() if not isinstance(value, str | None)}
    names = {key: value for key, value in columns.items() if isinstance(value, str)}
    if formula and hasattr(frame := inputs["y"], "columns"):
        # Parquet then reads these columns alone. A name that is not there is left for `prepare` to explain.
        wanted = columns_used(formula, _with_effects_listed(names))
        if wanted and wanted <= set(map(str, frame.columns)):
            inputs["y"] = frame[[column for column in frame.columns if str(column) in wanted]]
    frames = all(library(value) == "dask" and not hasattr(value, "chunks") for value in inputs.values())
    joinable = frames and len({name for value in inputs.values() for name in _origins(value.expr)}) == 1
    parts = _joined(inputs) if joinable else _aligned(inputs)
    return _Partitions(parts, names)


def _origins(expression: Any) -> set[str]:
    """The names of the frames that a Dask expression takes columns from, or computes from row by row."""
    origins, seen, waiting = set(), set(), [expression]
    while waiting:
        if (step := waiting.pop())._name not in seen:
            seen.add(step._name)
            if ROW_BY_ROW.isdisjoint(kind.__name__ for kind in type(step).__mro__):
                origins.add(step._name)
            else:
                waiting += [operand for operand in step.dependencies() if operand.ndim]
    return origins


def _joined(inputs: dict[str, Any]) -> Parts:
    """For columns of one frame, which Dask can then read alone. On any others `assign` would join by index."""
    (lead, frame), *others = inputs.items()
    frame = frame.to_frame() if frame.ndim == 1 else frame
    columns, extra = list(frame.columns), {}
    for key, value in others:
        if value.ndim == 2 and len(value.columns) != 1:
            raise DataError(f"{key!r} must be one column, but there are {len(value.columns)} of them")
        value = value if value.ndim == 1 else value[value.columns[0]]
        frame, extra[key] = frame.assign(**{f"fastreg {key}": value}), value.name
    return [(part,) for part in frame.to_delayed()], functools.partial(_split, lead, columns, extra)


def _split(lead: str, columns: list[Any], extra: dict[str, Any], frame: Any) -> dict[str, Any]:
    return {lead: frame[columns]} | {key: frame[f"fastreg {key}"].rename(name) for key, name in extra.items()}


def _aligned(inputs: dict[str, Any]) -> Parts:
    """Partitions paired by position. Reading each pair checks that it has one length and one index.

    A frame's graph is left as it is: optimised one by one, frames are cut and shuffled differently.
    """
    leader = next(value for value in inputs.values() if library(value) == "dask")
    parts = {}
    for name, value in inputs.items():
        if hasattr(value, "chunks") or isinstance(value, np.ndarray):
            value = _rechunked(name, value, leader)
        if library(value) != "dask":
            raise DataError(f"{name} must be a Dask collection too, with the same partitions as the others")
        if not (hasattr(value, "chunks") or hasattr(leader, "chunks")):
            value = _divided(value, leader)
        parts[name] = list(
            np.ravel(value.to_delayed()) if hasattr(value, "chunks") else value.to_delayed(False)
        )
    counts = {name: len(own) for name, own in parts.items()}
    if len(set(counts.values())) > 1:
        raise DataError(
            f"the inputs must have the same partitions, but their numbers are {counts}; {ONE_FRAME}"
        )
    shuffles = {name: _shuffles(own[0]) for name, own in parts.items()}
    if len(set(shuffles.values())) > 1:
        name = max(shuffles, key=lambda name: len(shuffles[name]))
        raise DataError(
            f"the rows of {name} come from a merge or a shuffle of their own, whose order is arbitrary, "
            f"so they cannot be paired with those of the other inputs; {ONE_FRAME}"
        )
    return list(zip(*parts.values(), strict=True)), functools.partial(_named, tuple(parts))


def _divided(frame: Any, leader: Any) -> Any:
    """A frame cut as the leader is, if both are sorted by an index of the same range."""
    own, wanted = frame.divisions, leader.divisions
    same_range = frame.known_divisions and (own[0], own[-1]) == (wanted[0], wanted[-1])
    return frame.repartition(divisions=wanted) if same_range and own != wanted else frame


def _shuffles(part: Any) -> frozenset[Any]:
    """The shuffling tasks in the graph of a partition."""
    return frozenset(key for key in part.dask if key_split(key).startswith(SHUFFLES))


def _named(names: tuple[str, ...], *values: Any) -> dict[str, Any]:
    return dict(zip(names, values, strict=True))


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
    def __init__(self, parts: Parts, names: dict[str, str]) -> None:
        (self.parts, self.assemble), self.names = parts, names

    def reduce(self, function: Callable[[Chunk], T], combine: Callable[[T, T], T]) -> T | None:
        read = dask.delayed(functools.partial(_read, function, self.assemble, self.names))
        merge = dask.delayed(functools.partial(_merge, combine))
        level = [read(number, *part) for number, part in enumerate(self.parts)]
        while len(level) > 1:
            level = [merge(*level[i : i + FAN_IN]) for i in range(0, len(level), FAN_IN)]
        return level[0].compute()


def _read(
    function: Callable[[Chunk], T], assemble: Any, names: dict[str, str], number: int, *values: Any
) -> T:
    part = assemble(*values)
    return function(Chunk(number, part.pop("X", None), part.pop("y"), _with_effects_listed(names | part)))


def _with_effects_listed(roles: Mapping[str, Any]) -> dict[str, Any]:
    """Each set of effects is partitioned under a key of its own, and absorb= takes them as a list."""
    keys = [key for key in map(effect_key, range(len(roles))) if key in roles]
    others = {key: value for key, value in roles.items() if key not in keys}
    return others | {"absorb": [roles[key] for key in keys]} if keys else others


def _merge(combine: Callable[[T, T], T], first: T, *rest: T) -> T:
    # A task may be run again after a failure, and `combine` may write to its left side.
    return functools.reduce(combine, rest, copy.deepcopy(first))
